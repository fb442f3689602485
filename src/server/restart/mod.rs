//! Restarting without closing a port: a new process takes the listening sockets from the old one, as HAProxy and
//! pingora do. The two then share each socket's queue, so no connection is refused or reset. With `SO_REUSEPORT`,
//! each would have a queue of its own, and the old one's would be reset.
//!
//! For each of its port numbers, a server listens on an abstract Unix socket, which like the port belongs to the
//! network namespace and ends with the process. The name ends at random, so that nobody can occupy it, and is looked
//! up in `/proc`. Both ends talk only to their own user.
//!
//! 1. The new process sends a [`Request`].
//! 2. The old one sends a [`Reply::Socket`] for each socket, and [`Reply::End`]. It goes on serving.
//! 3. The new one starts to serve, and sends [`READY`]. The old one stops accepting, and drains.
//!
//! If the connection ends before that, the old one carries on. The two may be different releases, so the messages
//! may only gain optional members.

mod offer;
mod take;

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

pub use offer::PortOffer;
use serde::{Deserialize, Serialize};
pub use take::take_ports;
use tokio_seqpacket::UnixSeqpacket;

const READY: &[u8] = b"ready";
const MAX_MESSAGE: usize = 64 << 10;
/// How long the other process may take to speak.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Every user from outside a user namespace appears as this one.
const OVERFLOW_UID: u32 = 65534;

/// What tells a restart from an unrelated proxy that was given the same port.
pub struct Service {
    /// The configuration file, or the store if there is none.
    pub file: PathBuf,
    /// The options that make another service of the same file.
    pub options: String,
    /// Whether systemd, or the like, has started this process and follows it.
    pub is_managed: bool,
}

impl Service {
    /// Both processes look at the file at the moment of the restart, so it may have been replaced, or be reached by
    /// another path.
    fn identity(&self) -> Option<String> {
        let file = self.file.metadata().ok()?;
        Some(format!("{}:{} {}", file.dev(), file.ino(), self.options))
    }
}

#[derive(Serialize, Deserialize)]
struct Request {
    identity: Option<String>,
    is_managed: bool,
    /// The addresses that it wants, each of one family.
    addresses: Vec<SocketAddr>,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    /// A listening socket comes with this message.
    Socket,
    /// If no socket came before this, none of the addresses is the sender's.
    End,
    Refused {
        address: SocketAddr,
        reason: String,
    },
}

/// The start of the names of the Unix sockets for a port.
fn name_prefix(port: u16) -> String {
    format!("deltafeed/{port}/")
}

fn is_own_user(peer: &UnixSeqpacket) -> bool {
    let uid = rustix::process::geteuid().as_raw();
    let maps_all_users = || {
        let map = std::fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
        map.split_whitespace().eq(["0", "0", "4294967295"])
    };
    peer.peer_cred().is_ok_and(|peer| peer.uid() == uid) && (uid != OVERFLOW_UID || maps_all_users())
}

/// A process in another container has no id here.
fn process_name(peer: &UnixSeqpacket) -> String {
    let pid = peer.peer_cred().ok().and_then(|peer| peer.pid());
    pid.map_or_else(|| "a process in another container".to_owned(), |pid| format!("process {pid}"))
}
