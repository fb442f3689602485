//! Being asked to stop, to reload, or to reopen the log.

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

pub enum Order {
    Reload,
    ReopenLog,
}

/// SIGHUP and SIGUSR1, where there are such.
pub struct Orders {
    #[cfg(unix)]
    signals: (Interrupt, Interrupt),
}

impl Orders {
    pub fn catch() -> Result<Self, Failure> {
        #[cfg(unix)]
        let catch = |kind| signal(kind).map_err(Failure::because("cannot catch signals"));
        Ok(Self {
            #[cfg(unix)]
            signals: (catch(SignalKind::hangup())?, catch(SignalKind::user_defined1())?),
        })
    }

    pub async fn next(&mut self) -> Order {
        #[cfg(unix)]
        tokio::select! {
            _ = self.signals.0.recv() => Order::Reload,
            _ = self.signals.1.recv() => Order::ReopenLog,
        }
        #[cfg(not(unix))]
        std::future::pending().await
    }
}
