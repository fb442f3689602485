mod merging;
mod reading;

use super::*;

fn list(body: &str) -> String {
    format!("<opml version=\"2.0\"><head><title>T</title></head><body>{body}</body></opml>")
}

fn read(text: &str) -> Vec<Subscription> {
    List::read(text.as_bytes(), None).unwrap().subscriptions
}

/// `News/a` is the feed `a` in the folder `News`; `a=b` has the title `a` and the host `b`.
fn sketch(feeds: &str) -> String {
    let listed = |feed: &str| {
        let mut path: Vec<String> = feed.split('/').map(str::to_owned).collect();
        let name = path.pop().unwrap();
        let (title, host) = name.split_once('=').unwrap_or((&name, &name));
        ListedFeed { url: format!("https://{host}/"), site: None, title: title.to_owned(), folders: [path].into() }
    };
    write("T", &feeds.split_whitespace().map(listed).collect::<Vec<_>>())
}

fn counts(old: &str, new: &str) -> [usize; 5] {
    let diff = Diff::between(&read(&sketch(old)), &read(&sketch(new)));
    [diff.added.len(), diff.removed.len(), diff.renamed.len(), diff.moved.len(), diff.readdressed.len()]
}

#[test]
fn each_kind_of_change_is_told_apart() {
    assert_eq!(counts("a b", "b c d"), [2, 1, 0, 0, 0]);
    assert_eq!(counts("a", "z=a"), [0, 0, 1, 0, 0]);
    assert_eq!(counts("X/a", "X/Y/a"), [0, 0, 0, 1, 0]);
    assert_eq!(counts("X/a", "a=new"), [0, 0, 0, 1, 1]);
    assert_eq!(counts("X/a Y/z=a b", "b b Y/z=a X/a"), [0; 5]);
}

#[test]
fn a_title_that_several_feeds_share_pairs_none_of_them() {
    assert_eq!(counts("Blog=a Blog=b", "Blog=a Blog=c"), [1, 1, 0, 0, 0]);
}

#[test]
fn only_trivial_differences_in_a_url_are_no_change() {
    let plain = identity("https://a.example/~x/feed");
    for same in [" HTTP://A.example:80/%7ex/feed/?#top", "feed://a.example/~x/feed", "feed:https://a.example/~x/feed"] {
        assert_eq!(identity(same), plain, "{same}");
    }
    for other in ["a.example/~x/Feed", "a.example/~x/feed?a", "a.example:81/~x/feed", "a.example/~x%2Ffeed"] {
        assert_ne!(identity(&format!("https://{other}")), plain, "{other}");
    }
}
