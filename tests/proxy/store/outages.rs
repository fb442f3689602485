//! What the Valkey store does when its servers fail, forget or move things.

use std::time::Duration;

use deltafeed::internals::config::ServerUrl;
use deltafeed::internals::store::{
    Catalog, CurrentLog, Lease, Leases, LogChanges, StoreError, Stored, Transfer, Valkey, VersionIndex,
};
use futures_util::FutureExt;

use super::sample::{Sample, all_keys, key, patch_chain, update};
use crate::rig::valkey::{self, Server, eventually};
use crate::rig::{MINUTE, Time};

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_server_that_hangs_costs_one_wait_and_is_found_again() {
    let (mut server, key) = (Server::start().await, key("a.example", 0));
    let store = server.store_within(Valkey::CALL_LIMIT);
    store.connect().await.unwrap();
    server.tell(&["SCRIPT", "FLUSH"]);
    assert_eq!(store.load(&key).await, Ok(Stored::Nothing));

    server.freeze();
    // Timers fire in order, however busy the machine is.
    let first = tokio::time::timeout(Duration::from_millis(500), store.load(&key)).await;
    assert!(matches!(first, Ok(Err(StoreError::Unavailable { .. }))));
    assert!(matches!(store.load(&key).now_or_never(), Some(Err(StoreError::Unavailable { .. }))));
    server.thaw();
    eventually("the server to be found", async || store.load(&key).await.is_ok()).await;

    server.kill();
    assert!(store.load(&key).await.is_err());
    server.resume().await;
    eventually("the server to be found", async || store.acquire(Lease::Fetch(&key), MINUTE).await == Ok(true)).await;
    let rival = server.store().await;
    rival.release(Lease::Fetch(&key)).await;
    assert_eq!(rival.acquire(Lease::Fetch(&key), MINUTE).await, Ok(false));
    store.release(Lease::Fetch(&key)).await;
    assert_eq!(rival.acquire(Lease::Fetch(&key), MINUTE).await, Ok(true));
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_feed_that_lost_a_key_is_absent_and_the_lists_mend() {
    let (server, sample) = (Server::start().await, Sample::new().await);
    let (store, key) = (server.store().await, key("a.example", 0));
    for lost in ["*:log", "*:order"] {
        let at = sample.grow(&store, &key, 3).await;
        server.tell(&["DEL", &server.keys(lost)[0]]);
        assert_eq!(store.load(&key).await, Ok(Stored::Nothing));
        assert_eq!(store.validators(&key, at).await, Err(StoreError::VersionConflict));
        let at = sample.grow(&store, &key, 1).await;
        assert_eq!(store.validators(&key, at).await.unwrap().len(), 2);
        server.tell(&["DEL", &server.keys(lost)[0]]);
        store.repair().await.unwrap();
        assert_eq!((store.usage(key.site()).await.unwrap().feeds, server.keys("*:log").len()), (0, 0));
    }
    sample.grow(&store, &key, 1).await;
    server.tell(&["DEL", "deltafeed:{index}:feeds", "deltafeed:{index}:due"]);
    assert_eq!(all_keys(&store, Some("a.example")).await, [key.as_str()]);
    store.repair().await.unwrap();
    assert_eq!(store.usage(key.site()).await.unwrap().of_site, 1);
    assert_eq!(store.take_due(Time(1000), Time(2000), 9).await.unwrap(), [key]);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_full_server_refuses_a_version_whole_and_a_newer_format_is_left_untouched() {
    let (server, sample) = (Server::start().await, Sample::new().await);
    let (store, key) = (server.store().await, key("a.example", 0));
    let at = sample.grow(&store, &key, 3).await;
    let before = store.export(&key).await.unwrap();
    server.tell(&["CONFIG", "SET", "maxmemory", "1"]);
    let full = store.append(&key, sample.commit(Some(at)), patch_chain(4), update(None)).await.unwrap_err();
    assert!(full.to_string().contains("OOM"), "{full}");
    assert_eq!(store.export(&key).await.unwrap(), before);
    server.tell(&["CONFIG", "SET", "maxmemory", "0"]);

    let log = &server.keys("*:log")[0];
    server.tell(&["HSET", log, "format", "2"]);
    assert!(store.remove(&key).await.unwrap_err().to_string().contains("has format 2"));
    assert_eq!(server.keys(&log.replace(":log", ":*")).len(), 2);
    server.tell(&["SET", "deltafeed:{index}:format", "2"]);
    assert!(matches!(server.store_within(MINUTE).open().await, Err(StoreError::Refused { .. })));
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_wrong_password_or_authority_is_an_error_that_shows_no_password() {
    let (server, other) = (Server::with_tls().await, Server::with_tls().await);
    for (url, ca) in [(server.url().replace("%2F", "x"), server.ca()), (server.url(), other.ca())] {
        let store = Valkey::at(&[ServerUrl::parse(&url).unwrap()], ca.as_deref(), MINUTE).unwrap();
        let message = store.connect().await.unwrap_err().to_string();
        assert!(message.contains("unavailable") && !message.contains("s3cret"), "{message}");
    }
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_dead_primary_fails_only_its_own_feeds_until_its_replica_takes_over() {
    let (mut servers, sample) = (valkey::cluster().await, Sample::new().await);
    let (store, keys) = (servers[0].store().await, [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11].map(|n| key("a.example", n)));
    for key in &keys {
        sample.grow(&store, key, 2).await;
    }
    let own = servers[0].keys("*:log").len();
    assert!((1..keys.len()).contains(&own));
    eventually("replication", async || servers[3].keys("*:log").len() == own).await;
    let found = async || {
        let loads = futures_util::future::join_all(keys.iter().map(|key| store.load(key))).await;
        loads.iter().filter(|load| matches!(load, Ok(Stored::Feed(_)))).count()
    };
    servers[3].tell(&["CONFIG", "SET", "cluster-replica-no-failover", "yes"]);
    servers[0].kill();
    assert_eq!(found().await, keys.len() - own);
    servers[3].tell(&["CONFIG", "SET", "cluster-replica-no-failover", "no"]);
    eventually("the failover", async || found().await == keys.len()).await;
}
