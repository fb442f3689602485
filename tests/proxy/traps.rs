//! Fourteen ways in which a proxy can harm real readers. Each test names those that cover the plainest case.

use std::time::Duration;

use crate::rig::{Answer, Blog, DAY, FEED, Format, Page, Reader, RequestBuilder, Rig, SECOND, VERIFY, Validators};
use crate::rig::{Time, http_date, items};

/// The first answer, of three posts, and a feed that has since got a fourth.
async fn one_behind(to_page: impl Fn(&Blog) -> Page) -> (Rig, Answer) {
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(to_page(&blog)).await;
    let old = rig.get(FEED).await;
    rig.show(to_page(blog.publish(1))).await;
    (rig, old)
}

fn delta_from(rig: &Rig, old: &Answer) -> RequestBuilder {
    rig.get(FEED).a_im().having(old.tag())
}

fn date_of(answer: &Answer) -> Time {
    httpdate::parse_http_date(answer.date()).unwrap().into()
}

/// libcurl drops a body that is not dated after its `If-Modified-Since`.
/// See also `a_second_version_within_one_second_is_held_until_the_next`.
#[tokio::test]
async fn trap_01_a_body_is_never_dated_at_or_before_the_readers_date() {
    let mut blog = Blog::rss().with_posts(3);
    let (first, mut rig) = (blog.page(), Rig::with("refresh = '1s'").serving(&blog).await);
    let mut last = rig.get(FEED).await;
    let backdated = blog.publish(1).page().header("last-modified", &http_date(Time(0)));
    for page in [backdated, first, blog.edit(4).page()] {
        rig.restart().await;
        rig.serve(page);
        rig.advance(SECOND);
        let answer = delta_from(&rig, &last).since(last.date()).await;
        assert!(answer.status != 304 && date_of(&answer) > date_of(&last), "{answer:?}");
        last = answer;
    }
    let ahead = rig.get(FEED).since(&http_date(rig.now() + DAY)).await;
    assert_eq!((ahead.status, ahead.header("last-modified")), (200, None));
}

/// See also `a_reader_without_a_im_gets_just_the_origins_feed`.
#[tokio::test]
async fn trap_02_no_subset_goes_to_a_reader_that_did_not_ask() {
    let (rig, old) = one_behind(Blog::page).await;
    // A delta from this base is now cached.
    assert_eq!(delta_from(&rig, &old).await.delta(), [4]);
    for (name, value) in [("a-im", "gdiff"), ("a-im", "feed;q=0"), ("a-im", "feeds"), ("a-im", ""), ("im", "feed")] {
        for ask in [rig.get(FEED).having(old.tag()), rig.get(FEED).since(old.date())] {
            assert_eq!(ask.header(name, value).await.full(), [4, 3, 2, 1], "{name}: {value}");
        }
    }
}

/// See also `a_im_without_a_known_version_gets_the_full_feed`.
#[tokio::test]
async fn trap_03_a_im_from_a_program_that_cannot_merge_is_not_consent() {
    let (rig, old) = one_behind(Blog::page).await;
    for agent in
        ["gPodder/3.9.3 (+http://gpodder.org/)", "Rome Client (http://tinyurl.com/64t5n)", "ROME/1.0", "Planet/2.0"]
    {
        for ask in [delta_from(&rig, &old), rig.get(FEED).a_im().since(old.date())] {
            assert_eq!(ask.header("user-agent", agent).await.full(), [4, 3, 2, 1], "{agent}");
        }
    }
}

/// Newsboat brings back deleted articles when a whole feed follows a delta.
#[tokio::test]
async fn trap_04_a_base_outlasts_restarts_outages_and_years() {
    let mut blog = Blog::rss().with_posts(2);
    let mut rig = Rig::serving(&blog).await;
    let mut readers = [rig.subscriber().await, Reader::by_date().subscribed(&rig).await];
    rig.show(blog.publish(1)).await;
    rig.show(Page::status(503)).await;
    rig.restart().await;
    rig.advance(800 * DAY);
    rig.show(blog.publish(1)).await;
    rig.tick().await;
    for reader in &mut readers {
        assert_eq!(reader.poll(&rig).await.delta(), [4, 3]);
    }
}

/// See also `a_compressed_delta_has_an_ordinary_content_encoding`.
#[tokio::test]
async fn trap_05_compression_is_never_an_instance_manipulation_nor_unasked() {
    let (rig, old) = one_behind(Blog::page).await;
    for a_im in ["feed, gzip", "gzip, feed", "feed, deflate, br"] {
        let ask = || rig.get(FEED).having(old.tag()).header("a-im", a_im);
        for (ask, coding) in [(ask(), None), (ask().header("accept-encoding", "gzip"), Some("gzip"))] {
            let answer = ask.await;
            assert_eq!((answer.list("im"), answer.header("content-encoding")), (vec!["feed".to_owned()], coding));
            assert_eq!(answer.delta(), [4]);
        }
    }
}

