//! Which origins are in trouble, and why. Only what is in the configuration now counts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::api::Api;
use super::query::Query;
use super::reply::{Content, Refusal};
use crate::core::time::{DAY, Time};
use crate::engine::{Engine, Origin, OriginHealth, Outage};
use crate::stats::report::FeedRow;
use crate::stats::{FeedTrouble, Stats, public_host};

const EXAMPLES: usize = 5;
/// Many stored feeds are never asked for again, so they can't be waited for to show that an origin refuses them all.
const REFUSALS_IN_A_ROW: usize = 3;
/// A feed with readers is fetched at least daily.
const UNREAD_AFTER: Duration = DAY.saturating_mul(2);

/// What is known of one `[[upstream]]`.
pub struct Diagnosis {
    pub origin: Arc<Origin>,
    pub outage: Option<Outage>,
    /// The number of its feeds that have statistics.
    feeds: u64,
    /// Its feeds whose last fetch failed, and under `refuses_feeds` those that were refused.
    troubles: Vec<FeedTrouble>,
    refuses_feeds: bool,
}

impl Diagnosis {
    /// Gives one for each upstream, in the configuration's order.
    pub async fn of_all(engine: &Engine, stats: &Stats) -> Result<Vec<Self>, Refusal> {
        let (upstreams, troubles, hosts) = (engine.upstreams.clone(), stats.troubles(), stats.feeds_by_host());
        let diagnose = move || {
            let current = upstreams.current();
            let new = |origin: &Arc<Origin>| Self {
                origin: Arc::clone(origin),
                outage: origin.health.outage(),
                feeds: 0,
                troubles: Vec::new(),
                refuses_feeds: false,
            };
            let mut all: Vec<_> = current.origins.iter().map(new).collect();
            for (host, feeds) in hosts {
                current.config.route(&host).into_iter().for_each(|upstream| all[upstream].feeds += feeds);
            }
            for trouble in troubles {
                let Some(upstream) = current.config.route(trouble.key.url().1) else { continue };
                let diagnosis = &mut all[upstream];
                let is_same_origin = trouble.origin == diagnosis.origin.upstream.name();
                if !upstreams.target(trouble.key.clone()).settings.is_kept() {
                    diagnosis.feeds = diagnosis.feeds.saturating_sub(1);
                } else if is_same_origin && !is_outdated(&trouble, &diagnosis.origin.health) {
                    diagnosis.troubles.push(trouble);
                }
            }
            all.iter_mut().for_each(Self::weigh_refusals);
            all
        };
        Ok(tokio::task::spawn_blocking(diagnose).await?)
    }

    pub fn failing_feeds(&self) -> usize {
        self.troubles.iter().filter(|trouble| !trouble.is_refusal).count()
    }

    pub fn is_up(&self) -> bool {
        self.outage.is_none() && !self.refuses_feeds && self.forbidden_since().is_none()
    }

    /// A feed or two that are refused while others are served have merely been deleted.
    fn weigh_refusals(&mut self) {
        let refusals = || self.troubles.iter().filter(|trouble| trouble.is_refusal);
        let served = self.origin.health.feed_served();
        let since_served = refusals().filter(|refusal| served.is_some_and(|served| served < refusal.since));
        let serves_none = refusals().count() > 0 && self.troubles.len() as u64 >= self.feeds;
        self.refuses_feeds = serves_none || since_served.count() >= REFUSALS_IN_A_ROW;
        self.troubles.retain(|trouble| self.refuses_feeds || !trouble.is_refusal);
    }

    /// Since when readers' own requests have all got 403, at a site of which we have no feed.
    fn forbidden_since(&self) -> Option<Time> {
        self.origin.health.forbidden_since().filter(|_| self.feeds == 0)
    }
}

/// Whether a fetch failed in an outage that is over, or so long before a good one that nobody can be reading that feed.
fn is_outdated(trouble: &FeedTrouble, health: &OriginHealth) -> bool {
    let is_unread = health.feed_served().is_some_and(|served| served.since(trouble.last) > UNREAD_AFTER);
    !trouble.is_refusal && (is_unread || health.has_reconnected_since(trouble.last))
}

/// The upstreams in trouble that have one `url`.
#[derive(Serialize)]
struct OriginRow {
    origin: String,
    /// All the feeds at this origin, and those that fail or are refused.
    feeds: u64,
    in_trouble: u64,
    since: i64,
    cause: String,
    /// It is false if only some feeds fail.
    down: bool,
    /// Some of the hosts that suffer, and how many are known to.
    hosts: Vec<String>,
    hosts_in_trouble: usize,
    /// The few feeds that have been in trouble longest.
    examples: Vec<FeedRow>,
}

