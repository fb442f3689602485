//! A real cluster that is stopped at each stage of moving a slot.

use deltafeed::internals::core::policy::key::Key;
use deltafeed::internals::store::{
    Catalog, CurrentLog, Lease, Leases, LogChanges, Notice, NoticeKind, Notices, StoreError, Stored, Transfer,
};

use super::hosted::{site_on, succeed};
use super::sample::{Sample, all_keys, key};
use crate::rig::valkey::{self, Server, eventually};
use crate::rig::{Blog, FEED, HOST, MINUTE, Origin};

/// A move of the slot of one key, as `valkey-cli --cluster reshard` does it.
struct SlotMove<'a> {
    slot: String,
    from: &'a Server,
    to: &'a Server,
}

fn id(server: &Server) -> String {
    server.ask(&["CLUSTER", "MYID"])
}

/// The primary that has the first key that matches, and that key.
fn holder<'a>(servers: &'a [Server], pattern: &str) -> (&'a Server, String) {
    servers[..3].iter().find_map(|server| Some((server, server.keys(pattern).pop()?))).unwrap()
}

impl<'a> SlotMove<'a> {
    fn begin((from, key): (&'a Server, String), to: &'a Server) -> Self {
        let slot = from.ask::<u16>(&["CLUSTER", "KEYSLOT", &key]).to_string();
        to.tell(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(from)]);
        from.tell(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(to)]);
        Self { slot, from, to }
    }

    fn move_keys(&self, ending: &str) {
        let keys: Vec<String> = self.from.ask(&["CLUSTER", "GETKEYSINSLOT", &self.slot, "100"]);
        let port = self.to.port.to_string();
        let mut command = vec!["MIGRATE", "127.0.0.1", &port, "", "0", "20000", "AUTH2", "rig", "any", "KEYS"];
        command.extend(keys.iter().map(String::as_str).filter(|key| key.ends_with(ending)));
        self.from.tell(&command);
    }

    fn finish(&self) {
        for server in [self.to, self.from] {
            server.tell(&["CLUSTER", "SETSLOT", &self.slot, "NODE", &id(self.to)]);
        }
    }
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn readers_get_their_deltas_at_each_stage_of_a_move_to_a_new_primary() {
    let (servers, origin, mut blog) = (valkey::cluster().await, Origin::start().await, Blog::rss().with_posts(2));
    let empty = valkey::join(&servers).await;
    origin.serve(FEED, &blog);
    let site = site_on(&origin, &[&servers[0]]);
    let program = site.run();
    let get = program.asker(FEED).await;
    let first = get().await;

    let moving = SlotMove::begin(holder(&servers, "*:log"), &empty);
    let stages: [&dyn Fn(); 3] = [&|| {}, &|| moving.move_keys(""), &|| moving.finish()];
    for (post, stage) in (3..).zip(stages) {
        stage();
        origin.serve(FEED, blog.publish(1));
        let missed = Vec::from_iter((3..=post).rev());
        assert_eq!(get().a_im().having(first.tag()).await.delta(), missed, "{}", program.log());
        let cold = site.run();
        assert_eq!((cold.asker(FEED).await)().a_im().since(first.date()).await.delta(), missed, "{}", cold.log());
        succeed(&site, &format!("store backup {post}.db")).await;
        assert!(succeed(&site, &format!("store copy {post}.db {post}-again.db")).await.contains("copied: 1."));
    }
    assert_eq!(empty.keys("*:log").len(), 1);
    succeed(&site, &format!("purge {HOST} --erase-host")).await;
    assert_eq!(empty.keys("*:log").len(), 0);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_call_waits_while_a_feeds_keys_are_apart_and_never_takes_the_feed_for_lost() {
    let (servers, sample) = (valkey::cluster().await, Sample::new().await);
    let (empty, store, key) = (valkey::join(&servers).await, servers[0].store().await, key("a.example", 0));
    sample.grow(&store, &key, 2).await;
    let before = store.load(&key).await.unwrap();
    let moving = SlotMove::begin(holder(&servers, "*:log"), &empty);
    moving.move_keys(":order");
    let stalled = store.load(&key).await;
    assert!(matches!(&stalled, Err(StoreError::Unavailable { cause, .. }) if cause.contains("stalled")), "{stalled:?}");

    moving.from.tell(&["CONFIG", "RESETSTAT"]);
    let rest = async {
        eventually("a refusal", async || moving.from.ask::<String>(&["INFO", "errorstats"]).contains("TRYAGAIN")).await;
        moving.move_keys(":log");
    };
    assert_eq!(tokio::join!(store.load(&key), rest).0, Ok(before));
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn feeds_leases_lists_and_notices_are_made_and_removed_in_slots_that_are_moving() {
    let (servers, sample) = (valkey::cluster().await, Sample::new().await);
    let (empty, store, key) = (valkey::join(&servers).await, servers[0].store().await, key("a.example", 0));
    let rival = servers[1].store().await;
    sample.grow(&store, &key, 1).await;
    let _feed = SlotMove::begin(holder(&servers, "*:log"), &empty);
    let lists = SlotMove::begin(holder(&servers, "*:feeds"), &empty);
    lists.move_keys(":due");

    assert_eq!(store.remove(&key).await, Ok(true));
    assert_eq!(store.load(&key).await, Ok(Stored::Nothing));
    sample.grow(&store, &key, 3).await;
    assert!(matches!(store.load(&key).await, Ok(Stored::Feed(_))));
    assert_eq!(store.acquire(Lease::Fetch(&key), MINUTE).await, Ok(true));
    assert_eq!(rival.acquire(Lease::Fetch(&key), MINUTE).await, Ok(false));
    let notice = Notice { stamp: 5, event: NoticeKind::Purged(key.site()) };
    store.announce(notice).await.unwrap();
    assert_eq!(rival.notices(0).await, Ok(vec![notice]));
    assert_eq!(store.usage(key.site()).await.unwrap().of_site, 1);
    assert_eq!(all_keys(&store, None).await, [key.as_str()]);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_history_is_replaced_in_a_slot_that_is_moving() {
    let (servers, sample) = (valkey::cluster().await, Sample::new().await);
    let (empty, store, key) = (valkey::join(&servers).await, servers[0].store().await, key("a.example", 0));
    let at = sample.grow(&store, &key, 3).await;
    let (before, export) = (store.load(&key).await.unwrap(), store.export(&key).await.unwrap().unwrap());
    SlotMove::begin(holder(&servers, "*:log"), &empty);
    assert_eq!(store.import(&key, Some(at), export).await, Ok(()));
    assert_eq!((store.load(&key).await, empty.keys("*:log").len()), (Ok(before), 1));
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_scan_lists_a_feed_that_moves_to_a_primary_which_it_has_passed() {
    let (servers, sample) = (valkey::cluster().await, Sample::new().await);
    let (store, keys): (_, Vec<Key>) = (servers[0].store().await, (0..12).map(|n| key("a.example", n)).collect());
    for key in &keys {
        sample.grow(&store, key, 1).await;
    }
    let mut page = store.keys(None, None, 1000).await.unwrap();
    let moving = SlotMove::begin(holder(&servers[1..], "*:log"), &servers[0]);
    moving.move_keys("");
    moving.finish();
    let mut found = page.keys;
    while page.next.is_some() {
        page = store.keys(None, page.next, 1000).await.unwrap();
        found.append(&mut page.keys);
    }
    assert!(keys.iter().all(|key| found.contains(key)));
}
