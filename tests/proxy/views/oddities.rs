use super::*;
use crate::pull_others::item;
use crate::rig::{FEED, HOUR, Page};

async fn after(settings: &str, versions: &[String]) -> Rig {
    let rig = Rig::with(&format!("views = true\n{settings}")).start().await;
    for version in versions {
        rig.show(version.clone()).await;
    }
    rig
}

#[tokio::test]
async fn a_tombstone_in_an_empty_feed_counts() {
    let rig = after("", &[rss("", &[2, 1]), rss("", &[3, 2]), rss(&tombstone(1, 9), &[])]).await;
    assert_eq!(everything(&rig).await, [0; 0]);
}

#[tokio::test]
async fn an_outdated_tombstone_withdraws_nothing() {
    let (older, beside) = (tombstone(2, 1), tombstone(2, 9));
    for (before, since) in [("", &older), (&beside, &beside)] {
        let rig = after("", &[rss(before, &[3, 2]), rss(since, &[4, 3]), rss(since, &[5, 4])]).await;
        assert_eq!(everything(&rig).await, [2, 3, 4, 5]);
    }
}

#[tokio::test]
async fn a_withdrawal_that_leaves_the_feed_as_it_is_advances_the_date() {
    let rig = after("verify = \"1h\"", &[rss("", &[2, 1]), rss("", &[])]).await;
    let before = rig.get("/feed?df-sync").await;
    rig.advance(HOUR);
    assert_eq!(rig.get("/feed?df-sync").since(before.date()).await.text().matches("deleted=").count(), 2);
}

#[tokio::test]
async fn items_that_do_not_fit_are_counted() {
    let rig = after("", &[rss(&item(1, "<title>a&nbsp;b</title>"), &[]), rss("", &[2])]).await;
    let page = rig.get("/feed?df-archive=1").await;
    assert!(page.header("deltafeed-notice").unwrap().ends_with(": 1."));
    assert!(page.text().contains(": 1.</df:notice>"));
}

#[tokio::test]
async fn text_about_feedsync_is_not_feedsync() {
    let own = item(2, "<sx:sync xmlns:sx='http://feedsync.org/2007/feedsync' id='x' updates='1'/>");
    let rig = after("", &[rss(&(own + &item(1, "<title><![CDATA[<sx:sync id='y'/>]]></title>")), &[])]).await;
    assert_eq!(elements(&rig.get("/feed?df-sync").await, "sync", &[]).len(), 2);
}

#[tokio::test]
async fn a_blank_next_url_is_replaced_in_a_paged_delta() {
    for (first, last) in [("\"next_url\":null,", ""), ("", ",\"next_url\":\"\"")] {
        let version = |post: u32| {
            let rest = format!(r#""version":"https://jsonfeed.org/version/1.1","items":[{{"id":"/{post}"}}]"#);
            Page::new("application/feed+json", format!("{{{first}{rest}{last}}}"))
        };
        let rig = after("page_items = 1", &[]).await;
        let base = rig.show(version(1)).await;
        rig.show(version(2)).await;
        rig.show(version(3)).await;
        let page = rig.get(FEED).a_im().having(base.tag()).await;
        assert!(link(&page, "next").is_some() && page.text().matches("next_url").count() == 1, "{}", page.text());
    }
}
