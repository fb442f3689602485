//! Poll hints and dormant feeds.

use std::collections::HashSet;
use std::time::Duration;

use crate::rig::{Answer, Blog, DAY, FEED, Format, HOUR, Page, Rig, START, Time, Validators, http_date, well_formed};

const ADAPTIVE: &str = "hints = \"adaptive\"\nmax_interval = \"30d\"";

/// An RSS feed with a post at each of these numbers of days before the start.
fn posted(days_ago: &[u32]) -> String {
    dated(days_ago.iter().map(|&days| START - DAY * days))
}

fn dated(dates: impl IntoIterator<Item = Time>) -> String {
    let item = |date: Time| {
        let (id, date) = (date.seconds(), http_date(date));
        format!(
            "<item><guid>http://blog.example/posts/{id}</guid><title>Post {id}</title><pubDate>{date}</pubDate></item>"
        )
    };
    let items: String = dates.into_iter().map(item).collect();
    format!("<rss version=\"2.0\"><channel><title>Notes</title>{items}</channel></rss>")
}

fn max_age(answer: &Answer) -> Option<Duration> {
    let seconds = answer.list("cache-control").iter().find_map(|each| each.strip_prefix("max-age=")?.parse().ok());
    seconds.map(Duration::from_secs)
}

fn texts_of<'a>(document: &'a str, name: &str) -> Vec<&'a str> {
    let end = format!("</{name}>");
    document.match_indices(&end).map(|(at, _)| document[..at].rsplit('>').next().unwrap()).collect()
}

fn ttl(answer: &Answer) -> Vec<&str> {
    texts_of(answer.text(), "ttl")
}

#[tokio::test]
async fn a_fixed_interval_is_said_in_every_way_that_the_format_has() {
    for format in Format::ALL {
        let blog = Blog::new(format).with_posts(3);
        let rig = Rig::with("hints = \"5h\"").serving(&blog).await;
        let answer = rig.get(FEED).await;
        assert_eq!((max_age(&answer), answer.full()), (Some(5 * HOUR), vec![3, 2, 1]));
        assert_eq!(ttl(&answer), if format == Format::Rss { vec!["300"] } else { vec![] });
        if format == Format::Json {
            assert_eq!(answer.text(), blog.render());
        } else {
            assert!(well_formed(&answer.body));
            assert_eq!(texts_of(answer.text(), "sy:updatePeriod"), ["daily"]);
            assert_eq!(texts_of(answer.text(), "sy:updateFrequency"), ["5"]);
        }
        let again = rig.get(FEED).having(answer.tag()).await;
        assert_eq!((again.status, max_age(&again)), (304, Some(5 * HOUR)));
    }
}

#[tokio::test]
async fn hints_are_written_in_the_feeds_own_encoding() {
    let wide = |text: &str| -> Vec<u8> { text.encode_utf16().flat_map(u16::to_le_bytes).collect() };
    let page = Page::new("application/xml", wide(&format!("\u{feff}{}", posted(&[1]))));
    let answer = Rig::with("hints = \"1h\"").serving(page).await.get(FEED).await;
    let units: Vec<u16> = answer.body.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)).collect();
    assert!(String::from_utf16(&units).unwrap().contains("<channel><ttl>60</ttl><sy:updatePeriod"));
}

#[tokio::test]
async fn a_silence_eases_off_gently_in_the_header_and_by_few_steps_in_the_document() {
    let page = Page::from(posted(&[0, 1, 2, 3, 4])).validators(Validators::Honest);
    // With this, only a step of the hint causes an unconditional fetch.
    let rig = Rig::with(ADAPTIVE).upstream("verify = \"1000d\"").serving(page).await;
    let mut held = rig.get(FEED).await;
    let (mut steps, mut last) = (vec![ttl(&held)[0].to_owned()], HOUR);
    for day in (2..=330).step_by(2) {
        rig.advance(2 * DAY);
        let answer = rig.get(FEED).having(held.tag()).await;
        let interval = max_age(&answer).unwrap();
        assert!(last <= interval && interval <= HOUR + DAY * day / 10, "{interval:?} on day {day}");
        assert_eq!(interval == HOUR, day <= 4);
        last = interval;
        if answer.status == 200 {
            steps.push(ttl(&answer)[0].to_owned());
            held = answer;
        }
    }
    assert_eq!((steps.join(" ").as_str(), last), ("60 360 1440 10080 43200", 30 * DAY));
    assert_eq!(rig.origin.take_requests().iter().filter(|seen| !seen.is_conditional()).count(), steps.len());
}

#[tokio::test]
async fn a_long_dead_feed_is_known_at_first_sight_and_is_normal_again_with_its_first_post() {
    let mut rig = Rig::with(ADAPTIVE).upstream("dormant_after = \"1y\"").serving(posted(&[900, 901, 902, 903])).await;
    let dead = rig.get(FEED).await;
    assert_eq!((max_age(&dead), ttl(&dead)), (Some(30 * DAY), vec!["43200"]));
    assert_eq!((texts_of(dead.text(), "hour").len(), texts_of(dead.text(), "day").len()), (23, 6));
    rig.restart().await;
    assert_eq!(max_age(&rig.get(FEED).await), Some(30 * DAY));

    // Its date is that of an old draft, and the pause before it spoils nothing.
    let back = rig.show(posted(&[500, 900, 901, 902])).await;
    assert_eq!((max_age(&back), ttl(&back)), (Some(HOUR), vec!["60"]));
    assert!(!back.text().contains("skip"));
}

