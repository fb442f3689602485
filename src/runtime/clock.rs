//! The time of day and timers, from the system or from a manual clock that tests and replays move.

use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::watch;

use crate::core::time::Time;

pub type Sleep = Pin<Box<dyn Future<Output = ()> + Send + Sync>>;

#[derive(Clone, Debug)]
pub enum Clock {
    System,
    Manual(ManualClock),
}

impl Clock {
    pub fn now(&self) -> Time {
        match self {
            Self::System => SystemTime::now().into(),
            Self::Manual(clock) => clock.now(),
        }
    }

    /// The wait starts at this call, not when it is first polled.
    pub fn sleep(&self, span: Duration) -> Sleep {
        match self {
            Self::System => Box::pin(tokio::time::sleep(span)),
            Self::Manual(clock) => {
                let (until, mut time) = (clock.now() + span, clock.0.subscribe());
                Box::pin(async move {
                    let _ = time.wait_for(|now| *now >= until).await;
                })
            }
        }
    }

    /// Returns `None` if `work` takes longer than `limit`.
    pub async fn within<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let expiry = self.sleep(limit);
        tokio::select! {
            biased;
            done = work => Some(done),
            () = expiry => None,
        }
    }
}

/// A clock that moves only when told to.
#[derive(Clone, Debug)]
pub struct ManualClock(Arc<watch::Sender<Time>>);

impl ManualClock {
    pub fn new(now: Time) -> Self {
        Self(Arc::new(watch::Sender::new(now)))
    }

    pub fn now(&self) -> Time {
        *self.0.borrow()
    }

    pub fn set(&self, now: Time) {
        self.0.send_replace(now);
    }

    #[cfg(any(test, feature = "internals"))]
    pub fn advance(&self, span: Duration) {
        self.set(self.now() + span);
    }
}
