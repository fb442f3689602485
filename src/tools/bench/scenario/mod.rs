//! Scenarios that show what each setting against needless polls saves and costs. `docs/benchmarks.md` has the method.

pub mod dead_feed;
pub mod pause;
mod subscriber;

use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use serde::Serialize;

use super::sample::{POSTS_IN_FEED, Posts};
use super::testbed::{self, Testbed};
use crate::core::time::{DAY, HOUR, Time};
use crate::net::body::BoxError;

const MEDIA: &str = "application/rss+xml";
const FEED_SIZE: usize = 13_000;
const POSTS_APART: Duration = Duration::from_secs(3 * DAY.as_secs());
/// How often a reader polls unless it is told otherwise.
const DEFAULT_INTERVAL: Duration = Duration::from_secs(2 * HOUR.as_secs());
/// When the blog falls silent. It is fixed, so that every run gives the same figures.
const LAST_POST: Time = Time::from_seconds(1_735_689_600);

/// Settings of the `[[upstream]]` to be compared, and their name in the report.
#[derive(Clone, Copy, Serialize)]
struct Remedy {
    #[serde(rename = "remedy")]
    name: &'static str,
    settings: &'static str,
}

const NONE: Remedy = Remedy { name: "none", settings: "" };
const HINTS: Remedy = Remedy { name: "hints", settings: "hints = \"adaptive\"" };
const LONG_HINTS: Remedy =
    Remedy { name: "month-long hints", settings: "hints = \"adaptive\"\nmax_interval = \"30d\"" };
const DORMANT: Remedy = Remedy { name: "dormant", settings: "dormant_after = \"1y\"" };

/// Starts a proxy with the remedy, in front of the blog that has stopped posting.
async fn silent_blog(remedy: Remedy, now: Time) -> Result<Testbed, BoxError> {
    let testbed = Testbed::start(testbed::settings(remedy.settings)?, now).await?;
    testbed.serve(MEDIA, silent_feed());
    Ok(testbed)
}

/// The blog as it was at `LAST_POST`, filled up to `FEED_SIZE`.
fn silent_feed() -> Bytes {
    let last = UNIX_EPOCH + LAST_POST.since(Time(0));
    let posts = Posts::new(last - POSTS_APART * POSTS_IN_FEED as u32, POSTS_APART);
    let lacking = FEED_SIZE.saturating_sub(posts.feed(POSTS_IN_FEED, last, |_| String::new()).len());
    posts.feed(POSTS_IN_FEED, last, |number| " ".repeat(if number == 1 { lacking } else { 0 })).into()
}
