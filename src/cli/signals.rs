//! Being asked to stop.

#[cfg(unix)]
use tokio::signal::unix::{Signal as Interrupt, Signal as Terminate, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak as Terminate, CtrlC as Interrupt, ctrl_break, ctrl_c};

use super::failure::Failure;
use crate::server::Running;

pub struct Signals {
    interrupt: Interrupt,
    terminate: Terminate,
}

impl Signals {
    /// Signals are caught from this call on, so make it before saying that we are ready.
    pub fn catch() -> Result<Self, Failure> {
        #[cfg(unix)]
        let (interrupt, terminate) = (signal(SignalKind::interrupt()), signal(SignalKind::terminate()));
        #[cfg(windows)]
        let (interrupt, terminate) = (ctrl_c(), ctrl_break());
        let caught = interrupt.and_then(|interrupt| Ok(Self { interrupt, terminate: terminate? }));
        caught.map_err(Failure::because("cannot catch signals"))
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
