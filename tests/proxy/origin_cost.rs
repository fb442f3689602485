//! A fetch costs the origin no more than the request that caused it would have.

mod long_tail;

use std::time::Duration;

use deltafeed::internals::runtime::clock::Clock;

use crate::freshness::{fetches, idle};
use crate::rig::{
    Blog, DAY, FEED, HOUR, MINUTE, Page, REFRESH, Reader, Rig, SECOND, Setup, Time, VERIFY, Validators, encode,
};

fn honest(blog: &Blog) -> Page {
    blog.page().validators(Validators::Honest)
}

fn frozen(blog: &Blog) -> Page {
    blog.page().validators(Validators::Frozen)
}

/// A rig with one subscriber, whose first request is forgotten.
async fn subscribed(setup: Setup, page: Page) -> (Rig, Reader) {
    let rig = setup.serving(page).await;
    let reader = rig.subscriber().await;
    rig.origin.take_requests();
    (rig, reader)
}

#[tokio::test]
async fn a_quiet_feed_that_is_polled_hourly_is_fetched_whole_once_a_day() {
    let (rig, mut reader) = subscribed(Rig::setup(), honest(&Blog::rss().with_posts(3))).await;
    for _ in 0..48 {
        idle(&rig, HOUR, HOUR / 2).await;
        assert_eq!(reader.poll(&rig).await.status, 304);
    }
    let fetches = fetches(&rig);
    assert_eq!((fetches.len(), fetches.iter().filter(|conditional| !**conditional).count()), (48, 2));
}

#[tokio::test]
async fn a_body_is_never_sent_from_a_copy_that_only_304s_have_vouched_for_since_verify() {
    let mut blog = Blog::rss().with_posts(3);
    let (rig, mut reader) = subscribed(Rig::setup(), frozen(&blog)).await;
    rig.serve(frozen(blog.delete(2)));
    rig.advance(VERIFY);
    assert_eq!(reader.poll(&rig).await.status, 304);
    assert_eq!(rig.request("HEAD", FEED).await.status, 200);
    for _ in 0..2 {
        assert_eq!(rig.get(FEED).await.full(), [3, 1]);
    }
    assert_eq!(fetches(&rig), [true, false]);
}

#[tokio::test]
async fn a_request_for_a_body_does_not_settle_for_another_readers_conditional_fetch() {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(frozen(&blog)).await;
    let tag = rig.get(FEED).await.tag().to_owned();
    rig.origin.take_requests();
    rig.serve(frozen(blog.delete(2)));
    rig.advance(VERIFY);
    rig.origin.hang();
    let conditional = rig.get(FEED).having(&tag).spawn();
    rig.origin.received(1).await;
    let newcomer = rig.get(FEED).spawn();
    rig.run_until_idle().await;
    rig.origin.release();
    assert_eq!((conditional.await.unwrap().status, newcomer.await.unwrap().full()), (304, vec![3, 1]));
}

#[tokio::test]
async fn a_failing_origin_is_asked_no_more_often_for_an_unverified_body() {
    let (rig, _) = subscribed(Rig::setup(), honest(&Blog::rss().with_posts(3))).await;
    rig.serve(Page::status(503));
    rig.advance(HOUR);
    for _ in 0..3 {
        assert_eq!(rig.get(FEED).await.full(), [3, 2, 1]);
    }
    assert_eq!(fetches(&rig).len(), 1);
}

#[tokio::test]
async fn a_verify_that_is_set_holds_for_every_fetch_and_nothing_else_does() {
    for (verify, expected) in [("1h", [false, false]), ("1y", [true, true])] {
        let setup = Rig::with(&format!("verify = \"{verify}\"\nbackground = false"));
        let (rig, mut reader) = subscribed(setup, honest(&Blog::rss().with_posts(3))).await;
        rig.advance(HOUR);
        reader.poll(&rig).await;
        rig.advance(2 * DAY);
        rig.get(FEED).await;
        assert_eq!(fetches(&rig), expected, "{verify}");
    }
}

