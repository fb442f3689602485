//! `pull` against servers other than ours, played by the rig's origin.

use deltafeed::internals::tools::pull::Via;

use crate::pull::Mirror;
use crate::rig::*;

const FH: &str = "xmlns:fh='http://purl.org/syndication/history/1.0'";

pub fn item(post: u32, more: &str) -> String {
    format!("<item><guid>/{post}</guid><pubDate>{}</pubDate>{more}</item>", http_date(START - DAY + MINUTE * post))
}

pub fn rss(head: &str, posts: &[u32]) -> String {
    let items: String = posts.iter().map(|&post| item(post, "")).collect();
    format!(
        "<rss version='2.0' xmlns:a='http://www.w3.org/2005/Atom'><channel><title>t</title>{head}{items}</channel></rss>"
    )
}

pub fn link(relation: &str, target: &str) -> String {
    format!("<a:link rel='{relation}' href='{target}'/>")
}

pub async fn direct(page: impl Into<Page>) -> (Rig, Mirror) {
    let rig = Rig::serving(page).await;
    let mirror = Mirror::new(&rig, format!("{}{FEED}", rig.origin.url()), Via::Auto);
    (rig, mirror)
}

fn targets(rig: &Rig) -> Vec<String> {
    rig.origin.take_requests().into_iter().map(|seen| seen.target).collect()
}

#[tokio::test]
async fn a_plain_feed_is_fetched_conditionally_and_nothing_is_lost() {
    for format in Format::ALL {
        let mut blog = Blog::new(format).with_posts(5);
        blog.dated = format != Format::Atom;
        let (rig, mirror) = direct(blog.page().validators(Validators::Honest)).await;
        mirror.pull().await;
        rig.origin.take_requests();
        assert_eq!(mirror.pull().await.means, [""; 0]);
        rig.serve(blog.publish(2).edit(4).page().validators(Validators::Honest));
        let report = mirror.pull().await;
        assert_eq!((report.new.len(), &*report.changed[0].title, report.deleted.len()), (2, "Post 4, edit 1", 0));
        assert_eq!(mirror.posts(), [7, 6, 5, 4, 3, 2, 1]);
        let seen = rig.origin.take_requests();
        assert!(seen.len() == 2 && seen.iter().all(|seen| seen.is_conditional()));
        assert!(seen[0].header("user-agent").unwrap().starts_with("deltafeed/"));
    }
}

#[tokio::test]
async fn items_go_by_tombstone_and_under_fh_complete() {
    let (rig, mirror) = direct(rss("", &[4, 3, 2, 2, 1])).await;
    mirror.pull().await;
    assert_eq!(mirror.posts(), [4, 3, 2, 2, 1]);
    let tombstone =
        "<deleted-entry xmlns='http://purl.org/atompub/tombstones/1.0' ref='/2' when='2026-01-01T00:00:00Z'/>";
    rig.serve(rss(tombstone, &[4]));
    mirror.pull().await;
    assert_eq!(mirror.posts(), [4, 3, 1]);
    rig.serve(rss(&format!("<fh:complete {FH}/>"), &[3, 3]));
    mirror.pull().await;
    assert_eq!(mirror.posts(), [3, 3]);
}

#[tokio::test]
async fn archives_are_fetched_once_and_the_newest_form_wins() {
    let (rig, mirror) = direct(rss(&(link("prev-archive", "b") + &item(4, "<title>new</title>")), &[5])).await;
    rig.origin.serve("/b", rss(&link("prev-archive", "a"), &[4, 3]));
    rig.origin.serve("/a", Page::status(500));
    assert!(mirror.failure().await.contains("500"));
    rig.origin.serve("/a", rss(&link("prev-archive", "b"), &[2, 1]));
    assert!(mirror.pull().await.notes[0].contains("circle"));
    assert_eq!((mirror.posts(), &*mirror.items()[1].title), (vec![5, 4, 3, 2, 1], "new"));

    rig.origin.serve("/c", rss(&link("prev-archive", "b"), &[6, 5]));
    rig.serve(rss(&link("prev-archive", "c"), &[7]));
    rig.origin.take_requests();
    mirror.pull().await;
    assert_eq!((mirror.posts().len(), targets(&rig)), (7, vec![FEED.to_owned(), "/c".to_owned()]));
}

