//! Keeps a node from taking a reader backwards. A validator that this node doesn't know may be a later version's,
//! which the reader got from another node, so the store is asked before the reader is answered.

use std::sync::Arc;

use futures_util::FutureExt;
use moka::sync::Cache;

use crate::core::digest::Digest;
use crate::core::history::{Seq, Validator};
use crate::core::http::conditions::Conditions;
use crate::core::policy::answer;
use crate::core::policy::key::Key;
use crate::core::time::SECOND;
use crate::engine::cache::{BaseIndex, RefreshResult, stored_validator};
use crate::engine::feed::CachedFeed;
use crate::runtime::cache::weighted_lru;
use crate::runtime::clock::Clock;
use crate::runtime::single_flight::{Progress, SingleFlight};
use crate::store::FeedLog;

/// So many validators take about 6 MB.
const MAX_VALIDATORS: u64 = 250_000;
/// A cache entry takes as much memory as this many validators.
const ENTRY_WEIGHT: usize = 10;

/// The tags and dates of all of a feed's versions.
type KnownValidators = Arc<[(Validator, Seq)]>;

#[derive(Clone)]
enum CheckResult {
    /// The store is at the version of the feed with this digest.
    InSync(Digest, KnownValidators),
    Resynced(Option<RefreshResult>),
}

pub struct VersionChecker {
    checks: SingleFlight<Key, CheckResult>,
    /// What each feed's last check found, so that readers with earlier versions need not wait for the next.
    known: Cache<Digest, KnownValidators>,
    bases: Arc<BaseIndex>,
    log: Arc<dyn FeedLog>,
    clock: Clock,
}

impl VersionChecker {
    pub(super) fn new(log: Arc<dyn FeedLog>, bases: Arc<BaseIndex>, clock: Clock) -> Self {
        let known = weighted_lru(MAX_VALIDATORS, |known: &KnownValidators| known.len() + ENTRY_WEIGHT);
        Self { checks: SingleFlight::default(), known, bases, log, clock }
    }

    pub(super) fn may_be_behind(&self, feed: &CachedFeed, conditions: &Conditions) -> bool {
        let current = [Some(Validator::Tag(feed.current.tag)), feed.current.date.map(Validator::Date)];
        let is_unknown = |validator| match validator {
            Validator::Date(date) if Some(date) < feed.current.date && !conditions.wants_delta => false,
            _ => !self.bases.contains(feed, validator),
        };
        let validators = || answer::bases(conditions);
        if validators().any(|validator| current.contains(&Some(validator))) || !validators().any(is_unknown) {
            return false;
        }
        let Some(known) = self.known.get(&feed.digest) else { return true };
        let are_all_earlier = validators().all(|validator| match validator {
            Validator::Date(date) => Some(date) < feed.current.date,
            Validator::Tag(_) => find(&known, feed, validator).is_some(),
        });
        if are_all_earlier {
            self.index_bases(&known, feed, conditions);
        }
        !are_all_earlier
    }

    pub(super) async fn check(
        self: &Arc<Self>,
        feed: &Arc<CachedFeed>,
        conditions: &Conditions,
        gets_304: bool,
        resync: impl Future<Output = Option<RefreshResult>> + Send + 'static,
    ) -> Option<RefreshResult> {
        // A 304 takes nobody backwards, so it need not wait for the next check.
        if gets_304 && self.clock.now().is_within(SECOND, feed.last_check()) {
            return None;
        }
        let resync = resync.shared();
        let ask_store = |asked| Arc::clone(self).ask_store(Arc::clone(feed), asked, resync.clone());
        let mut check = self.checks.join(&feed.key, ask_store);
        // The store may have answered that check before this reader got its tag.
        if !check.is_leader && check.is_finishing() {
            check.wait().await;
            check = self.checks.join(&feed.key, ask_store);
        }
        match check.result().await.ok()? {
            CheckResult::InSync(digest, known) if digest == feed.digest => {
                self.index_bases(&known, feed, conditions);
                self.known.insert(digest, known);
                None
            }
            CheckResult::InSync(..) => Some(RefreshResult::Superseded),
            CheckResult::Resynced(result) => result,
        }
    }

    /// Asks at most once a second for each feed, so that made-up tags load neither the store nor the origin.
    async fn ask_store(
        self: Arc<Self>,
        feed: Arc<CachedFeed>,
        asked: Progress,
        resync: impl Future<Output = Option<RefreshResult>>,
    ) -> CheckResult {
        self.clock.sleep((feed.last_check() + SECOND).since(self.clock.now()).min(SECOND)).await;
        asked.begin_last_step();
        feed.mark_checked(self.clock.now());
        if let Some(at) = feed.version.id()
            && let Ok(known) = self.log.validators(&feed.key, at).await
        {
            return CheckResult::InSync(feed.digest, known.into());
        }
        let result = resync.await;
        if let Some(RefreshResult::Feed(after)) = &result
            && after.digest == feed.digest
        {
            after.mark_checked(feed.last_check());
        }
        CheckResult::Resynced(result)
    }

    fn index_bases(&self, known: &KnownValidators, feed: &CachedFeed, conditions: &Conditions) {
        for validator in answer::bases(conditions) {
            self.bases.insert(feed, validator, find(known, feed, validator));
        }
    }
}

fn find(known: &KnownValidators, feed: &CachedFeed, validator: Validator) -> Option<Seq> {
    let stored = stored_validator(&feed.key, validator);
    known.iter().rev().find(|(each, _)| *each == stored).map(|(_, seq)| *seq)
}
