//! OPML lists, and `df-changes`.

use super::elements;
use crate::rig::{Answer, Blog, DAY, FEED, Page, Rig};

const CHANGES: &str = "/feed?df-changes";

fn list_with(stamp: &str, outlines: &str) -> Page {
    let head = format!("<head><title>Roll</title><dateModified>{stamp}</dateModified></head>");
    Page::new("text/x-opml", format!("<?xml version=\"1.0\"?><opml>{head}<body>{outlines}</body></opml>"))
}

fn outlines(names: &str) -> String {
    names.split_whitespace().map(|name| format!("<outline text='{name}' xmlUrl='https://{name}.example/'/>")).collect()
}

fn list(names: &str) -> Page {
    list_with("", &outlines(names))
}

async fn watching(settings: &str, names: &str) -> Rig {
    let rig = Rig::with(&format!("views = true\n{settings}")).on_a_file().serving(list(names)).await;
    rig.show(list(names)).await;
    rig
}

/// Gives the titles and ids that an independent parser finds.
fn entries(answer: &Answer) -> (Vec<String>, Vec<String>) {
    let feed = feed_rs::parser::parse(&answer.body[..]).unwrap();
    feed.entries.into_iter().map(|entry| (entry.title.unwrap().content, entry.id)).unzip()
}

#[tokio::test]
async fn a_list_gets_validators_and_compression_but_no_delta_hint_or_hub() {
    let names = "a b c d e f g h i j k l";
    let rig = watching("hints = \"adaptive\"\nhub = \"https://hub.example/\"\nfill_archive = true", names).await;
    let page = |stamp, names| list_with(stamp, &outlines(names)).header("link", "<https://a.example/>; rel=self");
    let first = rig.show(page("Monday", names)).await;
    assert_eq!(rig.get(FEED).header("accept-encoding", "gzip").await.header("content-encoding"), Some("gzip"));
    rig.show(page("Tuesday", names)).await;
    assert_eq!(rig.get(FEED).having(first.tag()).await.status, 304);
    assert_eq!(rig.get(FEED).since(first.date()).await.status, 304);

    rig.show(page("Friday", "a z")).await;
    let next = rig.get(FEED).having(first.tag()).a_im().await;
    assert_eq!((next.status, elements(&next, "outline", &["text"]).concat()), (200, vec!["a".into(), "z".into()]));
    assert!(!format!("{:?}", next.headers).contains("max-age") && !format!("{:?}", next.headers).contains("hub"));
    assert!(rig.origin.take_requests().iter().all(|seen| seen.target == FEED));
}

#[tokio::test]
async fn additions_and_removals_are_entries_that_outlast_a_restart() {
    let mut rig = watching("", "a b").await;
    assert!(entries(&rig.get(CHANGES).await).0.is_empty());
    rig.show(list("a c")).await;
    let (_, earlier) = entries(&rig.get(CHANGES).await);
    rig.restart().await;
    for names in ["a", "a c"] {
        rig.show(list(names)).await;
    }
    let answer = rig.get(CHANGES).await;
    let (titles, ids) = entries(&answer);
    assert_eq!(titles, ["Added: c", "Removed: c", "Added: c", "Removed: b"]);
    assert_eq!(ids[2..], earlier);
    assert_ne!(ids[0], ids[2]);
    assert_eq!(answer.header("content-type"), Some("application/atom+xml; charset=utf-8"));
}

#[tokio::test]
async fn order_stamps_and_broken_versions_are_no_change() {
    let rig = watching("", "a").await;
    rig.show(list("a b")).await;
    let before = rig.get(CHANGES).await;
    for page in [
        list_with("Tuesday", &outlines("b a").replace("https", "http")),
        Page::new("text/x-opml", "<?xml version='1.0'?><opml><body>"),
        list_with("", "<outline xmlUrl='https://a.example/><outline text='b'/>"),
        list("a b"),
    ] {
        rig.show(page).await;
        assert_eq!(rig.get(CHANGES).having(before.tag()).await.status, 304);
        assert_eq!(rig.get(CHANGES).since(before.date()).await.status, 304);
    }
}

#[tokio::test]
async fn a_title_stays_text_and_only_web_addresses_are_linked() {
    let rig = watching("", "").await;
    rig.show(list_with("", "<outline text='&lt;b>]]>&#1;' xmlUrl='javascript:1' htmlUrl='data:,x'/>")).await;
    let answer = rig.get(CHANGES).await;
    assert_eq!(entries(&answer).0, ["Added: <b>]]>\u{fffd}"]);
    assert_eq!(elements(&answer, "link", &["rel"]).concat(), ["self", "via"]);
}

#[tokio::test]
async fn changes_reach_back_500_entries_and_no_further_than_retention() {
    let rig = watching("retention = \"2d\"", "").await;
    rig.show(list(&(0..600).map(|number| format!("n{number} ")).collect::<String>())).await;
    assert_eq!(entries(&rig.get(CHANGES).await).0.len(), 500);
    rig.advance(3 * DAY);
    assert!(entries(&rig.get(CHANGES).await).0.is_empty());
}

#[tokio::test]
async fn lists_and_feeds_refuse_each_others_views() {
    let rig = watching("", "a").await;
    for view in ["df-since=0", "df-sync", "df-archive=1", "df-index", "df-item=1"] {
        let answer = rig.get(&format!("{FEED}?{view}")).await;
        assert!(answer.status == 404 && answer.text().contains("df-changes"), "{view}");
    }
    rig.show(&Blog::rss().with_posts(2)).await;
    let answer = rig.get(CHANGES).await;
    assert!(answer.status == 404 && answer.text().contains("only for OPML lists"));
    rig.show(list("b")).await;
    assert!(entries(&rig.get(CHANGES).await).0.is_empty());
}
