//! What the store drops by itself: old text, unread feeds, and whatever it must to stay within its size.

use deltafeed::internals::core::digest::Digest;

use crate::erase::stored;
use crate::rig::{Blog, DAY, FEED, HOUR, MINUTE, Mode, Page, Rig};

async fn pass_days(rig: &Rig, days: u32) {
    for _ in 0..days {
        rig.advance(DAY);
        rig.tick().await;
    }
}

fn feeds(rig: &Rig) -> usize {
    stored(rig, "SELECT packed FROM contents").len()
}

fn texts(rig: &Rig) -> usize {
    stored(rig, "SELECT packed FROM departed WHERE packed NOT NULL").len()
}

/// The feed is asked for twice, and post 1 scrolls off.
async fn read_twice(settings: &str) -> Rig {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::with(&format!("background = false\n{settings}")).serving(&blog).await;
    rig.get(FEED).await;
    rig.advance(HOUR);
    rig.show(blog.publish(1)).await;
    rig
}

#[tokio::test]
async fn text_expires_in_a_feed_that_is_no_longer_fetched() {
    let rig = read_twice("retention = '5d'").await;
    pass_days(&rig, 4).await;
    assert_eq!(texts(&rig), 1);
    pass_days(&rig, 2).await;
    assert_eq!((feeds(&rig), texts(&rig)), (1, 0));
    assert!(stored(&rig, "SELECT patch FROM document WHERE patch NOT NULL").is_empty());
}

#[tokio::test]
async fn an_unread_feed_lasts_for_forget_after_or_retention_whichever_is_longer() {
    for settings in ["forget_after = '40d'\nretention = '1d'", "forget_after = '1d'\nretention = '40d'"] {
        let rig = read_twice(settings).await;
        pass_days(&rig, 39).await;
        assert_eq!(feeds(&rig), 1);
        pass_days(&rig, 2).await;
        assert_eq!(feeds(&rig), 0);
        assert_eq!(rig.get(FEED).await.full(), [6, 5, 4, 3, 2]);
    }
}

#[tokio::test]
async fn a_feed_that_was_asked_for_once_goes_after_thirty_days_unless_none_is_to_be_forgotten() {
    for (settings, left) in [("", 0), ("forget_after = 'never'", 1)] {
        let rig = Rig::with(settings).serving(&Blog::rss().with_posts(1)).await;
        rig.get(FEED).await;
        pass_days(&rig, 29).await;
        assert_eq!(feeds(&rig), 1);
        pass_days(&rig, 2).await;
        assert_eq!(feeds(&rig), left);
    }
}

#[tokio::test]
async fn a_reader_counts_even_if_a_long_refresh_kept_the_store_from_hearing_of_it() {
    let mut rig = read_twice("refresh = '20d'\nforget_after = '5d'\nretention = '1d'").await;
    pass_days(&rig, 18).await;
    rig.get(FEED).await;
    rig.restart().await;
    pass_days(&rig, 4).await;
    assert_eq!(feeds(&rig), 1);
    pass_days(&rig, 4).await;
    assert_eq!(feeds(&rig), 0);
}

#[tokio::test]
async fn a_host_that_left_the_configuration_is_forgotten_after_a_year() {
    let mut rig = read_twice("").await;
    rig.setup = rig.setup.clone().upstream("hosts = ['shop.example']");
    rig.reload().await;
    pass_days(&rig, 364).await;
    assert_eq!((feeds(&rig), texts(&rig)), (1, 1));
    pass_days(&rig, 2).await;
    assert_eq!(feeds(&rig), 0);
}

#[tokio::test]
async fn a_clock_that_jumps_does_not_wipe_the_store() {
    let mut rig = read_twice("").await;
    for _ in 0..2 {
        rig.advance(HOUR);
        for feed in 1..10 {
            rig.get(&format!("{FEED}?n={feed}")).await;
        }
    }
    let pass_hours = async |rig: &Rig| {
        for _ in 0..10 {
            rig.advance(HOUR);
            rig.tick().await;
        }
    };
    rig.advance(3650 * DAY);
    pass_hours(&rig).await;
    assert_eq!((feeds(&rig), texts(&rig)), (10, 1));
    // Now nothing tells that the clock is wrong.
    rig.restart().await;
    pass_hours(&rig).await;
    assert_eq!(feeds(&rig), 9);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_shared_store_is_swept_too() {
    let rig = Rig::with("background = false").nodes(2).serving(&Blog::rss().with_posts(1)).await;
    rig.get(FEED).await;
    let logs = || rig.valkey().ask::<Vec<String>>(&["KEYS", "*:log"]).len();
    pass_days(&rig, 29).await;
    assert_eq!(logs(), 1);
    pass_days(&rig, 2).await;
    assert_eq!(logs(), 0);
}

/// One post of about 100 kB when it is compressed.
fn heavy(post: u32) -> Page {
    let text: String = (0..6400).map(|n| format!("{:032x}", Digest::of(format!("{post} {n}").as_bytes()).0)).collect();
    let item = format!("<item><title>Post {post}</title><guid>{post}</guid><description>{text}</description></item>");
    Page::new("application/rss+xml", format!("<rss version='2.0'><channel><title>T</title>{item}</channel></rss>"))
}

async fn tick_with_cap(rig: &mut Rig, max_size: u64) {
    rig.stop().await;
    let mut config = rig.config();
    config.store.max_size = max_size;
    let capped = rig.start_proxy(config).await;
    rig.advance(MINUTE);
    rig.run_until_idle().await;
    capped.tick().await.unwrap();
    capped.stop().await;
    rig.resume().await;
}

#[tokio::test]
async fn over_the_cap_the_oldest_text_goes_first_and_feeds_in_use_stay() {
    // The store is to be swept only by the ticks under the cap.
    let mut rig = Rig::with("background = false").mode(Mode::Stepped).serving(heavy(0)).await;
    let mut reader = rig.subscriber().await;
    rig.get("/feed?unread").await;
    for post in 1..=10 {
        rig.advance(8 * DAY);
        rig.show(heavy(post)).await;
    }
    rig.restart().await;
    let size = |rig: &Rig| rig.store_path().metadata().unwrap().len();
    let max_size = size(&rig) * 3 / 4;
    tick_with_cap(&mut rig, max_size).await;
    assert!(size(&rig) < max_size);
    assert_eq!(feeds(&rig), 2);
    let posts = reader.clone().poll(&rig).await.delta();
    assert!((3..10).contains(&posts.len()), "{posts:?}");
    assert_eq!(posts, (1..=10).rev().take(posts.len()).collect::<Vec<_>>());

    tick_with_cap(&mut rig, 1).await;
    assert_eq!((feeds(&rig), texts(&rig)), (1, 0));
    assert_eq!(reader.poll(&rig).await.posts(), [10]);
}