#[tokio::test]
async fn pages_are_followed_as_far_as_needed_and_never_without_end() {
    let (rig, mut mirror) =
        direct(Page::from(rss("", &[100])).header("link", "</x>; rel=hub, </p?99>; rel=\"next\"")).await;
    rig.origin.choose("/p", |request| {
        let post: u32 = request.uri().query().unwrap().parse().unwrap();
        rss(&if post == 88 { String::new() } else { link("next", &format!("?{}", post - 1)) }, &[post]).into()
    });
    mirror.options.max_requests = 10;
    assert!(mirror.failure().await.contains("10 requests"));
    mirror.pull().await;
    assert_eq!(mirror.posts(), (88..=100).rev().collect::<Vec<_>>());
    rig.serve(rss(&link("next", "p?101"), &[102]));
    assert_eq!((mirror.pull().await.requests, mirror.posts().len()), (3, 15));
}

#[tokio::test]
async fn another_servers_feedsync_is_merged_by_its_counts() {
    let synced = |post: u32, title: &str, state: &str| {
        item(
            post,
            &format!(
                "<title>{title}</title><s:sync xmlns:s='http://feedsync.org/2007/feedsync' id='i{post}' {state}/>"
            ),
        )
    };
    let sharing = "<sharing xmlns='http://feedsync.org/2007/feedsync' since='5' until='6'><related type='complete' link='all'/></sharing>";
    let (rig, mirror) = direct(rss(&(sharing.to_owned() + &synced(2, "second", "updates='2'")), &[])).await;
    rig.origin.serve("/all", rss(&synced(1, "", "updates='1'"), &[]));
    mirror.pull().await;
    assert_eq!(mirror.posts(), [2, 1]);
    let stub = "<item><sync xmlns='http://feedsync.org/2007/feedsync' id='i1' updates='2' deleted='true'/></item>";
    rig.serve(rss(&[sharing, stub, &synced(2, "stale", "updates='1'")].concat(), &[]));
    assert_eq!(mirror.pull().await.requests, 1);
    assert_eq!((mirror.posts(), &*mirror.items()[0].source), (vec![2], &*item(2, "<title>second</title>")));
}

#[tokio::test]
async fn another_servers_index_costs_only_the_changed_posts() {
    let index =
        |sum: u32| rss(&format!("<rssi:item checksum='{sum}' ref='p?2'/><rssi:item checksum='1' ref='p?1'/>"), &[99]);
    let (rig, mirror) = direct(index(1)).await;
    rig.origin.choose("/p", |request| rss("", &[request.uri().query().unwrap().parse().unwrap()]).into());
    mirror.pull().await;
    assert_eq!(mirror.posts(), [2, 1]);
    rig.serve(index(2));
    rig.origin.serve("/p", Page::status(410));
    assert_eq!((mirror.pull().await.requests, mirror.posts()), (2, vec![1]));
}

#[tokio::test]
async fn only_permanent_redirects_that_arrive_are_remembered() {
    let redirect = |status| Page::status(status).header("location", "/new");
    let in_xml = "<?xml version='1.0'?><redirect><newLocation>\n/new </newLocation></redirect>";
    let wide: Vec<u8> = format!("\u{feff}{in_xml}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    for (page, lasts) in [
        (redirect(301), true),
        (redirect(308), true),
        (redirect(302), false),
        (in_xml.into(), true),
        (Page::new("text/xml", wide), true),
    ] {
        let (rig, mirror) = direct(rss("", &[1])).await;
        mirror.pull().await;
        rig.serve(page);
        assert!(mirror.failure().await.contains("404"));
        rig.origin.serve("/new", rss("", &[2]));
        assert_eq!((mirror.pull().await.moved.is_some(), mirror.posts()), (lasts, vec![2, 1]));
        rig.origin.take_requests();
        mirror.pull().await;
        assert_eq!(targets(&rig)[0], if lasts { "/new" } else { FEED });
    }
}

#[tokio::test]
async fn endless_redirects_end() {
    for page in
        [Page::status(302).header("location", FEED), "<redirect><newLocation>/feed</newLocation></redirect>".into()]
    {
        assert!(direct(page).await.1.failure().await.contains("more than"));
    }
}

