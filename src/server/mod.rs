//! The listeners, the background loop, and an orderly end to all.

mod accept;
mod admin;
mod balancer;
mod connection;
mod crowd;
mod front;
mod http1;
mod http2;
mod idle;
mod meter;
mod ports;
mod socket;
mod streams;
pub mod system;
mod wire;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::sleep;

use crate::config::Config;
use crate::core::time::SECOND;
use crate::net::tls::{self, CertificateError, Certificates};
use crate::proxy::{Peer, Proxy, SetupError};
use crate::runtime::clock::Clock;
use crate::runtime::threads::{self, Threads};
use accept::accept;
use crowd::Crowd;
use front::{Front, Https};
use ports::{Port, Role};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    #[error("cannot use a socket that was handed over: {0}")]
    Handed(io::Error),
    #[error("a socket at {0} was handed over, but no `listen` in the configuration has that address")]
    Stray(SocketAddr),
    #[error("cannot start threads: {0}")]
    Threads(io::Error),
}

/// A proxy that is serving. Dropping it stops it too, without waiting.
pub struct Running {
    address: SocketAddr,
    tls_address: Option<SocketAddr>,
    admin_address: Option<SocketAddr>,
    proxy: Arc<Proxy>,
    front: Arc<Front>,
    /// Closing it stops the listeners and their connections.
    serving: watch::Sender<()>,
    accepting: Vec<JoinHandle<()>>,
    background: JoinSet<()>,
    _threads: Threads,
}

pub async fn start(config: Config, clock: Clock) -> Result<Running, StartError> {
    start_on(Vec::new(), config, clock).await
}

/// Binds last, and all ports or none, so that a proxy that can't start has never taken a connection.
pub async fn start_on(handed: Vec<std::net::TcpListener>, config: Config, clock: Clock) -> Result<Running, StartError> {
    let sources = config.tls.as_ref().map(tls::check).transpose()?;
    let certificates = sources.map(|sources| Certificates::new(sources, clock.clone()));
    let tls = certificates.as_ref().map(Certificates::server_config).transpose().map_err(SetupError::from)?;
    let listen = config.listen;
    // Whoever moves a manual clock must see all that follows from it happen on its own runtime.
    let count = config.threads.unwrap_or((threads::cores() - 1).max(1));
    let threads =
        Threads::start(if matches!(clock, Clock::System) { count } else { 0 }).map_err(StartError::Threads)?;
    let proxy = Proxy::new(config, clock.clone()).await?;
    let ports = match ports::open(&proxy.config(), handed) {
        Ok(ports) => ports,
        Err(error) => {
            proxy.close().await;
            return Err(error);
        }
    };
    let address_of = |role| ports.iter().find(|port| port.role == role).map(|port| port.address);
    let (address, tls_address, admin_address) =
        (address_of(Role::Plain).unwrap_or(listen), address_of(Role::Secure), address_of(Role::Admin));
    let https = certificates.zip(tls).zip(tls_address).map(|((certificates, tls), address)| Https {
        acceptor: Arc::new(tls).into(),
        certificates,
        port: address.port(),
    });
    let mut background = JoinSet::new();
    let front = Arc::new(Front { proxy, clock, crowd: Crowd::default(), capacity: system::capacity(), https });
    // Whoever moves a manual clock also says when it is time for a turn.
    if matches!(front.clock, Clock::System) {
        background.spawn(take_turns(Arc::clone(&front)));
    }
    let (serving, stopping) = watch::channel(());
    let accepting = ports.into_iter().map(|port| serve_port(port, &front, &stopping, &threads)).collect();
    let proxy = Arc::clone(&front.proxy);
    Ok(Running { address, tls_address, admin_address, proxy, front, serving, accepting, background, _threads: threads })
}

fn serve_port(
    Port { role, listener, .. }: Port,
    front: &Arc<Front>,
    stopping: &watch::Receiver<()>,
    threads: &Threads,
) -> JoinHandle<()> {
    let (shared, front, stopping) = (Arc::clone(front), Arc::clone(front), stopping.clone());
    if role == Role::Admin {
        let ending = stopping.clone();
        let serve = move |stream, _| admin::serve(stream, Arc::clone(&shared.proxy), ending.clone());
        return tokio::spawn(accept(
            listener,
            admin::MOST_CONNECTIONS,
            front,
            stopping,
            vec![Handle::current()],
            serve,
        ));
    }
    #[cfg(target_os = "linux")]
    if matches!(front.clock, Clock::System) {
        system::defer_accept(&listener);
    }
    let secure = role == Role::Secure;
    let serve = move |stream, address| connection::serve(stream, Peer { address, secure }, Arc::clone(&shared));
    threads.runtimes[0].spawn(accept(listener, usize::MAX, front, stopping, threads.runtimes.clone(), serve))
}

impl Running {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn tls_address(&self) -> Option<SocketAddr> {
        self.tls_address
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
        let sources = config.tls.as_ref().map(tls::check).transpose()?;
        self.proxy.reload(config).await?;
        if let Some((https, sources)) = self.front.https.as_ref().zip(sources) {
            https.certificates.replace(sources);
        }
        if !fixed.is_empty() {
            tracing::warn!("these take a restart, and stay as they were: {}", fixed.join(", "));
        }
        Ok(())
    }

    pub async fn reopen_log(&self) {
        self.proxy.reopen_log().await;
    }

    pub async fn background_turn(&self) {
        self.front.turn().await;
    }

    pub async fn settle(&self) {
        self.proxy.settle().await;
    }
}

/// A turn doesn't wait for the one before, in which a fetch may hang.
async fn take_turns(front: Arc<Front>) {
    let mut turns = JoinSet::new();
    loop {
        sleep(SECOND).await;
        while turns.try_join_next().is_some() {}
        let front = Arc::clone(&front);
        turns.spawn(async move { front.turn().await });
    }
}
