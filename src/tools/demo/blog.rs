//! The sample blog. Like many a real one it builds its feed for each request, with no validators or compression.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use http::StatusCode;

use super::FEED_PATH;
use crate::tools::bench::origin::CannedResponse;
use crate::tools::bench::sample::{POSTS_IN_FEED, Posts};

const PAGE: &str = include_str!("../../../fixtures/demo/page.html");
pub const SECONDS_PER_POST: u64 = 3;

pub struct Blog {
    posts: Posts,
    newest: AtomicUsize,
}

impl Blog {
    pub fn new() -> Self {
        let apart = Duration::from_secs(SECONDS_PER_POST);
        let posts = Posts::new(SystemTime::now() - apart * (POSTS_IN_FEED as u32 + 1), apart);
        Self { posts, newest: AtomicUsize::new(POSTS_IN_FEED) }
    }

    /// Returns the new post's title.
    pub fn publish(&self) -> String {
        self.posts.title(self.newest.fetch_add(1, Ordering::Relaxed) + 1)
    }

    pub fn respond(&self, path: &str) -> CannedResponse {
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
