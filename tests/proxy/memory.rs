//! Large feeds wait their turn for memory, or are refused so that the reader keeps its tag.

mod arrivals;
mod downloads;
mod tiny_items;

use std::time::Duration;

use crate::rig::{Answer, Blog, Page, Rig};

/// How long a reader waits for its turn.
const MAX_WAIT: Duration = Duration::from_secs(15);

/// The blog's feed, with so many bytes more in its frame.
fn padded(blog: &Blog, padding: usize) -> String {
    blog.render().replace("Seen on walks", &"x".repeat(padding))
}

/// The blog's feed, with so many bytes more in each post.
fn podcast(blog: &Blog, padding: usize) -> Page {
    Page::new("application/rss+xml", blog.render().replace("a heron", &"x".repeat(padding)))
}

async fn count(rig: &Rig, metric: &str, cause: &str) -> u64 {
    let (metrics, name) = (rig.admin("/metrics").await, format!("deltafeed_{metric}_total{{cause=\"{cause}\"}} "));
    metrics.text().lines().find_map(|line| line.strip_prefix(&name)).unwrap().parse().unwrap()
}

#[track_caller]
fn assert_keeps_tag(refusal: &Answer) {
    let headers = ["retry-after", "etag", "last-modified"].map(|name| refusal.header(name));
    assert_eq!((refusal.status, headers), (503, [Some("10"), None, None]));
}
