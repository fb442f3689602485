//! The sample blog. Like many a real one it builds its feed for each request, with no validators or compression.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use http::StatusCode;

use super::SECONDS_PER_POST;
use crate::tools::bench::origin::{Origin, Page};
use crate::tools::bench::sample::{POSTS_IN_FEED, Posts};

const PAGE: &str = include_str!("../../../fixtures/demo/page.html");

pub const FEED_PATH: &str = "/feed.xml";

pub struct Blog {
    origin: Origin,
    site: Arc<Site>,
}

impl Blog {
    pub async fn start() -> io::Result<Self> {
        let apart = Duration::from_secs(SECONDS_PER_POST);
        let posts = Posts::new(SystemTime::now() - apart * (POSTS_IN_FEED as u32 + 1), apart);
        let site = Arc::new(Site { posts, newest: AtomicUsize::new(POSTS_IN_FEED) });
        let served = Arc::clone(&site);
        Ok(Self { origin: Origin::start(move |path| served.answer(path)).await?, site })
    }

    pub fn address(&self) -> SocketAddr {
        self.origin.address
    }

    /// Returns the new post's title.
    pub fn publish(&self) -> String {
        self.site.posts.title(self.site.newest.fetch_add(1, Ordering::Relaxed) + 1)
    }
}

struct Site {
    posts: Posts,
    newest: AtomicUsize,
}

impl Site {
    fn answer(&self, path: &str) -> Page {
        const HTML: &str = "text/html; charset=utf-8";
        let newest = self.newest.load(Ordering::Relaxed);
        let feed = || self.posts.feed(newest, SystemTime::now(), |_| String::new());
        let post = path.strip_prefix("/posts/").and_then(|it| it.parse().ok()).filter(|it| (1..=newest).contains(it));
        let (status, media, body) = match (path, post) {
            (FEED_PATH, _) => (StatusCode::OK, "application/rss+xml; charset=utf-8", feed()),
            ("/", _) => (StatusCode::OK, HTML, self.page((1..=newest).rev().take(POSTS_IN_FEED))),
            (_, Some(number)) => (StatusCode::OK, HTML, self.page(number..=number)),
            _ => (StatusCode::NOT_FOUND, "text/plain", format!("No such page. Try / or {FEED_PATH}\n")),
        };
        (status, media, body.into())
    }

    fn page(&self, numbers: impl Iterator<Item = usize>) -> String {
        let posts = &self.posts;
        let article = |n| format!("<h2><a href=\"/posts/{n}\">{}</a></h2>\n{}\n", posts.title(n), posts.html(n));
        PAGE.replace("{posts}", &numbers.map(article).collect::<String>())
    }
}
