//! What every store must do.

use deltafeed::internals::core::history::{ChangePosition, Validator, VersionId};
use deltafeed::internals::core::http::tag::Tag;
use deltafeed::internals::store::{DepartedQuery, DiffBase, Notice, NoticeKind, Sqlite, Store, StoreError, Stored};
use http::HeaderMap;
use http::header::ACCEPT;

use super::compare;
use super::sample::{ALL, Sample, all_keys, id, key, patch_chain, update};
use crate::rig::Time;
use crate::rig::valkey::{self, Server};

async fn a_commit_needs_the_current_version(store: &dyn Store, sample: &Sample) {
    let key = key("commits.example", 0);
    assert_eq!(store.load(&key).await, Ok(Stored::Nothing));
    let at = sample.grow(store, &key, 2).await;
    for stale in [None, Some(VersionId { seq: 1, ..at }), Some(VersionId { date: Time(1), ..at })] {
        assert_eq!(
            store.append(&key, sample.commit(stale), patch_chain(9), update(None)).await,
            Err(StoreError::VersionConflict)
        );
    }
    assert_eq!(store.contents(&key, VersionId { seq: 1, ..at }).await, Err(StoreError::VersionConflict));
    assert_eq!(store.contents(&key, at).await, Ok(sample.commit(None).contents));

    let rivals = (0..8).map(|_| store.append(&key, sample.commit(Some(at)), patch_chain(3), update(None)));
    assert_eq!(futures_util::future::join_all(rivals).await.iter().filter(|result| result.is_ok()).count(), 1);
}

async fn versions_and_items_are_found_until_they_expire(store: &dyn Store, sample: &Sample) {
    let key = key("history.example", 0);
    let at = sample.grow(store, &key, 250).await;
    let tag = |seq: u64| Tag(u64::MAX - seq);
    assert_eq!(store.find(&key, at, Validator::Tag(tag(151))).await, Ok(Some(151)));
    assert_eq!(store.find(&key, at, Validator::Tag(tag(150))).await, Ok(None));
    assert_eq!(store.first_since(&key, at, Time(200_001)).await, Ok(Some(201)));
    assert_eq!(store.date_of(&key, at, 201).await, Ok(Some(Time(201_000))));
    assert_eq!(store.validators(&key, at).await.unwrap().len(), 200);
    assert_eq!(store.revisions(&key, at).await.unwrap().len(), 50);
    let patches = [250, 249].map(|seq| patch_chain(seq).patch.unwrap()).to_vec();
    assert_eq!(store.patches_back_to(&key, at, DiffBase::Tag(tag(248))).await, Ok(Some(patches)));
    assert_eq!(store.patches_back_to(&key, at, DiffBase::Tag(tag(246))).await, Ok(None));

    let owed = store.departed(&key, at, ALL, DepartedQuery::Owed { base: 9, up_to: 250, max_bytes: 25 }).await.unwrap();
    assert_eq!((owed.departed, owed.left_out), ([249, 248].map(|n| sample.departed(n, n, 10)).to_vec(), 238));

    store.expire(&key, at, Time(249_000)).await.unwrap();
    assert_eq!(store.erase_item(&key, at, id(249)).await, Ok(true));
    let left = store
        .departed(&key, at, ALL, DepartedQuery::After { position: ChangePosition::before(0), limit: 9 })
        .await
        .unwrap();
    assert_eq!(left.departed, [sample.departed(248, 248, 10)]);
    let former = store.find_departed(&key, at, vec![id(1), id(999), id(249)]).await.unwrap();
    assert_eq!(former.iter().map(|each| each.withdrawn).collect::<Vec<_>>(), [false, true]);
    assert_eq!(store.latest_patches(&key, at, 9).await, Ok(vec![]));
    assert_eq!([store.remove(&key).await, store.remove(&key).await], [Ok(true), Ok(false)]);
    store.scrub().await.unwrap();
}