/// See also `a_failed_fetch_leaves_the_last_good_version_and_the_log_alone`.
#[tokio::test]
async fn trap_06_the_tag_of_a_body_that_was_no_feed_never_hides_a_post() {
    for format in Format::ALL {
        let blog = Blog::new(format).with_posts(3);
        let cut = blog.render().as_bytes()[..300].to_vec();
        for body in [Vec::new(), cut, b"<html>Database error</html>".to_vec()] {
            // The origin gives the broken body and the good one the same validators.
            let rig = Rig::serving(Page::new(format.media_type(), body).validators(Validators::Frozen)).await;
            let mut reader = Reader::by_tag();
            reader.poll(&rig).await;
            rig.serve(blog.page().validators(Validators::Frozen));
            rig.advance(VERIFY);
            assert_eq!(reader.poll(&rig).await.full(), [3, 2, 1], "{format:?}");
        }
    }
}

/// See also `a_delta_is_the_origins_document_with_items_left_out`.
#[tokio::test]
async fn trap_07_a_delta_has_the_current_frame_before_between_and_after_the_items() {
    let hub = "<link xmlns='http://www.w3.org/2005/Atom' rel='hub' href='http://hub.example/'/>";
    let framed = |blog: &Blog| {
        let feed = blog.render().replace("</channel>", "<ttl>60</ttl></channel>");
        feed.replace("<item><title>Post 1<", &format!("{hub}<item><title>Post 1<"))
    };
    let mut blog = Blog::rss().with_posts(3);
    let rig = Rig::serving(framed(&blog)).await;
    let mut reader = rig.subscriber().await;
    blog.title = "Renamed".to_owned();
    rig.update(framed(blog.publish(1)));
    let delta = reader.poll(&rig).await;
    assert_eq!(delta.delta(), [4]);
    for part in ["<title>Renamed</title>", hub, "<ttl>60</ttl>"] {
        assert!(delta.text().contains(part), "{part}");
    }
}

/// See also `with_nothing_else_to_send_a_delta_holds_the_newest_item`.
#[tokio::test]
async fn trap_08_a_226_is_never_without_an_item() {
    for (format, cookie) in Format::ALL.into_iter().flat_map(|format| [(format, "x-none"), (format, "cookie")]) {
        let blog = Blog::new(format).with_posts(3);
        let page = |posts: &[u32]| Page::new(format.media_type(), blog.render_posts(posts));
        let rig = Rig::with("ranked = true").serving(page(&[3, 2, 1])).await;
        let mut reader = Reader::by_tag().header(cookie, "a=b").subscribed(&rig).await;
        // Reordered, shortened and emptied: versions with nothing new.
        for posts in [&[3, 1, 2][..], &[3, 1], &[]] {
            rig.update(page(posts));
            let answer = reader.poll(&rig).await;
            assert_eq!(answer.posts().is_empty(), posts.is_empty(), "{format:?} {cookie}");
            assert!(answer.status == 200 || !posts.is_empty(), "{format:?} {cookie}");
            assert_eq!(reader.poll(&rig).await.status, 304);
        }
    }
}

/// Vienna, which sends only dates, forgets its date at `no-store`.
/// See also `a_226_from_a_date_is_private_since_no_store_makes_readers_forget_the_date`.
#[tokio::test]
async fn trap_09_a_reader_that_sends_only_dates_never_sees_no_store() {
    for directives in ["max-age=300", "no-cache", "public, must-revalidate"] {
        let (rig, old) = one_behind(|blog| blog.page().header("cache-control", directives)).await;
        let delta = rig.get(FEED).a_im().since(old.date()).await;
        let no_tag = rig.get(FEED).a_im().having("\"\"").since(old.date()).await;
        let same = rig.get(FEED).a_im().since(delta.date()).await;
        for (answer, status) in [(old, 200), (delta, 226), (no_tag, 226), (same, 304)] {
            assert_eq!(answer.status, status);
            assert!(!answer.list("cache-control").contains(&"no-store".to_owned()), "{answer:?}");
        }
    }
}

/// See also `max_age_is_the_origins_and_a_226_is_never_public`.
#[tokio::test]
async fn trap_10_no_kind_of_answer_invents_a_lifetime() {
    let (rig, old) = one_behind(Blog::page).await;
    let current = rig.get(FEED).await;
    let answers = [
        (delta_from(&rig, &old).await, 226),
        (delta_from(&rig, &current).await, 304),
        (rig.request("HEAD", FEED).await, 200),
        (rig.get(FEED).header("range", "bytes=0-9").await, 206),
        (rig.get(FEED).header("cookie", "a=b").await, 200),
        (rig.show(Page::status(503)).await, 200),
        (current, 200),
    ];
    for (answer, status) in answers {
        assert_eq!((answer.status, answer.header("expires")), (status, None));
        assert!(!answer.list("cache-control").iter().any(|directive| directive.contains("age")), "{answer:?}");
    }
}

