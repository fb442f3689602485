//! `FeedLog` and `Transfer` for every backend. A change reads rows, lets `rules` plan the writes, and applies those on
//! the condition that the rows are unchanged.

use std::io;

use async_trait::async_trait;
use bytes::Bytes;

use super::backend::{Backend, Expect, Fault, Read, Rows, Transaction, Write};
use super::feed_log::*;
use super::rules::{self, Append, Change, EXPIRY_BATCH, select};
use super::{DepartedRow, Export, StoreError, Transfer, encoding};
use crate::core::feed::ItemId;
use crate::core::history::{Commit, Contents, Departed, DepartedRecord, Seq, Validator, VersionId};
use crate::core::policy::key::Key;
use crate::core::time::Time;
use crate::runtime::workers::Workers;

/// How often a call is tried while others change the rows that it rests on.
const MAX_ATTEMPTS: usize = 16;

/// One call's access to one feed.
struct Log<'a> {
    backend: &'a dyn Backend,
    name: &'static str,
    key: &'a Key,
    expect: Expect,
}

impl<'a> Log<'a> {
    fn at(backend: &'a dyn Backend, name: &'static str, key: &'a Key, at: impl Into<Option<VersionId>>) -> Self {
        Self { backend, name, key, expect: Expect::Version(at.into()) }
    }

    fn any(backend: &'a dyn Backend, name: &'static str, key: &'a Key) -> Self {
        Self { backend, name, key, expect: Expect::Any }
    }

    fn transaction(&self, writes: Vec<Write>, reads: Vec<Read>) -> Transaction {
        Transaction { name: self.name, expect: self.expect, writes, reads, ..Transaction::default() }
    }

    async fn execute(&self, transaction: Transaction) -> Result<Rows, StoreError> {
        self.backend.execute(self.key, transaction).await.map_err(|fault| self.backend.error(fault))
    }

    async fn read(&self, reads: Vec<Read>) -> Result<Rows, StoreError> {
        self.execute(self.transaction(Vec::new(), reads)).await
    }

    /// Applies `writes`, and then reads the rows that `change` needs.
    async fn prepare(&self, writes: Vec<Write>, change: &Change) -> Result<Rows, StoreError> {
        let transaction = Transaction { is_for_plan: true, ..self.transaction(writes, change.reads()) };
        if transaction.reads.is_empty() { Ok(Rows::default()) } else { self.execute(transaction).await }
    }

    /// Applies a change, planned first on `rows`, and prepares the `next`. The result is `None` if it wrote nothing.
    async fn apply(&self, change: &Change, mut rows: Rows, next: Option<&Change>) -> Result<Option<Rows>, StoreError> {
        for _ in 0..MAX_ATTEMPTS {
            let writes = change.writes(&rows);
            if writes.is_empty() {
                return Ok(None);
            }
            let transaction = Transaction {
                unchanged: Some((change.reads(), rows)).filter(|(reads, _)| !reads.is_empty()),
                is_durable: matches!(change, Change::Append(_)),
                is_for_plan: next.is_some(),
                ..self.transaction(writes, next.map(Change::reads).unwrap_or_default())
            };
            match self.backend.execute(self.key, transaction).await {
                Ok(rows) => return Ok(Some(rows)),
                Err(Fault::RowsChanged) => rows = self.prepare(Vec::new(), change).await?,
                Err(fault) => return Err(self.backend.error(fault)),
            }
        }
        Err(self.backend.error(Fault::RowsChanged))
    }

    async fn change(&self, change: Change, next: Option<&Change>) -> Result<Option<Rows>, StoreError> {
        self.apply(&change, self.prepare(Vec::new(), &change).await?, next).await
    }

    /// Applies an expiry batch by batch. `rows` are those of the first.
    async fn expire(&self, expiry: &Change, mut rows: Rows) -> Result<(), StoreError> {
        loop {
            let has_more = rows.items.len() == EXPIRY_BATCH;
            match self.apply(expiry, rows, has_more.then_some(expiry)).await? {
                Some(next) if has_more => rows = next,
                _ => return Ok(()),
            }
        }
    }

    /// The write before has succeeded whatever happens here, and the next fetch expires what this one could not.
    async fn expire_after_write(&self, expiry: &Change, rows: Rows) {
        if let Err(error) = self.expire(expiry, rows).await {
            tracing::debug!("old history was not expired: {error}");
        }
    }

    /// Reads a query's rows without their texts. The scan widens only if the filter rejects some of them.
    async fn select(
        &self,
        filter: DepartedFilter,
        query: DepartedQuery,
    ) -> Result<(Vec<DepartedRow>, usize), StoreError> {
        let (range, limit) = select::range(query);
        let mut scanned = limit;
        loop {
            let items = self.read(vec![Read::Items(range, scanned)]).await?.items;
            let is_exhausted = items.len() < scanned;
            let (selected, left_out) = select::select(items, filter, query);
            if is_exhausted || selected.len() == limit {
                return Ok((selected, left_out));
            }
            scanned = scanned.saturating_mul(8);
        }
    }

