//! Carrying out calls within their time, and looking after the servers.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use redis::{FromRedisValue, Value};
use tokio::time::Instant;

use super::connection::ServerConnection;
use super::script::{Call, FORMAT};
use super::status::MemoryUse;
use super::topology::Topology;
use crate::store::ServerMemory;
use crate::store::backend::Fault;

const PROBE_PAUSE: Duration = Duration::from_millis(100);
const DISCOVERY_PAUSE: Duration = Duration::from_secs(2);

/// Converts a reply, which may be an error of the server or of the script.
pub fn parse<T: FromRedisValue>(reply: Value) -> Result<T, Fault> {
    let Value::ServerError(error) = reply else {
        // The library's message would quote the reply.
        return T::from_redis_value(reply).map_err(|_| Fault::Unavailable("an answer has the wrong form".to_owned()));
    };
    let details = error.details().unwrap_or_default();
    Err(match error.code() {
        "LOGMOVED" => Fault::VersionConflict,
        "ROWSCHANGED" => Fault::RowsChanged,
        "NEWERFORMAT" => Fault::Refused(format!(
            "has format {}, from a newer deltafeed than this one, which reads format {FORMAT}",
            details.escape_debug()
        )),
        code => Fault::Unavailable(format!("{code} {details}").replace(char::is_control, " ")),
    })
}

/// Runs calls on whichever server has their keys.
pub struct ValkeyClient {
    pub topology: Topology,
    /// Once a newer format has been seen, no more calls are made.
    newer: OnceLock<String>,
}

impl ValkeyClient {
    pub fn new(topology: Topology) -> Self {
        Self { topology, newer: OnceLock::new() }
    }

    pub fn deadline(&self) -> Instant {
        Instant::now() + self.topology.call_limit
    }

    pub async fn call<T: FromRedisValue>(&self, call: Call) -> Result<T, Fault> {
        self.run(call, self.deadline()).await
    }

    pub async fn run<T: FromRedisValue>(&self, call: Call, deadline: Instant) -> Result<T, Fault> {
        if let Some(cause) = self.newer.get() {
            return Err(Fault::Refused(cause.clone()));
        }
        let reply = self.topology.run(&call, deadline).await;
        if let Err(Fault::Refused(cause)) = &reply {
            self.newer.get_or_init(|| cause.clone());
        }
        parse(reply?)
    }

    /// Gives the primaries' data together, and the fullest of them. One that doesn't answer counts with what it last said.
    pub async fn memory(&self) -> Result<MemoryUse, Fault> {
        let (primaries, deadline) = (self.topology.primaries()?, self.deadline());
        join_all(primaries.iter().map(|node| node.status(deadline))).await;
        let each = || primaries.iter().map(|node| node.cache.memory());
        let share = |memory: &ServerMemory| (u128::from(memory.used) << 32) / u128::from(memory.limit.max(1));
        Ok(MemoryUse {
            dataset: each().map(|memory| memory.dataset).fold(0, u64::saturating_add),
            limited: each().filter_map(|memory| memory.limited).max_by_key(share),
        })
    }

    /// Asks each primary to write its files anew. Hosted servers allow none of this, so a refusal is no failure.
    pub async fn rewrite_files(&self) -> Result<(), Fault> {
        let (primaries, deadline) = (self.topology.primaries()?, self.deadline());
        join_all(primaries.iter().map(|node| rewrite_files(node, deadline))).await.into_iter().collect()
    }

    pub async fn keep_discovering(self: Arc<Self>) {
        loop {
            if self.topology.are_up() {
                tokio::time::timeout(DISCOVERY_PAUSE, self.topology.needs_discovery.notified()).await.ok();
            }
            self.topology.discover().await;
            tokio::time::sleep(PROBE_PAUSE).await;
        }
    }
}

async fn rewrite_files(node: &ServerConnection, deadline: Instant) -> Result<(), Fault> {
    let has_aof = node.status(deadline).await?.has_aof;
    let save = node.query::<(String, String)>(redis::cmd("CONFIG").arg(&["GET", "save"]).clone(), deadline).await;
    let has_rdb = save.ok().map(|(_, points)| !points.is_empty());
    let mut commands = redis::pipe();
    commands.cmd("MEMORY").arg("PURGE");
    if has_aof == Some(true) {
        commands.cmd("BGREWRITEAOF");
    }
    if has_rdb == Some(true) {
        commands.cmd("BGSAVE").arg("SCHEDULE");
    }
    let is_refused =
        node.send(&commands, deadline).await?.iter().skip(1).any(|reply| matches!(reply, Value::ServerError(_)));
    if is_refused || has_aof.is_none() || has_rdb.is_none() {
        tracing::warn!(
            "{} could not be made to rewrite its RDB and AOF files, which keep what was erased until it does",
            node.address
        );
    }
    Ok(())
}