#[tokio::test]
async fn edits_new_ids_and_an_old_post_that_fills_a_gap_end_no_silence() {
    let rig = Rig::with(ADAPTIVE).serving(posted(&[900, 901, 902])).await;
    rig.get(FEED).await;
    let filled = posted(&[900, 902, 903]);
    for feed in [filled.clone(), filled.replace("Post", "Note"), filled.replace("http:", "https:")] {
        assert_eq!(max_age(&rig.show(feed).await), Some(30 * DAY));
    }
}

#[tokio::test]
async fn a_silence_is_long_only_for_that_feed() {
    for (days_ago, expected) in [([40, 70, 100, 130], 6 * HOUR), ([40, 41, 42, 43], HOUR + 36 * DAY / 10)] {
        let rig = Rig::with(ADAPTIVE).serving(posted(&days_ago)).await;
        assert_eq!(max_age(&rig.get(FEED).await), Some(expected));
    }
}

#[tokio::test]
async fn undated_and_postdated_items_count_from_first_sight() {
    let mut undated = Blog::rss().with_posts(3);
    undated.dated = false;
    for feed in [undated.render(), dated([START + 9000 * DAY])] {
        let rig = Rig::with("hints = \"adaptive\"").serving(feed).await;
        assert_eq!(max_age(&rig.get(FEED).await), Some(HOUR));
        rig.advance(40 * DAY);
        assert_eq!(max_age(&rig.get(FEED).await), Some(DAY));
    }
}

#[tokio::test]
async fn a_step_changes_no_item() {
    let rig = Rig::with("hints = \"adaptive\"").serving(posted(&[0, 1, 2, 3])).await;
    let mut reader = rig.subscriber().await;
    rig.advance(40 * DAY);
    let answer = reader.poll(&rig).await;
    assert_eq!((answer.status, answer.items().len(), ttl(&answer)), (226, 1, vec!["1440"]));
}

#[tokio::test]
async fn the_publishers_own_hints_win() {
    let sy = "<u:updatePeriod xmlns:u=\"http://purl.org/rss/1.0/modules/syndication/\">hourly</u:updatePeriod>";
    let with = |own: &str| posted(&[900]).replace("<channel>", &format!("<channel>{own}"));
    for feed in [with("<ttl>5</ttl>"), with(sy)] {
        let answer = Rig::with(ADAPTIVE).serving(feed.clone()).await.get(FEED).await;
        assert_eq!((max_age(&answer), answer.text()), (None, feed.as_str()));
    }
    let expires = http_date(START + HOUR);
    for (name, value) in [("cache-control", "max-age=5"), ("cache-control", "no-cache"), ("expires", &expires)] {
        let answer = Rig::with(ADAPTIVE).serving(Page::from(with("")).header(name, value)).await.get(FEED).await;
        assert_eq!((answer.header(name), answer.text()), (Some(value), with("").as_str()));
        assert_ne!(max_age(&answer), Some(30 * DAY));
    }
    let skipping = with("<skipDays><day>Sunday</day></skipDays>");
    assert_eq!(Rig::with("dormant_after = \"1y\"").serving(skipping.clone()).await.get(FEED).await.text(), skipping);

    let answer = Rig::with(ADAPTIVE).upstream("ignore = [\"u:updatePeriod\"]").serving(with(sy)).await.get(FEED).await;
    assert_eq!((max_age(&answer), ttl(&answer)), (Some(30 * DAY), vec!["43200"]));
    assert!(!answer.text().contains("sy:"));
}

#[tokio::test]
async fn opaque_and_untouchable_feeds_get_only_the_header_and_private_ones_nothing() {
    let (feed, hints) = (posted(&[900]), "hints = \"1h\"\ndormant_after = \"1y\"");
    let opaque = feed.replace("Notes", "<br>");
    let untouchable = Page::from(feed.clone()).header("cache-control", "no-transform");
    for (page, text) in [(Page::from(opaque.clone()), &opaque), (untouchable, &feed)] {
        let answer = Rig::with(hints).serving(page).await.get(FEED).await;
        assert_eq!((max_age(&answer), answer.text()), (Some(HOUR), text.as_str()));
    }
    let answer = Rig::with(hints).serving(feed.clone()).await.get(FEED).header("authorization", "Basic YTpi").await;
    assert_eq!((max_age(&answer), answer.text()), (None, feed.as_str()));
}

#[tokio::test]
async fn dormant_feeds_are_spread_over_the_week() {
    let rig = Rig::with("dormant_after = \"30d\"").serving(posted(&[29])).await;
    assert!(!rig.get(FEED).await.text().contains("skip"));
    rig.advance(DAY);
    let mut schedules = HashSet::new();
    for blog in 0..20 {
        let answer = rig.get(&format!("{FEED}?blog={blog}")).await;
        assert!(well_formed(&answer.body) && max_age(&answer).is_none());
        schedules.insert(answer.text().to_owned());
    }
    assert!(schedules.len() >= 15, "{} schedules", schedules.len());
    assert!(rig.get(FEED).await.text().contains("<skipHours>"));
}

#[tokio::test]
async fn switching_hints_off_restores_the_origins_document_and_views_never_have_them() {
    let mut rig = Rig::with(ADAPTIVE).upstream("views = true").serving(posted(&[900])).await;
    assert_eq!(ttl(&rig.get(FEED).await), ["43200"]);
    let view = rig.get(&format!("{FEED}?df-since=0")).await;
    assert_eq!((view.status, max_age(&view), ttl(&view)), (200, None, vec![]));
    rig.setup = Rig::setup();
    rig.restart().await;
    let answer = rig.show(posted(&[900])).await;
    assert_eq!((max_age(&answer), answer.text()), (None, posted(&[900]).as_str()));
}
