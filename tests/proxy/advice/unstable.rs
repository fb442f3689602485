//! A feed that changes at every fetch is reported, with what differs.

use deltafeed::internals::core::feed::Document;
use deltafeed::internals::core::history::{self, Commit, Previous, Rules};
use deltafeed::internals::core::http::media::MediaType;

use super::*;
use crate::oddities::wild;
use crate::rig::REFRESH;

fn text<'a>(given: &'a Value, member: &str) -> &'a str {
    given[member].as_str().unwrap()
}

fn with_ids(blog: &Blog, fetch: u32) -> Page {
    rewritten(blog, "/posts/", &format!("/posts/{fetch}/"))
}

#[tokio::test]
async fn changing_ids_are_named_before_any_reader_has_paid_for_them() {
    let mut rig = fresh("", wild("changing-guids-1.xml")).await;
    rig.get(FEED).await;
    for name in ["changing-guids-2.xml", "changing-guids-3.xml"] {
        rig.show(wild(name)).await;
    }
    let given = &of_kind(&rig, "changing_ids").await[0];
    assert_eq!((text(given, "finding"), &given["saving"]), ("At every fetch, the items' ids change", &0.into()));
    assert!(text(given, "remedy").contains("id-3?sid=*</guid>") && !given.to_string().contains("90bd"), "{given}");
    assert_pasting_ends(&mut rig, given).await;
    let settled = rig.show(wild("changing-guids-1.xml")).await;
    rig.update(wild("changing-guids-2.xml"));
    assert_eq!(rig.get(FEED).having(settled.tag()).await.status, 304);
}

#[tokio::test]
async fn ids_are_ignored_only_where_that_cures_it() {
    for (format, cure) in [(Format::Rss, "guid"), (Format::Atom, "id"), (Format::Json, "id"), (Format::Rdf, "")] {
        let blog = Blog::new(format).with_posts(3);
        let given = only(&watch("", |fetch| with_ids(&blog, fetch)).await, "changing_ids").await;
        let line = given["config"].as_str().and_then(|config| config.lines().last());
        assert_eq!(line, Some(&*format!("ignore = [\"{cure}\"]")).filter(|_| !cure.is_empty()), "{given}");
    }
    // Without their ids, all these items would go by one link.
    let blog = Blog::rss().with_posts(3);
    let rig = watch("", |fetch| rewritten(&blog, "<guid>", &format!("<link>/</link><guid>{fetch}"))).await;
    assert_eq!(only(&rig, "changing_ids").await["config"], Value::Null);
}

#[tokio::test]
async fn whatever_differs_is_quoted() {
    let (rss, json) = (Blog::rss().with_posts(3), Blog::new(Format::Json).with_posts(3));
    let noise = |fetch: u32| wild(&format!("noise-in-text-{}.xml", 1 + fetch % 2));
    let in_json = |fetch| rewritten(&json, "a heron", &format!("heron {fetch}"));
    let in_head = |fetch| rewritten(&rss, "on walks", &format!("on {fetch} walks"));
    let order = |fetch: u32| Page::from(rss.render_posts(&[[3, 2, 1], [2, 3, 1]][fetch as usize % 2]));
    let opaque = |fetch| rewritten(&changed(&rss, fetch, Blog::rebuild), "café", "<br>");
    let unknown = |fetch| Page::from(format!("<rss><channel><item><title>Tip {fetch}</title></item></channel></rss>"));
    let list = |fetch| Page::from(format!("<opml><body><outline text='Feed {fetch}' xmlUrl='/a'/></body></opml>"));
    for (upstream, page, finding, excerpts) in [
        ("", &noise as &dyn Fn(u32) -> Page, "the content of items changes", ["'box-7c2e'", "'box-a1f0'"]),
        ("", &in_json, "the content of items changes", ["heron 5", "heron 6"]),
        ("", &in_head, "the feed's head changes", ["on 5 walks", "on 6 walks"]),
        ("ranked = true", &order, "the order of the items changes", ["Post 2", "Post 3"]),
        ("", &opaque, "the document changes", ["06:00:00", "07:00:00"]),
        ("", &unknown, "items come and go", ["Tip 5", "Tip 6"]),
        ("", &list, "the document changes", ["Feed 5", "Feed 6"]),
    ] {
        let given = only(&watch(upstream, page).await, "unstable").await;
        assert_eq!(text(&given, "finding"), format!("At every fetch, {finding}"));
        let (earlier, later) = text(&given, "remedy").split_once("` became `").unwrap();
        assert!(earlier.contains(excerpts[0]) && later.contains(excerpts[1]), "{given}");
    }
}