#[tokio::test]
async fn a_change_is_fetched_again_only_if_the_answer_may_be_a_part_of_the_feed() {
    type Change = fn(&mut Blog) -> &mut Blog;
    let changes: [(&str, Change, &[bool]); 5] = [
        ("a post", |blog| blog.publish(1), &[true]),
        ("an edit", |blog| blog.edit(3), &[true]),
        ("an edit of every post", |blog| (1..=5).fold(blog, Blog::edit), &[true]),
        ("fewer items", |blog| blog.delete(3), &[true, false]),
        ("no item kept", |blog| blog.publish(5), &[true, false]),
    ];
    for (what, change, expected) in changes {
        let mut blog = Blog::rss().with_posts(5);
        let (rig, mut reader) = subscribed(Rig::setup(), honest(&blog)).await;
        rig.update(honest(change(&mut blog)));
        assert_ne!(reader.poll(&rig).await.status, 304, "{what}");
        assert_eq!(rig.get(FEED).await.text(), blog.render(), "{what}");
        assert_eq!(fetches(&rig), expected, "{what}");
    }
}

#[tokio::test]
async fn an_origin_that_takes_over_half_of_stale_wait_delays_no_post() {
    for (posts, requests) in [(1, 1), (5, 2)] {
        let mut blog = Blog::rss().with_posts(5);
        let rig = Rig::serving(honest(&blog)).await;
        let tag = rig.get(FEED).await.tag().to_owned();
        let (page, clock) = (honest(blog.publish(posts)), Clock::Manual(rig.clock.clone()));
        rig.origin.handle(FEED, move |request| {
            let (response, wait) = (page.answer(request.headers()), clock.sleep(Duration::from_millis(1200)));
            async move {
                wait.await;
                response
            }
        });
        rig.advance(REFRESH);
        let poll = rig.get(FEED).having(&tag).spawn();
        for _ in 0..requests {
            rig.run_until_idle().await;
            rig.advance(Duration::from_millis(1000));
            rig.advance(Duration::from_millis(200));
        }
        assert_eq!(poll.await.unwrap().full(), blog.shown());
    }
}

#[tokio::test]
async fn a_post_between_two_fetches_is_no_lie() {
    let mut blog = Blog::rss().with_posts(5);
    let (rig, mut reader) = subscribed(Rig::setup(), honest(&blog)).await;
    for _ in 0..3 {
        let (first, second) = (honest(blog.publish(5)), honest(blog.publish(1)));
        rig.origin.choose(FEED, move |request| {
            if request.headers().contains_key("if-none-match") { &first } else { &second }.clone()
        });
        rig.advance(REFRESH);
        reader.poll(&rig).await;
        assert_eq!(fetches(&rig), [true, false]);
    }
}

#[tokio::test]
async fn validators_that_hide_two_changes_in_a_row_go_unused_until_that_wears_off() {
    type Ending = fn(&Rig, &mut Blog);
    let endings: [Ending; 2] = [|rig, _| rig.advance(7 * DAY), |rig, blog| rig.update(honest(blog.publish(1)))];
    for ending in endings {
        let mut blog = Blog::rss().with_posts(3);
        let (mut rig, mut reader) = subscribed(Rig::with("background = false"), frozen(&blog)).await;
        for post in [4, 5] {
            rig.update(frozen(blog.publish(1)));
            assert_eq!(reader.poll(&rig).await.status, 304);
            rig.advance(DAY);
            assert_eq!(reader.poll(&rig).await.delta(), [post]);
        }
        rig.restart().await;
        rig.update(frozen(blog.publish(1)));
        assert_eq!(reader.poll(&rig).await.delta(), [6]);

        ending(&rig, &mut blog);
        reader.poll(&rig).await;
        fetches(&rig);
        rig.advance(REFRESH);
        reader.poll(&rig).await;
        assert_eq!(fetches(&rig), [true]);
    }
}

#[tokio::test]
async fn noise_in_the_items_under_a_steady_tag_is_no_lie() {
    let mut blog = Blog::rss().with_posts(3);
    let (rig, mut reader) = subscribed(Rig::with("background = false"), frozen(&blog)).await;
    for _ in 0..3 {
        rig.serve(frozen(blog.edit(1)));
        rig.advance(DAY);
        assert_eq!(reader.poll(&rig).await.delta(), [1]);
    }
    rig.update(frozen(blog.edit(1)));
    assert_eq!(reader.poll(&rig).await.status, 304);
}

#[tokio::test]
async fn an_origin_that_does_not_know_its_own_tag_is_asked_by_date() {
    const DATE: &str = "Wed, 01 Jan 2025 03:00:00 GMT";
    let page = Blog::rss().with_posts(3).page().header("etag", "W/\"a\"").header("last-modified", DATE);
    let (rig, mut reader) = subscribed(Rig::setup(), page.clone()).await;
    rig.origin.choose(FEED, move |request| {
        if request.headers().contains_key("if-modified-since") { Page::status(304) } else { page.clone() }
    });
    for _ in 0..3 {
        rig.advance(HOUR);
        assert_eq!(reader.poll(&rig).await.status, 304);
    }
    let by_date: Vec<_> =
        rig.origin.take_requests().iter().map(|seen| seen.header("if-modified-since") == Some(DATE)).collect();
    assert_eq!(by_date, [false, true, true]);
}

