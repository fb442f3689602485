//! The Prometheus metrics. Labels come from fixed lists only, which bounds the number of series.

use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use super::counts::{Breakdown, Sum};
use super::feeds::FeedTable;
use super::labels::Label;
use super::report::Saved;
use super::site::SiteCounts;
use crate::core::policy::degradation::Degradation;

type Labelled = Family<[(&'static str, &'static str); 1], Counter>;

fn family(label: &'static str, values: impl IntoIterator<Item = (&'static str, u64)>) -> Labelled {
    let family = Labelled::default();
    for (name, value) in values {
        family.get_or_create(&[(label, name)]).inc_by(value);
    }
    family
}

fn shares<L: Label>(label: &'static str, shares: &Breakdown<L>, part: fn(Sum) -> u64) -> Labelled {
    family(label, L::ALL.iter().map(|&each| (each.name(), part(shares.of(each)))))
}

/// Sums `parts` for each cause of a saving.
fn causes(parts: &[Saved]) -> Labelled {
    let sum = |cause: fn(&Saved) -> i64| parts.iter().map(cause).fold(0, i64::saturating_add).max(0).cast_unsigned();
    let sums = [
        ("not_modified", sum(|saved| saved.not_modified)),
        ("delta", sum(|saved| saved.delta)),
        ("compression", sum(|saved| saved.compression)),
        ("refusal", sum(|saved| saved.refusal)),
    ];
    family("cause", sums)
}

pub fn text(all_time: &SiteCounts, feeds: &FeedTable, is_saving: bool) -> Result<String, std::fmt::Error> {
    let mut registry = Registry::with_prefix("deltafeed");
    let (requests, bytes) = (|sum: Sum| sum.count, |sum: Sum| sum.total);
    let traffic = &all_time.traffic;
    let degraded = |is_stale: bool| {
        let causes = Degradation::ALL.into_iter().filter(|cause| cause.is_stale() == is_stale);
        family("cause", causes.map(|cause| (cause.name(), all_time.degraded.of(cause).count)))
    };
    for (name, help, family) in [
        ("requests", "Answers, for feeds and the rest of the site", shares("outcome", &all_time.outcomes, requests)),
        ("sent_bytes", "HTTP bytes of all answers, heads included", shares("outcome", &all_time.outcomes, bytes)),
        ("no_delta_requests", "Whole feeds sent", shares("reason", &all_time.no_delta, requests)),
        ("no_delta_sent_bytes", "Bytes of whole feeds sent", shares("reason", &all_time.no_delta, bytes)),
        ("stale_answers", "Answers from an older version than was due", degraded(true)),
        ("overload_answers", "Feed requests that were refused or passed on for want of a turn", degraded(false)),
        // A counter can't fall, so gains and losses are counted apart.
        (
            "saved_bytes",
            "Bytes by which answers were smaller than the origin's",
            causes(&[traffic.saved, all_time.added]),
        ),
        ("added_bytes", "Bytes by which answers were larger than the origin's", causes(&[all_time.added])),
    ] {
        registry.register(name, help, family);
    }
    for (name, help, value) in [
        ("feed_requests", "Answers for feeds", traffic.requests),
        ("feed_sent_bytes", "Bytes of the answers for feeds", traffic.sent),
        ("feed_origin_alone_bytes", "Bytes that the origin alone would have sent for feeds", traffic.baseline),
        ("origin_requests", "Requests for feeds that reached an origin, our own included", all_time.origin_requests()),
        ("would_throttle_requests", "Requests that a dry run would have refused", traffic.would_throttle),
        ("would_throttle_sent_bytes", "Bytes that a dry run would have refused", traffic.would_throttle_sent),
        ("missed_items", "Items that scrolled off before a reader without deltas saw them", traffic.missed_items),
    ] {
        registry.register(name, help, ConstCounter::new(value));
    }
    registry.register("feeds", "Feeds with figures of their own", ConstGauge::new(feeds.size().cast_signed()));
    register_saving(&mut registry, is_saving);
    prometheus_text(&registry)
}

pub fn register_saving(registry: &mut Registry, is_saving: bool) {
    let help = "1 while the statistics can be saved, else 0";
    registry.register("statistics_saving", help, ConstGauge::new(i64::from(is_saving)));
}

/// The library writes OpenMetrics, where a counter is declared without its `_total`. In Prometheus's own text format,
/// which every scraper and `promtool` read, such a counter would have neither type nor help.
pub fn prometheus_text(registry: &Registry) -> Result<String, std::fmt::Error> {
    let mut open_metrics = String::new();
    prometheus_client::encoding::text::encode_registry(&mut open_metrics, registry)?;
    let types = open_metrics.lines().filter_map(|line| line.strip_prefix("# TYPE "));
    let counters: Vec<_> = types.filter_map(|declared| declared.strip_suffix(" counter")).collect();
    let mut text = String::with_capacity(open_metrics.len());
    for line in open_metrics.split_inclusive('\n') {
        let declared = line.strip_prefix("# ").and_then(|comment| comment.split(' ').nth(1));
        match declared.filter(|name| counters.contains(name)) {
            Some(name) => text += &line.replacen(name, &format!("{name}_total"), 1),
            None => text += line,
        }
    }
    Ok(text)
}
