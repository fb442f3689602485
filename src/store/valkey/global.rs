//! The calls that concern no single feed's log: the lists of all feeds, leases and notices.
//!
//! In a cluster the lists cannot change together with a feed, so every node keeps repairing them.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::time::Instant;

use super::client::ValkeyClient;
use super::script::{Call, DUE, FEEDS, FORMAT, FORMAT_MARK, LEASE, LOG, NOTICES, ORDER, site_name};
use super::{Valkey, fields};
use crate::core::policy::key::{Key, SiteId};
use crate::core::time::Time;
use crate::store::backend::{Backend, Expect, Fault};
use crate::store::{Catalog, KeyPage, Lease, Leases, Notice, NoticeKind, Notices, StoreError, StoreUsage};

const REPAIR_BATCH: usize = 100;
const REPAIR_PAUSE: Duration = Duration::from_secs(1);
/// The length of a site's name. A member of the list of feeds is that name and a key.
const SITE: usize = 16;
/// This sorts before every site's name.
const FIRST_SITE: &str = "0";
/// Two more members say that a repair has begun, and that one has ended without the list being lost meanwhile.
const BEGUN: &str = "!begun";
const COMPLETE: &str = "!whole";

#[async_trait]
impl Catalog for Valkey {
    async fn take_due(&self, now: Time, again: Time, limit: usize) -> Result<Vec<Key>, StoreError> {
        let keys: Vec<String> =
            self.call(Call::index("take_due").even_if_full().on(DUE, ("rescore", DUE, now.0, again.0, limit))).await?;
        Ok(keys.iter().map(|key| Key::from_stored(key)).collect())
    }

    async fn usage(&self, site: SiteId) -> Result<StoreUsage, StoreError> {
        let site = site_name(site);
        let mut call = Call::index("census").on(FEEDS, ("read", "ZLEXCOUNT", FEEDS, "[0", "+"));
        call.push_on(FEEDS, ("read", "ZLEXCOUNT", FEEDS, format!("[{site}"), format!("({site}~")));
        let (counts, memory) = tokio::join!(self.call(call), self.client.memory());
        let (feeds, of_site) = counts?;
        let memory = memory.map_err(|fault| self.error(fault))?;
        Ok(StoreUsage { feeds, of_site, bytes: memory.dataset, memory: memory.limited })
    }

    async fn keys(&self, site: Option<SiteId>, from: Option<String>, limit: usize) -> Result<KeyPage, StoreError> {
        self.client.keys(site, from, limit).await.map_err(|fault| self.error(fault))
    }
}

impl Valkey {
    async fn claim(&self, lease: Lease<'_>, span: Duration, queues: bool) -> Result<bool, StoreError> {
        let millis = u32::try_from(span.as_millis()).unwrap_or(u32::MAX).max(1);
        let call = Call::lease("claim", lease).on(LEASE, ("claim", LEASE, self.holder, millis, queues));
        Ok(self.call::<(bool,)>(call).await?.0)
    }
}

#[async_trait]
impl Leases for Valkey {
    async fn acquire(&self, lease: Lease<'_>, span: Duration) -> Result<bool, StoreError> {
        self.claim(lease, span, false).await
    }

    async fn acquire_or_queue(&self, lease: Lease<'_>, span: Duration) -> Result<bool, StoreError> {
        self.claim(lease, span, true).await
    }

    async fn release(&self, lease: Lease<'_>) {
        // If this fails, the lease runs out.
        self.call::<()>(Call::lease("release", lease).on(LEASE, ("release", LEASE, self.holder))).await.ok();
    }
}

#[async_trait]
impl Notices for Valkey {
    async fn announce(&self, notice: Notice) -> Result<(), StoreError> {
        let (kind, subject) = notice.event.numbers();
        let call = Call::index("announce")
            .even_if_full()
            .on(NOTICES, ("add_last", NOTICES, notice.stamp, format!("{kind},{subject}")));
        self.call(
            call.on(NOTICES, ("write", "ZREMRANGEBYSCORE", NOTICES, "-inf", format!("({}", notice.oldest_kept()))),
        )
        .await
    }

    async fn notices(&self, after: i64) -> Result<Vec<Notice>, StoreError> {
        let later = ("read", "ZRANGE", NOTICES, format!("({after}"), "+inf", "BYSCORE", "WITHSCORES");
        let (notices,): (Vec<(String, f64)>,) = self.call(Call::index("notices").on(NOTICES, later)).await?;
        let read = |(event, stamp): (String, f64)| {
            let (kind, subject) = event.split_once(',')?;
            let event = NoticeKind::from_numbers(kind.parse().ok()?, subject.parse().ok()?)?;
            Some(Notice { stamp: stamp as i64, event })
        };
        Ok(notices.into_iter().filter_map(read).collect())
    }
}

fn member(key: &Key) -> String {
    site_name(key.site()) + key.as_str()
}

impl Call {
    pub fn list(key: &Key, next_fetch: Option<Time>) -> Self {
        let call = Self::index("list").even_if_full().on(FEEDS, ("write", "ZADD", FEEDS, 0, member(key)));
        match next_fetch {
            Some(due) => call.on(DUE, ("write", "ZADD", DUE, due.0, key.as_str())),
            None => call.on(DUE, ("write", "ZREM", DUE, key.as_str())),
        }
    }