#[tokio::test]
async fn a_feed_that_is_gone_is_left_alone() {
    for page in [Page::status(410), "<redirect><newLocation/></redirect>".into()] {
        let (rig, mirror) = direct(rss("", &[1])).await;
        mirror.pull().await;
        rig.serve(page);
        assert!(mirror.failure().await.contains("gone"));
        rig.serve(rss("", &[2]));
        let report = mirror.attempt(false).await;
        assert_eq!((report.requests, report.next, mirror.posts()), (0, None, vec![1]));
        assert_eq!(mirror.attempt(true).await.new.len(), 1);
    }
}

#[tokio::test]
async fn pauses_are_kept_unless_forced() {
    let busy = |status, value: &str| Page::status(status).header("retry-after", value);
    for (page, why, span) in [
        (busy(429, "7200"), "Retry-After", 2 * HOUR),
        (busy(503, &http_date(START + HOUR)), "Retry-After", HOUR),
        (rss("<ttl>90</ttl>", &[1]).into(), "ttl", 90 * MINUTE),
        (rss("<skipHours><hour>24</hour><hour>1</hour></skipHours>", &[1]).into(), "skipHours", 2 * HOUR),
        (rss("<skipDays><day>Thursday</day></skipDays>", &[1]).into(), "skipDays", DAY),
    ] {
        let (rig, mirror) = direct(page).await;
        mirror.attempt(false).await;
        assert_eq!(mirror.attempt(true).await.requests, 1);
        rig.advance(span - SECOND);
        let report = mirror.attempt(false).await;
        assert_eq!((report.skipped, report.requests), (Some((START + span, why)), 0));
        rig.advance(SECOND);
        assert_eq!(mirror.attempt(false).await.requests, 1);
    }
}

#[tokio::test]
async fn a_delta_that_cannot_be_undone_is_replaced_by_the_feed() {
    let (rig, mirror) = direct(Page::from(rss("", &[1])).validators(Validators::Honest)).await;
    mirror.pull().await;
    rig.origin.choose(FEED, |request| match request.headers().contains_key("a-im") {
        true => Page::new("text/xml", "junk").header("content-encoding", "dcz"),
        false => rss("", &[2]).into(),
    });
    assert_eq!((mirror.pull().await.requests, mirror.posts()), (2, vec![2, 1]));
}

#[tokio::test]
async fn hints_and_titles_are_read_in_any_encoding() {
    let text = rss(&format!("<ttl>5</ttl>{}", item(1, "<title>caf\u{e9} &amp; <![CDATA[<b>]]></title>")), &[]);
    let latin = format!("<?xml version='1.0' encoding='ISO-8859-1'?>{text}").chars().map(|each| each as u8).collect();
    let wide: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [latin, wide] {
        let (_rig, mirror) = direct(Page::new("text/xml", bytes)).await;
        assert_eq!(mirror.pull().await.new[0].title, "café & <b>");
        assert_eq!(mirror.attempt(false).await.skipped, Some((START + 5 * MINUTE, "ttl")));
        assert_eq!(mirror.posts(), [1]);
    }
}

#[tokio::test]
async fn what_is_too_large_or_cannot_be_cut_is_refused() {
    let bomb = Page::new("text/xml", encode("gzip", &vec![b' '; 33 << 20])).header("content-encoding", "gzip");
    let (rig, mirror) = direct(bomb).await;
    assert!(mirror.failure().await.contains("size limit"));
    rig.serve(rss("<b>", &[1]));
    assert!(mirror.failure().await.contains("saved whole"));
    assert_eq!(std::fs::read_to_string(mirror.path("unsplit")).unwrap(), rss("<b>", &[1]));
    rig.serve(rss("", &[1]));
    assert_eq!((mirror.pull().await.items, mirror.path("unsplit").exists()), (1, false));
}

#[tokio::test]
async fn a_post_whose_id_changes_is_in_the_copy_once() {
    let blog = Blog::rss().with_posts(4);
    let (rig, mirror) = direct(blog.render_posts(&[3, 2, 1])).await;
    mirror.pull().await;
    rig.serve(blog.render_posts(&[4, 3, 2]).replace("/posts/", "/moved/"));
    mirror.pull().await;
    assert_eq!(mirror.posts(), [4, 3, 2, 1]);
}
