//! A reader that chooses for itself when to poll.

use std::net::SocketAddr;

use http::StatusCode;

use super::HABIT;
use crate::core::http::caching;
use crate::core::time::{HOUR, Time};
use crate::net::body::BoxError;
use crate::tools::bench::stage::Stage;
use crate::tools::bench::wire::{Answer, CountingClient};

/// 1970 began on a Thursday.
const DAYS: [&str; 7] = ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"];

#[derive(Clone, Copy)]
pub struct Manners {
    pub sends_validators: bool,
    /// `max-age`, `skipHours`, `skipDays`, `Retry-After` and 410.
    pub obeys: bool,
}

pub struct Subscriber {
    manners: Manners,
    agent: String,
    tag: Option<String>,
    pub document: String,
    /// `None` once it has given up.
    pub due: Option<Time>,
}

impl Subscriber {
    /// `number` sets it apart from the others at its address.
    pub fn new(number: usize, manners: Manners, first_poll: Time) -> Self {
        Self { manners, agent: format!("reader-{number}"), tag: None, document: String::new(), due: Some(first_poll) }
    }

    pub async fn poll(&mut self, stage: &Stage, now: Time) -> Result<Answer, BoxError> {
        stage.clock.set(now);
        let answer = self.ask(stage.proxy.address()).await?;
        // The proxy's timeouts run on the clock, so nothing may be under way when it jumps.
        stage.proxy.settle().await;
        match answer.status {
            StatusCode::OK => {
                self.document = String::from_utf8(answer.body.to_vec())?;
                self.tag = answer.header("etag").filter(|_| self.manners.sends_validators).map(str::to_owned);
            }
            StatusCode::NOT_MODIFIED | StatusCode::GONE | StatusCode::TOO_MANY_REQUESTS => {}
            status => return Err(format!("the proxy answered {status}").into()),
        }
        self.due = if self.manners.obeys { self.told(&answer, now) } else { Some(now + HABIT) };
        Ok(answer)
    }

    pub async fn ask(&self, server: SocketAddr) -> Result<Answer, BoxError> {
        let tag = self.tag.as_deref().map(|tag| ("if-none-match", tag));
        let headers: Vec<_> = [("user-agent", self.agent.as_str())].into_iter().chain(tag).collect();
        CountingClient::new(server).get("feeds.example", "/feed", &headers).await
    }

    fn told(&self, answer: &Answer, now: Time) -> Option<Time> {
        if answer.status == StatusCode::GONE {
            return None;
        }
        let wait = caching::retry_after(&answer.headers, now).or_else(|| caching::lifetime(&answer.headers, now));
        let earliest = now + wait.unwrap_or_default().max(HABIT);
        (0..7 * 24).map(|hours| earliest + HOUR * hours).find(|&time| !self.skips(time))
    }

    fn skips(&self, time: Time) -> bool {
        let hours = time.seconds().unsigned_abs() / 3600;
        let (hour, day) = (hours % 24, DAYS[(hours / 24 % 7) as usize]);
        self.document.contains(&format!("<hour>{hour}</hour>")) || self.document.contains(&format!("<day>{day}</day>"))
    }
}

/// The subscriber whose turn it is, and when.
pub fn next_up(subscribers: &[Subscriber]) -> Option<(Time, usize)> {
    subscribers.iter().enumerate().filter_map(|(at, subscriber)| Some((subscriber.due?, at))).min()
}
