//! Starts and stops the tasks that accept connections on all the ports.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinHandle;

use super::accept::{Acceptor, accept};
use super::limiter::Generation;
use super::ports::{Port, Role};
use super::{ServerState, admin, connection};
use crate::proxy::Peer;

pub struct Listeners {
    pub ports: Arc<[Port]>,
    /// The runtimes that serve readers' connections.
    runtimes: Vec<Handle>,
    client_sockets: Arc<Semaphore>,
    admin_sockets: Arc<Semaphore>,
}

/// The tasks that accept and own one generation of connections. Dropping this stops them too, without waiting.
pub struct Accepting {
    /// It sends the time that the connections have left to finish.
    stop: watch::Sender<Option<Duration>>,
    tasks: Vec<JoinHandle<()>>,
}

impl Listeners {
    pub fn new(ports: Vec<Port>, runtimes: Vec<Handle>, client_sockets: usize) -> Self {
        Self {
            ports: ports.into(),
            runtimes,
            client_sockets: Arc::new(Semaphore::new(client_sockets)),
            admin_sockets: Arc::new(Semaphore::new(admin::MAX_CONNECTIONS)),
        }
    }

    pub fn start(&self, state: &Arc<ServerState>, generation: Generation) -> io::Result<Accepting> {
        let listeners = self.ports.iter().map(|port| port.listener.try_clone()).collect::<io::Result<Vec<_>>>()?;
        let (stop, stopping) = watch::channel(None);
        let serve_port = |(port, listener): (&Port, _)| {
            let (shared, ending) = (Arc::clone(state), stopping.clone());
            let acceptor = |sockets, runtimes| Acceptor {
                listener,
                sockets: Arc::clone(sockets),
                runtimes,
                generation,
                stopping: stopping.clone(),
            };
            if port.role == Role::Admin {
                let serve = move |stream, _| admin::serve(stream, Arc::clone(&shared), ending.clone());
                let acceptor = acceptor(&self.admin_sockets, vec![Handle::current()]);
                return tokio::spawn(accept(acceptor, Arc::clone(state), serve));
            }
            let secure = port.role == Role::Secure;
            let serve = move |stream, address| {
                connection::serve(stream, Peer { address, secure }, generation, Arc::clone(&shared))
            };
            let acceptor = acceptor(&self.client_sockets, self.runtimes.clone());
            self.runtimes[0].spawn(accept(acceptor, Arc::clone(state), serve))
        };
        Ok(Accepting { tasks: self.ports.iter().zip(listeners).map(serve_port).collect(), stop })
    }
}

impl Accepting {
    /// Stops accepting, and gives the connections `drain` to finish.
    pub fn stop(&self, drain: Duration) {
        self.stop.send_replace(Some(drain));
    }

    /// Returns when the connections have ended. It may be cancelled, and called again.
    pub async fn drained(&mut self) {
        while let Some(task) = self.tasks.last_mut() {
            if let Err(error) = task.await {
                tracing::error!("a listener failed: {error}");
            }
            self.tasks.pop();
        }
    }
}
