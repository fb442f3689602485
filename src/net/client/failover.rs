//! Choosing among the fixed addresses of one server, by passive health checks.

use std::fmt::Display;
use std::io;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use crate::config::Address;
use crate::core::time::Time;
use crate::net::body::BoxError;
use crate::runtime::clock::Clock;

/// For this long after it fails, an address is tried last.
const FAIL_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Failover {
    /// The addresses in order of preference, each with the time at which it last failed.
    addresses: Vec<(Address, AtomicI64)>,
    /// The limit for each address, DNS and the TLS handshake included.
    connect_timeout: Duration,
    clock: Clock,
}

impl Failover {
    pub fn new(addresses: &[Address], connect_timeout: Duration, clock: Clock) -> Self {
        let addresses = addresses.iter().map(|address| (address.clone(), AtomicI64::new(0))).collect();
        Self { addresses, connect_timeout, clock }
    }

    pub fn has_backup(&self) -> bool {
        self.addresses.len() > 1
    }

    pub fn mark_failed(&self, index: usize, cause: &dyn Display) {
        let now = self.clock.now();
        if let Some((address, failed)) = self.addresses.get(index).filter(|_| self.has_backup())
            && !now.is_within(FAIL_TIMEOUT, Time(failed.swap(now.0, Ordering::Relaxed)))
        {
            tracing::warn!("{address} failed ({cause}); the upstream's other addresses go first");
        }
    }

    /// Returns the first connection that `open` makes, and the index of its address.
    pub(super) async fn connect<'a, S, F: Future<Output = Result<S, BoxError>>>(
        &'a self,
        open: impl Fn(&'a Address) -> F,
    ) -> Result<(S, usize), BoxError> {
        let (limit, now) = (self.connect_timeout, self.clock.now());
        let mut order: Vec<_> = self.addresses.iter().enumerate().collect();
        order.sort_by_cached_key(|(_, (_, failed))| {
            Some(Time(failed.load(Ordering::Relaxed))).filter(|failed| now.is_within(FAIL_TIMEOUT, *failed))
        });
        let mut failure: BoxError = "it has no address".into();
        for (index, (address, _)) in order {
            failure = match self.clock.within(limit, open(address)).await {
                Some(Ok(stream)) => return Ok((stream, index)),
                Some(Err(error)) => error,
                None => io::Error::new(io::ErrorKind::TimedOut, format!("no connection within {limit:?}")).into(),
            };
            self.mark_failed(index, &super::explain(&*failure));
        }
        Err(failure)
    }
}
