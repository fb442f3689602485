//! Ending a poll early, in a way that lets it keep what it has.

use tokio::sync::watch;

use super::error::Error;

/// A request to stop, shared by its clones. A poll heeds it between two items, and while it waits for a server.
#[derive(Clone, Default)]
pub struct Stop(watch::Sender<bool>);

impl Stop {
    pub fn request(&self) {
        self.0.send_replace(true);
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        if *self.0.borrow() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// Runs `work`, and drops it at a request to stop.
    pub(super) async fn unless_requested<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        let mut requested = self.0.subscribe();
        tokio::select! {
            biased;
            _ = requested.wait_for(|is_requested| *is_requested) => Err(Error::Interrupted),
            done = work => Ok(done),
        }
    }
}
