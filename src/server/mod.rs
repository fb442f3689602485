//! The listeners, the background loop, and an orderly end to all.

mod admin;
mod connection;
mod meter;
mod socket;

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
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
    admin_address: Option<SocketAddr>,
    proxy: Arc<Proxy>,
    /// Closing it stops the listeners and their connections.
    serving: watch::Sender<()>,
    accepting: Vec<JoinHandle<()>>,
    background: JoinSet<()>,
}

/// Binds last, and both ports or neither, so that a proxy that can't start has never taken a connection.
pub async fn start(config: Config, clock: Clock) -> Result<Running, StartError> {
    let (address, admin_address, reader_timeout) = (config.listen, config.admin.listen, config.reader_timeout);
    let proxy = Proxy::new(config, clock.clone()).await?;
    let bound = listen(address).and_then(|main| Ok((main, admin_address.map(listen).transpose()?)));
    let ((listener, address), admin) = match bound {
        Ok(bound) => bound,
        Err(error) => {
            proxy.close().await;
            return Err(error);
        }
    };
    let (serving, stopping) = watch::channel(());
    let shared = proxy.clone();
    let serve_reader =
        move |stream, peer, stopping| connection::serve(stream, peer, shared.clone(), reader_timeout, stopping);
    let mut accepting = vec![tokio::spawn(accept(listener, usize::MAX, stopping.clone(), serve_reader))];
    let admin_address = admin.map(|(listener, address)| {
        let shared = proxy.clone();
        let serve_operator = move |stream, _, stopping| admin::serve(stream, shared.clone(), stopping);
        accepting.push(tokio::spawn(accept(listener, admin::MOST_CONNECTIONS, stopping, serve_operator)));
        address
    });
    let mut background = JoinSet::new();
    // Whoever moves a manual clock also says when it is time for a turn.
    if matches!(clock, Clock::System) {
        background.spawn(take_turns(proxy.clone()));
    }
    Ok(Running { address, admin_address, proxy, serving, accepting, background })
}

impl Running {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn admin_address(&self) -> Option<SocketAddr> {
        self.admin_address
    }

    /// Stops accepting, lets answers under way finish for a while, and closes the store.
    pub async fn stop(mut self) {
        drop(self.serving);
        for listener in self.accepting {
            if let Err(error) = listener.await {
                tracing::error!("a listener failed: {error}");
            }
        }
        self.background.shutdown().await;
        self.proxy.close().await;
    }

    /// With an error, the configuration in force stays.
    pub async fn reload(&self, mut config: Config) -> Result<(), StartError> {
        let fixed = config.keep_fixed(&self.proxy.config());
        self.proxy.reload(config).await?;
        if !fixed.is_empty() {
            tracing::warn!("these take a restart, and stay as they were: {}", fixed.join(", "));
        }
        Ok(())
    }

    pub async fn reopen_log(&self) {
        self.proxy.reopen_log().await;
    }

    pub async fn background_turn(&self) {
        self.proxy.background_turn().await;
    }

    pub async fn settle(&self) {
        self.proxy.settle().await;
    }
}

fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr), StartError> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        // For a restart on the same port. On Windows it would let two servers share one.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        let bound = socket.local_addr()?;
        Ok((socket.listen(BACKLOG)?, bound))
    };
    bind().map_err(|cause| StartError::Listen { address, cause })
}

/// Past `most` connections, more wait in the system's queue.
async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    most: usize,
    mut stopping: watch::Receiver<()>,
    serve: impl Fn(TcpStream, IpAddr, watch::Receiver<()>) -> F,
) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            _ = stopping.changed() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < most => match accepted {
                Ok((stream, peer)) => {
                    connections.spawn(serve(stream, peer.ip().to_canonical(), stopping.clone()));
                }
                Err(error) => recover(&error).await,
            },
        }
    }
    drop(listener);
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
