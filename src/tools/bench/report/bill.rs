//! What the whole audience costs under one setup, and what it gets. The field names are those of `--json`.

use std::time::Duration;

use serde::Serialize;

use super::{MONTH, median, months, scaled, share};
use crate::core::cost::WireBytes;
use crate::tools::bench::Plan;
use crate::tools::bench::audience::{Group, HintUse};
use crate::tools::bench::counts::{Comparison, Delays, Deliveries, PollCounts, ReplayResult};
use crate::tools::bench::setup::Remedy;

/// Bytes and requests are for an average subscriber, and items for an average subscriber over the whole history.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Figures {
    pub wire_per_month: Comparison<WireBytes>,
    /// The bodies alone, without packets or records.
    bodies_per_month: Comparison<f64>,
    pub polls_per_month: f64,
    /// Without deltafeed there are no hints, and the origin answers every poll.
    pub polls_per_month_directly: f64,
    /// This one is for all subscribers, since they share the proxy's fetches.
    pub origin_requests_per_month: f64,
    pub missed: f64,
    pub missed_directly: f64,
    pub left_out: f64,
    pub late: Delays,
    pub late_directly: Delays,
}

impl Figures {
    /// `direct` is a reader of the same kind that ignores hints, and so polls as both would without deltafeed.
    fn of_group(counts: &PollCounts, direct: &PollCounts, months: f64) -> Self {
        let wire = Comparison { deltafeed: counts.wire_bytes.deltafeed, ..direct.wire_bytes };
        let bodies = Comparison { deltafeed: counts.body_bytes.deltafeed, ..direct.body_bytes };
        let Deliveries { missed, missed_directly, left_out, late, late_directly } = counts.deliveries;
        Self {
            wire_per_month: Comparison::from_parts(wire.parts().map(|wire| scaled(wire, 1.0 / months))),
            bodies_per_month: Comparison::from_parts(bodies.parts().map(|bytes| bytes as f64 / months)),
            polls_per_month: counts.polls() as f64 / months,
            polls_per_month_directly: direct.polls() as f64 / months,
            origin_requests_per_month: 0.0,
            missed: missed as f64,
            missed_directly: missed_directly as f64,
            left_out: left_out as f64,
            late,
            late_directly,
        }
    }

    fn weighted_sum(parts: &[(Self, f64)]) -> Self {
        let mut sum = Self {
            late: Delays::weighted_sum(parts.iter().map(|&(part, weight)| (part.late, weight))),
            late_directly: Delays::weighted_sum(parts.iter().map(|&(part, weight)| (part.late_directly, weight))),
            ..Self::default()
        };
        for &(part, weight) in parts {
            sum.wire_per_month.add(part.wire_per_month.parts().map(|wire| scaled(wire, weight)));
            sum.bodies_per_month.add(part.bodies_per_month.parts().map(|bytes| bytes * weight));
            sum.polls_per_month += part.polls_per_month * weight;
            sum.polls_per_month_directly += part.polls_per_month_directly * weight;
            sum.origin_requests_per_month += part.origin_requests_per_month * weight;
            sum.missed += part.missed * weight;
            sum.missed_directly += part.missed_directly * weight;
            sum.left_out += part.left_out * weight;
        }
        sum
    }

    fn shares(&self) -> Shares {
        let (wire, bodies) = (self.wire_per_month, self.bodies_per_month);
        Shares {
            wire_of_nginx: wire.share_of_nginx(),
            wire_of_plain: share(wire.deltafeed.total() as f64, wire.plain.total() as f64),
            bodies_of_nginx: share(bodies.deltafeed, bodies.nginx),
            bodies_of_plain: share(bodies.deltafeed, bodies.plain),
        }
    }
}

/// deltafeed's bytes, as shares of two baselines'.
#[derive(Clone, Copy, Serialize)]
pub struct Shares {
    pub wire_of_nginx: f64,
    pub wire_of_plain: f64,
    pub bodies_of_nginx: f64,
    pub bodies_of_plain: f64,
}

/// One group of the audience, on one feed.
#[derive(Serialize)]
struct GroupRow {
    reader: &'static str,
    hints: HintUse,
    share_of_audience: f64,
    wire_share_of_nginx: f64,
    /// These are the exact counts of its polls, without its first.
    polls: u64,
    throttled: u64,
    wire_bytes: WireBytes,
    #[serde(flatten)]
    deliveries: Deliveries,
}

/// The audience of one feed.
#[derive(Serialize)]
pub struct Bill {
    #[serde(flatten)]
    pub remedy: &'static Remedy,
    #[serde(flatten)]
    pub figures: Figures,
    pub shares: Shares,
    groups: Vec<GroupRow>,
    /// The first fault of each reader that had one.
    pub faults: Vec<String>,
}

