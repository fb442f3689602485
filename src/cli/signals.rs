//! Catching signals, and stopping at SIGINT or SIGTERM.

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::failure::CommandError;
use crate::server::Running;

/// A signal is caught from this call on, so make it before saying that we are ready.
pub fn catch(kind: SignalKind) -> Result<Signal, CommandError> {
    signal(kind).map_err(CommandError::because("cannot catch signals"))
}

pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

impl StopSignals {
    pub fn catch() -> Result<Self, CommandError> {
        Ok(Self { interrupt: catch(SignalKind::interrupt())?, terminate: catch(SignalKind::terminate())? })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }

    /// Stops the proxy gracefully, unless another signal comes first.
    pub async fn stop(mut self, proxy: Running) {
        tokio::select! {
            () = proxy.stop() => {}
            () = self.next() => tracing::warn!("stopping at once; open connections are cut"),
        }
    }
}
