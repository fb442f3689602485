//! The health of one upstream, judged by the requests that go to it, and the counts of its sites' responses.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64};
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;

use crate::core::http::status::StatusClass;
use crate::core::time::Time;
use crate::net::upstream::Failure;

/// One broken page is no outage, so an origin that has answered well before must fail this often in a row.
const FAILURES_IN_A_ROW: u64 = 3;
/// A client that leaves sooner than this has only changed its mind.
const LONG_WAIT: Duration = Duration::from_secs(5);

/// The requests to an origin that have failed since its last good response.
#[derive(Clone, Debug)]
pub struct Outage {
    pub since: Time,
    pub failures: u64,
    /// Why the last one failed.
    pub cause: String,
    /// The last one got no connection.
    pub is_unreachable: bool,
}

#[derive(Default)]
pub struct OriginHealth {
    outage: Mutex<Option<Outage>>,
    has_succeeded: AtomicBool,
    /// When it last took a connection after taking none, in milliseconds.
    reconnected: AtomicI64,
    /// When one of our own fetches last got a feed or a 304, in milliseconds.
    feed_served: AtomicI64,
    /// The polls of feeds that we don't know which got 403 since then, and when the first did.
    forbidden_polls: AtomicU32,
    forbidden_since: AtomicI64,
}

impl OriginHealth {
    pub fn note_response(&self, status: StatusCode, now: impl FnOnce() -> Time) {
        // These two blame the request's method or version (RFC 9110 §15.6.2 and §15.6.6).
        let blames_client = matches!(status, StatusCode::NOT_IMPLEMENTED | StatusCode::HTTP_VERSION_NOT_SUPPORTED);
        if status.is_server_error() && !blames_client {
            self.fail(format!("the origin answered {}", status.as_u16()), false, now());
        } else {
            self.has_succeeded.store(true, Relaxed);
            let ended = self.outage.lock().take();
            if ended.is_some_and(|outage| outage.is_unreachable) {
                self.reconnected.store(now().0, Relaxed);
            }
        }
    }

    pub fn note_failure(&self, failure: &Failure, now: Time) {
        match failure {
            Failure::Unreachable { .. } | Failure::ConnectTimeout { .. } => self.fail(failure.to_string(), true, now),
            Failure::ReadTimeout { .. } | Failure::BadResponse { .. } => self.fail(failure.to_string(), false, now),
            Failure::NoSocket { .. } | Failure::BadRequest { .. } | Failure::UploadStalled { .. } => {}
        }
    }

    /// Clients may give up on an origin that hangs before `origin_timeout` does.
    pub fn note_abandoned(&self, wait: Duration, now: Time) {
        if wait >= LONG_WAIT {
            self.fail(format!("the client left after {} s without a response", wait.as_secs()), false, now);
        }
    }

    fn fail(&self, cause: String, is_unreachable: bool, now: Time) {
        let mut outage = self.outage.lock();
        let (since, earlier) = outage.as_ref().map_or((now, 0), |outage| (outage.since, outage.failures));
        *outage = Some(Outage { since, failures: earlier + 1, cause, is_unreachable });
    }

    /// Ends an outage in which the origin took no connection.
    pub fn note_connection(&self, now: Time) {
        if self.outage.lock().take_if(|outage| outage.is_unreachable).is_some() {
            self.reconnected.store(now.0, Relaxed);
        }
    }

    /// Whether the origin has come back since `failure`, which then says nothing of it any more.
    pub fn has_reconnected_since(&self, failure: Time) -> bool {
        failure < Time(self.reconnected.load(Relaxed))
    }

    pub fn note_feed_served(&self, now: Time) {
        self.feed_served.store(now.0, Relaxed);
        self.forbidden_polls.store(0, Relaxed);
    }

    pub fn note_forbidden_poll(&self, now: Time) {
        if self.forbidden_polls.fetch_add(1, Relaxed) == 0 {
            self.forbidden_since.store(now.0, Relaxed);
        }
    }

    pub fn outage(&self) -> Option<Outage> {
        let is_enough = |outage: &Outage| {
            outage.is_unreachable || outage.failures >= FAILURES_IN_A_ROW || !self.has_succeeded.load(Relaxed)
        };
        self.outage.lock().clone().filter(is_enough)
    }

    /// It is `None` if no feed has been served since this process began.
    pub fn feed_served(&self) -> Option<Time> {
        Some(Time(self.feed_served.load(Relaxed))).filter(|time| *time != Time::default())
    }

    /// Since when every poll has got 403, if enough have.
    pub fn forbidden_since(&self) -> Option<Time> {
        let is_enough = u64::from(self.forbidden_polls.load(Relaxed)) >= FAILURES_IN_A_ROW;
        is_enough.then(|| Time(self.forbidden_since.load(Relaxed)))
    }
}

/// The responses that clients got for one upstream's hosts, from the cache or from the origin.
#[derive(Default)]
pub struct ResponseCounts {
    by_class: [AtomicU64; StatusClass::ALL.len()],
    stale: AtomicU64,
    milliseconds: AtomicU64,
}

impl ResponseCounts {
    pub fn count(&self, status: StatusCode, is_stale: bool, wait: Duration) {
        self.by_class[StatusClass::of(status) as usize].fetch_add(1, Relaxed);
        if is_stale {
            self.stale.fetch_add(1, Relaxed);
        }
        if !wait.is_zero() {
            self.milliseconds.fetch_add(wait.as_millis() as u64, Relaxed);
        }
    }

    pub fn by_class(&self) -> impl Iterator<Item = (StatusClass, u64)> {
        StatusClass::ALL.into_iter().map(|class| (class, self.by_class[class as usize].load(Relaxed)))
    }

    pub fn stale(&self) -> u64 {
        self.stale.load(Relaxed)
    }

    /// How long all of them took to begin.
    pub fn wait(&self) -> Duration {
        Duration::from_millis(self.milliseconds.load(Relaxed))
    }
}
