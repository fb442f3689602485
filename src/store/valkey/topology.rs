//! Which server has which keys: one has all, or a cluster's primaries share them.
//!
//! The `redis` crate's cluster client would hide which node a call waits for, and we must know, so that a primary
//! that is down fails its own calls at once and delays no others.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use redis::Value;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::client::parse;
use super::connection::{Credentials, ServerAddress, ServerConnection};
use super::status::ServerStatus;
use crate::store::backend::Fault;

const SLOTS: u16 = 16384;
const PROBE_LIMIT: Duration = Duration::from_secs(1);

type Owners = Vec<(RangeInclusive<u16>, Arc<ServerConnection>)>;

/// Gives the slot of the keys with this hash tag, which is its CRC-16/XMODEM.
pub fn slot(tag: &str) -> u16 {
    let shift = |crc: u16, _| if crc & 0x8000 == 0 { crc << 1 } else { (crc << 1) ^ 0x1021 };
    tag.bytes().fold(0, |crc, byte| (0..8).fold(crc ^ (u16::from(byte) << 8), shift)) % SLOTS
}

/// The known servers, and the slots that each has.
pub struct Topology {
    seeds: Vec<Arc<ServerConnection>>,
    /// The servers that a cluster has named, besides the configured ones.
    discovered: Mutex<HashMap<ServerAddress, Arc<ServerConnection>>>,
    /// The primaries in the order of their slots, or why they are unknown.
    owners: Mutex<Result<Owners, String>>,
    /// The priority of the view that the last discovery ended with.
    priority: Mutex<(bool, u64)>,
    /// A call has failed in a way that another look at the servers may mend.
    pub needs_discovery: Notify,
    is_cluster: AtomicBool,
    /// How long a server may take to answer a call.
    pub call_limit: Duration,
}

impl Topology {
    pub fn new(seeds: impl Iterator<Item = (ServerAddress, Credentials)>, call_limit: Duration) -> Self {
        Self {
            seeds: seeds
                .map(|(address, credentials)| Arc::new(ServerConnection::new(address, Arc::new(credentials))))
                .collect(),
            discovered: Mutex::default(),
            owners: Mutex::new(Err("not connected yet".to_owned())),
            priority: Mutex::default(),
            needs_discovery: Notify::new(),
            is_cluster: AtomicBool::new(false),
            call_limit,
        }
    }

    /// Lists each primary once, in the order of their first slots.
    pub fn primaries(&self) -> Result<Vec<Arc<ServerConnection>>, Fault> {
        let mut primaries: Vec<Arc<ServerConnection>> = Vec::new();
        for (_, node) in self.owners.lock().as_ref().map_err(|cause| Fault::Unavailable(cause.clone()))? {
            if !primaries.iter().any(|known| known.address == node.address) {
                primaries.push(Arc::clone(node));
            }
        }
        Ok(primaries)
    }

    pub fn are_up(&self) -> bool {
        self.primaries().is_ok_and(|primaries| primaries.iter().all(|node| node.is_up()))
    }

    pub fn is_cluster(&self) -> bool {
        self.is_cluster.load(Ordering::Relaxed)
    }

    pub fn owner(&self, slot: u16) -> Result<Arc<ServerConnection>, Fault> {
        let owners = self.owners.lock();
        let owners = owners.as_ref().map_err(|cause| Fault::Unavailable(cause.clone()))?;
        let owner = owners.get(owners.partition_point(|(slots, _)| *slots.end() < slot));
        let owner = owner.filter(|(slots, _)| slots.contains(&slot)).map(|(_, node)| Arc::clone(node));
        owner.ok_or_else(|| Fault::Unavailable(format!("no node of the cluster has slot {slot}")))
    }

    /// Finds the node that `source` has named. A name without a host means the source's own host.
    pub fn named(&self, host: &str, port: u16, source: &ServerConnection) -> Arc<ServerConnection> {
        let host = if ["", "?"].contains(&host) { &source.address.host } else { host };
        let address = ServerAddress { host: host.to_owned(), port };
        if let Some(seed) = self.seeds.iter().find(|seed| seed.address == address) {
            return Arc::clone(seed);
        }
        let new = || Arc::new(ServerConnection::new(address.clone(), Arc::clone(&source.credentials)));
        Arc::clone(self.discovered.lock().entry(address.clone()).or_insert_with(new))
    }

