//! The real binary on servers that deny it commands, as hosted ones do.

use std::collections::{BTreeSet, HashMap};
use std::fs;

use tokio::task::spawn_blocking;

use super::copies::deltafeed;
use super::program::Site;
use crate::rig::valkey::{self, Server, eventually};
use crate::rig::{Blog, FEED, HOST, Origin};

const NOT_DANGEROUS: &str = "~* +@all -@dangerous";
/// What the manual names as optional, and all that a server may therefore have to deny.
const OPTIONAL: [&str; 5] = ["info", "config|get", "memory|purge", "bgsave", "bgrewriteaof"];

/// The rules in the manual's `ACL SETUSER`, from the key pattern on.
fn rules_of_the_manual() -> String {
    let manual = include_str!("../../../docs/store.md");
    assert!(OPTIONAL.iter().all(|command| manual.contains(&format!("`+{command}`"))));
    let (_, command) = manual.split_once("ACL SETUSER").unwrap();
    command[command.find("'~").unwrap()..command.find("```").unwrap()].replace(['\\', '\''], "")
}

/// A site whose store is at these servers.
pub fn site_on(origin: &Origin, servers: &[&Server]) -> Site {
    let site = Site::new(&origin.url());
    let urls: Vec<String> = servers.iter().map(|server| server.url()).collect();
    let toml = fs::read_to_string(site.file("proxy.toml")).unwrap();
    fs::write(site.file("proxy.toml"), toml.replace("path = \"deltafeed.db\"", &format!("url = {urls:?}"))).unwrap();
    site
}

/// Runs a command that must succeed, while the origin goes on serving.
pub async fn succeed(site: &Site, arguments: &str) -> String {
    let (folder, words) = (site.file(""), arguments.to_owned());
    let (status, said) = spawn_blocking(move || deltafeed(&folder, &Vec::from_iter(words.split(' ')))).await.unwrap();
    assert_eq!(status, 0, "{arguments}: {said}");
    said
}

/// Serves, purges, backs up, erases and restores, and returns the server's log.
async fn use_in_every_way(named: &[&Server], primary: &Server) -> String {
    let (origin, mut blog) = (Origin::start().await, Blog::rss().with_posts(2));
    blog.window = 3;
    origin.serve(FEED, &blog);
    let site = site_on(&origin, named);
    let program = site.run();
    let get = program.asker(FEED).await;
    let first = get().await;
    origin.serve(FEED, blog.publish(2));
    assert_eq!(get().a_im().having(first.tag()).await.delta(), [4, 3]);
    origin.serve(FEED, blog.publish(3));
    assert_eq!(get().a_im().having(first.tag()).await.delta(), [7, 6, 5, 4, 3]);

    let feed = format!("http://{HOST}{FEED}");
    succeed(&site, &format!("purge {feed} --erase-item http://{HOST}/posts/3")).await;
    succeed(&site, "store backup backup.db").await;
    succeed(&site, &format!("purge {HOST}")).await;
    for scope in ["--erase-feed", "--erase-host"] {
        succeed(&site, &format!("purge {feed} {scope}")).await;
        assert!(succeed(&site, &format!("store copy backup.db {}", primary.url())).await.contains("copied: 1."));
    }
    let log = program.log();
    drop(program);
    let program = site.run();
    assert_eq!((program.asker(FEED).await)().a_im().having(first.tag()).await.delta(), [7, 6, 5, 4]);
    log
}

async fn works_under(rules: &str, servers: &[&Server], named: &[&Server], primary: &Server) {
    servers.iter().for_each(|server| server.restrict(rules));
    let log = use_in_every_way(named, primary).await;
    assert!(log.contains("denies INFO, so its maxmemory"), "{log}");
    let denials = servers.iter().flat_map(|server| server.ask::<Vec<HashMap<String, redis::Value>>>(&["ACL", "LOG"]));
    let denied: BTreeSet<String> =
        denials.map(|entry| redis::from_redis_value_ref(&entry["object"]).unwrap()).collect();
    assert!(denied.contains("info") && denied.iter().all(|command| OPTIONAL.contains(&command.as_str())), "{denied:?}");
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn one_server_needs_no_dangerous_command() {
    let server = Server::start().await;
    works_under(NOT_DANGEROUS, &[&server], &[&server], &server).await;
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn the_commands_in_the_manual_are_enough_for_a_primary_behind_its_replica() {
    let primary = Server::start().await;
    let replica = Server::with(&format!("replicaof 127.0.0.1 {}", primary.port)).await;
    eventually("replication", async || replica.ask::<String>(&["INFO"]).contains("master_link_status:up")).await;
    works_under(&rules_of_the_manual(), &[&primary, &replica], &[&replica, &primary], &primary).await;
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn the_commands_in_the_manual_are_enough_for_a_cluster_and_none_is_dangerous() {
    let cluster = valkey::cluster().await;
    let (servers, rules) = (Vec::from_iter(&cluster), rules_of_the_manual());
    let dangerous: Vec<String> = cluster[0].ask(&["ACL", "CAT", "dangerous"]);
    assert!(rules.split_whitespace().all(|rule| !dangerous.contains(&rule[1..].to_owned())));
    works_under(&rules, &servers, &servers[1..2], &cluster[0]).await;
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn the_commands_in_the_manual_are_enough_for_every_call_of_the_store() {
    let server = Server::start().await;
    server.restrict(&rules_of_the_manual());
    let store = server.store().await;
    store.repair().await.unwrap();
    super::suite::passes(&store).await;
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_server_that_hides_its_size_is_used_with_a_warning() {
    let (server, origin) = (Server::start().await, Origin::start().await);
    server.restrict(&format!("{NOT_DANGEROUS} -memory"));
    origin.serve(FEED, &Blog::rss().with_posts(1));
    let site = site_on(&origin, &[&server]);
    let program = site.run();
    assert!((program.asker(FEED).await)().await.header("last-modified").is_some());
    program.logged(&["WARN", "`max_size` has no effect"]).await;
}