/// None of these calls changes the version, so each may have planned its writes on rows that another then changes.
async fn concurrent_changes_lose_nothing(store: &dyn Store, sample: &Sample) {
    let key = key("races.example", 0);
    let at = sample.grow(store, &key, 3).await;
    let (erased, expired) = tokio::join!(store.erase_item(&key, at, id(1)), store.expire(&key, at, Time(2500)));
    assert_eq!((erased, expired), (Ok(true), Ok(())));
    assert!(store.find_departed(&key, at, vec![id(1)]).await.unwrap()[0].withdrawn);

    let fills = (10..14).map(|n| store.fill(&key, at, [1, 9, n].map(|n| sample.departed(n, 1, 5)).into(), Time(3000)));
    futures_util::future::try_join_all(fills).await.unwrap();
    let all = DepartedQuery::After { position: ChangePosition::before(0), limit: 99 };
    let kept = store.departed(&key, at, ALL, all).await.unwrap().departed;
    let mut numbers: Vec<_> = kept.iter().map(|item| item.id.0.0 as u64).collect();
    numbers.sort();
    assert_eq!(numbers, [2, 9, 10, 11, 12, 13]);
}

async fn an_expiry_goes_on_past_its_first_batch(store: &dyn Store, sample: &Sample) {
    let key = key("batches.example", 0);
    let at = sample.grow(store, &key, 1).await;
    store.fill(&key, at, (0..1100).map(|n| sample.departed(n, 1, 0)).collect(), Time(1)).await.unwrap();
    assert_eq!(store.owed_versions(&key, at, ALL, 0, 9999).await.unwrap().len(), 1100);
    store.expire(&key, at, Time(2)).await.unwrap();
    assert_eq!(store.owed_versions(&key, at, ALL, 0, 9999).await, Ok(vec![]));
}

async fn feeds_are_listed_counted_and_handed_out_when_due(store: &dyn Store, sample: &Sample) {
    let keys: Vec<_> = (0..10).map(|number| key("lists.example", number)).collect();
    for (due, key) in (0..).zip(&keys) {
        store.append(key, sample.commit(None), patch_chain(1), update(Some(Time(due)))).await.unwrap();
    }
    store.remove(&keys[0]).await.unwrap();
    let usage = store.usage(keys[0].site()).await.unwrap();
    assert_eq!((usage.of_site, usage.feeds), (9, all_keys(store, None).await.len() as u64));
    assert_eq!(
        all_keys(store, Some("lists.example")).await,
        keys[1..].iter().map(|key| key.as_str()).collect::<Vec<_>>()
    );
    for expected in [&keys[1..3], &keys[3..4], &[]] {
        assert_eq!(store.take_due(Time(3), Time(50), 2).await.unwrap(), expected);
    }

    let plain = key("varies.example", 0);
    sample.grow(store, &plain.varied(&[ACCEPT], &HeaderMap::new()), 1).await;
    assert_eq!(store.load(&plain).await, Ok(Stored::Varies(vec![ACCEPT])));
}

async fn notices_have_rising_stamps(store: &dyn Store) {
    let (purged, erased) = (NoticeKind::Purged(key("a", 0).site()), NoticeKind::FeedErased(key("a", 0).id()));
    let start = 1_767_225_600_001;
    for event in [purged, erased, purged] {
        store.announce(Notice { stamp: start, event }).await.unwrap();
    }
    let both = [Notice { stamp: start + 1, event: erased }, Notice { stamp: start + 2, event: purged }];
    assert_eq!(store.notices(0).await.unwrap(), both);
    assert_eq!(store.notices(start + 1).await.unwrap(), both[1..]);
    store.announce(Notice { stamp: start + 2 + Notice::KEPT_FOR, event: purged }).await.unwrap();
    assert_eq!(store.notices(0).await.unwrap().len(), 1);
}

pub async fn passes(store: &dyn Store) {
    let sample = Sample::new().await;
    a_commit_needs_the_current_version(store, &sample).await;
    versions_and_items_are_found_until_they_expire(store, &sample).await;
    feeds_are_listed_counted_and_handed_out_when_due(store, &sample).await;
    concurrent_changes_lose_nothing(store, &sample).await;
    an_expiry_goes_on_past_its_first_batch(store, &sample).await;
    notices_have_rising_stamps(store).await;
    compare::with_sqlite(store, &sample).await;
}

#[tokio::test]
async fn sqlite_passes() {
    let folder = tempfile::tempdir().unwrap();
    passes(&Sqlite::at(&folder.path().join("store.db"))).await;
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn one_valkey_passes() {
    let server = Server::start().await;
    let store = server.store().await;
    store.repair().await.unwrap();
    passes(&store).await;
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn valkey_with_tls_and_a_password_passes() {
    let server = Server::with_tls().await;
    passes(&server.store().await).await;
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_cluster_passes() {
    let servers = valkey::cluster().await;
    passes(&servers[1].store().await).await;
    assert!(servers[..3].iter().all(|server| !server.keys("*:log").is_empty()));
}
