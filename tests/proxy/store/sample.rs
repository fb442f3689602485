//! Commits made to order, for tests that call a store themselves.

use deltafeed::internals::core::digest::Digest;
use deltafeed::internals::core::feed::{DetachedItem, ItemId};
use deltafeed::internals::core::history::{
    ChangeRecord, ChangeSummary, Commit, Contents, Departed, LogHead, Removal, VersionId,
};
use deltafeed::internals::core::http::dictionary::Sha256;
use deltafeed::internals::core::http::tag::Tag;
use deltafeed::internals::core::policy::key::Key;
use deltafeed::internals::store::{
    CurrentLog, DepartedFilter, DepartedLog, DepartedQuery, FetchState, PatchChain, Sqlite, StateUpdate, Store, Stored,
};

use crate::rig::{Blog, FEED, HOST, Rig, Time};

pub const ALL: DepartedFilter = DepartedFilter { left_since: Time(i64::MIN), scrolled_off: true, withdrawn: true };

pub fn key(host: &str, number: u64) -> Key {
    Key::new("http", host, &format!("/{{feed}}/{number}"), None, None)
}

/// Ids that are a multiple of 4 apart share their short form.
pub fn id(number: u64) -> ItemId {
    ItemId(Digest((u128::from(u64::MAX - number % 4) << 64) | u128::from(number)))
}

pub fn patch_chain(seq: u64) -> PatchChain {
    let patch = Some(vec![0xff, 0, seq as u8]);
    PatchChain { sha256: Sha256([seq as u8; 32]), patch, max_patches: 3, max_bytes: 100, max_versions: 100 }
}

pub fn update(next_fetch: Option<Time>) -> StateUpdate {
    StateUpdate { state: FetchState::default(), next_fetch, expire_before: Time(0) }
}

/// Parts of a real history.
pub struct Sample {
    head: LogHead,
    contents: Contents,
    item: DetachedItem,
}

impl Sample {
    pub async fn new() -> Self {
        let mut blog = Blog::rss();
        blog.window = 1;
        let mut rig = Rig::setup().on_a_file().serving(blog.publish(1)).await;
        rig.get(FEED).await;
        rig.show(blog.publish(1)).await;
        rig.stop().await;
        let (store, key) = (Sqlite::at(&rig.store_path()), Key::new("http", HOST, FEED, None, None));
        let Stored::Feed(record) = store.load(&key).await.unwrap() else { panic!("no feed") };
        let (at, owed) = (record.head.version_id(), DepartedQuery::Owed { base: 0, up_to: 2, max_bytes: usize::MAX });
        let removal = store.departed(&key, at, ALL, owed).await.unwrap().departed.remove(0).removal;
        let Removal::ScrolledOff(mut items) = removal else { panic!("no item") };
        Self { head: record.head, contents: store.contents(&key, at).await.unwrap(), item: items.remove(0) }
    }

    /// Version `n` is dated second `n`, and its tag is `n` below the largest.
    pub fn commit(&self, follows: Option<VersionId>) -> Commit {
        let mut head = self.head.clone();
        head.seq = follows.map_or(1, |at| at.seq + 1);
        (head.date, head.tag) = (Time::from_seconds(head.seq.cast_signed()), Tag(u64::MAX - head.seq));
        Commit {
            follows,
            starts_over: false,
            at: head.date,
            head,
            contents: self.contents.clone(),
            departed: Vec::new(),
            returned: Vec::new(),
            retractions: Vec::new(),
            resend_from: None,
            summary: ChangeSummary::default(),
        }
    }

    /// An item of `size` bytes, or without any a withdrawn one.
    pub fn departed(&self, number: u64, changed: u64, size: usize) -> Departed {
        let mut item = self.item.clone();
        item.bytes = vec![b'x'; size].into();
        let removal =
            if size == 0 { Removal::Withdrawn(Some("gone".into())) } else { Removal::ScrolledOff(vec![item]) };
        let (rank, page) = (number as u32 % 3 + 1, number.cast_signed() % 5 - 2);
        Departed::new(id(number), ChangeRecord { changed, changed_on: Time(-5), updates: 1, rank, page }, removal)
    }

    /// In each version but the first, the item that came with the one before leaves.
    pub async fn grow(&self, store: &dyn Store, key: &Key, versions: u64) -> VersionId {
        let mut at = None;
        for seq in 1..=versions {
            let mut commit = self.commit(at);
            commit.departed.extend((seq > 1).then(|| self.departed(seq - 1, seq - 1, 10)));
            at = Some(commit.head.version_id());
            store.append(key, commit, patch_chain(seq), update(Some(Time(1000)))).await.unwrap();
        }
        at.unwrap()
    }
}

pub async fn all_keys(store: &dyn Store, host: Option<&str>) -> Vec<String> {
    let (site, mut keys, mut from) = (host.map(|host| key(host, 0).site()), Vec::new(), None);
    loop {
        let batch = store.keys(site, from, 3).await.unwrap();
        keys.extend(batch.keys.iter().map(|key| key.as_str().to_owned()));
        from = batch.next;
        if from.is_none() {
            keys.sort();
            keys.dedup();
            return keys;
        }
    }
}
