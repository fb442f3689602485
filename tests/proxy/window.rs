//! The short window: a 200 holds the recent posts, and no reader misses the others.

use std::time::Duration;

use crate::rig::{Blog, DAY, FEED, Format, Page, Reader, Rig, SECOND, Setup, VERIFY, Validators, http_date};

const FULL: &str = "/feed?df-full";

/// A [`Blog`]'s posts are an hour apart, so this holds three of them at first.
fn short() -> Setup {
    Rig::with("window = \"90m\"\nwindow_items = 3")
}

/// A feed of 20 posts.
fn long(format: Format) -> Blog {
    let mut blog = Blog::new(format).with_posts(20);
    blog.window = 20;
    blog
}

/// Lets any background fetch end too, which would time out at the clock's next step.
async fn wait(rig: &Rig, span: Duration) {
    rig.advance(span);
    rig.run_until_idle().await;
    rig.settle().await;
}

/// Publishes a post a day.
async fn daily(rig: &Rig, blog: &mut Blog, days: u32) {
    for _ in 0..days {
        wait(rig, DAY).await;
        rig.show(blog.publish(1)).await;
    }
}

fn rewritten(blog: &Blog, old: &str, new: &str) -> Page {
    assert!(blog.render().contains(old));
    Page::new(blog.format.media_type(), blog.render().replacen(old, new, 1))
}

#[tokio::test]
async fn a_200_is_the_origins_document_less_its_older_items() {
    for (format, oldest_first) in Format::ALL.into_iter().flat_map(|format| [(format, false), (format, true)]) {
        let mut blog = long(format);
        blog.oldest_first = oldest_first;
        let rig = short().serving(&blog).await;
        let expected = if oldest_first { [18, 19, 20] } else { [20, 19, 18] };
        let words = |text: &str| text.split_whitespace().collect::<String>();
        for answer in [rig.get(FEED).await, rig.get(FEED).a_im().await] {
            assert_eq!(words(answer.text()), words(&blog.render_posts(&expected)), "{format:?}");
            assert!(answer.tag().starts_with('"') && answer.header("cache-control").is_none());
        }
        assert_eq!(rig.get(FULL).await.text(), blog.render());
        assert_eq!(rig.origin.take_requests().len(), 1, "the full feed is the same feed");
    }
}

#[tokio::test]
async fn it_holds_what_arrived_within_its_span_and_moves_only_with_a_new_version() {
    let mut blog = long(Format::Rss);
    let rig = Rig::with("window = \"7h\"").serving(&blog).await;
    let first = rig.get(FEED).await;
    assert_eq!(first.full(), [20, 19, 18, 17, 16, 15, 14, 13]);
    wait(&rig, 30 * DAY).await;
    assert_eq!(rig.get(FEED).await.text(), first.text());
    // These are dated a year back, but arrive now.
    assert_eq!(rig.show(blog.publish(6)).await.full(), [26, 25, 24, 23, 22, 21]);
    daily(&rig, &mut blog, 1).await;
    assert_eq!(rig.get(FEED).await.full(), [27, 26, 25, 24, 23]);
}

#[tokio::test]
async fn undated_items_arrive_when_they_are_first_seen() {
    let mut blog = long(Format::Rss);
    blog.dated = false;
    let rig = short().serving(&blog).await;
    assert_eq!(rig.get(FEED).await.text(), blog.render());
    daily(&rig, &mut blog, 1).await;
    assert_eq!(rig.get(FEED).await.full(), [21, 20, 19]);
}

#[tokio::test]
async fn a_change_outside_it_is_a_304_except_to_delta_readers() {
    let mut blog = long(Format::Rss);
    let rig = short().serving(blog.page().validators(Validators::Honest)).await;
    let first = rig.get(FEED).await;
    rig.show(blog.edit(5).page().validators(Validators::Honest)).await;
    let second = rig.get(FEED).await;
    rig.show(blog.edit(6).page().validators(Validators::Honest)).await;
    rig.advance(2 * VERIFY);
    rig.origin.take_requests();
    for held in [&first, &second] {
        let answer = rig.get(FEED).having(held.tag()).await;
        assert_eq!((answer.status, answer.tag()), (304, held.tag()));
        assert_eq!(rig.get(FEED).since(held.date()).await.status, 304);
    }
    assert!(rig.origin.take_requests().iter().all(|request| request.is_conditional()));
    assert_eq!(rig.get(FEED).a_im().having(first.tag()).await.delta(), [6, 5]);
    assert_eq!(rig.get(FULL).having(first.tag()).await.text(), blog.render());
    rig.update(blog.edit(19));
    assert_eq!(rig.get(FEED).having(first.tag()).await.full(), [20, 19, 18]);
}

