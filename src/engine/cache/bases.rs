//! Which version a reader's validator names. That version is the base of its delta (RFC 3229 §3).

use std::sync::Arc;

use moka::sync::Cache;

use crate::core::digest::Digest;
use crate::core::history::{Seq, Validator, VersionId};
use crate::core::http::tag::Tag;
use crate::core::policy::key::Key;
use crate::core::time::Time;
use crate::engine::feed::CachedFeed;
use crate::runtime::cache::weighted_lru;
use crate::store::{FeedLog, StoreError};

const ENTRY_WEIGHT: usize = 256;

/// Remembers the store's answers, unknown validators included, until the feed has a new version.
pub struct BaseIndex {
    bases: Cache<(Digest, Validator), Option<Seq>>,
    log: Arc<dyn FeedLog>,
}

impl BaseIndex {
    pub fn new(capacity: u64, log: Arc<dyn FeedLog>) -> Self {
        Self { bases: weighted_lru(capacity, |_| ENTRY_WEIGHT), log }
    }

    pub async fn find(
        &self,
        feed: &CachedFeed,
        at: VersionId,
        validator: Validator,
    ) -> Result<Option<Seq>, StoreError> {
        if let Some(base) = self.bases.get(&(feed.digest, validator)) {
            return Ok(base);
        }
        let base = self.log.find(&feed.key, at, stored_validator(&feed.key, validator)).await?;
        self.insert(feed, validator, base);
        Ok(base)
    }

    pub fn contains(&self, feed: &CachedFeed, validator: Validator) -> bool {
        self.bases.contains_key(&(feed.digest, validator))
    }

    pub fn insert(&self, feed: &CachedFeed, validator: Validator, base: Option<Seq>) {
        self.bases.insert((feed.digest, validator), base);
    }

    pub fn clear(&self) {
        self.bases.invalidate_all();
    }
}

/// The tag of a delta page that ends at `date`. Half of it marks the feed and half is the date, so it needs no
/// storing, and it is no document's tag.
pub fn page_cursor(key: &Key, date: Time) -> Tag {
    Tag(Digest::of(key.as_str().as_bytes()).short() << 32 | u64::from(date.seconds() as u32))
}

/// Turns a page cursor into its date, by which the store knows that version.
pub fn stored_validator(key: &Key, validator: Validator) -> Validator {
    let Validator::Tag(tag) = validator else { return validator };
    let date = Time::from_seconds((tag.0 as u32).into());
    if page_cursor(key, date) == tag { Validator::Date(date) } else { validator }
}
