//! Getting a call to the server that has its keys, also while a cluster moves their slot.
//!
//! During a move, the old primary serves a command if it has all of its keys, answers ASK if it has none, and TRYAGAIN
//! otherwise. The new one answers TRYAGAIN to a command with several keys unless it has them all. Neither can tell a
//! key that is on the other from one that doesn't exist, and most of our calls name such a key. To wait would then
//! last as long as the move, so the call is reshaped instead.

use std::time::Duration;

use redis::Value;
use tokio::time::Instant;

use super::client::parse;
use super::script::{Call, Declared};
use super::topology::Topology;
use crate::store::backend::Fault;

/// How long a call waits while a feed's two keys are on different primaries, or these disagree about who has the slot.
const MOVE_WAIT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(20);
/// MOVED, ASK, TRYAGAIN and NOSCRIPT can all come once, with nothing to wait for.
const STEPS_BEFORE_PAUSE: usize = 5;

enum Attempt {
    Reply(Value),
    /// The old primary has only some of the keys.
    KeysApart,
    Unsettled,
}

impl Topology {
    pub async fn run(&self, call: &Call, deadline: Instant) -> Result<Value, Fault> {
        let (began, mut deadline) = (Instant::now(), deadline);
        loop {
            match self.attempt(call, deadline).await? {
                Attempt::Reply(reply) => return Ok(reply),
                Attempt::KeysApart if call.has_several_parts() => {
                    return Box::pin(self.run_parts(call, deadline)).await;
                }
                _ if began.elapsed() >= MOVE_WAIT => {
                    return Err(Fault::Unavailable(format!("the cluster's move of slot {} has stalled", call.slot)));
                }
                Attempt::KeysApart | Attempt::Unsettled => {
                    // The deadline is for finding out that a server is dead, and these have just answered.
                    tokio::time::sleep(PAUSE).await;
                    deadline = deadline.max(Instant::now() + self.call_limit);
                }
            }
        }
    }

    async fn run_parts(&self, call: &Call, deadline: Instant) -> Result<Value, Fault> {
        let (mut replies, mut deadline) = (Vec::new(), deadline);
        for part in call.parts() {
            replies.extend(parse::<Vec<Value>>(self.run(&part, deadline).await?)?);
            deadline = Instant::now() + self.call_limit;
        }
        Ok(Value::Array(replies))
    }

    /// Follows redirects from the slot's owner.
    async fn attempt(&self, call: &Call, deadline: Instant) -> Result<Attempt, Fault> {
        let mut node = self.owner(call.slot)?;
        let (mut is_asking, mut with_source, mut declared) = (false, false, Declared::All);
        for _ in 0..=STEPS_BEFORE_PAUSE {
            let mut commands = redis::pipe();
            if is_asking {
                commands.cmd("ASKING");
            }
            let replies = node.send(commands.add_command(call.command(with_source, declared)), deadline).await;
            let error = match replies.inspect_err(|_| self.needs_discovery.notify_one())?.pop() {
                Some(Value::ServerError(error)) => error,
                reply => return Ok(Attempt::Reply(reply.unwrap_or(Value::Nil))),
            };
            let details = error.details().unwrap_or_default();
            match error.code() {
                "NOSCRIPT" => with_source = true,
                // The ASK said that the old primary has none of the keys, and it makes no new ones. So those that are
                // missing here don't exist.
                "TRYAGAIN" if is_asking => declared = Declared::First,
                "TRYAGAIN" => return Ok(Attempt::KeysApart),
                // The script has deleted a key on the old primary, and only the new one can make it anew.
                "ERR" if details.contains("non local key") => return Err(Fault::RowsChanged),
                code @ ("MOVED" | "ASK") => {
                    let target = details.split_once(' ').and_then(|(_, target)| target.rsplit_once(':'));
                    let Some((host, Ok(port))) = target.map(|(host, port)| (host, port.parse())) else { break };
                    (node, is_asking, declared) = (self.named(host, port, &node), code == "ASK", Declared::All);
                    if !is_asking {
                        self.needs_discovery.notify_one();
                    }
                    // A primary that has yet to get its first slot is in no list of slots.
                    if !node.was_probed() {
                        node.connect(deadline).await;
                    }
                }
                code => {
                    if ["READONLY", "CLUSTERDOWN", "MASTERDOWN"].contains(&code) {
                        self.needs_discovery.notify_one();
                    }
                    return parse(Value::ServerError(error)).map(Attempt::Reply);
                }
            }
        }
        Ok(Attempt::Unsettled)
    }
}
