//! Being asked to stop, to reload, or to reopen the log.

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::failure::Failure;
use crate::server::Running;

/// A signal is caught from this call on, so make it before saying that we are ready.
fn catch(kind: SignalKind) -> Result<Signal, Failure> {
    signal(kind).map_err(Failure::because("cannot catch signals"))
}

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    pub fn catch() -> Result<Self, Failure> {
        Ok(Self { interrupt: catch(SignalKind::interrupt())?, terminate: catch(SignalKind::terminate())? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }

    /// Lets the answers under way finish, unless another signal comes first.
    pub async fn stop(mut self, proxy: Running) {
        tokio::select! {
            () = proxy.stop() => {}
            () = self.next() => tracing::warn!("stopping at once; open connections are cut"),
        }
    }
}

pub enum Order {
    Reload,
    ReopenLog,
}

pub struct Orders {
    reload: Signal,
    reopen: Signal,
}

impl Orders {
    pub fn catch() -> Result<Self, Failure> {
        Ok(Self { reload: catch(SignalKind::hangup())?, reopen: catch(SignalKind::user_defined1())? })
    }

    pub async fn next(&mut self) -> Order {
        tokio::select! {
            _ = self.reload.recv() => Order::Reload,
            _ = self.reopen.recv() => Order::ReopenLog,
        }
    }
}
