//! The lists of all feeds. In a cluster they can't change together with a feed, so a sweep keeps mending them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::script::{Call, log_pattern, site_name};
use super::{Client, Fault, parse};
use crate::core::policy::key::{Key, SiteId};
use crate::core::time::Time;
use crate::store::KeyPage;

const SWEEP_STEP: usize = 100;
const SWEEP_PAUSE: Duration = Duration::from_secs(1);
/// The length of a site's name, with which each member of the list begins.
const SITE: usize = 16;

fn list(mending: bool, feeds: &[(Key, Option<Time>)]) -> Call {
    Call::index("list").with(mending).each(feeds, |call, (key, next_fetch)| {
        call.with((site_name(key.site()), key.as_str())).maybe(next_fetch.map(|time| time.0))
    })
}

impl Client {
    /// Carries out a call that stores a feed. If only the lists fail, the sweep makes up for it.
    pub(super) async fn write(&self, call: Call, key: &Key, next_fetch: Option<Time>) -> Result<(), Fault> {
        let deadline = self.deadline();
        self.run::<()>(call, deadline).await?;
        self.run::<()>(list(false, &[(key.clone(), next_fetch)]), deadline).await.ok();
        Ok(())
    }

    pub(super) async fn unlist(&self, key: &Key, deadline: Instant) {
        self.run::<()>(Call::index("unlist").with((site_name(key.site()), key.as_str())), deadline).await.ok();
    }

    /// A site's feeds come from the list if that is whole. Otherwise the servers' keys are searched.
    pub(super) async fn keys(
        &self,
        site: Option<SiteId>,
        from: Option<String>,
        limit: usize,
    ) -> Result<KeyPage, Fault> {
        let deadline = self.deadline();
        let is_listed = match &from {
            Some(from) => !from.starts_with(' '),
            None => site.is_some() && self.run(Call::index("is_whole"), deadline).await?,
        };
        if is_listed {
            self.listed(site, from, limit, deadline).await
        } else {
            self.search(site, from, limit, deadline).await
        }
    }

    async fn listed(
        &self,
        site: Option<SiteId>,
        from: Option<String>,
        limit: usize,
        deadline: Instant,
    ) -> Result<KeyPage, Fault> {
        let prefix = site.map(site_name);
        let after = from.as_deref().or(prefix.as_deref()).unwrap_or("0");
        let call = Call::index("members").with(after).maybe(prefix.as_ref()).with(limit);
        let members: Vec<String> = self.run(call, deadline).await?;
        Ok(KeyPage {
            keys: members.iter().filter_map(|member| member.get(SITE..)).map(Key::from_stored).collect(),
            next: members.last().filter(|_| members.len() == limit).cloned(),
        })
    }

    /// `from` has, each after a space, a primary's place, its address, and its cursor.
    async fn search(
        &self,
        site: Option<SiteId>,
        from: Option<String>,
        limit: usize,
        deadline: Instant,
    ) -> Result<KeyPage, Fault> {
        let primaries = self.servers.primaries()?;
        let mut parts = from.as_deref().unwrap_or_default().split_whitespace();
        let place: usize = parts.next().and_then(|place| place.parse().ok()).unwrap_or(0);
        let Some(node) = primaries.get(place) else { return Ok(KeyPage::default()) };
        // After a failover the cursor means nothing, and this primary's keys are gone through again.
        let cursor = parts.next().filter(|address| *address == node.address.to_string()).and(parts.next());
        let mut scan = redis::cmd("SCAN");
        // A feed has two keys.
        let count = limit.clamp(1, 1000) * 2;
        scan.arg(cursor.unwrap_or("0")).arg("MATCH").arg(log_pattern(site)).arg("COUNT").arg(count);
        let (cursor, logs): (u64, Vec<Vec<u8>>) = node.ask(scan, deadline).await?;

        let mut keys = Vec::new();
        if !logs.is_empty() {
            let mut commands = redis::pipe();
            for log in logs {
                commands.cmd("HGET").arg(log).arg("key");
            }
            for reply in node.send(&commands, deadline).await? {
                keys.extend(parse::<Option<String>>(reply)?.as_deref().map(Key::from_stored));
            }
        }
        let next = match cursor {
            0 => (place + 1 < primaries.len()).then(|| format!(" {}", place + 1)),
            cursor => Some(format!(" {place} {} {cursor}", node.address)),
        };
        Ok(KeyPage { keys, next })
    }

    /// Makes the lists say of these keys what their feeds say.
    async fn mend(&self, keys: Vec<Key>) -> Result<(), Fault> {
        let answers = join_all(keys.iter().map(|key| self.call::<Option<String>>(Call::feed("next_fetch", key)))).await;
        let mut present = Vec::new();
        for (key, answer) in keys.into_iter().zip(answers) {
            match answer? {
                Some(next_fetch) => present.push((key, next_fetch.parse().ok().map(Time))),
                None => self.unlist(&key, self.deadline()).await,
            }
        }
        self.call(list(true, &present)).await
    }

    /// Lists the feeds that are missing, then unlists those that are gone. It hurries while the list is not whole.
    pub(super) async fn sweep(&self, pause: Duration) -> Result<(), Fault> {
        self.call::<()>(Call::index("begin_sweep")).await?;
        for is_search in [true, false] {
            let mut from = None;
            loop {
                let KeyPage { keys, next } = if is_search {
                    self.search(None, from, SWEEP_STEP, self.deadline()).await?
                } else {
                    self.listed(None, from, SWEEP_STEP, self.deadline()).await?
                };
                self.mend(keys).await?;
                from = next;
                if from.is_none() {
                    break;
                }
                if self.call(Call::index("is_whole")).await? {
                    tokio::time::sleep(pause).await;
                }
            }
        }
        self.call(Call::index("end_sweep")).await
    }

    pub(super) async fn keep_sweeping(self: Arc<Self>) {
        loop {
            // What fails here fails for the proxy's own calls too, and is logged there.
            self.sweep(SWEEP_PAUSE).await.ok();
            tokio::time::sleep(5 * SWEEP_PAUSE).await;
        }
    }
}
