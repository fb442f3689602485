//! The `Store` trait, as calls of the scripts.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;

use super::script::{Call, site_name};
use super::{Valkey, calls, rows};
use crate::core::feed::ItemId;
use crate::core::history::{Commit, Contents, Departed, Former, Seq, Validator, VersionId};
use crate::core::policy::key::{Key, SiteId};
use crate::core::time::Time;
use crate::store::{
    Catalog, CurrentVersion, DepartedFilter, DepartedItems, DepartedLog, DepartedQuery, DiffBase, Export, KeyPage,
    Lease, Leases, LogWriter, Maintenance, Notice, NoticeKind, Notices, PatchChain, Patches, Revision, StateUpdate,
    StoreError, StoreUsage, Stored, Transfer, VersionIndex, encoding,
};

impl Valkey {
    fn all<T>(&self, values: impl Iterator<Item = io::Result<T>>) -> Result<Vec<T>, StoreError> {
        self.told(values.collect::<io::Result<_>>())
    }

    /// Keeps compression off the threads that serve requests.
    async fn aside<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let done = tokio::task::spawn_blocking(work).await;
        self.told(self.told(done.map_err(|error| super::Fault::Unavailable(error.to_string())))?)
    }
}

#[async_trait]
impl CurrentVersion for Valkey {
    async fn load(&self, key: &Key) -> Result<Stored, StoreError> {
        let call = Call::feed("load", key).with(key.unvaried() == *key);
        Ok(match self.call::<(Option<String>, Option<(String, String)>)>(call).await? {
            (Some(names), _) => Stored::Varies(encoding::read_varies(&names)),
            (_, Some((head, notes))) => Stored::Feed(Box::new(self.told(encoding::read_record(&head, &notes))?)),
            _ => Stored::Nothing,
        })
    }

    async fn contents(&self, key: &Key, at: VersionId) -> Result<Contents, StoreError> {
        let packed: Vec<u8> = self.call(Call::at("contents", key, at)).await?;
        self.aside(move || encoding::read_contents(&packed)).await
    }

    async fn gzipped(&self, key: &Key, at: VersionId) -> Result<Option<Bytes>, StoreError> {
        let stored: Vec<u8> = self.call(Call::at("contents", key, at)).await?;
        self.aside(move || encoding::read_gzipped(&stored)).await
    }
}

#[async_trait]
impl VersionIndex for Valkey {
    async fn find(&self, key: &Key, at: VersionId, named: Validator) -> Result<Option<Seq>, StoreError> {
        self.call(Call::at("find", key, at).with(rows::write_name(named))).await
    }

    async fn names(&self, key: &Key, at: VersionId) -> Result<Vec<(Validator, Seq)>, StoreError> {
        let names: Vec<(String, Seq)> = self.call(Call::at("names", key, at)).await?;
        self.all(names.iter().map(|(name, seq)| Ok((rows::read_name(name)?, *seq))))
    }

    async fn first_since(&self, key: &Key, at: VersionId, date: Time) -> Result<Option<Seq>, StoreError> {
        self.call(Call::at("first_since", key, at).with(date.0)).await
    }

    async fn date_of(&self, key: &Key, at: VersionId, version: Seq) -> Result<Option<Time>, StoreError> {
        Ok(self.call::<Option<i64>>(Call::at("date_of", key, at).with(version)).await?.map(Time))
    }

    async fn versions(&self, key: &Key, at: VersionId) -> Result<Vec<Revision>, StoreError> {
        let lines: Vec<String> = self.call(Call::at("versions", key, at)).await?;
        self.all(lines.iter().map(|line| rows::read_revision(line)))
    }
}

#[async_trait]
impl DepartedLog for Valkey {
    async fn departed(
        &self,
        key: &Key,
        at: VersionId,
        wanted: DepartedFilter,
        select: DepartedQuery,
    ) -> Result<DepartedItems, StoreError> {
        let found = self.call(calls::select(key, at, wanted, select)).await?;
        self.aside(move || rows::read_selection(found)).await
    }

    async fn owed_versions(
        &self,
        key: &Key,
        at: VersionId,
        wanted: DepartedFilter,
        base: Seq,
        limit: usize,
    ) -> Result<Vec<Seq>, StoreError> {
        self.call(Call::at("owed_versions", key, at).wanted(wanted).with((base, limit))).await
    }

    async fn former(&self, key: &Key, at: VersionId, ids: Vec<ItemId>) -> Result<Vec<Former>, StoreError> {
        let call = Call::at("former", key, at).each(ids, |call, id| call.with(rows::write_id(id)));
        let found: Vec<rows::Row> = self.call(call).await?;
        self.all(found.into_iter().map(|row| Ok(rows::read_departure(row)?.1.former)))
    }
}

#[async_trait]
impl Patches for Valkey {
    async fn patches_back_to(
        &self,
        key: &Key,
        at: VersionId,
        held: DiffBase,
    ) -> Result<Option<Vec<Vec<u8>>>, StoreError> {
        let name = match held {
            DiffBase::Tag(tag) => ("tag", tag.0.to_string()),
            DiffBase::Dictionary(hash) => ("sha256", rows::write_sha256(hash)),
        };
        self.call(Call::at("patches_back_to", key, at).with(name)).await
    }

