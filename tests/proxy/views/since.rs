use super::*;
use crate::rig::{DAY, FEED, Format, Page, SECOND, http_date};

#[tokio::test]
async fn since_gives_every_item_oldest_change_first_in_pages_of_100() {
    for format in Format::ALL {
        let (rig, _) = blog_behind(ALL_ON, Blog::new(format), 230).await;
        let pages = follow(&rig, "/feed?df-since=2020-01-01", "next").await;
        assert_eq!(pages.iter().map(|page| page.full().len()).collect::<Vec<_>>(), [100, 100, 30]);
        assert_eq!(posts(&pages), (1..=230).collect::<Vec<_>>());
        let next = link(&pages[0], "next").unwrap();
        assert_eq!(pages[0].header("link").unwrap(), format!("<http://{HOST}{next}>; rel=\"next\""));
        assert!(pages[0].header("deltafeed-notice").unwrap().contains("history starts at 2026-01-01"));
        assert!(pages[0].text().contains("history starts at"));
    }
}

#[tokio::test]
async fn since_starts_at_the_date_and_counts_edits() {
    let (rig, mut blog) = blog_behind(ALL_ON, Blog::rss(), 9).await;
    rig.show(blog.edit(7)).await;
    let (date, seconds) = (http_date(rig.now()).replace(' ', "%20"), rig.now().seconds());
    rig.show(blog.publish(1)).await;
    let answer = rig.get(&format!("/feed?df-since={date}")).await;
    assert_eq!((answer.full(), answer.header("deltafeed-notice")), (vec![7, 10], None));
    assert_eq!(rig.get(&format!("/feed?df-since={}", seconds + 1)).await.full(), [10]);
    assert_eq!(rig.get(&format!("/feed?df-since={}", (rig.now() + SECOND).seconds())).await.full(), [0; 0]);
}

#[tokio::test]
async fn following_the_links_while_the_feed_changes_skips_nothing() {
    let mut blog = Blog::rss();
    blog.window = 150;
    let rig = Rig::with(ALL_ON).serving(blog.publish(150)).await;
    let first = rig.get("/feed?df-since=0").await;
    assert_eq!(first.full(), (1..=100).collect::<Vec<_>>());
    rig.show(blog.edit(120).edit(90).delete(130)).await;
    rig.show(blog.publish(110)).await;
    let rest = follow(&rig, &link(&first, "next").unwrap(), "next").await;
    let unchanged = (101..=150).filter(|post| ![120, 130].contains(post));
    assert_eq!(posts(&rest), unchanged.chain([90, 120]).chain(151..=260).collect::<Vec<_>>());
    assert_eq!(tombstones(&rest[0]), [130]);
}

#[tokio::test]
async fn a_view_gets_validators_and_compression_and_never_a_delta() {
    let (rig, mut blog) = blog_behind(ALL_ON, Blog::rss(), 20).await;
    let ask = || rig.get("/feed?df-since=0").header("accept-encoding", "br");
    let first = ask().await;
    assert_eq!(first.header("content-encoding"), Some("br"));
    assert_eq!((ask().having(first.tag()).await.status, ask().since(first.date()).await.status), (304, 304));
    rig.show(blog.publish(1)).await;
    assert_eq!(ask().a_im().having(first.tag()).await.full().len(), 21);
    assert!(rig.origin.take_requests().iter().all(|request| request.target == FEED));
}

#[tokio::test]
async fn an_ambiguous_date_is_refused_with_the_forms() {
    let (rig, _) = blog_behind(ALL_ON, Blog::rss(), 5).await;
    let answer = rig.get("/feed?df-since=01/06/2026").await;
    assert_eq!((answer.status, answer.header("etag")), (400, None));
    assert!(answer.text().contains("2026-06-01T08:30:00Z") && answer.text().contains("Unix seconds"));
}

#[tokio::test]
async fn a_date_past_retention_gets_what_remains_and_a_notice() {
    let (rig, mut blog) = blog_behind("views = true\nretention = \"1d\"", Blog::rss(), 9).await;
    assert_eq!(rig.get("/feed?df-since=0").await.full().len(), 9);
    rig.advance(2 * DAY);
    assert_eq!(rig.get("/feed?df-since=0").await.full(), [5, 6, 7, 8, 9]);
    rig.show(blog.publish(1)).await;
    let answer = rig.get("/feed?df-since=0").await;
    assert_eq!(answer.full(), [5, 6, 7, 8, 9, 10]);
    assert!(answer.header("deltafeed-notice").unwrap().contains("further back"));
}

#[tokio::test]
async fn the_history_is_published_only_when_asked_for_and_never_to_a_private_request() {
    let (off, blog) = blog_behind("", Blog::rss(), 20).await;
    assert_eq!(off.get("/feed?df-since=0").await.text(), blog.render());
    assert_eq!(off.get(FEED).await.text(), blog.render());

    let (on, blog) = blog_behind(ALL_ON, Blog::rss(), 20).await;
    assert_eq!(on.get("/feed?df-since=0").header("cookie", "me=1").await.text(), blog.render());
    on.update(Page::status(404));
    assert_eq!(on.get("/feed?df-since=0").await.status, 404);
}

#[tokio::test]
async fn a_rule_for_a_query_holds_with_our_parameters_and_ignored_ones() {
    let rules = "[[upstream.feed]]\npath = \"/feed?a=1\"\nviews = true\n[[upstream.feed]]\npath = \"/feed?a=2\"\nprivate = true";
    let rig = Rig::with(rules).serving(&Blog::rss().with_posts(2)).await;
    assert_eq!(rig.get("/feed?a=1&df-since=0").await.full(), [1, 2]);
    assert_eq!(rig.get("/feed?a=2&utm_source=x").await.header("cache-control"), Some("private"));
}

#[tokio::test]
async fn a_view_drops_the_claims_and_paging_of_the_feed_itself() {
    let blog = Blog::new(Format::Atom).with_posts(3);
    let claims = "<complete xmlns='http://purl.org/syndication/history/1.0'/><link rel='next' href='/2'/><title>";
    let rig = Rig::with(ALL_ON).serving(Page::new("text/xml", blog.render().replacen("<title>", claims, 1))).await;
    let answer = rig.get("/feed?df-since=0").await;
    assert_eq!((elements(&answer, "complete", &[]).len(), link(&answer, "next")), (0, None));

    for paged in ["{\"next_url\": \"/2\", \"version\"", "{\"a\": 1, \"next_url\": \"/2\", \"version\""] {
        let json = Blog::new(Format::Json).with_posts(3).render().replacen("{\"version\"", paged, 1);
        let rig = Rig::with(ALL_ON).serving(Page::new("application/json", json)).await;
        let answer = rig.get("/feed?df-since=0").await;
        assert_eq!((answer.full(), link(&answer, "next")), (vec![1, 2, 3], None));
    }
}
