//! Carrying out calls within their time, and looking after the servers.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::join_all;
use redis::{FromRedisValue, Value};
use tokio::time::Instant;

use super::script::{Call, FORMAT};
use super::topology::Topology;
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
    limit: Duration,
    /// Once a newer format has been seen, no more calls are made.
    newer: OnceLock<String>,
}

impl ValkeyClient {
    pub fn new(topology: Topology, limit: Duration) -> Self {
        Self { topology, limit, newer: OnceLock::new() }
    }

    pub fn deadline(&self) -> Instant {
        Instant::now() + self.limit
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

    /// A primary that doesn't answer counts with what it last said.
    pub async fn used_bytes(&self) -> Result<u64, Fault> {
        let (primaries, deadline) = (self.topology.primaries()?, self.deadline());
        join_all(primaries.iter().map(|node| node.info(deadline))).await;
        Ok(primaries.iter().map(|node| node.used_bytes()).sum())
    }

    /// Asks each primary to write its files anew. Hosted servers allow none of this, so a refusal is no failure.
    pub async fn rewrite_files(&self) -> Result<(), Fault> {
        let deadline = self.deadline();
        let primaries = self.topology.primaries()?;
        let rewrites = primaries.iter().map(|node| async move {
            let info = node.info(deadline).await?;
            let save =
                node.query::<(String, String)>(redis::cmd("CONFIG").arg(&["GET", "save"]).clone(), deadline).await;
            let mut commands = redis::pipe();
            commands.cmd("MEMORY").arg("PURGE");
            if info.get("aof_enabled") == "1" {
                commands.cmd("BGREWRITEAOF");
            }
            if save.is_ok_and(|(_, points)| !points.is_empty()) {
                commands.cmd("BGSAVE").arg("SCHEDULE");
            }
            node.send(&commands, deadline).await.map(drop)
        });
        join_all(rewrites).await.into_iter().collect()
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
