//! A large answer takes up memory until its reader has taken it, and there is only so much.

use crate::rig::{Blog, FEED, Mode, Page, REFRESH, Rig};

/// More than the sockets between the proxy and a reader can hold.
const PADDING: usize = 24 << 20;

fn padded(posts: u32, padding: usize) -> Page {
    let feed = Blog::rss().with_posts(posts).render();
    Page::new("application/rss+xml", feed.replace("On walk 1 ", &" ".repeat(padding)))
}

#[tokio::test]
async fn a_reader_that_stalls_keeps_its_share_of_memory_but_holds_up_no_fetch() {
    // A background fetch of the large feed would compete for the memory.
    let rig = Rig::setup().mode(Mode::Stepped).top("memory = '8MiB'").serving(padded(3, 1 << 20)).await;
    let first = rig.get(FEED).await;

    rig.origin.serve("/large", padded(3, PADDING));
    let _stalled = rig.get("/large").stream().await;
    rig.origin.serve("/next", padded(3, 1 << 20));
    let passed_through = rig.get("/next").await;
    assert_eq!((passed_through.full().len(), passed_through.header("last-modified")), (3, None));

    rig.serve(padded(4, 1 << 20));
    rig.advance(REFRESH);
    assert_eq!(rig.get(FEED).having(first.tag()).a_im().await.delta(), [4]);
}

#[tokio::test]
async fn a_kept_feed_streams_from_the_origin_while_stalled_readers_hold_all_the_memory() {
    let rig = Rig::setup().top("memory = '16MiB'").serving(padded(3, 1 << 20)).await;
    rig.get(FEED).await;
    rig.origin.serve("/large", padded(3, PADDING));
    rig.get("/large").await;

    let _stalled = rig.get("/large").stream().await;
    let passed_through = rig.get(FEED).await;
    assert_eq!((passed_through.full().len(), passed_through.header("last-modified")), (3, None));
}
