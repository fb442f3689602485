//! The new process's part in a restart: it finds the old one, and asks for its sockets.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_seqpacket::UnixSeqpacket;
use tokio_seqpacket::ancillary::OwnedAncillaryMessage;

use super::{MAX_MESSAGE, READY, Reply, Request, Service, TIMEOUT, is_own_user, name_prefix, process_name};
use crate::config::Config;
use crate::server::{Inherited, Running, StartError, ports};

/// `TCP_DEFER_ACCEPT` keeps a connection out of its socket's queue for up to a second, and closing would reset it.
const DEFERRAL: Duration = Duration::from_millis(1500);

/// The processes whose sockets we have. They carry on if this is dropped.
#[derive(Default)]
pub struct Predecessors {
    processes: Vec<UnixSeqpacket>,
    addresses: Vec<SocketAddr>,
}

impl Predecessors {
    pub fn is_empty(&self) -> bool {
        self.processes.is_empty()
    }

    /// Tells them that we are serving. Where we have bound a socket in place of theirs, that has to empty first.
    pub async fn relieve(self, server: &Running) {
        let ours = || server.listeners.ports.iter().map(|port| port.address);
        let is_replaced =
            |old: &SocketAddr| ours().all(|new| new != *old) && ours().any(|new| new.port() == old.port());
        if self.addresses.iter().any(is_replaced) {
            sleep(DEFERRAL).await;
        }
        for predecessor in self.processes {
            tracing::info!("took the ports over from {}", process_name(&predecessor));
            // One that was stopping may be gone by now.
            predecessor.send(READY).await.ok();
        }
    }
}

/// Gets the sockets of any process that has one of the configured addresses. It fails if one refuses.
pub async fn take_ports(config: &Config, service: &Service) -> Result<(Predecessors, Vec<Inherited>), StartError> {
    let addresses: Vec<_> = ports::wanted(config).flat_map(|(_, listen)| listen.by_family()).collect();
    let names = offers(&addresses);
    let request = Request { identity: service.identity(), is_managed: service.is_managed, addresses };
    let (mut predecessors, mut sockets, mut asked) = (Predecessors::default(), Vec::new(), HashSet::new());
    for name in &names {
        let Ok(Ok(peer)) = timeout(TIMEOUT, UnixSeqpacket::connect(format!("\0{name}"))).await else { continue };
        // All names of one process end alike.
        if !is_own_user(&peer) || !asked.insert(name.rsplit('/').next()) {
            continue;
        }
        match timeout(TIMEOUT, ask(&peer, &request)).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(Ok(taken)) if taken.is_empty() => {}
            Ok(Ok(taken)) => {
                predecessors.addresses.extend(taken.iter().filter_map(|socket| socket.local_addr().ok()));
                sockets.extend(taken.into_iter().map(Inherited::Taken));
                predecessors.processes.push(peer);
            }
            Ok(Err(refusal)) => return Err(refusal),
            // It may just have ended. If not, binding fails.
            Err(error) => tracing::warn!("cannot get the ports from {}: {error}", process_name(&peer)),
        }
    }
    Ok((predecessors, sockets))
}

/// The names of the Unix sockets at which these addresses' ports are on offer.
fn offers(addresses: &[SocketAddr]) -> BTreeSet<String> {
    let prefixes: HashSet<_> = addresses.iter().map(|address| name_prefix(address.port())).collect();
    let table = std::fs::read("/proc/self/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let names = table.lines().filter_map(|line| Some(line.split_once(" @")?.1));
    names.filter(|name| prefixes.iter().any(|prefix| name.starts_with(prefix))).map(str::to_owned).collect()
}

async fn ask(peer: &UnixSeqpacket, request: &Request) -> io::Result<Result<Vec<TcpListener>, StartError>> {
    peer.send(&serde_json::to_vec(request)?).await?;
    let (mut sockets, mut text, mut room) = (Vec::new(), vec![0; MAX_MESSAGE], [0; 64]);
    loop {
        let (message, ancillary) = peer.recv_with_ancillary(&mut text, &mut room).await?;
        if message.bytes_read() == 0 || message.ancillary_truncated() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        for attached in ancillary.into_messages() {
            if let OwnedAncillaryMessage::FileDescriptors(descriptors) = attached {
                sockets.extend(descriptors.map(TcpListener::from));
            }
        }
        match serde_json::from_slice(&text[..message.bytes_read()])? {
            Reply::Socket => {}
            Reply::End => return Ok(Ok(sockets)),
            Reply::Refused { address, reason } => {
                return Ok(Err(StartError::Held { address, holder: process_name(peer), reason }));
            }
        }
    }
}
