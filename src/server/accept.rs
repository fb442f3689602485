//! Taking connections from a port, and letting them finish when we stop.

use std::io;
use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::front::Front;
use super::wire::{Listener, Wire};

/// When we are out of file descriptors, only time helps.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// Deals connections out to the `runtimes` in turn. Past `most`, more wait in the system's queue.
pub async fn accept<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    most: usize,
    front: Arc<Front>,
    mut stopping: watch::Receiver<()>,
    runtimes: Vec<Handle>,
    serve: impl Fn(Wire, IpAddr) -> F,
) {
    let listener = match Listener::new(listener) {
        Ok(listener) => listener,
        Err(error) => return tracing::error!("cannot take connections: {error}"),
    };
    let mut connections = JoinSet::new();
    let deal = async {
        for runtime in runtimes.iter().cycle() {
            while connections.try_join_next().is_some() {}
            if connections.len() >= most {
                connections.join_next().await;
            }
            match listener.accept().await {
                Ok((wire, peer)) => drop(connections.spawn_on(serve(wire, peer), runtime)),
                Err(error) => recover(&error).await,
            }
        }
    };
    tokio::select! {
        biased;
        _ = stopping.changed() => {}
        () = deal => {}
    }
    drop(listener);
    front.crowd.close();
    let drain = front.proxy.config().drain;
    if timeout(drain, async { while connections.join_next().await.is_some() {} }).await.is_err() {
        tracing::warn!("closing {} connections that did not finish within {drain:?}", connections.len());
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
