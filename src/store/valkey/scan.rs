//! Finding the feeds by the servers' own keys, without the list of feeds.

use futures_util::future::join_all;
use redis::Value;
use tokio::time::Instant;

use super::client::{ValkeyClient, parse};
use super::script::{Call, LOG, log_pattern};
use crate::core::digest::Digest;
use crate::core::policy::key::{Key, SiteId};
use crate::store::KeyPage;
use crate::store::backend::Fault;

impl ValkeyClient {
    /// `from` has, each after a space, a primary's place, its address, and its cursor.
    pub(super) async fn scan(
        &self,
        site: Option<SiteId>,
        from: Option<&str>,
        limit: usize,
        deadline: Instant,
    ) -> Result<KeyPage, Fault> {
        let primaries = self.topology.primaries()?;
        let mut parts = from.unwrap_or_default().split_whitespace();
        let position: usize = parts.next().and_then(|position| position.parse().ok()).unwrap_or(0);
        let Some(node) = primaries.get(position) else { return Ok(KeyPage::default()) };
        // After a failover the cursor means nothing, and this primary's keys are gone through again.
        let cursor = parts.next().filter(|address| *address == node.address.to_string()).and(parts.next());
        let mut scan = redis::cmd("SCAN");
        // A feed has two keys.
        let count = limit.clamp(1, 1000) * 2;
        scan.arg(cursor.unwrap_or("0")).arg("MATCH").arg(log_pattern(site)).arg("COUNT").arg(count);
        let (cursor, logs): (u64, Vec<Vec<u8>>) = node.query(scan, deadline).await?;

        let mut keys = Vec::new();
        if !logs.is_empty() {
            let mut commands = redis::pipe();
            for log in &logs {
                commands.cmd("HGET").arg(log).arg("key");
            }
            for (log, reply) in logs.iter().zip(node.send(&commands, deadline).await?) {
                let key: Option<String> = match reply {
                    Value::ServerError(error) if ["ASK", "MOVED"].contains(&error.code()) => {
                        let call = Call::log("key", &String::from_utf8_lossy(log));
                        self.call::<(_,)>(call.on(LOG, ("read", "HGET", LOG, "key"))).await?.0
                    }
                    reply => parse(reply)?,
                };
                keys.extend(key.as_deref().map(Key::from_stored));
            }
        }
        let next = match cursor {
            0 => (position + 1 < primaries.len()).then(|| format!(" {}", position + 1)),
            cursor => Some(format!(" {position} {} {cursor}", node.address)),
        };
        Ok(KeyPage { keys, next })
    }

    /// Gives a hash of the slots that each primary says it has, or `None` while one is moving. A scan can miss a feed
    /// that moves, so it is complete only if this is the same before and after.
    pub(super) async fn slot_layout(&self) -> Result<Option<u64>, Fault> {
        if !self.topology.is_cluster() {
            return Ok(Some(0));
        }
        let (primaries, deadline) = (self.topology.primaries()?, self.deadline());
        let nodes = redis::cmd("CLUSTER").arg("NODES").clone();
        let mut layout = String::new();
        for reply in join_all(primaries.iter().map(|node| node.query::<String>(nodes.clone(), deadline))).await {
            let Ok(reply) = reply else { return Ok(None) };
            let own = reply.lines().find(|line| line.contains("myself")).unwrap_or_default();
            // The slots follow eight other fields, and one that is moving is in brackets.
            layout.extend([own.splitn(9, ' ').nth(8).unwrap_or_default(), "\n"]);
        }
        Ok((!layout.contains('[')).then(|| Digest::of(layout.as_bytes()).short()))
    }
}