impl Api<'_> {
    pub async fn origins(self, query: Query<'_>) -> Result<Content, Refusal> {
        let host = query.host()?;
        let routed = host.as_ref().and_then(|host| self.engine.upstreams.origin_of(host));
        let (mut feeds, mut troubled) = (HashMap::<String, u64>::new(), BTreeMap::<String, Vec<Diagnosis>>::new());
        for mut diagnosis in Diagnosis::of_all(self.engine, self.stats).await? {
            let name = diagnosis.origin.upstream.name();
            *feeds.entry(name.clone()).or_default() += diagnosis.feeds;
            diagnosis.troubles.retain(|trouble| host.as_ref().is_none_or(|host| public_host(&trouble.key) == *host));
            let is_asked = host.is_none() || routed.as_ref().is_some_and(|it| Arc::ptr_eq(it, &diagnosis.origin));
            if (is_asked && !diagnosis.is_up()) || !diagnosis.troubles.is_empty() {
                troubled.entry(name).or_default().push(diagnosis);
            }
        }
        let mut rows = Vec::new();
        for (origin, upstreams) in troubled {
            let feeds = feeds.get(&origin).copied().unwrap_or_default();
            rows.push(self.origin_row(origin, feeds, &upstreams).await);
        }
        rows.sort_by_key(|row| Reverse((row.down, row.in_trouble)));
        Content::json(&json!({ "origins": rows }))
    }

    async fn origin_row(self, origin: String, feeds: u64, upstreams: &[Diagnosis]) -> OriginRow {
        let mut troubles: Vec<_> = upstreams.iter().flat_map(|upstream| &upstream.troubles).collect();
        troubles.sort_by_key(|trouble| (trouble.since, trouble.key.as_str()));
        let mut examples = Vec::new();
        for trouble in troubles.iter().take(EXAMPLES) {
            // The origin is reported even while the statistics file can't be read.
            let feed = self.stats.feed(trouble.key.id(), self.now).await.ok().flatten();
            examples.extend(feed.map(|(_, row)| row));
        }
        let outages = || upstreams.iter().filter_map(|upstream| upstream.outage.as_ref());
        let forbidden_since = upstreams.iter().filter_map(Diagnosis::forbidden_since).min();
        let starts = outages().map(|outage| outage.since).chain(troubles.first().map(|trouble| trouble.since));
        let cause = match (outages().max_by_key(|outage| outage.failures), troubles.first()) {
            (Some(outage), _) => describe(outage),
            (None, Some(first)) => describe_feeds(first, troubles.len(), &examples),
            (None, None) => "The origin answers 403 to every request for a feed".to_owned(),
        };
        let of_feeds = troubles.iter().map(|trouble| public_host(&trouble.key));
        let unnamed = upstreams.iter().filter(|upstream| upstream.troubles.is_empty());
        let configured = unnamed.filter_map(|upstream| upstream.origin.upstream.hosts.first());
        let mut hosts: Vec<_> = of_feeds.chain(configured.cloned()).collect();
        hosts.sort_unstable();
        hosts.dedup();
        OriginRow {
            origin,
            feeds: feeds.max(troubles.len() as u64),
            in_trouble: troubles.len() as u64,
            since: starts.chain(forbidden_since).fold(self.now, Time::min).seconds(),
            cause,
            down: !upstreams.iter().all(Diagnosis::is_up),
            hosts_in_trouble: hosts.len(),
            hosts: hosts.into_iter().take(EXAMPLES).collect(),
            examples,
        }
    }
}

fn describe(Outage { failures, cause, .. }: &Outage) -> String {
    match failures {
        1 => format!("The last request failed: {cause}"),
        _ => format!("The last {failures} requests failed: {cause}"),
    }
}

fn describe_feeds(first: &FeedTrouble, count: usize, examples: &[FeedRow]) -> String {
    let what = match (first.is_refusal, count) {
        (true, _) => "It refuses a site's feeds".to_owned(),
        (false, 1) => "The last fetch of a feed failed".to_owned(),
        (false, _) => format!("The last fetch of {count} feeds failed"),
    };
    match examples.first().and_then(|row| row.trouble.as_ref().or(row.suspended.as_ref())) {
        Some(cause) => format!("{what}: {cause}"),
        None => what,
    }
}
