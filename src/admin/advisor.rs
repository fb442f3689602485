//! Gathers what the rules in `advice` need to know of each feed, and runs them.

use std::num::NonZero;
use std::sync::{Arc, LazyLock};

use lru::LruCache;
use parking_lot::Mutex;

use super::advice::catch_up::Shortening;
use super::advice::churn::Churn;
use super::advice::context::{FeedContext, ReaderBehaviour, UpstreamRef};
use super::advice::unstable::Instability;
use super::advice::{self, churn, gzip_size, removed, site, unshared, unstable};
use super::api::Api;
use super::inspect::Inspection;
use super::report::Advice;
use crate::core::cost::Server;
use crate::core::digest::{Digest, Hasher};
use crate::core::history::StoredDocument;
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::{DAY, SECOND, Time};

use crate::stats::report::FeedRow;
use crate::stats::{Search, Selection, StatsError};
use crate::store::{REVISIONS, Revision};

/// How many of the costliest feeds are looked at.
const FEEDS: usize = 50;
/// A larger document is not compressed just for advice. It is compared only if it changes at every fetch, and only with
/// the one before.
const MAX_ANALYSED: u64 = 4 << 20;
/// With more feeds than this at a like address, a rule for that path is taken to catch some.
const NEIGHBOURS: usize = 100;

/// What a window would leave of each recent version, so that a refresh of the dashboard compresses no feed again.
static SHORTENINGS: LazyLock<Mutex<LruCache<Digest, Option<Shortening>>>> =
    LazyLock::new(|| Mutex::new(LruCache::new(const { NonZero::new(4 * FEEDS).expect("not zero") })));

pub struct InspectedFeed {
    pub key: Key,
    pub row: FeedRow,
    pub inspection: Inspection,
}

impl<'a> Api<'a> {
    pub async fn inspected(self, id: &str) -> Result<Option<InspectedFeed>, StatsError> {
        let Ok(id) = u64::from_str_radix(id, 16).map(FeedId) else { return Ok(None) };
        let Some((key, row)) = self.stats.feed(id, self.now).await? else { return Ok(None) };
        Ok(Some(InspectedFeed { inspection: Inspection::of(self.engine, key.clone()).await, key, row }))
    }

    pub async fn advice_on(self, inspected: &InspectedFeed) -> Result<Vec<Advice>, StatsError> {
        let readers = ReaderBehaviour::of(&self.stats.readers(self.now).await?);
        let mut all = self.feed_context(inspected, readers).await?.as_ref().map(advice::for_feed).unwrap_or_default();
        let passing = self.engine.unshared.recent().into_iter().find(|feed| feed.key == inspected.key);
        all.extend(passing.map(|feed| unshared::for_feed(&feed, self.config)));
        Ok(all)
    }

    pub async fn all_advice(self) -> Result<Vec<Advice>, StatsError> {
        let readers = ReaderBehaviour::of(&self.stats.readers(self.now).await?);
        let (mut inspected_feeds, mut feeds) = (Vec::new(), Vec::new());
        for row in self.stats.feeds(Selection::costliest(FEEDS), self.now).await?.feeds {
            inspected_feeds.extend(self.inspected(&row.id).await?);
        }
        for inspected in &inspected_feeds {
            feeds.extend(self.feed_context(inspected, readers).await?);
        }
        let mut all = site::in_common(&feeds);
        all.extend(site::via_cache(&self.stats.summary(DAY, self.now).await?, self.relay_sign, &feeds, self.now));
        all.extend(feeds.iter().flat_map(advice::for_feed));
        all.extend(unshared::for_all(&self.engine.unshared.recent(), self.config));
        Ok(advice::largest_first(all))
    }

