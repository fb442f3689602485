//! Which SQL each call of the `Store` trait runs, and with what access.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::{Access, Sqlite, departed, documents, queries, revisions, transfer, upkeep};
use crate::core::feed::ItemId;
use crate::core::history::{Commit, Contents, Departed, Former, Seq, Validator, VersionId};
use crate::core::policy::key::{Key, SiteId};
use crate::core::time::Time;
use crate::store::{
    Catalog, CurrentVersion, DepartedFilter, DepartedItems, DepartedLog, DepartedQuery, DiffBase, Export, KeyPage,
    Lease, Leases, LogWriter, Maintenance, Notice, Notices, PatchChain, Patches, Revision, StateUpdate, StoreError,
    StoreUsage, Stored, Transfer, VersionIndex, encoding,
};

#[async_trait]
impl CurrentVersion for Sqlite {
    async fn load(&self, key: &Key) -> Result<Stored, StoreError> {
        let key = key.clone();
        self.call(Access::Read, move |store| queries::load(store, &key)).await
    }

    async fn contents(&self, key: &Key, at: VersionId) -> Result<Contents, StoreError> {
        self.with_feed(Access::Read, (key, at), |store, feed| {
            Ok(encoding::read_contents(&queries::contents(store, feed)?)?)
        })
        .await
    }

    async fn gzipped(&self, key: &Key, at: VersionId) -> Result<Option<Bytes>, StoreError> {
        self.with_feed(Access::Read, (key, at), |store, feed| {
            Ok(encoding::read_gzipped(&queries::contents(store, feed)?)?)
        })
        .await
    }
}

#[async_trait]
impl VersionIndex for Sqlite {
    async fn find(&self, key: &Key, at: VersionId, named: Validator) -> Result<Option<Seq>, StoreError> {
        self.with_feed(Access::Read, (key, at), move |store, feed| queries::find(store, feed, named)).await
    }

    async fn names(&self, key: &Key, at: VersionId) -> Result<Vec<(Validator, Seq)>, StoreError> {
        self.with_feed(Access::Read, (key, at), queries::names).await
    }

    async fn first_since(&self, key: &Key, at: VersionId, date: Time) -> Result<Option<Seq>, StoreError> {
        self.with_feed(Access::Read, (key, at), move |store, feed| queries::first_since(store, feed, date)).await
    }

    async fn date_of(&self, key: &Key, at: VersionId, version: Seq) -> Result<Option<Time>, StoreError> {
        self.with_feed(Access::Read, (key, at), move |store, feed| queries::date_of(store, feed, version)).await
    }

    async fn versions(&self, key: &Key, at: VersionId) -> Result<Vec<Revision>, StoreError> {
        self.with_feed(Access::Read, (key, at), revisions::latest).await
    }
}

#[async_trait]
impl DepartedLog for Sqlite {
    async fn departed(
        &self,
        key: &Key,
        at: VersionId,
        wanted: DepartedFilter,
        select: DepartedQuery,
    ) -> Result<DepartedItems, StoreError> {
        self.with_feed(Access::Read, (key, at), move |store, feed| departed::select(store, feed, wanted, select)).await
    }

    async fn owed_versions(
        &self,
        key: &Key,
        at: VersionId,
        wanted: DepartedFilter,
        base: Seq,
        limit: usize,
    ) -> Result<Vec<Seq>, StoreError> {
        self.with_feed(Access::Read, (key, at), move |store, feed| {
            departed::owed_versions(store, feed, wanted, base, limit)
        })
        .await
    }

    async fn former(&self, key: &Key, at: VersionId, ids: Vec<ItemId>) -> Result<Vec<Former>, StoreError> {
        self.with_feed(Access::Read, (key, at), move |store, feed| departed::among(store, feed, ids)).await
    }
}

#[async_trait]
impl Patches for Sqlite {
    async fn patches_back_to(
        &self,
        key: &Key,
        at: VersionId,
        held: DiffBase,
    ) -> Result<Option<Vec<Vec<u8>>>, StoreError> {
        self.with_feed(Access::Read, (key, at), move |store, feed| documents::patches_back_to(store, feed, held)).await
    }