#[tokio::test]
async fn a_reader_that_slept_gets_what_has_left_the_window_or_the_feed_and_no_more() {
    for format in Format::ALL {
        let mut blog = long(format);
        blog.window = 6;
        let mut rig = short().serving(&blog).await;
        let (first, subscribed) = (rig.get(FEED).await, rig.now());
        // The reader was never sent this one, which then scrolls off.
        rig.show(blog.edit(16)).await;
        daily(&rig, &mut blog, 8).await;
        rig.restart().await;
        let requests = [
            rig.get(FEED).having(first.tag()),
            rig.get(FEED).since(first.date()),
            rig.get(FEED).since(&http_date(subscribed + 7 * SECOND)),
        ];
        for request in requests {
            let answer = request.await;
            assert_eq!(answer.full(), [28, 27, 26, 25, 24, 23, 22, 21], "{format:?}");
            assert_eq!(answer.header("cache-control"), Some("private"));
        }
        assert_eq!(rig.get(FEED).since("Sat, 01 Jan 2000 00:00:00 GMT").await.full(), [28, 27, 26]);
    }
}

#[tokio::test]
async fn without_catch_up_a_reader_still_gets_all_that_it_lacks_of_the_origins_feed() {
    let mut blog = long(Format::Rss);
    blog.window = 6;
    let rig = short().upstream("catch_up = false").serving(&blog).await;
    let first = rig.get(FEED).await;
    daily(&rig, &mut blog, 8).await;
    assert_eq!(rig.get(FEED).having(first.tag()).await.full(), blog.shown());
}

#[tokio::test]
async fn an_item_that_has_left_stays_out_unless_none_would_remain() {
    let mut blog = long(Format::Rss);
    blog.window = 10;
    let rig = short().serving(&blog).await;
    let mut reader = Reader::by_tag().without_a_im().subscribed(&rig).await;
    rig.update(blog.delete(20));
    assert_eq!(reader.poll(&rig).await.full(), [19, 18], "neither 17, nor 10, which fills the origin's gap");
    assert_eq!(rig.show(blog.delete(19).delete(18)).await.full(), [17]);
}

#[tokio::test]
async fn a_burst_past_the_origins_feed_reaches_readers_without_validators() {
    let mut blog = long(Format::Rss);
    blog.window = 5;
    let rig = short().serving(&blog).await;
    let first = rig.get(FEED).await;
    rig.show(blog.publish(4)).await;
    for answer in [rig.show(blog.publish(4)).await, rig.get(FEED).having(first.tag()).await] {
        assert_eq!((answer.full(), answer.header("cache-control")), (vec![28, 27, 26, 25, 24, 23, 22, 21], None));
    }
    wait(&rig, DAY).await;
    assert_eq!(rig.get(FEED).await.full(), blog.shown(), "the feed stays longer than the origin's");
    assert_eq!(rig.show(blog.delete(28)).await.full(), [27, 26, 25, 24], "23 is back at the origin");
}

#[tokio::test]
async fn a_feed_that_is_always_busier_than_the_window_is_not_made_longer() {
    let mut blog = Blog::rss().with_posts(5);
    let rig = Rig::with("window = \"7d\"\nwindow_items = 3").serving(&blog).await;
    rig.get(FEED).await;
    daily(&rig, &mut blog, 13).await;
    assert_eq!(rig.get(FEED).await.text(), blog.render());

    // Post 13 fills a gap just as the feed calms down, and is no part of the next burst.
    wait(&rig, 6 * DAY).await;
    assert_eq!(rig.show(blog.delete(18)).await.full(), [17, 16, 13]);
    assert_eq!(rig.show(blog.publish(1)).await.full(), [19, 17, 16]);
}

#[tokio::test]
async fn nothing_is_cut_from_podcasts_or_where_an_absent_item_says_something() {
    let (rss, atom, json) = (long(Format::Rss), long(Format::Atom), long(Format::Json));
    let in_rss = |element: &str| rewritten(&rss, "</item>", &format!("{element}</item>"));
    let uncut = [
        in_rss("<enclosure url='http://blog.example/1' type='Audio/MPEG' length='1'/>"),
        in_rss("<enclosure url='http://blog.example/1.MP4?from=feed' type='application/octet-stream'/>"),
        in_rss("<i:duration xmlns:i='http://www.itunes.com/DTDs/Podcast-1.0.dtd'>60</i:duration>"),
        rewritten(&atom, "</entry>", "<link rel='enclosure' type='video/webm' href='/1'/></entry>"),
        rewritten(&json, "{\"content", "{\"attachments\":[{\"url\":\"/1\",\"mime_type\":\"audio/ogg\"}],\"content"),
        rewritten(&rss, "<title>", "<fh:complete xmlns:fh='http://purl.org/syndication/history/1.0'/><title>"),
        rss.page().header("cache-control", "no-transform"),
        rss.page().header("cache-control", "private"),
    ];
    let cut = in_rss("<enclosure url='http://blog.example/1.jpg' type='image/jpeg' length='1'/>");
    let rig = short().start().await;
    for (at, (page, items)) in uncut.into_iter().map(|page| (page, 20)).chain([(cut, 3)]).enumerate() {
        rig.origin.serve(&format!("/{at}"), page);
        assert_eq!(rig.get(&format!("/{at}")).await.items().len(), items, "page {at}");
    }
}

