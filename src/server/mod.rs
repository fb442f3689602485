//! The listener, the background loop, and an orderly end to both.

mod connection;
mod socket;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::{oneshot, watch};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{sleep, timeout};

use crate::clock::Clock;
use crate::config::Config;
use crate::proxy::{Proxy, SetupError};
use crate::time::SECOND;

const BACKLOG: u32 = 4096;
/// How long answers under way get to finish when we stop.
const DRAIN: Duration = Duration::from_secs(10);
/// When we are out of file descriptors, only time helps.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
}

/// A proxy that is serving. Dropping it stops it too, without waiting.
pub struct Running {
    address: SocketAddr,
    proxy: Arc<Proxy>,
    stop: oneshot::Sender<()>,
    accepting: JoinHandle<()>,
    background: JoinSet<()>,
}

/// Binds last, so that a proxy that can't start has never taken a connection.
pub async fn start(config: Config, clock: Clock) -> Result<Running, StartError> {
    let (address, reader_timeout) = (config.listen, config.reader_timeout);
    let proxy = Proxy::new(config, clock.clone()).await?;
    let (listener, address) = match listen(address) {
        Ok(bound) => bound,
        Err(cause) => {
            proxy.close().await;
            return Err(StartError::Listen { address, cause });
        }
    };
    let (stop, stopped) = oneshot::channel();
    let accepting = tokio::spawn(accept(listener, proxy.clone(), reader_timeout, stopped));
    let mut background = JoinSet::new();
    // Whoever moves a manual clock also says when it is time for a turn.
    if matches!(clock, Clock::System) {
        background.spawn(take_turns(proxy.clone()));
    }
    Ok(Running { address, proxy, stop, accepting, background })
}

impl Running {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Stops accepting, lets answers under way finish for a while, and closes the store.
    pub async fn stop(mut self) {
        drop(self.stop);
        if let Err(error) = self.accepting.await {
            tracing::error!("the listener failed: {error}");
        }
        self.background.shutdown().await;
        self.proxy.close().await;
    }

    pub async fn background_turn(&self) {
        self.proxy.background_turn().await;
    }

    pub async fn settle(&self) {
        self.proxy.settle().await;
    }
}

fn listen(address: SocketAddr) -> io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // For a restart on the same port. On Windows it would let two servers share one.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    let bound = socket.local_addr()?;
    Ok((socket.listen(BACKLOG)?, bound))
}

async fn accept(listener: TcpListener, proxy: Arc<Proxy>, reader_timeout: Duration, mut stop: oneshot::Receiver<()>) {
    let (serving, stopping) = watch::channel(());
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            _ = &mut stop => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((stream, peer)) => {
                    let peer = peer.ip().to_canonical();
                    connections.spawn(connection::serve(stream, peer, proxy.clone(), reader_timeout, stopping.clone()));
                }
                Err(error) => recover(&error).await,
            },
        }
    }
    drop((listener, serving));
    if timeout(DRAIN, async { while connections.join_next().await.is_some() {} }).await.is_err() {
        tracing::warn!("closing {} connections that did not finish within {DRAIN:?}", connections.len());
        connections.shutdown().await;
    }
}

async fn recover(error: &io::Error) {
    // A client that gave up while in the queue says nothing about the next one.
    if !matches!(error.kind(), io::ErrorKind::ConnectionAborted | io::ErrorKind::ConnectionReset) {
        tracing::error!("cannot accept a connection: {error}");
        sleep(ACCEPT_PAUSE).await;
    }
}

/// A turn doesn't wait for the one before, in which a fetch may hang.
async fn take_turns(proxy: Arc<Proxy>) {
    let mut turns = JoinSet::new();
    loop {
        sleep(SECOND).await;
        while turns.try_join_next().is_some() {}
        let proxy = Arc::clone(&proxy);
        turns.spawn(async move { proxy.background_turn().await });
    }
}