#[tokio::test]
async fn only_a_feed_that_was_asked_for_twice_is_fetched_in_the_background() {
    for (requests, expected) in [(1, &[][..]), (2, &[true; 3])] {
        let rig = Rig::serving(honest(&Blog::rss().with_posts(3))).await;
        for _ in 0..requests {
            rig.get(FEED).await;
        }
        rig.origin.take_requests();
        idle(&rig, 3 * DAY, HOUR).await;
        assert_eq!(fetches(&rig), expected);
    }
}

#[tokio::test]
async fn the_first_pace_comes_from_the_items_dates_and_a_pinned_post_does_not_slow_it() {
    // The blog's post N is dated N hours into 2025.
    let mut blog = Blog::rss().with_posts(1000);
    let pinned = |blog: &Blog| Page::from(blog.render_posts(&[&[1], &*blog.shown()].concat()));
    let rig = Rig::setup().at(Time::from_seconds(1_735_689_600) + 1000 * HOUR + SECOND).serving(pinned(&blog)).await;
    let mut reader = rig.subscriber().await;
    reader.poll(&rig).await;
    for _ in 0..24 {
        idle(&rig, HOUR, 10 * MINUTE).await;
        rig.serve(pinned(blog.publish(1)));
    }
    assert!(fetches(&rig).len() <= 24);
    rig.advance(REFRESH);
    assert_eq!(reader.poll(&rig).await.delta(), (1001..=1024).rev().collect::<Vec<_>>());
}

#[tokio::test]
async fn two_posts_in_a_row_do_not_make_a_quiet_blog_a_busy_one() {
    let mut blog = Blog::rss().with_posts(5);
    let (rig, mut reader) = subscribed(Rig::setup(), honest(&blog)).await;
    for _ in 0..2 {
        rig.update(honest(blog.publish(1)));
        reader.poll(&rig).await;
    }
    fetches(&rig);
    idle(&rig, DAY, 10 * MINUTE).await;
    assert_eq!(fetches(&rig), [true]);
}

#[tokio::test]
async fn what_the_origin_alone_would_send_is_counted_in_gzip_whoever_asks_first() {
    let feed = Blog::rss().with_posts(5).render();
    let coded = encode("gzip", feed.as_bytes());
    let mut figures = Vec::new();
    for offers in [["identity", "gzip", "gzip"], ["gzip", "gzip", "identity"]] {
        let rig = Rig::setup().admin("").start().await;
        let (plain, gzip) = (Page::from(&*feed), Page::new("application/xml", coded.clone()));
        rig.origin.choose(FEED, move |request| match request.headers()["accept-encoding"] == "gzip" {
            true => gzip.clone().header("content-encoding", "gzip"),
            false => plain.clone(),
        });
        for offer in offers {
            rig.get(FEED).header("accept-encoding", offer).await.full();
        }
        figures.push(rig.api("/api/summary").await["total"]["alone"].as_u64().unwrap() as usize);
    }
    let bodies = feed.len() + 2 * coded.len();
    assert!(figures.iter().all(|alone| (bodies..bodies + 3 * 120).contains(alone)), "{figures:?} for {bodies}");
}

#[tokio::test]
async fn the_origin_alone_would_send_no_body_to_a_reader_that_holds_its_validator() {
    let blog = Blog::rss().with_posts(5);
    for (name, value, is_current) in [
        ("if-none-match", "\"frozen\"", true),
        ("if-none-match", "\"other\", W/\"frozen\"", true),
        ("if-none-match", "\"other\"", false),
        ("if-modified-since", "Tue, 01 Jan 1980 00:00:00 GMT", true),
        ("if-modified-since", "Mon, 31 Dec 1979 00:00:00 GMT", false),
    ] {
        let rig = Rig::setup().admin("").serving(frozen(&blog)).await;
        rig.get(FEED).header(name, value).await.full();
        let alone = rig.api("/api/summary").await["total"]["alone"].as_u64().unwrap() as usize;
        assert_eq!(alone < blog.render().len(), is_current, "{value}: {alone}");
    }
}