#[tokio::test]
async fn it_outlasts_a_broken_document() {
    let mut blog = long(Format::Rss);
    let rig = short().serving(&blog).await;
    let mut reader = Reader::by_tag().without_a_im().subscribed(&rig).await;
    for _ in 0..4 {
        wait(&rig, DAY).await;
        // A strict reader refuses these, and keeps their tags.
        rig.update(rewritten(blog.publish(1), "heron", "&nbsp;"));
        reader.poll(&rig).await;
    }
    let opaque = rewritten(&blog, "</title>", "</b>");
    assert_eq!(rig.show(opaque).await.text().matches("<item>").count(), 20);
    rig.update(&blog);
    reader.poll(&rig).await;
    assert!(reader.posts().ends_with(&[20, 21, 22, 23, 24]), "{:?}", reader.posts());
    assert_eq!(rig.get(FEED).await.full(), [24, 23, 22]);
}

#[tokio::test]
async fn a_change_of_the_settings_applies_at_the_next_fetch_even_if_that_is_a_304() {
    let mut blog = long(Format::Rss);
    let page = |blog: &Blog| blog.page().validators(Validators::Honest);
    let mut rig = Rig::serving(page(&blog)).await;
    let mut reader = Reader::by_tag().without_a_im().subscribed(&rig).await;
    let mut cut_tag = String::new();
    for (keys, items) in [("window = \"90m\"", 5), ("window = \"90m\"\nwindow_items = 8", 8), ("window = \"off\"", 20)]
    {
        rig.setup = Rig::with(keys);
        rig.reload().await;
        rig.update(page(&blog));
        let answer = reader.poll(&rig).await;
        assert_eq!(answer.full().len(), items, "{keys}");
        if items == 8 {
            answer.tag().clone_into(&mut cut_tag);
        }
    }
    rig.update(page(blog.edit(20)));
    assert_eq!(rig.get(FEED).having(&cut_tag).header("a-im", "vcdiff").await.text(), blog.render());
}

#[tokio::test]
async fn a_delta_reader_behind_another_server_is_not_sent_the_old_posts_for_its_marked_tag() {
    let mut blog = long(Format::Rss);
    let rig = short().serving(&blog).await;
    let mut reader = Reader::by_tag().header("via", "1.1 front").subscribed(&rig).await;
    daily(&rig, &mut blog, 1).await;
    assert_eq!(reader.poll(&rig).await.delta(), [21, 20, 19]);
    daily(&rig, &mut blog, 1).await;
    assert_eq!(reader.poll(&rig).await.delta(), [22]);
}

#[tokio::test]
async fn a_delta_of_every_item_is_not_replaced_by_the_window() {
    let mut blog = long(Format::Rss);
    let rig = short().serving(&blog).await;
    let mut reader = rig.subscriber().await;
    (1..=20).for_each(|post| _ = blog.edit(post));
    rig.update(&blog);
    assert_eq!(reader.poll(&rig).await.delta(), blog.shown());
}

#[tokio::test]
async fn the_archive_has_what_the_window_leaves_out() {
    let blog = long(Format::Atom);
    let rig = short().upstream("views = true").serving(&blog).await;
    let feed = rig.get(FEED).await;
    assert!(feed.full().len() == 3 && feed.text().contains("df-archive=1"), "{feed:?}");
    assert_eq!(rig.get("/feed?df-archive=1").await.posts().len(), 20);
}

#[tokio::test]
async fn the_advice_offers_it_with_its_saving_and_its_price() {
    let mut blog = long(Format::Rss).with_posts(780);
    blog.window = 800;
    let mut rig = Rig::setup().admin("").serving(&blog).await;
    let download = async |rig: &Rig| {
        rig.advance(VERIFY);
        rig.get(FEED).await.body.len() as f64
    };
    let before = download(&rig).await + download(&rig).await;
    let long_feed = |advice: serde_json::Value| {
        advice["advice"].as_array().unwrap().iter().find(|each| each["kind"] == "long_feed").cloned()
    };
    let advice = long_feed(rig.api("/api/advice").await).unwrap();
    assert_eq!(advice["finding"], "Each download has all 800 posts, where 169 would do");
    assert!(advice["remedy"].as_str().unwrap().contains("new subscriber"), "{advice}");
    rig.setup = rig.setup.clone().upstream(advice["config"].as_str().unwrap());
    rig.restart().await;
    let saved = 30.0 * (before - download(&rig).await - download(&rig).await);
    assert!((advice["saving"].as_f64().unwrap() / saved - 1.0).abs() < 0.1, "{advice} against {saved}");
    assert_eq!(long_feed(rig.api("/api/advice").await), None);
}