impl Bill {
    pub fn new(result: &ReplayResult, plan: &Plan) -> Self {
        let (mut parts, mut groups) = (Vec::new(), Vec::new());
        for Group { kind, hints, share } in plan.audience.groups() {
            let counted = result.counts(kind, hints).zip(result.counts(kind, HintUse::Ignored));
            let Some((counts, direct)) = counted else { continue };
            let figures = Figures::of_group(counts, direct, months(result));
            parts.push((figures, share));
            groups.push(GroupRow {
                reader: kind.name,
                hints,
                share_of_audience: share,
                wire_share_of_nginx: figures.wire_per_month.share_of_nginx(),
                polls: counts.polls(),
                throttled: counts.throttled,
                wire_bytes: counts.wire_bytes.deltafeed,
                deliveries: counts.deliveries,
            });
        }
        let mut figures = Figures::weighted_sum(&parts);
        let for_polls = fetches_per_month(figures.polls_per_month, plan.subscribers, result.setup.refresh());
        figures.origin_requests_per_month = for_polls + result.background_fetches as f64 / months(result);

        let remedy = result.setup.remedy;
        let mut faults = Vec::new();
        for (kind, _, counts) in &result.readers {
            faults.extend(counts.worse_off.first().map(|fault| format!("{}, {}, {fault}", remedy.name, kind.name)));
        }
        faults.dedup();
        Self { remedy, figures, shares: figures.shares(), groups, faults }
    }
}

/// A replay has one reader for each group, so it cannot count how many fetches a crowd shares. But a fetch also
/// answers the other subscribers' polls within `refresh` of it, and they poll at unrelated times.
fn fetches_per_month(polls_each: f64, subscribers: u64, refresh: Duration) -> f64 {
    let (subscribers, fresh_for) = (subscribers as f64, refresh.as_secs_f64() / MONTH);
    let polls_per_fetch =
        (1.0 + (subscribers - 1.0) * polls_each * fresh_for).max(subscribers * polls_each * fresh_for);
    subscribers * polls_each / polls_per_fetch
}

/// The audiences of all feeds.
#[derive(Serialize)]
pub struct TotalBill {
    #[serde(flatten)]
    pub remedy: &'static Remedy,
    #[serde(flatten)]
    pub figures: Figures,
    pub shares: Shares,
    pub median_shares: Shares,
}

impl TotalBill {
    /// `bills` are one setup's, one for each feed.
    pub fn new(bills: &[&Bill]) -> Self {
        let figures = Figures::weighted_sum(&bills.iter().map(|bill| (bill.figures, 1.0)).collect::<Vec<_>>());
        let middle = |part: fn(&Shares) -> f64| median(bills.iter().map(|bill| part(&bill.shares)));
        let median_shares = Shares {
            wire_of_nginx: middle(|shares| shares.wire_of_nginx),
            wire_of_plain: middle(|shares| shares.wire_of_plain),
            bodies_of_nginx: middle(|shares| shares.bodies_of_nginx),
            bodies_of_plain: middle(|shares| shares.bodies_of_plain),
        };
        Self { remedy: bills[0].remedy, figures, shares: figures.shares(), median_shares }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;
    use crate::core::digest::Digest;
    use crate::core::time::{HOUR, MINUTE, SECOND};
    use crate::tools::bench::poller::{CountingClient, SimulatedReader};
    use crate::tools::bench::testbed::{HOST, PATH, Testbed};
    use crate::tools::bench::{kind, sample};

    #[tokio::test]
    async fn the_estimate_of_fetches_is_near_what_a_crowd_causes() {
        let version = &sample::histories()[0].versions[0];
        for subscribers in [1, 60, 600_u64] {
            let testbed = Testbed::start(Settings::default(), version.time).await.unwrap();
            testbed.serve(version.media(), version.body.clone());
            let reader = SimulatedReader::new(kind::named("always-gzip").unwrap(), HOST, PATH);
            let mut client = CountingClient::new(testbed.proxy.address());
            let hours = (1200 / subscribers).min(20) as u32;
            for hour in 0..hours {
                let second = |number| Digest::of(format!("{hour} {number}").as_bytes()).short() % 3600;
                let mut seconds: Vec<_> = (0..subscribers).map(second).collect();
                seconds.sort_unstable();
                for second in seconds {
                    testbed.clock.set(version.time + HOUR * hour + SECOND * second as u32);
                    reader.poll(&mut client).await.unwrap();
                    testbed.proxy.settle().await;
                }
            }
            let counted = testbed.origin_requests() as f64 * 720.0 / f64::from(hours);
            let estimated = fetches_per_month(720.0, subscribers, MINUTE);
            assert!((estimated / counted - 1.0).abs() < 0.06, "{subscribers}: {estimated} against {counted}");
        }
    }
}
