//! A reader that chooses for itself when to poll.

use http::StatusCode;

use super::DEFAULT_INTERVAL;
use crate::core::http::caching;
use crate::core::time::{HOUR, Time};
use crate::net::body::BoxError;
use crate::tools::bench::kind::{ReaderKind, Strategy};
use crate::tools::bench::poller::{CountedResponse, CountingClient, SimulatedReader};
use crate::tools::bench::testbed::{HOST, PATH, Testbed};

/// 1970 began on a Thursday.
const DAYS: [&str; 7] = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"];

pub struct Subscriber {
    pub poller: SimulatedReader,
    /// Whether it obeys `max-age`, `skipHours`, `skipDays`, `Retry-After` and 410.
    obeys_hints: bool,
    pub document: String,
    /// `None` once it has given up.
    pub due: Option<Time>,
}

impl Subscriber {
    /// `number` sets it apart from the others at its address.
    pub fn new(number: usize, strategy: Strategy, obeys_hints: bool, first_poll: Time) -> Self {
        let poller = SimulatedReader::new(&ReaderKind::new("subscriber", strategy, None), HOST, PATH);
        let poller = poller.with("user-agent", format!("reader-{number}"));
        Self { poller, obeys_hints, document: String::new(), due: Some(first_poll) }
    }

    pub async fn poll(&mut self, testbed: &Testbed, now: Time) -> Result<CountedResponse, BoxError> {
        testbed.clock.set(now);
        let answer = self.poller.poll(&mut CountingClient::new(testbed.proxy.address())).await?;
        // The proxy's timeouts run on the clock, so nothing may be under way when it jumps.
        testbed.proxy.settle().await;
        match answer.status {
            StatusCode::OK => {
                self.document = String::from_utf8(answer.body.to_vec())?;
                self.poller.replace_validator(&answer);
            }
            StatusCode::NOT_MODIFIED | StatusCode::GONE | StatusCode::TOO_MANY_REQUESTS => {}
            status => return Err(format!("the proxy answered {status}").into()),
        }
        self.due = if self.obeys_hints { self.hinted_poll(&answer, now) } else { Some(now + DEFAULT_INTERVAL) };
        Ok(answer)
    }

    fn hinted_poll(&self, answer: &CountedResponse, now: Time) -> Option<Time> {
        if answer.status == StatusCode::GONE {
            return None;
        }
        let wait = caching::retry_after(&answer.headers, now).or_else(|| caching::lifetime(&answer.headers, now));
        let earliest = now + wait.unwrap_or_default().max(DEFAULT_INTERVAL);
        (0..7 * 24).map(|hours| earliest + HOUR * hours).find(|&time| !self.skips(time))
    }

    fn skips(&self, time: Time) -> bool {
        let hours = time.seconds().unsigned_abs() / 3600;
        let (hour, day) = (hours % 24, DAYS[(hours / 24 % 7) as usize]);
        self.document.contains(&format!("<hour>{hour}</hour>")) || self.document.contains(&format!("<day>{day}</day>"))
    }
}

/// Returns the time of the next poll, and the index of the subscriber that makes it.
pub fn next_due(subscribers: &[Subscriber]) -> Option<(Time, usize)> {
    subscribers.iter().enumerate().filter_map(|(at, subscriber)| Some((subscriber.due?, at))).min()
}