    /// Reads the patches back to `base`, newest first. The flag is false if the oldest were dropped meanwhile.
    async fn patches(&self, rows: &Rows, base: Seq) -> Result<(Vec<Vec<u8>>, bool), StoreError> {
        let replaced = rows.documents.iter().rev().filter(|document| document.replaced_at.is_some());
        let wanted: Vec<Seq> = replaced.map(|document| document.seq).filter(|&seq| seq >= base).collect();
        let mut rows = self.read(wanted.iter().copied().map(Read::Patch).collect()).await?;
        let patches: Vec<Vec<u8>> = wanted.iter().map_while(|seq| rows.patches.remove(seq)).collect();
        let is_complete = patches.len() == wanted.len();
        Ok((patches, is_complete))
    }

    fn checked<T>(&self, coded: io::Result<T>) -> Result<T, StoreError> {
        coded.map_err(|error| self.backend.error(error.into()))
    }

    /// Keeps compression and decompression off the threads that serve requests.
    async fn run_on<T: Send + 'static>(
        &self,
        workers: &Workers,
        work: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.checked(workers.spawn(work).await.map_err(|error| self.backend.error(error.into()))?)
    }
}

#[async_trait]
impl<B: Backend> CurrentLog for B {
    async fn load(&self, key: &Key) -> Result<Stored, StoreError> {
        let log = Log::any(self, "load", key);
        let rows = log.read(if key.unvaried() == *key { vec![Read::Record, Read::Varies] } else { vec![Read::Record] });
        let rows = rows.await?;
        Ok(match rows.varies {
            Some(names) => Stored::Varies(encoding::read_varies(&names)),
            None if rows.exists => Stored::Feed(Box::new(log.checked(encoding::read_record(&rows.head, &rows.state))?)),
            None => Stored::Nothing,
        })
    }

    async fn contents(&self, key: &Key, at: VersionId) -> Result<Contents, StoreError> {
        let log = Log::at(self, "contents", key, at);
        let stored = log.read(vec![Read::Contents]).await?.contents;
        log.run_on(&self.workers().unpacking, move || encoding::read_contents(&stored)).await
    }

    async fn gzipped(&self, key: &Key, at: VersionId) -> Result<Option<Bytes>, StoreError> {
        let log = Log::at(self, "gzipped", key, at);
        let stored = log.read(vec![Read::Contents]).await?.contents;
        log.run_on(&self.workers().unpacking, move || encoding::read_gzipped(&stored)).await
    }
}

#[async_trait]
impl<B: Backend> VersionIndex for B {
    async fn find(&self, key: &Key, at: VersionId, validator: Validator) -> Result<Option<Seq>, StoreError> {
        let rows = Log::at(self, "find", key, at).read(vec![Read::Validator(validator)]).await?;
        Ok(rows.validators.first().map(|&(_, seq)| seq))
    }

    async fn validators(&self, key: &Key, at: VersionId) -> Result<Vec<(Validator, Seq)>, StoreError> {
        Ok(Log::at(self, "names", key, at).read(vec![Read::ValidatorsUpTo(at.seq)]).await?.validators)
    }

    async fn first_since(&self, key: &Key, at: VersionId, date: Time) -> Result<Option<Seq>, StoreError> {
        let rows = Log::at(self, "first_since", key, at).read(vec![Read::FirstDateFrom(date)]).await?;
        Ok(rows.validators.first().map(|&(_, seq)| seq))
    }

    async fn date_of(&self, key: &Key, at: VersionId, version: Seq) -> Result<Option<Time>, StoreError> {
        let rows = Log::at(self, "date_of", key, at).read(vec![Read::DateOf(version)]).await?;
        Ok(if let [(Validator::Date(date), _), ..] = rows.validators[..] { Some(date) } else { None })
    }

    async fn revisions(&self, key: &Key, at: VersionId) -> Result<Vec<Revision>, StoreError> {
        let reads = (1..=at.seq).rev().take(REVISIONS).map(Read::Revision).collect();
        Ok(Log::at(self, "versions", key, at).read(reads).await?.revisions)
    }
}

#[async_trait]
impl<B: Backend> DepartedLog for B {
    async fn departed(
        &self,
        key: &Key,
        at: VersionId,
        filter: DepartedFilter,
        query: DepartedQuery,
    ) -> Result<DepartedItems, StoreError> {
        let log = Log::at(self, "departed", key, at);
        for _ in 0..MAX_ATTEMPTS {
            let (items, left_out) = log.select(filter, query).await?;
            let Some(earliest) = items.iter().map(|item| item.left_at).min() else {
                return Ok(DepartedItems { left_out, ..DepartedItems::default() });
            };
            let texts = log.read(items.iter().map(|item| Read::Text(item.former.id)).collect()).await?.texts;
            // Otherwise a text has expired or was erased between the two reads.
            if texts.len() == items.len() {
                let unpack = move || items.iter().map(|item| item.unpack(texts.get(&item.former.id))).collect();
                let departed = log.run_on(&self.workers().unpacking, unpack).await?;
                return Ok(DepartedItems { departed, earliest: Some(earliest), left_out });
            }
        }
        Err(self.error(Fault::RowsChanged))
    }