/// See also `a_mangled_tag_still_names_its_version`.
#[tokio::test]
async fn trap_11_mangled_validators_still_name_their_version() {
    let (rig, old) = one_behind(Blog::page).await;
    assert!(rig.get(FEED).header("accept-encoding", "br").await.tag().len() < 32);
    for form in ["\"\"@\"\"", "\\\"@\\\"", "W/W/\"@\"", "w/@", "\"W/\"@\"\"", "\"@\"-gzip", "\"@", "\"other, \"@\""] {
        let mangled = form.replace('@', old.tag().trim_matches('"'));
        assert_eq!(rig.get(FEED).a_im().having(&mangled).await.delta(), [4], "{form}");
    }
    for date in [old.date().replace("GMT", "+0000"), format!("{}; length=9", old.date())] {
        for no_tag in ["", "\"\""] {
            assert_eq!(rig.get(FEED).a_im().having(no_tag).since(&date).await.delta(), [4], "{date}");
        }
    }
}

/// See also `an_origin_whose_304s_lie_is_found_out_at_verify_and_not_believed_again` and
/// `a_subset_sent_to_a_conditional_fetch_never_becomes_a_version`.
#[tokio::test]
async fn trap_12_the_origins_validators_neither_hide_nor_invent_a_change() {
    type Lie = fn(Time) -> (&'static str, String);
    let validators_unreliable: [Lie; 5] = [
        |_| ("last-modified", http_date(Time(0))),
        |now| ("last-modified", http_date(now + Duration::from_secs(500_000_000))),
        |now| ("last-modified", http_date(now)),
        |_| ("etag", "\"still\"".to_owned()),
        |now| ("etag", format!("\"{}\"", now.0)),
    ];
    for lie in validators_unreliable {
        let (rig, mut blog) = (Rig::setup().start().await, Blog::rss().with_posts(3));
        let mut readers = [Reader::by_tag(), Reader::by_date()];
        for (published, status) in [(0, 200), (0, 304), (1, 226), (0, 304)] {
            let (name, value) = lie(rig.now());
            rig.update(blog.publish(published).page().header(name, &value));
            for reader in &mut readers {
                assert_eq!(reader.poll(&rig).await.status, status, "{name}: {value}");
            }
        }
    }
}

/// Readers derive ids from an item's text. See also `items_that_share_an_id_are_sent_together`.
#[tokio::test]
async fn trap_13_an_item_keeps_its_very_bytes_even_after_it_scrolled_off() {
    let feed = |posts: &[u32]| {
        let item =
            |n| format!("<item  a='1'\r\n><title> P&#111;st <![CDATA[{n}]]></title><guid/><!-- x --><b></b ></item>");
        format!("<rss><channel>{}</channel></rss>", posts.iter().map(item).collect::<String>())
    };
    let mut rig = Rig::serving(feed(&[2, 1])).await;
    let mut reader = rig.subscriber().await;
    for posts in [[3, 2], [4, 3], [5, 4]] {
        rig.show(feed(&posts)).await;
    }
    rig.restart().await;
    assert_eq!(reader.poll(&rig).await.text(), feed(&[5, 4, 3]));
}

/// See also `a_flawed_feed_gets_deltas_and_keeps_its_flaws`, and the `oddities` module.
#[tokio::test]
async fn trap_14_a_flaw_is_neither_mended_nor_refused_and_costs_a_strict_reader_nothing() {
    for (from, to) in [
        ("<?xml", "\n<?xml"),
        ("<?xml", "<b>Notice</b>: oops\n<?xml"),
        ("<?xml version=\"1.0\"", "<?xml"),
        ("<rss", "<?php oops ><rss"),
        ("</rss>", "</rss>oops"),
        ("Seen on", "Seen&nbsp;on"),
        ("Seen on", "Seen\u{1b}on"),
        ("Seen on", "<a×b/>"),
        ("Seen on", "<a xmlns:b='x' xmlns:c='x' b:d='' c:d=''/>"),
    ] {
        let mut blog = Blog::rss().with_posts(2);
        let rig = Rig::serving(&blog).await;
        let mut reader = rig.subscriber().await;
        let flawed = blog.publish(1).render().replace(from, to);
        assert_eq!(rig.show(flawed.clone()).await.text(), flawed);
        let refused = reader.poll(&rig).await;
        assert!(refused.status == 226 && refused.text().contains(to) && items(&refused.body).is_err(), "{to}");

        rig.update(blog.publish(1));
        reader.poll(&rig).await;
        assert_eq!(reader.posts(), [1, 2, 3, 4], "{to}");
    }
}
