//! Accepting connections on a port, and draining them at shutdown.

use std::io::ErrorKind::{ConnectionAborted, ConnectionReset};
use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::limiter::Generation;
use super::ports::BACKLOG;
use super::tcp::{LazyStream, Listener};
use super::{ServerState, log_panic};

/// When we are out of file descriptors, only time helps.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

pub struct Acceptor {
    pub listener: TcpListener,
    /// Each connection takes one of these, and while there is none they wait in the listen backlog.
    pub sockets: Arc<Semaphore>,
    /// Connections are spread over these round-robin.
    pub runtimes: Vec<Handle>,
    pub generation: Generation,
    /// At a stop, this has the time for which connections may drain. By default that is `drain`.
    pub stopping: watch::Receiver<Option<Duration>>,
}

pub async fn accept<F: Future<Output = ()> + Send + 'static>(
    Acceptor { listener, sockets, runtimes, generation, mut stopping }: Acceptor,
    state: Arc<ServerState>,
    serve: impl Fn(LazyStream, IpAddr) -> F,
) {
    let listener = match Listener::new(listener) {
        Ok(listener) => listener,
        Err(error) => return tracing::error!("cannot take connections: {error}"),
    };
    let mut connections = JoinSet::new();
    let connection = move |(stream, peer): (LazyStream, IpAddr), socket: OwnedSemaphorePermit| {
        log_panic("a connection", serve(stream, peer)).map(move |()| drop(socket))
    };
    let accepting = async {
        for runtime in runtimes.iter().cycle() {
            while connections.try_join_next().is_some() {}
            let Ok(socket) = Arc::clone(&sockets).acquire_owned().await else { return };
            match listener.accept().await {
                Ok(accepted) => drop(connections.spawn_on(connection(accepted, socket), runtime)),
                // A client that gave up while in the backlog says nothing about the next one.
                Err(error) if matches!(error.kind(), ConnectionAborted | ConnectionReset) => {}
                Err(error) => {
                    tracing::error!("cannot accept a connection: {error}");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    };
    tokio::select! {
        biased;
        _ = stopping.changed() => {}
        () = accepting => {}
    }
    // Closing a port resets the connections in its backlog.
    for runtime in runtimes.iter().cycle().take(BACKLOG as usize) {
        let Ok(socket) = Arc::clone(&sockets).try_acquire_owned() else { break };
        let Ok(accepted) = listener.try_accept() else { break };
        connections.spawn_on(connection(accepted, socket), runtime);
    }
    drop(listener);
    state.limiter.close(generation);
    let whole = state.app.config().drain;
    let drain = stopping.borrow().unwrap_or(whole);
    if timeout(drain, async { while connections.join_next().await.is_some() {} }).await.is_err() {
        tracing::warn!("closing {} connections that did not finish within {whole:?}", connections.len());
        connections.shutdown().await;
    }
}
