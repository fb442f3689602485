use super::*;
use crate::rig::{FEED, Format, Page};

#[tokio::test]
async fn feedsync_counts_updates_through_deletions_returns_and_restarts() {
    for format in [Format::Rss, Format::Atom, Format::Rdf] {
        let (mut rig, mut blog) = blog_behind("views = true", Blog::new(format), 5).await;
        let before = blog.clone();
        rig.show(blog.edit(5)).await;
        rig.restart().await;
        rig.show(blog.edit(5).delete(3)).await;
        let state = async || {
            let answer = rig.get("/feed?df-sync").await;
            let history = elements(&answer, "history", &["sequence"]).concat();
            assert_eq!(history, elements(&answer, "sync", &["updates"]).concat());
            assert_eq!(elements(&answer, "related", &["type"]), [["complete"]]);
            let mut state: Vec<_> =
                answer.full().into_iter().zip(elements(&answer, "sync", &["updates", "deleted"])).collect();
            state.sort();
            (state.into_iter().map(|(_, sync)| sync.concat()).collect::<Vec<_>>(), answer.text().contains("Post 3"))
        };
        assert_eq!(state().await, (["1", "1", "2true", "1", "3"].map(String::from).into(), false));
        rig.show(&before).await;
        assert_eq!(state().await, (["1", "1", "3", "1", "4"].map(String::from).into(), true));
    }
}

#[tokio::test]
async fn feedsync_links_to_everything_in_pages() {
    let (rig, _) = blog_behind("views = true", Blog::rss(), 120).await;
    let window = rig.get("/feed?df-sync").await;
    assert_eq!(window.full(), [120, 119, 118, 117, 116]);
    let pages = follow(&rig, &on_this_site(&elements(&window, "related", &["link"])[0][0]), "next").await;
    assert_eq!(posts(&pages), (1..=120).collect::<Vec<_>>());
    assert_eq!(pages.iter().flat_map(|page| elements(page, "sync", &[])).count(), 120);
}

#[tokio::test]
async fn the_index_refers_to_items_that_have_tags_of_their_own() {
    for format in [Format::Rss, Format::Atom, Format::Rdf] {
        let (rig, mut blog) = blog_behind("views = true", Blog::new(format), 5).await;
        let index = async || {
            let answer = rig.get("/feed?df-index").await;
            assert!(answer.text().contains("This is an RSS Index") && !answer.text().contains("heron"));
            elements(&answer, "item", &["ref", "checksum"])
                .into_iter()
                .filter(|item| !item[0].is_empty())
                .collect::<Vec<_>>()
        };
        let before = index().await;
        let item = |post: usize| rig.get(&on_this_site(&before[5 - post][0]));
        let (second, fifth) = (item(2).await, item(5).await);
        assert_eq!((second.full(), fifth.full()), (vec![2], vec![5]));

        rig.show(blog.edit(5).delete(3).rebuild()).await;
        let after = index().await;
        assert!(after[0][0] == before[0][0] && after[0][1] != before[0][1]);
        assert_eq!(after[1..], [&before[1..2], &before[3..]].concat());
        assert_eq!((item(2).having(second.tag()).await.status, item(5).having(fifth.tag()).await.status), (304, 200));
        assert_eq!((item(3).await.status, rig.get("/feed?df-item=0").await.status), (410, 404));
        publish(&rig, &mut blog, 8).await;
        assert_eq!(item(2).having(second.tag()).await.status, 304);
    }
}

#[tokio::test]
async fn the_index_of_a_40_kb_feed_of_15_posts_is_under_1_kb() {
    let mut blog = Blog::rss();
    blog.window = 15;
    let feed = blog.publish(15).render().replace("at all.", &"and then it did nothing again, ".repeat(82));
    assert!(feed.len() > 40_000);
    let rig = Rig::with("views = true").serving(Page::new("text/xml", feed)).await;
    for coding in ["gzip", "br", "zstd"] {
        assert!(rig.get("/feed?df-index").header("accept-encoding", coding).await.wire.len() <= 1000, "{coding}");
    }
    assert_eq!(rig.get(FEED).await.full().len(), 15);
}

#[tokio::test]
async fn views_that_are_made_of_xml_say_so_to_a_json_feed() {
    let (rig, _) = blog_behind(ALL_ON, Blog::new(Format::Json), 9).await;
    for view in ["df-sync", "df-index", "df-archive=1"] {
        let answer = rig.get(&format!("/feed?{view}")).await;
        assert_eq!((answer.status, answer.text()), (404, "This view exists only for RSS and Atom.\n"));
    }
}
