//! Stopping a server, with or without a successor.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Running;
use super::connection::GRACE;
use super::limiter::Generation;
use super::state::Phase;

/// The least time for which the ports stay open after SIGTERM, so that a process that is started at once can take them.
const LINGER: Duration = Duration::from_secs(1);

impl Running {
    /// Drains the open connections, and takes new ones for as long as that lasts. [`Running::stop`] must follow.
    pub async fn linger(&mut self) {
        let drain = self.state.app.config().drain;
        self.state.set_phase(Phase::Lingering);
        self.state.limiter.close(Generation::Usual);
        let late = match self.listeners.start(&self.state, Generation::Late) {
            Ok(late) => late,
            Err(error) => return tracing::error!("cannot take connections while stopping: {error}"),
        };
        let (earlier, _) = self.draining.insert((std::mem::replace(&mut self.accepting, late), Instant::now()));
        earlier.stop(drain);
        tokio::join!(earlier.drained(), sleep(LINGER.min(drain)));
    }

    /// Stops accepting, drains the open connections, and closes the store.
    pub async fn stop(self) {
        self.finish(Phase::Closing).await;
    }

    /// Like `stop`, when another process serves the ports. The work in the background is that one's from now on.
    pub async fn stop_for_successor(self) {
        self.finish(Phase::HandedOver).await;
    }

    async fn finish(mut self, phase: Phase) {
        self.state.set_phase(phase);
        drop(self.listeners);
        let drain = self.state.app.config().drain;
        let spent = self.draining.as_ref().map(|(_, since)| since.elapsed()).unwrap_or_default();
        self.accepting.stop(drain.saturating_sub(spent).max(GRACE.min(drain)));
        if phase == Phase::HandedOver {
            self.background.shutdown().await;
            self.state.flush().await;
        }
        if let Some((earlier, _)) = &mut self.draining {
            earlier.drained().await;
        }
        self.accepting.drained().await;
        self.background.shutdown().await;
        self.state.app.engine.cache.purges.flush().await;
        self.state.app.close().await;
    }
}
