//! One host's certificate, and when it is to get the next.

use std::sync::Arc;
use std::time::Duration;

use super::ari::RenewalPlan;
use super::backoff::{Backoff, FIRST_BACKOFF, MAX_BACKOFF, doubled};
use crate::core::time::Time;
use crate::net::tls::identity::Identity;
use crate::net::tls::resolver::Slot;

#[derive(Default)]
pub struct Host {
    identity: Option<Arc<Identity>>,
    /// Where handshakes find `identity`.
    pub slot: Slot,
    pub plan: RenewalPlan,
    pub backoff: Backoff,
    /// The number of the configuration that first named the host. Each reload has the next.
    pub generation: u64,
    /// When this process last got a certificate for the host.
    obtained: Option<Time>,
    /// How many certificates in a row were replaced soon after they came.
    early_renewals: u32,
}

impl Host {
    pub fn new(generation: u64) -> Self {
        Self { generation, ..Self::default() }
    }

    pub fn identity(&self) -> Option<&Arc<Identity>> {
        self.identity.as_ref()
    }

    pub fn renewal(&self) -> Option<Time> {
        self.identity.as_ref().map(|held| self.plan.renewal(held))
    }

    pub fn needs_certificate(&self, now: Time) -> bool {
        self.renewal().is_none_or(|renewal| renewal <= now)
    }

    /// Takes a certificate that was found on disk, if it is newer than the one held.
    pub fn adopt(&mut self, found: Arc<Identity>) {
        if self.identity.as_ref().is_none_or(|held| held.not_before < found.not_before) {
            self.backoff = Backoff::default();
            self.hold(found);
        }
    }

    pub fn succeed(&mut self, issued: Arc<Identity>, now: Time) {
        let is_early = self.obtained.is_some_and(|obtained| now.is_within(issued.lifetime() / 10, obtained));
        self.early_renewals = if is_early { self.early_renewals.saturating_add(1) } else { 0 };
        // If our clock is wrong, or the authority's windows are, each new certificate is due at once. The wait
        // prevents a loop of orders.
        let wait = match self.early_renewals.checked_sub(1) {
            _ if issued.renewal() <= now => MAX_BACKOFF,
            Some(times) => doubled(FIRST_BACKOFF, times, MAX_BACKOFF).min(issued.lifetime() / 2),
            None => Duration::ZERO,
        };
        self.backoff.succeed(wait, now);
        self.obtained = Some(now);
        self.hold(issued);
    }

    fn hold(&mut self, identity: Arc<Identity>) {
        self.slot.store(Some(Arc::clone(&identity)));
        (self.identity, self.plan) = (Some(identity), RenewalPlan::default());
    }
}
