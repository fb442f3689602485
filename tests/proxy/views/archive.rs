use super::*;
use crate::rig::{FEED, Format, Page};

fn sorted(mut posts: Vec<u32>) -> Vec<u32> {
    posts.sort_unstable();
    posts
}

#[tokio::test]
async fn the_feed_and_its_archive_have_no_gap_at_any_moment() {
    for format in [Format::Rss, Format::Atom, Format::Rdf] {
        let (rig, mut blog) = blog_behind(ALL_ON, Blog::new(format), 5).await;
        assert_eq!(rig.get(FEED).await.text(), blog.render());
        let mut count = 5;
        for step in [1, 1, 3, 1, 4, 2, 1, 1, 1, 4] {
            rig.show(blog.publish(step)).await;
            count += step;
            let pages = follow(&rig, FEED, "prev-archive").await;
            let archived = sorted(posts(&pages[1..]));
            assert_eq!(archived, (1..=archived.len() as u32).collect::<Vec<_>>(), "each once");
            assert!(archived.len() as u32 + 5 >= count);
        }
    }
}

#[tokio::test]
async fn pages_link_both_ways_stay_put_and_follow_edits_and_withdrawals() {
    let (rig, mut blog) = blog_behind(ALL_ON, Blog::new(Format::Atom), 9).await;
    assert_eq!(rig.get("/feed?df-archive=2").await.status, 404);
    publish(&rig, &mut blog, 8).await;
    let first = rig.get("/feed?df-archive=1").await;
    assert_eq!((first.full(), elements(&first, "archive", &[]).len()), (vec![5, 4, 3, 2, 1], 1));
    assert_eq!((link(&first, "prev-archive"), link(&first, "current")), (None, Some(FEED.to_owned())));
    assert_eq!(first.header("cache-control"), Some("max-age=3600"));
    assert_eq!(posts(&follow(&rig, "/feed?df-archive=1", "next-archive").await).len(), 13);

    rig.show(blog.publish(1)).await;
    rig.show(blog.edit(15).delete(16)).await;
    assert_eq!(rig.get("/feed?df-archive=1").having(first.tag()).await.status, 304);
    rig.show(blog.publish(3)).await;
    let archive = follow(&rig, FEED, "prev-archive").await;
    assert!(archive[1..].iter().any(|page| page.text().contains("Post 15, edit 1")));
    assert!(!posts(&archive).contains(&16));
}

#[tokio::test]
async fn switching_views_on_or_off_is_a_version_that_changes_no_item() {
    let (mut rig, blog) = blog_behind("", Blog::rss(), 9).await;
    let plain = rig.get(FEED).await;
    rig.setup = Rig::with("views = true");
    rig.restart().await;
    let linked = rig.show(&blog).await;
    assert_eq!(link(&linked, "prev-archive").unwrap(), "/feed?df-archive=1");
    assert_eq!(rig.get(FEED).a_im().having(plain.tag()).await.delta(), [9]);
    rig.setup = Rig::with("");
    rig.restart().await;
    assert_eq!(rig.show(&blog).await.text(), blog.render());
}

/// A blog of 17 posts, five to a page, whose older pages are at `?paged=N`.
fn page_of(format: Format, number: u32) -> Option<String> {
    let posts: Vec<u32> = (1..=17).rev().skip(5 * (number as usize - 1)).take(5).collect();
    (!posts.is_empty()).then(|| Blog::new(format).with_posts(17).render_posts(&posts))
}

fn number(request: &http::Request<hyper::body::Incoming>) -> u32 {
    request.uri().query().and_then(|query| query.strip_prefix("paged=")).map_or(1, |number| number.parse().unwrap())
}

#[tokio::test]
async fn the_archive_is_filled_from_numbered_pages() {
    let rig = Rig::with("views = true\nfill_archive = true").start().await;
    rig.origin.choose(FEED, |request| {
        page_of(Format::Rss, number(request)).map_or(Page::status(404), |page| Page::new("text/xml", page))
    });
    let first = rig.get(FEED).await;
    // The version that adds the link must have a later date.
    rig.advance(crate::rig::SECOND);
    rig.settle().await;
    assert_eq!(posts(&follow(&rig, FEED, "prev-archive").await), (1..=17).rev().collect::<Vec<_>>());
    assert_eq!(rig.get("/feed?df-since=0").await.full(), (1..=17).collect::<Vec<_>>());
    assert_eq!(rig.get(FEED).a_im().having(first.tag()).await.delta(), [17]);
}

#[tokio::test]
async fn the_origins_own_links_are_left_alone_and_followed_only_on_this_site() {
    let linked = |number: u32| {
        let host = if number == 2 { "elsewhere.example" } else { HOST };
        let link = format!("<link rel='next' href='http://{host}/feed?paged={}'/><title>", number + 1);
        page_of(Format::Atom, number).unwrap().replacen("<title>", &link, 1)
    };
    let rig = Rig::with("views = true\nfill_archive = true").start().await;
    rig.origin.choose(FEED, move |request| Page::new("text/xml", linked(number(request))));
    let first = rig.get(FEED).await;
    rig.advance(crate::rig::SECOND);
    rig.settle().await;
    assert_eq!(rig.get("/feed?df-since=0").since(first.date()).await.status, 200);
    assert_eq!(rig.get(FEED).await.text(), linked(1));
    assert_eq!(rig.get("/feed?df-since=0").await.full(), (8..=17).collect::<Vec<_>>());
}
