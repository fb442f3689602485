//! The server owns the listening ports, readers' connections (TCP, TLS, HTTP/1 and HTTP/2), the background loop and
//! graceful shutdown. It hands each request to the proxy.

mod abort;
mod accept;
mod admin;
mod background;
mod coalesce;
mod connection;
mod exchange;
mod fair_share;
mod http1;
mod http2;
mod idle;
mod limiter;
mod listeners;
mod meter;
mod ports;
mod proxy_protocol;
pub mod restart;
mod socket;
mod state;
mod stop;
mod streams;
pub mod system;
mod tcp;

use std::io;
use std::net::SocketAddr;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::admin::ListenUrl;
use crate::app::{App, SetupError};
use crate::config::Config;
use crate::net::open_files::FileShares;
use crate::net::tls::{self, CertificateError, Certificates};
use crate::runtime::clock::Clock;
use crate::runtime::task::TaskError;
use crate::runtime::threads::{self, ConnectionThreads};
use limiter::Generation;
use listeners::{Accepting, Listeners};
pub use ports::{Inherited, Role};
use state::{Https, ServerState};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Setup(#[from] SetupError),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot listen on {address}: it is already in use by another deltafeed ({holder}), {reason}")]
    Held { address: SocketAddr, holder: String, reason: String },
    #[error("cannot take connections: {0}")]
    Accept(io::Error),
    #[error(transparent)]
    Certificate(#[from] CertificateError),
    #[error("cannot use a socket that was handed over: {0}")]
    Inherited(io::Error),
    #[error("a socket at {0} was handed over, but no `listen` in the configuration has that address")]
    Unmatched(SocketAddr),
    #[error("cannot start threads: {0}")]
    Threads(io::Error),
}

/// How a server uses threads and time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Connections have threads of their own, and the background loop ticks at each second of the clock.
    Live,
    /// Connections have threads of their own, but the loop ticks only at [`Running::tick`].
    #[cfg(feature = "internals")]
    Stepped,
    /// The loop ticks only on request, and everything runs on the caller's runtime, without `TCP_DEFER_ACCEPT`.
    Replay,
}

/// A proxy that is serving. Dropping it stops it too, without waiting.
pub struct Running {
    address: SocketAddr,
    state: Arc<ServerState>,
    listeners: Listeners,
    accepting: Accepting,
    /// The connections from before [`Running::linger`], and when that began.
    draining: Option<(Accepting, Instant)>,
    background: JoinSet<()>,
    tick_requests: mpsc::UnboundedSender<background::TickRequest>,
    /// Dropping this ends the threads.
    #[cfg_attr(not(feature = "internals"), expect(dead_code, reason = "only tests read it"))]
    pub threads: ConnectionThreads,
}

/// Starts a live server on the system's clock, or one for a replay on a manual clock.
pub async fn start(config: Config, clock: Clock) -> Result<Running, StartError> {
    let mode = if matches!(clock, Clock::System) { Mode::Live } else { Mode::Replay };
    start_as(mode, config, clock, Vec::new()).await
}

/// Binds last, and all ports or none, so that a proxy that can't start has never accepted a connection.
pub async fn start_as(
    mode: Mode,
    config: Config,
    clock: Clock,
    sockets: Vec<Inherited>,
) -> Result<Running, StartError> {
    let sources = config.tls.as_ref().map(tls::check).transpose()?;
    let certificates = sources.map(|sources| Certificates::new(sources, clock.clone()));
    let certificates = certificates.transpose().map_err(SetupError::from)?;
    let listen = config.listen[0];
    let count = if mode == Mode::Replay { 0 } else { config.threads.unwrap_or((threads::cores() - 1).max(1)) };
    let threads = ConnectionThreads::start(count).map_err(StartError::Threads)?;
    let app = App::new(config, clock.clone()).await?;
    let ports = match ports::open(&app.config(), sockets) {
        Ok(ports) => ports,
        Err(error) => {
            app.close().await;
            return Err(error);
        }
    };
    let address_of = |role| ports.iter().find(|port| port.role == role).map(|port| port.address);
    let (address, tls_address) = (address_of(Role::Plain).unwrap_or(listen), address_of(Role::Secure));
    let https =
        certificates.zip(tls_address).map(|(certificates, address)| Https { certificates, port: address.port() });
    let shares = FileShares::of_this_process();
    let public = ports.iter().filter(|port| port.role != Role::Admin);
    let listening =
        public.map(|port| ListenUrl { is_secure: port.role == Role::Secure, address: port.address }).collect();
    let (limiter, phase) = <_>::default();
    let state = Arc::new(ServerState { app, clock, limiter, phase, capacity: shares.connections, https, listening });
    #[cfg(target_os = "linux")]
    for port in ports.iter().filter(|port| port.role != Role::Admin && mode != Mode::Replay) {
        system::defer_accept(&port.listener);
    }
    let listeners = Listeners::new(ports, threads.runtimes.clone(), shares.accepted);
    let accepting = listeners.start(&state, Generation::Usual).map_err(StartError::Accept)?;
    let (mut background, (tick_requests, requested)) = (JoinSet::new(), mpsc::unbounded_channel());
    background.spawn(background::run(Arc::clone(&state), mode, requested));
    Ok(Running { address, state, listeners, accepting, draining: None, background, tick_requests, threads })
}

impl Running {
    pub fn addresses(&self, role: Role) -> impl Iterator<Item = SocketAddr> {
        self.listeners.ports.iter().filter(move |port| port.role == role).map(|port| port.address)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn admin_address(&self) -> Option<SocketAddr> {
        self.addresses(Role::Admin).next()
    }

    /// After an error, the old configuration stays in force.
    pub async fn reload(&self, mut config: Config) -> Result<(), StartError> {
        let fixed = config.keep_fixed(&self.state.app.config());
        let tls = self.state.https.as_ref().zip(config.tls.as_ref());
        let sources = tls.map(|(https, tls)| https.certificates.check(tls)).transpose()?;
        self.state.app.reload(config).await?;
        if let Some((https, sources)) = self.state.https.as_ref().zip(sources) {
            https.certificates.replace(sources);
        }
        if !fixed.is_empty() {
            tracing::warn!("these take a restart, and stay as they were: {}", fixed.join(", "));
        }
        Ok(())
    }

    /// Keeps the result of a reload for the dashboard and the metrics.
    pub fn note_reload(&self, error: Option<String>) {
        self.state.app.note_reload(error);
    }

    pub async fn reopen_log(&self) {
        self.state.app.reopen_log().await;
    }

    /// Has the background loop tick once. It fails if the tick panicked.
    pub async fn tick(&self) -> Result<(), TaskError> {
        let (request, ended) = oneshot::channel();
        self.tick_requests.send(request).or(Err(TaskError::Cancelled))?;
        ended.await.or(Err(TaskError::Panicked("in a background tick".to_owned())))
    }

    pub async fn settle(&self) {
        self.state.app.settle().await;
    }
}

/// This is no `async fn`, which would store `task` twice and so double the size of each connection's task.
fn log_panic(name: &'static str, task: impl Future<Output = ()>) -> impl Future<Output = ()> {
    AssertUnwindSafe(task).catch_unwind().map(move |end| end.unwrap_or_else(|_| tracing::error!("{name} panicked")))
}