    async fn latest_patches(&self, key: &Key, at: VersionId, limit: usize) -> Result<Vec<Vec<u8>>, StoreError> {
        let base = at.seq.saturating_sub(limit as u64).cast_signed();
        self.with_feed(Access::Read, (key, at), move |store, feed| documents::patches_from(store, feed, base)).await
    }
}

#[async_trait]
impl LogWriter for Sqlite {
    async fn append(
        &self,
        key: &Key,
        commit: Commit,
        patch_chain: PatchChain,
        update: StateUpdate,
    ) -> Result<(), StoreError> {
        let key = key.clone();
        self.call(Access::WriteDurably, move |store| queries::append(store, &key, &commit, &patch_chain, &update)).await
    }

    async fn update(&self, key: &Key, at: VersionId, update: StateUpdate) -> Result<(), StoreError> {
        self.with_feed(Access::Write, (key, at), move |store, feed| queries::update(store, feed, &update)).await
    }

    async fn fill(&self, key: &Key, at: VersionId, items: Vec<Departed>, now: Time) -> Result<(), StoreError> {
        self.with_feed(Access::Write, (key, at), move |store, feed| departed::add(store, feed, &items, (0, now), false))
            .await
    }

    async fn expire(&self, key: &Key, at: VersionId, before: Time) -> Result<(), StoreError> {
        self.with_feed(Access::Write, (key, at), move |store, feed| queries::expire(store, feed, before)).await
    }

    async fn erase_item(&self, key: &Key, at: VersionId, id: ItemId) -> Result<bool, StoreError> {
        self.with_feed(Access::Write, (key, at), move |store, feed| upkeep::erase_item(store, feed, id)).await
    }

    async fn remove(&self, key: &Key) -> Result<bool, StoreError> {
        let key = key.clone();
        self.call(Access::Write, move |store| upkeep::remove(store, &key)).await
    }
}

#[async_trait]
impl Catalog for Sqlite {
    async fn take_due(&self, now: Time, again: Time, limit: usize) -> Result<Vec<Key>, StoreError> {
        // Mostly nothing is due, and then there is no need for the write lock.
        if !self.call(Access::Read, move |store| queries::any_due(store, now)).await? {
            return Ok(Vec::new());
        }
        self.call(Access::Write, move |store| queries::take_due(store, now, again, limit)).await
    }

    async fn usage(&self, site: SiteId) -> Result<StoreUsage, StoreError> {
        self.call(Access::Read, move |store| upkeep::usage(store, site)).await
    }

    async fn keys(&self, site: Option<SiteId>, from: Option<String>, limit: usize) -> Result<KeyPage, StoreError> {
        self.call(Access::Read, move |store| upkeep::keys(store, site, from.as_deref(), limit)).await
    }
}

#[async_trait]
impl Leases for Sqlite {
    async fn acquire(&self, _: Lease<'_>, _: Duration) -> Result<bool, StoreError> {
        Ok(true)
    }

    async fn release(&self, _: Lease<'_>) {}
}

#[async_trait]
impl Notices for Sqlite {
    async fn announce(&self, notice: Notice) -> Result<(), StoreError> {
        self.call(Access::Write, move |store| upkeep::announce(store, notice)).await
    }

    async fn notices(&self, after: i64) -> Result<Vec<Notice>, StoreError> {
        self.call(Access::Read, move |store| upkeep::notices(store, after)).await
    }
}

#[async_trait]
impl Transfer for Sqlite {
    async fn export(&self, key: &Key) -> Result<Option<Export>, StoreError> {
        let key = key.clone();
        self.call(Access::Read, move |store| transfer::export(store, &key)).await
    }

    async fn import(&self, key: &Key, replaces: Option<VersionId>, export: Export) -> Result<(), StoreError> {
        let key = key.clone();
        self.call(Access::Write, move |store| transfer::import(store, &key, replaces, &export)).await
    }
}

#[async_trait]
impl Maintenance for Sqlite {
    fn is_shared(&self) -> bool {
        false
    }

    async fn scrub(&self) -> Result<(), StoreError> {
        self.call(Access::Scrub, |_| Ok(())).await
    }

    async fn close(&self) {
        self.disconnect().await;
    }
}
