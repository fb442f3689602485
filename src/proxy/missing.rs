//! Repeating the origin's 404 for a feed, so that the readers of a removed blog don't load it.

use std::num::NonZero;
use std::sync::Arc;

use http::header::{ACCEPT, ORIGIN};
use http::{Response, StatusCode};
use lru::LruCache;
use parking_lot::Mutex;

use super::flights::Flights;
use super::target::Target;
use super::visit::Visit;
use super::{Proxy, reply};
use crate::core::http::text;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::key::{FeedId, Key};
use crate::core::time::Time;
use crate::net::body::Body;

const MOST_MISSING: NonZero<usize> = NonZero::new(100_000).expect("not zero");

pub struct Missing {
    /// When our own fetch last got a 404, and the purge before it. A reader's 404 may be due to its headers, so it only makes us ask.
    confirmed: Mutex<LruCache<FeedId, Option<(Time, i64)>>>,
    checks: Flights<Key, bool>,
}

impl Default for Missing {
    fn default() -> Self {
        Self { confirmed: Mutex::new(LruCache::sparse(MOST_MISSING)), checks: Flights::default() }
    }
}

impl Missing {
    /// A reader got a 404 here.
    pub fn suspect(&self, key: &Key, was_feed: bool) {
        if was_feed || is_named_like_feed(key) {
            self.confirmed.lock().get_or_insert(key.id(), || None);
        }
    }
}

fn is_named_like_feed(key: &Key) -> bool {
    let (_, _, target) = key.url();
    let mut words = target.split(|c: char| !c.is_ascii_alphabetic());
    words.any(|word| ["feed", "feeds", "rss", "atom", "rdf", "xml"].iter().any(|each| word.eq_ignore_ascii_case(each)))
}

/// A person gets the site's own error page, and a script on a page its CORS headers.
fn is_from_browser(visit: &Visit) -> bool {
    let headers = &visit.request.headers;
    headers.contains_key(ORIGIN) || text(headers, &ACCEPT).is_some_and(|accept| accept.starts_with("text/html"))
}

impl Proxy {
    pub(super) async fn repeat_not_found(self: &Arc<Self>, visit: &Visit, key: &Key) -> Option<Response<Body>> {
        let settings = &visit.settings;
        let span = settings.refresh.map_or(settings.not_found_for, |refresh| refresh.min(settings.not_found_for));
        if span.is_zero() || is_from_browser(visit) {
            return None;
        }
        let confirmed = *self.missing.confirmed.lock().get(&key.id())?;
        let holds = |(at, purge)| self.clock.now().is_within(span, at) && purge >= self.purges.latest(key.site());
        if !confirmed.is_some_and(holds) {
            let mut check =
                self.missing.checks.join(key, |_| Arc::clone(self).check_missing(visit.target(key.clone())));
            self.clock.within(settings.stale_wait, check.result()).await.flatten().filter(|is_missing| *is_missing)?;
        }
        let mut verdict = visit.verdict.lock();
        (verdict.outcome, verdict.feed) = (AnswerKind::NotFound, Some(key.id()));
        Some(reply::error(StatusCode::NOT_FOUND, "There is no feed here."))
    }

    async fn check_missing(self: Arc<Self>, target: Target) -> bool {
        let began = (self.clock.now(), self.purges.latest(target.key.site()));
        let is_missing = self.ask(&target, None).await.is_ok_and(|answer| answer.status() == StatusCode::NOT_FOUND);
        let mut confirmed = self.missing.confirmed.lock();
        if is_missing {
            confirmed.put(target.key.id(), Some(began));
        } else {
            confirmed.pop(&target.key.id());
        }
        is_missing
    }
}
