//! The blogs of the simulated week.

use std::time::{Duration, SystemTime};

use http::StatusCode;

use super::HOURS;
use crate::core::time::{DAY, HOUR};
use crate::tools::bench::origin::CannedResponse;
use crate::tools::bench::sample::{POSTS_IN_FEED, Posts};

const HOURS_OF_OUTAGE: u32 = 9;

#[derive(Clone, Copy)]
enum Behaviour {
    PostsEvery(u32),
    Dead,
    CountsComments,
    Fails,
}

pub struct Site {
    pub host: &'static str,
    title: &'static str,
    behaviour: Behaviour,
    /// More keys for its `[[upstream]]`.
    pub settings: &'static str,
}

pub static LIVELY: Site =
    Site { host: "harbour.example", title: "Harbour News", behaviour: Behaviour::PostsEvery(8), settings: "" };
pub static DEAD: Site =
    Site { host: "gap-year.example", title: "My Gap Year", behaviour: Behaviour::Dead, settings: "" };
pub static CHURNING: Site =
    Site { host: "sourdough.example", title: "Sourdough Talk", behaviour: Behaviour::CountsComments, settings: "" };
pub static FAILING: Site =
    Site { host: "attic.example", title: "The Attic Server", behaviour: Behaviour::Fails, settings: "" };
pub static HINTING: Site = Site {
    host: "slow-walks.example",
    title: "Slow Walks",
    behaviour: Behaviour::PostsEvery(70),
    settings: "hints = \"12h\"",
};

pub static ALL: [&Site; 5] = [&LIVELY, &DEAD, &CHURNING, &FAILING, &HINTING];

impl Site {
    pub fn respond(&self, start: SystemTime, hour: u32) -> CannedResponse {
        let feed = |last_post: SystemTime, apart: Duration, posted_since: u32| {
            let posts = Posts::new(last_post - apart * POSTS_IN_FEED as u32, apart);
            posts.feed(POSTS_IN_FEED + posted_since as usize, start + HOUR * hour, |_| String::new())
        };
        let feed = match self.behaviour {
            Behaviour::PostsEvery(hours) => feed(start, HOUR * hours, hour / hours),
            Behaviour::Dead => feed(start - 1120 * DAY, 9 * DAY, 0),
            Behaviour::CountsComments => with_comments(&feed(start - DAY, 9 * DAY, 0), hour),
            Behaviour::Fails if hour < HOURS - HOURS_OF_OUTAGE => feed(start - DAY, 12 * DAY, 0),
            Behaviour::Fails => return (StatusCode::SERVICE_UNAVAILABLE, "text/plain", "Out of order\n".into()),
        };
        (StatusCode::OK, "application/rss+xml; charset=utf-8", with_title(&feed, self.title).into())
    }
}

fn with_title(feed: &str, title: &str) -> String {
    let old = feed.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
    old.map_or_else(|| feed.to_owned(), |(old, _)| feed.replacen(old, title, 1))
}

fn with_comments(feed: &str, count: u32) -> String {
    feed.replacen("<rss ", "<rss xmlns:slash=\"http://purl.org/rss/1.0/modules/slash/\" ", 1)
        .replace("</item>", &format!("<slash:comments>{count}</slash:comments></item>"))
}