    /// Returns `None` for a feed whose host has left the configuration.
    async fn feed_context(
        self,
        inspected: &'a InspectedFeed,
        readers: ReaderBehaviour,
    ) -> Result<Option<FeedContext<'a>>, StatsError> {
        let InspectedFeed { key, row, inspection } = inspected;
        let Some(upstream) = UpstreamRef::of(key, self.config) else { return Ok(None) };
        let Inspection { settings, versions, .. } = inspection;
        let may_analyse = row.size <= MAX_ANALYSED && row.suspended.is_none();
        let compared = if row.suspended.is_none() { self.churn(inspection, row.size).await } else { None };
        let (churn, instability) = compared.unwrap_or_default();
        let items = versions.first().map_or(0, |version| version.summary.items);
        let may_shorten = may_analyse && row.whole_only.is_none() && Shortening::may_help(settings, items);
        Ok(Some(FeedContext {
            now: self.now,
            key,
            row,
            upstream,
            settings,
            readers,
            has_hint: inspection.hint().is_some(),
            items,
            versions: versions_since(versions, Time::from_seconds(row.since), self.now),
            opaque: inspection.head().and_then(|head| head.opaque),
            churn,
            instability,
            compresses_to: if may_analyse && !settings.compress { self.compresses_to(inspection).await } else { None },
            shortening: if may_shorten { self.shortening(key, inspection).await } else { None },
            server: if self.config.tls.is_some() { Server::Deltafeed } else { Server::Nginx },
            shares_path: removed::is_removed(row) && self.shares_path(row).await?,
        }))
    }

    async fn shares_path(self, row: &FeedRow) -> Result<bool, StatsError> {
        let neighbours = Selection { search: Search::part(&row.address), ..Selection::costliest(NEIGHBOURS) };
        Ok(removed::shares_path(row, &self.stats.feeds(neighbours, self.now).await?))
    }

    /// Compares the feed's latest documents, if its versions suggest churn.
    async fn churn(self, inspection: &Inspection, size: u64) -> Option<(Option<Churn>, Option<Instability>)> {
        let (head, versions) = (inspection.head()?, inspection.versions.clone());
        let streak = unstable::streak(&versions, &head, inspection.checked()?);
        let steps = match streak {
            _ if size <= MAX_ANALYSED && (streak.is_some() || churn::is_suspected(&versions)) => churn::STEPS,
            Some(_) => 1,
            None => return None,
        };
        let settings = Arc::clone(&inspection.settings);
        let find = move |documents: Vec<_>| {
            let (ignored, ranked) = (&*settings.ignore, settings.ranked);
            (
                // Nothing can be ignored in a document that is not split.
                head.opaque
                    .is_none()
                    .then(|| churn::find(&documents, &versions, &head.media, ignored, streak.is_some()))
                    .flatten(),
                streak.and_then(|streak| unstable::explain(streak, &documents, &versions, &head, (ignored, ranked))),
            )
        };
        inspection.with_documents(self.engine, steps, find).await
    }

    async fn shortening(self, key: &Key, inspection: &Inspection) -> Option<Shortening> {
        let (head, settings, now) = (inspection.head()?, Arc::clone(&inspection.settings), self.now);
        let mut version = Hasher::default();
        version.number(head.tag.0).number(head.date.0.cast_unsigned()).number(settings.window_items as u64);
        let version = version.field(key.as_str()).finish();
        if let Some(known) = SHORTENINGS.lock().get(&version) {
            return *known;
        }
        let measure = move |mut documents: Vec<bytes::Bytes>| {
            let stored = StoredDocument { bytes: documents.pop()?, media: head.media.clone() };
            Shortening::of(&head.split(stored, &settings.ignore).ok()?, &settings, now)
        };
        let shortening = inspection.with_documents(self.engine, 0, measure).await?;
        SHORTENINGS.lock().put(version, shortening);
        shortening
    }

    async fn compresses_to(self, inspection: &Inspection) -> Option<f64> {
        let measure = |documents: Vec<bytes::Bytes>| {
            let plain = documents.first()?;
            Some(gzip_size(plain)? / plain.len().max(1) as f64)
        };
        inspection.with_documents(self.engine, 0, measure).await?
    }
}

/// Counts the versions since a time. Those before the list's start are taken to have come at the same rate.
fn versions_since(versions: &[Revision], since: Time, now: Time) -> f64 {
    let listed = versions.iter().filter(|version| version.date >= since).count() as f64;
    match versions.last().filter(|oldest| oldest.date > since && versions.len() >= REVISIONS) {
        Some(oldest) => listed * now.since(since).div_duration_f64(now.since(oldest.date).max(SECOND)),
        None => listed,
    }
}