    async fn latest_patches(&self, key: &Key, at: VersionId, limit: usize) -> Result<Vec<Vec<u8>>, StoreError> {
        self.call(Call::at("latest_patches", key, at).with(at.seq.saturating_sub(limit as u64))).await
    }
}

#[async_trait]
impl LogWriter for Valkey {
    async fn append(
        &self,
        key: &Key,
        commit: Commit,
        patch_chain: PatchChain,
        update: StateUpdate,
    ) -> Result<(), StoreError> {
        let (own, next_fetch) = (key.clone(), update.next_fetch);
        let call = self.aside(move || calls::append(&own, &commit, &patch_chain, &update)).await?;
        self.told(self.client.write(call, key, next_fetch).await)
    }

    async fn update(&self, key: &Key, at: VersionId, update: StateUpdate) -> Result<(), StoreError> {
        let call = self.told(Call::at("update", key, at).notes(&update.notes, update.next_fetch))?;
        self.told(self.client.write(call.with(update.expire_before.0), key, update.next_fetch).await)
    }

    async fn fill(&self, key: &Key, at: VersionId, items: Vec<Departed>, now: Time) -> Result<(), StoreError> {
        let call = Call::at("fill", key, at);
        self.call(self.aside(move || call.departed(&items, 0, now)).await?).await
    }

    async fn expire(&self, key: &Key, at: VersionId, before: Time) -> Result<(), StoreError> {
        self.call(Call::at("expire", key, at).with(before.0)).await
    }

    async fn erase_item(&self, key: &Key, at: VersionId, id: ItemId) -> Result<bool, StoreError> {
        self.call(Call::at("erase_item", key, at).with(rows::write_id(id))).await
    }

    async fn remove(&self, key: &Key) -> Result<bool, StoreError> {
        let deadline = self.client.deadline();
        let was_there = self.told(self.client.run(Call::feed("remove", key), deadline).await)?;
        self.client.unlist(key, deadline).await;
        Ok(was_there)
    }
}

#[async_trait]
impl Catalog for Valkey {
    async fn take_due(&self, now: Time, again: Time, limit: usize) -> Result<Vec<Key>, StoreError> {
        let keys: Vec<String> = self.call(Call::index("take_due").with((now.0, again.0, limit))).await?;
        Ok(keys.iter().map(|key| Key::from_stored(key)).collect())
    }

    async fn usage(&self, site: SiteId) -> Result<StoreUsage, StoreError> {
        let call = Call::index("census").with(site_name(site));
        let (counts, bytes) = tokio::join!(self.call(call), self.client.bytes(self.client.deadline()));
        let (feeds, of_site) = counts?;
        Ok(StoreUsage { feeds, of_site, bytes: self.told(bytes)? })
    }

    async fn keys(&self, site: Option<SiteId>, from: Option<String>, limit: usize) -> Result<KeyPage, StoreError> {
        self.told(self.client.keys(site, from, limit).await)
    }
}

#[async_trait]
impl Leases for Valkey {
    async fn acquire(&self, lease: Lease<'_>, span: Duration) -> Result<bool, StoreError> {
        let millis = u32::try_from(span.as_millis()).unwrap_or(u32::MAX).max(1);
        self.call(Call::lease("claim", lease).with((self.holder, millis))).await
    }

    async fn release(&self, lease: Lease<'_>) {
        // Otherwise it runs out.
        self.call::<()>(Call::lease("release", lease).with(self.holder)).await.ok();
    }
}

#[async_trait]
impl Notices for Valkey {
    async fn announce(&self, notice: Notice) -> Result<(), StoreError> {
        let (kind, subject) = notice.event.numbers();
        self.call(Call::index("announce").with((notice.stamp, format!("{kind},{subject}"), Notice::KEPT_FOR))).await
    }

    async fn notices(&self, after: i64) -> Result<Vec<Notice>, StoreError> {
        let notices: Vec<(String, i64)> = self.call(Call::index("notices").with(after)).await?;
        let read = |(event, stamp): (String, i64)| {
            let (kind, subject) = event.split_once(',')?;
            Some(Notice { stamp, event: NoticeKind::from_numbers(kind.parse().ok()?, subject.parse().ok()?)? })
        };
        Ok(notices.into_iter().filter_map(read).collect())
    }
}

#[async_trait]
impl Transfer for Valkey {
    async fn export(&self, key: &Key) -> Result<Option<Export>, StoreError> {
        let found: Option<(Option<String>, HashMap<String, Vec<u8>>)> = self.call(Call::feed("export", key)).await?;
        self.told(found.map(|(varies, fields)| calls::read_export(key, varies, &fields)).transpose())
    }

    async fn import(&self, key: &Key, replaces: Option<VersionId>, export: Export) -> Result<(), StoreError> {
        let call = self.told(calls::import(key, replaces, &export))?;
        self.told(self.client.write(call, key, export.next_fetch).await)
    }
}

#[async_trait]
impl Maintenance for Valkey {
    fn is_shared(&self) -> bool {
        true
    }

    async fn scrub(&self) -> Result<(), StoreError> {
        self.told(self.client.rewrite_files().await)
    }

    async fn close(&self) {
        self.tasks.lock().abort_all();
    }
}
