use std::sync::Arc;

use super::folder::{Folder, site};
use super::{assert_refused, parse, with};

fn rule(keys: &str) -> String {
    format!("[[upstream.feed]]\n{}\n", keys.replace("; ", "\n"))
}

#[test]
fn a_rule_for_a_host_beats_those_for_wildcards_which_beat_those_for_all() {
    let rules = [
        "host = 'Me.Blogs.Example.'; path = '/feed'; window_items = 6",
        "host = ['me.blogs.example', '::1']; window_items = 4",
        "host = '*.blogs.example'; window_items = 3",
        "host = '*.example'; path = '/*'; window_items = 2; views = true",
        "path = '/a/long/path'; window_items = 1; ranked = true",
    ];
    let upstream = parse(with(&rules.map(rule).concat())).upstreams.remove(0);
    for (host, path, items) in [
        ("me.blogs.example", "/feed", 6),
        ("me.blogs.example.:8080", "/feed", 6),
        ("me.blogs.example", "/a/long/path", 4),
        ("[::1]:80", "/", 4),
        ("a.me.blogs.example", "/feed", 3),
        ("blogs.example", "/feed", 2),
        ("example", "/a/long/path", 1),
        ("me.blogs.example.org", "/feed", 5),
        ("", "/feed", 5),
    ] {
        assert_eq!(upstream.settings(host, path, None).window_items, items, "{host}{path}");
    }
    let layered = upstream.settings("me.blogs.example", "/a/long/path", None);
    assert!(layered.views && layered.ranked);
}

#[test]
fn a_host_with_one_rule_among_many_gets_settings_that_were_made_beforehand() {
    let rules: String = (1..=300).map(|n| rule(&format!("host = 'h{n}.example'; window_items = {n}"))).collect();
    let upstream = parse(with(&rules)).upstreams.remove(0);
    let settings = || upstream.settings("h299.example", "/feed", None);
    assert!(settings().window_items == 299 && Arc::ptr_eq(&settings(), &settings()));
}

#[test]
fn a_whole_host_can_move() {
    let config = parse(with(&rule("host = 'old.example'; moved_to = 'https://new.example/*'")));
    let destination = config.upstreams[0].settings("old.example", "/a/feed", None).moved_to.clone().unwrap();
    assert_eq!(destination.location("/a/feed", Some("x=1")), "https://new.example/a/feed?x=1");
}

#[test]
fn a_rule_needs_a_path_or_a_host_that_its_upstream_serves() {
    let listing = |hosts: &str, host: &str| site(hosts) + &rule(&format!("host = {host}"));
    for (hosts, host) in
        [("*.example", "'a.b.example'"), ("*.example", "'*.b.example'"), ("a.b.example", "'*.example'")]
    {
        parse(listing(hosts, host));
    }
    assert_refused(&listing("a.example", "'b.example'"), 5, "does not serve the host \"b.example\"");
    assert_refused(&listing("a.example", "['a.example',\n'*.a.example']"), 6, "does not serve");
    assert_refused(&listing("*.example", "'example'"), 5, "does not serve");
    assert_refused(&listing("a.example", "'a.example:80'"), 5, "no scheme, port or path");
    assert_refused(&listing("a.example", "[]"), 5, "one value or more");
    assert_refused(&with(&rule("gone = true")), 3, "has no `path`");
    assert_refused(&with(&rule("hosts = ['a.example']")), 4, "did you mean `host`?");
    assert_refused(&with("host = 'a.example'"), 3, "did you mean `hosts`?");

    let main = format!("include = ['vip.toml']\n{}", listing("*.example", "'vip.example'"));
    let folder = Folder::new();
    folder.write("vip.toml", site("vip.example")).assert_refused(&main, "proxy.toml:6", "number 1 of vip.toml");
}