    /// Probes every server, and finds out which has which slots.
    pub async fn discover(&self) {
        self.discover_known().await;
        // A cluster may just have named nodes that were not probed.
        if let Ok(primaries) = self.primaries() {
            let new = primaries.iter().filter(|node| !node.was_probed());
            futures_util::future::join_all(new.map(|node| self.probe(node))).await;
        }
    }

    async fn discover_known(&self) {
        let discovered: Vec<_> = self.discovered.lock().values().cloned().collect();
        let mut views: FuturesUnordered<_> = self.seeds.iter().chain(&discovered).map(|node| self.view(node)).collect();
        let (mut best, mut failure) = (None, None);
        while let Some(view) = views.next().await {
            match view {
                Ok(view) if best.as_ref().is_none_or(|best: &ClusterView| view.priority > best.priority) => {
                    // A newer view counts at once, since a server that hangs keeps this loop waiting.
                    if view.priority >= *self.priority.lock() {
                        *self.owners.lock() = Ok(view.owners.clone());
                    }
                    best = Some(view);
                }
                Err(Fault::Unavailable(cause)) => failure = Some(cause),
                _ => {}
            }
        }
        match (best, failure) {
            (Some(best), _) => {
                self.discovered.lock().retain(|address, _| best.members.contains(address));
                *self.priority.lock() = best.priority;
                *self.owners.lock() = Ok(best.owners);
            }
            (None, Some(cause)) => *self.owners.lock() = Err(cause),
            (None, None) => {}
        }
    }

    async fn probe(&self, node: &ServerConnection) -> Result<ServerStatus, Fault> {
        let deadline = Instant::now() + PROBE_LIMIT;
        node.connect(deadline).await;
        node.status(deadline).await
    }

    async fn view(&self, node: &Arc<ServerConnection>) -> Result<ClusterView, Fault> {
        let status = self.probe(node).await?;
        self.is_cluster.fetch_or(status.is_cluster, Ordering::Relaxed);
        let mut view = ClusterView::default();
        if !status.is_cluster {
            if !status.is_primary {
                return Err(Fault::Unavailable(format!("{} is a replica", node.address)));
            }
            // Of several primaries, every proxy must choose the same: the first.
            let later = self.seeds.iter().rev().position(|seed| seed.address == node.address);
            view.priority = (true, later.unwrap_or(0) as u64);
            view.owners.push((0..=SLOTS - 1, Arc::clone(node)));
            return Ok(view);
        }
        let deadline = Instant::now() + PROBE_LIMIT;
        let state: String = node.query(redis::cmd("CLUSTER").arg("INFO").clone(), deadline).await?;
        let epoch = state.lines().find_map(|line| line.strip_prefix("cluster_current_epoch:")?.parse().ok());
        view.priority = (state.contains("cluster_state:ok"), epoch.unwrap_or(0));
        for range in node.query::<Vec<Vec<Value>>>(redis::cmd("CLUSTER").arg("SLOTS").clone(), deadline).await? {
            let [first, last, members @ ..] = range.as_slice() else { continue };
            for (position, member) in members.iter().enumerate() {
                let Some([host, port, ..]) = member.as_sequence() else { continue };
                let host: Option<String> = parse(host.clone())?;
                let member = self.named(&host.unwrap_or_default(), parse(port.clone())?, node);
                view.members.push(member.address.clone());
                if position == 0 {
                    view.owners.push((parse(first.clone())?..=parse(last.clone())?, member));
                }
            }
        }
        view.owners.sort_by_key(|(slots, _)| *slots.start());
        if view.owners.is_empty() {
            return Err(Fault::Unavailable(format!("the cluster of {} has given out no slots", node.address)));
        }
        Ok(view)
    }
}

/// What one server says about the whole cluster.
#[derive(Default)]
struct ClusterView {
    /// Whether it is in working order, and how recent its knowledge is.
    priority: (bool, u64),
    owners: Owners,
    members: Vec<ServerAddress>,
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_slot_is_the_cluster_specifications_checksum() {
        assert_eq!(super::slot("123456789"), 0x31c3);
    }
}
