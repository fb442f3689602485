//! The old process's part in a restart: it gives its sockets to a successor, and waits until that is serving.

use std::collections::BTreeSet;
use std::future::{pending, poll_fn};
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_seqpacket::ancillary::AncillaryMessageWriter;
use tokio_seqpacket::{UnixSeqpacket, UnixSeqpacketListener};

use super::{MAX_MESSAGE, READY, Reply, Request, Service, TIMEOUT, is_own_user, name_prefix, process_name};
use crate::config::overlap;
use crate::server::accept::ACCEPT_PAUSE;
use crate::server::ports::Port;
use crate::server::{Running, ServerState};

/// A successor waits this long for our statistics to be saved. What is left is saved later.
const FLUSH_WAIT: Duration = Duration::from_secs(2);

/// Offers a server's ports to a new process, in the background.
pub struct PortOffer {
    /// Its one task names the successor, if there is one.
    task: JoinSet<Option<String>>,
    withdrawal: Arc<Notify>,
}

struct Holder {
    ports: Arc<[Port]>,
    state: Arc<ServerState>,
    service: Service,
}

impl PortOffer {
    pub fn open(server: &Running, service: Service) -> Self {
        let holder = Holder { ports: Arc::clone(&server.listeners.ports), state: Arc::clone(&server.state), service };
        let (mut task, withdrawal) = (JoinSet::new(), Arc::new(Notify::new()));
        match listen(&holder.ports) {
            Ok(listeners) => drop(task.spawn(holder.await_successor(listeners, Arc::clone(&withdrawal)))),
            Err(error) => tracing::warn!("a new process will not be able to take the ports over: {error}"),
        }
        Self { task, withdrawal }
    }

    /// Returns when a successor is serving, and names it.
    pub async fn taken(&mut self) -> String {
        match self.task.join_next().await {
            Some(Ok(Some(successor))) => successor,
            _ => pending().await,
        }
    }

    /// Waits for a successor that is starting, and names it. The ports cannot be closed before this has returned.
    pub async fn withdraw(mut self) -> Option<String> {
        self.withdrawal.notify_one();
        let ended = timeout(TIMEOUT, self.task.join_next()).await;
        self.task.shutdown().await;
        ended.ok()??.ok()?
    }
}

fn listen(ports: &[Port]) -> io::Result<Vec<UnixSeqpacketListener>> {
    let random = getrandom::u64().map_err(|error| io::Error::other(error.to_string()))?;
    let prefixes: BTreeSet<_> = ports.iter().map(|port| name_prefix(port.address.port())).collect();
    prefixes.iter().map(|prefix| UnixSeqpacketListener::bind(format!("\0{prefix}{random:016x}"))).collect()
}

async fn accept(listeners: &mut [UnixSeqpacketListener]) -> io::Result<UnixSeqpacket> {
    poll_fn(|cx| listeners.iter_mut().map(|it| it.poll_accept(cx)).find(Poll::is_ready).unwrap_or(Poll::Pending)).await
}

/// Whether the successor says that it is serving, as opposed to ending.
async fn is_ready(successor: Option<&UnixSeqpacket>) -> bool {
    let Some(successor) = successor else { return pending().await };
    let mut text = [0; READY.len()];
    successor.recv(&mut text).await.is_ok() && text == READY
}

impl Holder {
    async fn await_successor(
        self,
        mut listeners: Vec<UnixSeqpacketListener>,
        withdrawal: Arc<Notify>,
    ) -> Option<String> {
        let mut starting = None;
        loop {
            tokio::select! {
                biased;
                is_ready = is_ready(starting.as_ref()) => {
                    let successor = starting.take().as_ref().map(process_name).unwrap_or_default();
                    if is_ready {
                        return Some(successor);
                    }
                    tracing::warn!("{successor} did not start, so the ports stay with this one");
                }
                peer = accept(&mut listeners) => match peer {
                    Ok(peer) if is_own_user(&peer) => {
                        if let Ok(Ok(true)) = timeout(TIMEOUT, self.answer(&peer, starting.as_ref())).await {
                            starting = Some(peer);
                        }
                    }
                    Ok(_) => {}
                    Err(_) => sleep(ACCEPT_PAUSE).await,
                },
                () = withdrawal.notified(), if starting.is_none() => return None,
            }
        }
    }

    /// Returns whether the peer has got the sockets. `starting` is another process that has them already.
    async fn answer(&self, peer: &UnixSeqpacket, starting: Option<&UnixSeqpacket>) -> io::Result<bool> {
        let mut text = vec![0; MAX_MESSAGE];
        let length = peer.recv(&mut text).await?.bytes_read();
        let request: Request = serde_json::from_slice(&text[..length])?;
        let is_ours = |wanted| self.ports.iter().flat_map(Port::by_family).any(|ours| overlap(ours, wanted));
        let Some(&address) = request.addresses.iter().find(|&&wanted| is_ours(wanted)) else {
            return peer.send(&serde_json::to_vec(&Reply::End)?).await.map(|_| false);
        };
        if let Some(reason) = self.refusal(&request, peer, starting) {
            return peer.send(&serde_json::to_vec(&Reply::Refused { address, reason })?).await.map(|_| false);
        }
        timeout(FLUSH_WAIT, self.state.flush()).await.ok();
        for port in self.ports.iter() {
            let mut room = [0; 64];
            let mut ancillary = AncillaryMessageWriter::new(&mut room);
            ancillary.add_fds([port.listener.as_fd()]).map_err(io::Error::other)?;
            peer.send_with_ancillary(&serde_json::to_vec(&Reply::Socket)?, &mut ancillary).await?;
        }
        peer.send(&serde_json::to_vec(&Reply::End)?).await.map(|_| true)
    }

    /// Completes the sentence "the address is in use by deltafeed, …".
    fn refusal(&self, request: &Request, peer: &UnixSeqpacket, starting: Option<&UnixSeqpacket>) -> Option<String> {
        let Service { file, options, is_managed } = &self.service;
        if let Some(starting) = starting {
            return Some(format!("from which {} is taking over", process_name(starting)));
        }
        if std::process::id() == 1 && peer.peer_cred().is_ok_and(|peer| peer.pid().is_some()) {
            return Some("with which this container would end\nhelp: restart the container instead".to_owned());
        }
        // A server that is stopping is about to leave its ports to anyone.
        if self.state.limiter.is_closing() {
            return None;
        }
        if request.identity.is_none() || request.identity != self.service.identity() {
            let file = std::path::absolute(file).unwrap_or_else(|_| file.clone());
            return Some(format!(
                "which was started with {}{options}\nhelp: choose another address, or stop that process first",
                file.display()
            ));
        }
        let help = "which a service manager runs\nhelp: restart it there, as with `systemctl restart deltafeed`";
        (*is_managed && !request.is_managed).then(|| help.to_owned())
    }
}