#[tokio::test]
async fn it_is_reported_however_large_the_feed_and_without_earlier_documents() {
    let blog = Blog::rss().with_posts(5);
    let padding = "show notes ".repeat(100_000);
    let rig = watch("", |fetch| rewritten(&blog, "café", &format!("{padding} take {fetch}"))).await;
    assert!(text(&only(&rig, "unstable").await, "remedy").contains("show notes take 6"));
    let rig = watch("", |fetch| rewritten(&blog, "</item>", &format!("<a>{padding}</a><n>{fetch}</n></item>"))).await;
    assert_eq!(only(&rig, "churn").await["finding"], "Every item changes on each fetch: ignore `n`");
    let rig = watch("earlier_documents = 0", |fetch| with_counter(&blog, fetch)).await;
    assert!(text(&only(&rig, "unstable").await, "remedy").contains("set `earlier_documents`"));
}

#[tokio::test]
async fn new_posts_do_not_hide_noise_and_are_none_themselves() {
    let mut blog = Blog::rss().with_posts(5);
    blog.window = 9;
    let growing = |fetch| blog.clone().with_posts(fetch);
    let rig = watch("", |fetch| rewritten(&growing(fetch), "café", &format!("café {fetch}"))).await;
    assert!(text(&only(&rig, "unstable").await, "remedy").contains("café 6"));
    assert_eq!(advice(&watch("", |fetch| growing(fetch).page()).await).await, [] as [Value; 0]);
}

#[tokio::test]
async fn a_list_may_gain_a_subscription_at_every_fetch_but_not_exchange_them_all() {
    let list = |feeds: std::ops::RangeInclusive<u32>| {
        let outlines: String = feeds.map(|feed| format!("<outline text='Feed {feed}' xmlUrl='/{feed}'/>")).collect();
        Page::from(format!("<opml><body>{outlines}</body></opml>"))
    };
    assert_eq!(advice(&watch("", |fetch| list(0..=fetch)).await).await, [] as [Value; 0]);
    only(&watch("", |fetch| list(2 * fetch..=2 * fetch + 1)).await, "unstable").await;
}

#[tokio::test]
async fn an_authors_edits_are_no_longer_reported_once_they_end() {
    let blog = Blog::rss().with_posts(5);
    let rig = watch("", |fetch| changed(&blog, fetch, |blog| blog.edit(3)).page()).await;
    only(&rig, "unstable").await;
    rig.advance(2 * REFRESH);
    rig.get(FEED).await;
    assert_eq!(advice(&rig).await, [] as [Value; 0]);
}

#[test]
fn the_log_is_told_once_what_keeps_changing() {
    let (blog, mut last, mut warnings) = (Blog::rss().with_posts(3), None::<(Commit, Document)>, Vec::new());
    for fetch in 0..9 {
        let bytes = blog.render().replace("a heron", &format!("heron {fetch}"));
        let document = Document::split(bytes.into(), MediaType::default(), &[]).unwrap();
        let previous = last.as_ref().map(|(Commit { head, contents, .. }, document)| Previous {
            window: &contents.window,
            returns: &contents.returns,
            head,
            live: &contents.live,
            anchor: Some(document),
            former: &[],
            was_suspended: false,
            was_bypassed: false,
        });
        let commit = history::advance(previous, &document, document.fingerprints(), &Rules::default(), START);
        if let Some((Commit { head, contents, .. }, _)) = &last {
            warnings.extend(commit.head.churn_warning((head, &contents.document), &document, &[]));
        }
        last = Some((commit, document));
    }
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].starts_with("in 4 versions in a row, the content of items changes: `"), "{warnings:?}");
    assert!(warnings[0].contains("heron 3") && warnings[0].contains("heron 4"), "{warnings:?}");
}