    async fn owed_versions(
        &self,
        key: &Key,
        at: VersionId,
        filter: DepartedFilter,
        base: Seq,
        limit: usize,
    ) -> Result<Vec<Seq>, StoreError> {
        let owed = Read::Items(select::owed_range(base), usize::MAX);
        let rows = Log::at(self, "owed_versions", key, at).read(vec![owed]).await?;
        Ok(select::owed_versions(&rows.items, filter, base, limit))
    }

    async fn find_departed(
        &self,
        key: &Key,
        at: VersionId,
        ids: Vec<ItemId>,
    ) -> Result<Vec<DepartedRecord>, StoreError> {
        let rows = Log::at(self, "former", key, at).read(ids.into_iter().map(Read::Item).collect()).await?;
        Ok(rows.items.iter().map(|item| item.former).collect())
    }
}

#[async_trait]
impl<B: Backend> Patches for B {
    async fn patches_back_to(
        &self,
        key: &Key,
        at: VersionId,
        held: DiffBase,
    ) -> Result<Option<Vec<Vec<u8>>>, StoreError> {
        let log = Log::at(self, "patches_back_to", key, at);
        let rows = log.read(vec![Read::Documents]).await?;
        let base = rows.documents.iter().rfind(|document| match held {
            DiffBase::Tag(tag) => document.tag == tag,
            DiffBase::Dictionary(sha256) => document.sha256 == sha256,
        });
        let Some(base) = base else { return Ok(None) };
        let (patches, is_complete) = log.patches(&rows, base.seq).await?;
        Ok(is_complete.then_some(patches))
    }

    async fn latest_patches(&self, key: &Key, at: VersionId, limit: usize) -> Result<Vec<Vec<u8>>, StoreError> {
        let log = Log::at(self, "latest_patches", key, at);
        let rows = log.read(vec![Read::Documents]).await?;
        Ok(log.patches(&rows, at.seq.saturating_sub(limit as u64)).await?.0)
    }
}

#[async_trait]
impl<B: Backend> LogChanges for B {
    async fn append(
        &self,
        key: &Key,
        commit: Commit,
        chain: PatchChain,
        update: StateUpdate,
    ) -> Result<(), StoreError> {
        let before = Log::at(self, "append", key, commit.follows);
        let after = Log::at(self, "expire", key, commit.head.version_id());
        let (key, expiry) = (key.clone(), Change::Expire(update.expire_before));
        let append = before.run_on(&self.workers().packing, move || Append::new(&key, commit, chain, &update)).await?;
        let rows = before.change(Change::Append(Box::new(append)), Some(&expiry)).await?;
        after.expire_after_write(&expiry, rows.unwrap_or_default()).await;
        Ok(())
    }

    /// This is the commonest call, and is a single transaction unless something is due to expire.
    async fn update(&self, key: &Key, at: VersionId, update: StateUpdate) -> Result<(), StoreError> {
        let (log, expiry) = (Log::at(self, "update", key, at), Change::Expire(update.expire_before));
        let state = log.checked(encoding::write_state(&update.state))?;
        let rows = log.prepare(vec![Write::PutState { state, next_fetch: update.next_fetch }], &expiry).await?;
        log.expire_after_write(&expiry, rows).await;
        Ok(())
    }

    async fn fill(&self, key: &Key, at: VersionId, items: Vec<Departed>, now: Time) -> Result<(), StoreError> {
        let log = Log::at(self, "fill", key, at);
        if items.is_empty() {
            return log.read(Vec::new()).await.map(drop);
        }
        let items = log.run_on(&self.workers().packing, move || DepartedRow::all(&items, 0, now)).await?;
        log.change(Change::Fill(items), None).await.map(drop)
    }

    async fn expire(&self, key: &Key, at: VersionId, before: Time) -> Result<(), StoreError> {
        let (log, expiry) = (Log::at(self, "expire", key, at), Change::Expire(before));
        log.expire(&expiry, log.prepare(Vec::new(), &expiry).await?).await
    }

    async fn erase_item(&self, key: &Key, at: VersionId, id: ItemId) -> Result<bool, StoreError> {
        Ok(Log::at(self, "erase_item", key, at).change(Change::Erase(id), None).await?.is_some())
    }

    async fn remove(&self, key: &Key) -> Result<bool, StoreError> {
        let log = Log::any(self, "remove", key);
        Ok(log.execute(log.transaction(vec![Write::Remove], Vec::new())).await?.exists)
    }
}

#[async_trait]
impl<B: Backend> Transfer for B {
    async fn export(&self, key: &Key) -> Result<Option<Export>, StoreError> {
        let log = Log::any(self, "export", key);
        let rows = log.read(vec![Read::Varies, Read::Everything]).await?;
        log.checked(rows.exists.then(|| Export::of(key, rows)).transpose())
    }

    async fn import(&self, key: &Key, replaces: Option<VersionId>, export: Export) -> Result<(), StoreError> {
        let log = Log::at(self, "import", key, replaces);
        log.execute(log.transaction(log.checked(rules::import(key, export))?, Vec::new())).await.map(drop)
    }
}
