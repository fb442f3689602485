//! Accepting connections on a port, and draining them at shutdown.

use std::io::ErrorKind::{ConnectionAborted, ConnectionReset};
use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::tcp::{LazyStream, Listener};
use super::{ServerState, log_panic};

/// When we are out of file descriptors, only time helps.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// Spreads connections over the `runtimes` round-robin. Each takes one of the `sockets`, and while there is none they
/// wait in the listen backlog.
pub async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    sockets: Arc<Semaphore>,
    state: Arc<ServerState>,
    mut stopping: watch::Receiver<()>,
    runtimes: Vec<Handle>,
    serve: impl Fn(LazyStream, IpAddr) -> F,
) {
    let listener = match Listener::new(listener) {
        Ok(listener) => listener,
        Err(error) => return tracing::error!("cannot take connections: {error}"),
    };
    let mut connections = JoinSet::new();
    let accepting = async {
        for runtime in runtimes.iter().cycle() {
            while connections.try_join_next().is_some() {}
            let Ok(socket) = Arc::clone(&sockets).acquire_owned().await else { return };
            match listener.accept().await {
                Ok((stream, peer)) => {
                    let connection = log_panic("a connection", serve(stream, peer)).map(move |()| drop(socket));
                    connections.spawn_on(connection, runtime);
                }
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
    drop(listener);
    state.limiter.close();
    let drain = state.app.config().drain;
    if timeout(drain, async { while connections.join_next().await.is_some() {} }).await.is_err() {
        tracing::warn!("closing {} connections that did not finish within {drain:?}", connections.len());
        connections.shutdown().await;
    }
}