    pub fn unlist(key: &Key) -> Self {
        Self::index("unlist")
            .on(FEEDS, ("write", "ZREM", FEEDS, member(key)))
            .on(DUE, ("write", "ZREM", DUE, key.as_str()))
    }
}

impl ValkeyClient {
    pub(super) async fn is_list_complete(&self, deadline: Instant) -> Result<bool, Fault> {
        let call = Call::index("is_whole").on(FEEDS, ("read", "ZSCORE", FEEDS, COMPLETE));
        Ok(self.run::<(Option<String>,)>(call, deadline).await?.0.is_some())
    }

    /// A site's feeds come from the list if that is complete. Otherwise the servers' keys are scanned, with a cursor
    /// that begins with a space, the `slot_layout` at the start, and a colon.
    async fn keys(&self, site: Option<SiteId>, from: Option<String>, limit: usize) -> Result<KeyPage, Fault> {
        let (layout, cursor) = match from.as_deref().map(|from| from.strip_prefix(' ')?.split_once(':')) {
            Some(Some((layout, cursor))) => (layout.parse().ok(), Some(cursor)),
            None if site.is_none() || !self.is_list_complete(self.deadline()).await? => {
                (self.slot_layout().await?, None)
            }
            _ => return self.listed(site, from, limit, self.deadline()).await,
        };
        let KeyPage { keys, next } = self.scan(site, cursor, limit, self.deadline()).await?;
        let next = match next {
            Some(cursor) => Some(format!(" {}:{cursor}", fields::or_empty(layout))),
            None if layout.is_some() && layout == self.slot_layout().await? => None,
            // The list has the feeds that the scan may have missed.
            None => Some(site.map_or_else(|| FIRST_SITE.to_owned(), site_name)),
        };
        Ok(KeyPage { keys, next })
    }

    async fn listed(
        &self,
        site: Option<SiteId>,
        from: Option<String>,
        limit: usize,
        deadline: Instant,
    ) -> Result<KeyPage, Fault> {
        let prefix = site.map(site_name);
        let after = from.as_deref().or(prefix.as_deref()).unwrap_or(FIRST_SITE);
        let (low, high) = (format!("({after}"), format!("({}~", prefix.as_deref().unwrap_or_default()));
        let call = Call::index("members").on(FEEDS, ("read", "ZRANGE", FEEDS, low, high, "BYLEX", "LIMIT", 0, limit));
        let (members,): (Vec<String>,) = self.run(call, deadline).await?;
        Ok(KeyPage {
            keys: members.iter().filter_map(|member| member.get(SITE..)).map(Key::from_stored).collect(),
            next: members.last().filter(|_| members.len() == limit).cloned(),
        })
    }

    /// Makes the lists say of these keys what their feeds say.
    async fn repair_batch(&self, keys: &[Key]) -> Result<(), Fault> {
        let read = |key| Call::feed("next_fetch", key, Expect::Any).then("exists").then(("field", "next_fetch"));
        let replies = join_all(keys.iter().map(|key| self.call(read(key)))).await;
        let mut list = Call::index("list").even_if_full();
        for (key, reply) in keys.iter().zip(replies) {
            let rows = fields::read_rows(reply?)?;
            if rows.exists {
                list.push_on(FEEDS, ("write", "ZADD", FEEDS, 0, member(key)));
                // A time that is listed stands, because it may be newer than the one that was read.
                rows.next_fetch
                    .iter()
                    .for_each(|due| list.push_on(DUE, ("write", "ZADD", DUE, "NX", due.0, key.as_str())));
                continue;
            }
            // What is left of the feed goes too, unless it has just been stored again.
            let mut clear = Call::feed("clear", key, Expect::Version(None));
            clear.unlink(&[LOG, ORDER]);
            if self.call::<()>(clear).await.is_ok() {
                self.call::<()>(Call::unlist(key)).await.ok();
            }
        }
        self.call(list).await
    }

    /// Lists the feeds that are missing, then unlists those that are gone. It hurries while the list is incomplete.
    pub(super) async fn repair(&self, pause: Duration) -> Result<(), Fault> {
        let begin =
            Call::index("begin_repair").even_if_full().on(FORMAT_MARK, ("write", "SET", FORMAT_MARK, FORMAT, "NX"));
        self.call::<()>(begin.on(FEEDS, ("write", "ZADD", FEEDS, 0, BEGUN))).await?;
        for is_scan in [true, false] {
            let mut from: Option<String> = None;
            loop {
                let KeyPage { keys, next } = if is_scan {
                    self.scan(None, from.as_deref(), REPAIR_BATCH, self.deadline()).await?
                } else {
                    self.listed(None, from, REPAIR_BATCH, self.deadline()).await?
                };
                self.repair_batch(&keys).await?;
                from = next;
                if from.is_none() {
                    break;
                }
                if self.is_list_complete(self.deadline()).await? {
                    tokio::time::sleep(pause).await;
                }
            }
        }
        let end = Call::index("end_repair").even_if_full().on(FEEDS, ("stop_unless", "ZSCORE", FEEDS, BEGUN));
        self.call(end.on(FEEDS, ("write", "ZADD", FEEDS, 0, COMPLETE))).await
    }

    pub(super) async fn keep_repairing(self: Arc<Self>) {
        loop {
            // What fails here fails for the proxy's own calls too, and is logged there.
            self.repair(REPAIR_PAUSE).await.ok();
            tokio::time::sleep(5 * REPAIR_PAUSE).await;
        }
    }
}
