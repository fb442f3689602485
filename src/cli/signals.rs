//! Catching signals, and stopping at SIGINT or SIGTERM.

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::failure::CommandError;

/// A signal is caught from this call on, so make it before saying that we are ready.
pub fn catch(kind: SignalKind) -> Result<Signal, CommandError> {
    signal(kind).map_err(CommandError::because("cannot catch signals"))
}

pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
    received: u32,
    /// Whether the latest was SIGINT.
    pub was_interrupt: bool,
}

impl StopSignals {
    pub fn catch() -> Result<Self, CommandError> {
        let (interrupt, terminate) = (catch(SignalKind::interrupt())?, catch(SignalKind::terminate())?);
        Ok(Self { interrupt, terminate, received: 0, was_interrupt: false })
    }

    pub async fn next(&mut self) {
        self.was_interrupt = tokio::select! {
            _ = self.interrupt.recv() => true,
            _ = self.terminate.recv() => false,
        };
        self.received += 1;
    }

    /// Waits for a graceful stop, unless the operator signals for the second time.
    pub async fn stop(mut self, stopping: impl Future<Output = ()>) {
        let second = async {
            while self.received < 2 {
                self.next().await;
            }
        };
        tokio::select! {
            () = stopping => {}
            () = second => tracing::warn!("stopping at once; open connections are cut"),
        }
    }
}
