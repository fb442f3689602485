//! The blogs of the simulated week, each with an origin of its own.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use http::StatusCode;

use super::HOURS;
use crate::core::time::{DAY, HOUR};
use crate::tools::bench::origin::{Origin, Page};
use crate::tools::bench::sample::{POSTS_IN_FEED, Posts};

const HOURS_OF_OUTAGE: u32 = 9;

#[derive(Clone, Copy)]
enum Story {
    PostsEvery(u32),
    Dead,
    CountsComments,
    Fails,
}

pub struct Site {
    pub host: &'static str,
    title: &'static str,
    story: Story,
    settings: &'static str,
}

pub static LIVELY: Site =
    Site { host: "harbour.example", title: "Harbour News", story: Story::PostsEvery(8), settings: "" };
pub static DEAD: Site = Site { host: "gap-year.example", title: "My Gap Year", story: Story::Dead, settings: "" };
pub static CHURNING: Site =
    Site { host: "sourdough.example", title: "Sourdough Talk", story: Story::CountsComments, settings: "" };
pub static FAILING: Site = Site { host: "attic.example", title: "The Attic Server", story: Story::Fails, settings: "" };
pub static HINTING: Site =
    Site { host: "slow-walks.example", title: "Slow Walks", story: Story::PostsEvery(70), settings: "hints = \"12h\"" };

pub struct Sites {
    start: SystemTime,
    hour: Arc<AtomicU32>,
    origins: Vec<(&'static Site, Origin)>,
}

impl Sites {
    pub async fn open() -> io::Result<Self> {
        let (start, hour) = (SystemTime::now() - HOUR * HOURS, Arc::<AtomicU32>::default());
        let mut origins = Vec::new();
        for site in [&LIVELY, &DEAD, &CHURNING, &FAILING, &HINTING] {
            let hour = Arc::clone(&hour);
            origins.push((site, Origin::start(move |_| site.answer(start, hour.load(Ordering::Relaxed))).await?));
        }
        Ok(Self { start, hour, origins })
    }

    pub fn start(&self) -> SystemTime {
        self.start
    }

    pub fn move_to(&self, hour: u32) {
        self.hour.store(hour, Ordering::Relaxed);
    }

    /// Their part of the configuration.
    pub fn upstreams(&self) -> String {
        let table = |(Site { host, settings, .. }, origin): &(&Site, Origin)| {
            format!("[[upstream]]\nurl = \"http://{}\"\nhosts = [\"{host}\"]\n{settings}\n", origin.address)
        };
        self.origins.iter().map(table).collect()
    }
}

impl Site {
    fn answer(&self, start: SystemTime, hour: u32) -> Page {
        let feed = |last_post: SystemTime, apart: Duration, posted_since: u32| {
            let posts = Posts::new(last_post - apart * POSTS_IN_FEED as u32, apart);
            posts.feed(POSTS_IN_FEED + posted_since as usize, start + HOUR * hour, |_| String::new())
        };
        let feed = match self.story {
            Story::PostsEvery(hours) => feed(start, HOUR * hours, hour / hours),
            Story::Dead => feed(start - 1120 * DAY, 9 * DAY, 0),
            Story::CountsComments => with_comments(&feed(start - DAY, 9 * DAY, 0), hour),
            Story::Fails if hour < HOURS - HOURS_OF_OUTAGE => feed(start - DAY, 12 * DAY, 0),
            Story::Fails => return (StatusCode::SERVICE_UNAVAILABLE, "text/plain", "Out of order\n".into()),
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
