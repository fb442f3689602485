//! A host of many sites: included files, rules for one host, and what a reload keeps.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use deltafeed::internals::config::Config;
use deltafeed::internals::core::policy::key::Key;
use deltafeed::internals::engine::Upstreams;
use deltafeed::internals::runtime::clock::Clock;

use crate::rig::{Blog, DAY, FEED, HOST, HOUR, Rig};

/// Starts with no site file, and gives the folder for them. The main file's upstream serves only `HOST`.
async fn hosting(blog: &Blog) -> (Rig, PathBuf) {
    let mut rig = Rig::with(&format!("hosts = ['{HOST}']")).admin("").serving(blog).await;
    let sites = rig.store_path().with_file_name("sites");
    fs::create_dir(&sites).unwrap();
    rig.setup = rig.setup.clone().top("include = ['sites/*.toml']");
    (rig, sites)
}

fn site(url: &str, host: &str, keys: &str) -> String {
    format!("[[upstream]]\nurl = '{url}'\nhosts = ['{host}']\n{keys}\n")
}

fn config(text: &str) -> Config {
    Config::parse(text.as_bytes(), "proxy.toml".as_ref()).unwrap()
}

#[tokio::test]
async fn a_site_comes_and_goes_with_its_file_and_no_other_origin_is_then_asked_for_it() {
    let (rig, sites) = hosting(&Blog::rss().with_posts(2)).await;
    let ask = || rig.get(FEED).header("host", "new.example");
    let unknown = ask().await.status;
    fs::write(sites.join("new.toml"), site(&rig.origin.url(), "new.example", "")).unwrap();
    rig.reload().await;
    assert_eq!(ask().await.full(), [2, 1]);
    rig.advance(HOUR);
    ask().await;

    fs::remove_file(sites.join("new.toml")).unwrap();
    rig.reload().await;
    assert!(unknown >= 400 && ask().await.status == unknown);
    rig.origin.take_requests();
    rig.advance(7 * DAY);
    rig.tick().await;
    rig.settle().await;
    rig.api("/api/advice").await;
    assert!(rig.origin.take_requests().is_empty());
}

#[tokio::test]
async fn a_host_that_falls_back_to_an_unchanged_upstream_gets_its_settings_at_once() {
    let (rig, sites) = hosting(&Blog::rss().with_posts(9)).await;
    fs::write(sites.join("all.toml"), site(&rig.origin.url(), "*.example", "")).unwrap();
    fs::write(sites.join("own.toml"), site(&rig.origin.url(), "own.example", "compress = false")).unwrap();
    let ask = || rig.get(FEED).header("host", "own.example").header("accept-encoding", "gzip");
    rig.reload().await;
    assert_eq!(ask().await.header("vary"), None);
    fs::remove_file(sites.join("own.toml")).unwrap();
    rig.reload().await;
    let answer = ask().await;
    assert!(answer.header("content-encoding") == Some("gzip") && answer.header("vary").is_some());
}

#[tokio::test]
async fn a_rule_for_a_host_holds_for_its_readers_and_its_background_fetches() {
    let rules = "[[upstream.feed]]\nhost = 'left.example'\ngone = true\n\
        [[upstream.feed]]\nhost = 'asleep.example'\npath = '/feed'\nbackground = false";
    let rig = Rig::with(rules).serving(&Blog::rss().with_posts(3)).await;
    for (host, status) in [("LEFT.example.:8080", 410), ("asleep.example:8080", 200), (HOST, 200)] {
        for _ in 0..2 {
            assert_eq!(rig.get(FEED).header("host", host).await.status, status, "{host}");
            rig.advance(HOUR);
        }
    }
    rig.origin.take_requests();
    rig.advance(7 * DAY);
    rig.tick().await;
    rig.settle().await;
    let fetched = rig.origin.take_requests();
    assert!(!fetched.is_empty() && fetched.iter().all(|request| request.header("host") == Some(HOST)));
}

#[test]
fn upstreams_at_one_server_share_connections_and_a_reload_keeps_what_has_not_changed() {
    let sites =
        |b: &str| [site("http://a:1", "a", ""), site("http://a:1", "b", b), site("http://a:2", "c", "")].concat();
    let upstreams = Upstreams::new(config(&sites("")), &Clock::System).unwrap();
    let before = upstreams.current().origins.clone();
    let shares = |index: usize| before[0].client.shares_connections(&before[index].client);
    assert!(shares(1) && !shares(2));

    let more = site("http://a:1", "new", "") + &sites("[[upstream.feed]]\nhost = 'b'\ngone = true");
    let after = upstreams.prepare(config(&more), &Clock::System).unwrap().origins;
    assert_eq!([0, 1, 2].map(|index| Arc::ptr_eq(&before[index], &after[index + 1])), [true, false, true]);
    assert!(after[..3].iter().all(|origin| origin.client.shares_connections(&before[0].client)));
}

#[test]
fn a_reload_drops_the_connections_that_an_earlier_authority_vouched_for() {
    let folder = tempfile::tempdir().unwrap();
    let ca = folder.path().join("ca.pem");
    let renew = || fs::write(&ca, rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap().cert.pem()).unwrap();
    let text = site("https://a", "a", &format!("ca = '{}'", ca.display()));
    renew();
    let upstreams = Upstreams::new(config(&text), &Clock::System).unwrap();
    let is_kept = || {
        let next = upstreams.prepare(config(&text), &Clock::System).unwrap();
        next.origins[0].client.shares_connections(&upstreams.current().origins[0].client)
    };
    assert!(is_kept());
    renew();
    assert!(!is_kept());
}

#[test]
fn a_stored_feed_outlasts_the_last_upstream() {
    let folder = tempfile::tempdir().unwrap();
    let config = Config::parse(b"include = ['*.toml']", &folder.path().join("proxy.toml")).unwrap();
    let target = Upstreams::new(config, &Clock::System).unwrap().target(Key::new("http", HOST, FEED, None, None));
    assert!(target.origin.upstream.addresses.is_empty() && !target.settings.background);
}
