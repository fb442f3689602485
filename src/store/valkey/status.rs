//! What a server says of its role and its memory.
//!
//! `INFO` has all of that, but hosted servers often deny it. `HELLO` and `MEMORY STATS` then give all but `maxmemory`,
//! which shows only when the server is full.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use redis::Value;
use tokio::time::Instant;

use super::client::parse;
use super::connection::ServerConnection;
use crate::store::ServerMemory;
use crate::store::backend::Fault;

/// Each denial goes into the server's ACL log, so `INFO` is tried again only after this long.
const INFO_RETRY: Duration = Duration::from_secs(60);
/// How long the size at which a server was full stands for its `maxmemory`, which may have been raised since.
const FULL_SIZE_TTL: Duration = Duration::from_secs(3600);
/// A script that declares its flags, and not `allow-oom` among them, is refused whole by a full server.
const REFUSED_IF_FULL: &str = "#!lua\nreturn 1";

pub struct ServerStatus {
    pub is_cluster: bool,
    pub is_primary: bool,
    /// This is `None` where the server doesn't say.
    pub has_aof: Option<bool>,
}

/// A server's memory, as it last reported it.
#[derive(Clone, Copy, Default)]
pub struct MemoryUse {
    pub dataset: u64,
    /// This is `None` if there is no `maxmemory`, or none is known.
    pub limited: Option<ServerMemory>,
}

/// What one server's earlier answers have shown.
#[derive(Default)]
pub struct StatusCache {
    memory: Mutex<MemoryUse>,
    info_denied: Mutex<Option<Instant>>,
    /// The memory in use when the server was last found full, and when that was.
    full_size: Mutex<Option<(u64, Instant)>>,
    has_warned: AtomicBool,
}

impl StatusCache {
    pub fn memory(&self) -> MemoryUse {
        *self.memory.lock()
    }

    fn infer_limit(&self, used: u64, is_full: bool, now: Instant) -> Option<ServerMemory> {
        let mut full_size = self.full_size.lock();
        if is_full {
            *full_size = Some((used, now));
        } else {
            full_size.take_if(|(size, at)| used >= *size || now.duration_since(*at) >= FULL_SIZE_TTL);
        }
        full_size.map(|(limit, _)| ServerMemory { used, limit })
    }
}

impl ServerConnection {
    /// Asks the server, and notes its memory in the `StatusCache`.
    pub async fn status(&self, deadline: Instant) -> Result<ServerStatus, Fault> {
        if self.cache.info_denied.lock().is_none_or(|at| at.elapsed() >= INFO_RETRY) {
            let mut commands = redis::pipe();
            commands.cmd("INFO").arg(&["memory", "persistence", "replication", "cluster"]);
            let reply = self.send(&commands, deadline).await?.pop().unwrap_or(Value::Nil);
            if !is_denied(&reply) {
                return Ok(self.read_info(&parse::<String>(reply)?));
            }
            *self.cache.info_denied.lock() = Some(Instant::now());
        }
        self.status_without_info(deadline).await
    }

    fn read_info(&self, text: &str) -> ServerStatus {
        let info: HashMap<&str, &str> = text.lines().filter_map(|line| line.split_once(':')).collect();
        let word = |name| info.get(name).copied().unwrap_or_default();
        let bytes = |name| word(name).parse::<u64>().unwrap_or(0);
        let (used, limit) =
            (bytes("used_memory").saturating_sub(bytes("mem_not_counted_for_evict")), bytes("maxmemory"));
        let limited = (limit > 0).then_some(ServerMemory { used, limit });
        *self.cache.memory.lock() = MemoryUse { dataset: bytes("used_memory_dataset"), limited };
        let policy = word("maxmemory_policy");
        if policy.starts_with("allkeys") {
            self.warn_once(&format!(
                "has maxmemory-policy {policy}, so it drops histories when it is full; set noeviction"
            ));
        }
        ServerStatus {
            is_cluster: word("cluster_enabled") == "1",
            is_primary: word("role") == "master",
            has_aof: Some(word("aof_enabled") == "1"),
        }
    }

    async fn status_without_info(&self, deadline: Instant) -> Result<ServerStatus, Fault> {
        let mut commands = redis::pipe();
        commands.cmd("HELLO").cmd("MEMORY").arg("STATS").cmd("EVAL").arg(REFUSED_IF_FULL).arg(0);
        let mut replies = self.send(&commands, deadline).await?.into_iter();
        let [hello, stats, trial] = [(); 3].map(|()| replies.next().unwrap_or(Value::Nil));
        let hello: HashMap<String, Value> = parse(hello)?;
        let word = |name| hello.get(name).and_then(|value| parse::<String>(value.clone()).ok()).unwrap_or_default();

        let stats: HashMap<String, Value> = if is_denied(&stats) {
            self.warn_once(
                "denies both INFO and MEMORY STATS, so `max_size` has no effect, and history is dropped only once \
                 the server is full; allow either",
            );
            HashMap::new()
        } else {
            self.warn_once(
                "denies INFO, so its maxmemory shows only once it is full, and its maxmemory-policy is not checked; \
                 allow INFO, or set `max_size` to at most 80% of maxmemory",
            );
            parse(stats)?
        };
        let bytes = |name| stats.get(name).and_then(|value| parse::<u64>(value.clone()).ok()).unwrap_or(0);
        // `maxmemory` leaves these buffers out.
        let buffers = ["aof.buffer", "clients.slaves"].map(bytes).into_iter().fold(0, u64::saturating_add);
        // A full server of unknown size is thus at a limit of one byte.
        let used = bytes("total.allocated").saturating_sub(buffers).max(1);
        let is_full = matches!(&trial, Value::ServerError(error) if error.code() == "OOM");
        let limited = self.cache.infer_limit(used, is_full, Instant::now());
        *self.cache.memory.lock() = MemoryUse { dataset: bytes("dataset.bytes"), limited };
        Ok(ServerStatus { is_cluster: word("mode") == "cluster", is_primary: word("role") == "master", has_aof: None })
    }

    fn warn_once(&self, trouble: &str) {
        if !self.cache.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!("{} {trouble}", self.address);
        }
    }
}

/// An ACL answers NOPERM, and a server that has had the command removed or renamed answers ERR.
fn is_denied(reply: &Value) -> bool {
    matches!(reply, Value::ServerError(error) if ["NOPERM", "ERR"].contains(&error.code()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_size_of_a_full_server_is_its_limit_until_it_is_exceeded_or_old() {
        let (cache, now) = (StatusCache::default(), Instant::now());
        let limit = |used, is_full, at| cache.infer_limit(used, is_full, at).map(|memory| memory.limit);
        assert_eq!([limit(50, false, now), limit(100, true, now), limit(80, false, now)], [None, Some(100), Some(100)]);
        assert_eq!(limit(101, false, now), None);
        assert_eq!([limit(200, true, now), limit(150, false, now + FULL_SIZE_TTL)], [Some(200), None]);
    }
}
