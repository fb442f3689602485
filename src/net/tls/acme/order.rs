//! Ordering one certificate (RFC 8555 §7.4).

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use instant_acme::{
    Account, AuthorizationStatus, CertificateIdentifier, ChallengeType, Identifier, NewOrder, Order, OrderStatus,
};
use rcgen::{CertificateParams, CertificateSigningRequest, DistinguishedName, KeyPair};

use super::account::AccountFile;
use super::failure::{Failure, Kind, describe};
use super::http::Recorder;
use super::polling::Polling;
use super::storage::Storage;
use super::{Authority, Challenges};
use crate::net::tls::chain::Chain;
use crate::net::tls::identity::Identity;

const ALTERNATES_TIMEOUT: Duration = Duration::from_secs(20);

/// One attempt to get a certificate for a host.
pub struct Attempt<'a> {
    pub authority: &'a Authority,
    pub http: Recorder,
    pub storage: &'a Storage,
    pub host: &'a str,
    pub challenge: ChallengeType,
    pub replaces: Option<CertificateIdentifier<'static>>,
}

impl Attempt<'_> {
    pub async fn run(&self, accounts: &AccountFile, challenges: &Challenges) -> Result<Arc<Identity>, Failure> {
        // CAs limit issuance, so nothing is ordered unless it can be saved.
        self.storage.temp_file()?;
        let settings = &self.authority.settings;
        let mut account = accounts.open(settings, &self.http, None).await.map_err(Failure::into_outage)?;
        let mut placed = self.place(&account).await;
        if placed.as_ref().is_err_and(|failure| failure.is("accountDoesNotExist")) {
            account = accounts.open(settings, &self.http, Some(&account)).await.map_err(Failure::into_outage)?;
            placed = self.place(&account).await;
        }
        let mut order = placed?;
        self.validate(&mut order, challenges).await?;
        let (key, request) = signing_request(self.host).map_err(|error| Failure::new(Kind::Rejected, error))?;
        order.finalize_csr(request.der()).await?;
        let chain = self.download(&mut order).await?;
        self.keep(&account, &key.serialize_pem(), &chain).await
    }

    /// An order that says which certificate it `replaces` is exempt from Let's Encrypt's rate limits (RFC 9773 §5).
    async fn place(&self, account: &Account) -> Result<Order, Failure> {
        let names = [Identifier::Dns(self.host.to_owned())];
        if let Some(id) = &self.replaces {
            match account.new_order(&NewOrder::new(&names).replaces(id.clone())).await.map_err(Failure::from) {
                // The authority has no ARI, or the certificate is `alreadyReplaced`, another account's, or unknown to
                // it, which Pebble answers with a 500. None of that may prevent a renewal.
                Err(failure) if failure.retry_after.is_none() && is_refusal(&failure) => {
                    tracing::debug!(cause = ?failure.cause, "ordering for {} without `replaces`", self.host);
                }
                placed => return placed,
            }
        }
        let placed = account.new_order(&NewOrder::new(&names)).await.map_err(Failure::from);
        // A closed account, or new terms, stop every host (RFC 8555 §7.3.6 and §7.3.3).
        let is_of_account = |failure: &Failure| failure.is("unauthorized") || failure.is("userActionRequired");
        placed.map_err(|failure| if is_of_account(&failure) { failure.into_outage() } else { failure })
    }

    /// Answers the challenge, and waits until the order is ready.
    async fn validate(&self, order: &mut Order, challenges: &Challenges) -> Result<(), Failure> {
        let (mut authorizations, mut offers) = (order.authorizations(), Vec::new());
        while let Some(authorization) = authorizations.next().await {
            let mut authorization = authorization?;
            if authorization.status == AuthorizationStatus::Pending {
                let challenge = authorization.challenge(self.challenge.clone());
                let mut challenge = challenge.ok_or_else(|| self.invalid("the authority doesn't offer it"))?;
                let offer = challenges.offer(self.host, &challenge.token, &challenge.key_authorization());
                offers.push(offer.map_err(|error| self.invalid(&error.to_string()))?);
                match challenge.set_ready().await {
                    Err(instant_acme::Error::Api(problem)) => return Err(self.invalid(&describe(&problem))),
                    ready => ready?,
                }
            }
        }
        let mut polling = Polling::new(&self.http, &self.authority.http.clock, "validate the host");
        while order.state().status == OrderStatus::Pending {
            match polling.wait().await {
                Ok(()) => drop(polling.tolerate(order.refresh().await)?),
                Err(failure) if failure.is_temporary() => return Err(failure),
                Err(Failure { cause, retry_after: None, .. }) => {
                    // An authority that tries a challenge several times tells why meanwhile (RFC 8555 §8.2).
                    let reason = why_invalid(order).await.map(|reason| format!(": {reason}")).unwrap_or_default();
                    return Err(self.invalid(&(cause + &reason)));
                }
                Err(failure) => return Err(self.invalid(&failure.cause).retrying_after(failure.retry_after)),
            }
        }
        if order.state().status == OrderStatus::Ready {
            return Ok(());
        }
        // The order's own error only says that an authorization failed.
        let reason = why_invalid(order).await.or_else(|| order.state().error.as_ref().map(describe));
        Err(self.invalid(reason.as_deref().unwrap_or("the authority gave no reason")))
    }

    async fn download(&self, order: &mut Order) -> Result<String, Failure> {
        let mut polling = Polling::new(&self.http, &self.authority.http.clock, "issue the certificate");
        if order.state().status == OrderStatus::Processing {
            polling.wait().await?;
        }
        loop {
            if let Some(chain) = polling.tolerate(order.certificate().await)?.flatten() {
                return Ok(chain);
            }
            polling.wait().await?;
        }
    }

    /// Chooses among the chains, and saves one.
    async fn keep(&self, account: &Account, key: &str, chain: &str) -> Result<Arc<Identity>, Failure> {
        let file = self.storage.certificate(self.host);
        let with_key = |chain: &str| {
            let pem = format!("{key}\n{chain}");
            Identity::parse([&file; 2], [pem.as_bytes(); 2]).map(|identity| (identity, pem))
        };
        let mut offered = vec![with_key(chain).map_err(|error| Failure::new(Kind::Rejected, error))?];
        let mut chosen = 0;
        if let Some(root) = &self.authority.settings.root {
            let alternates = self.authority.http.clock.within(ALTERNATES_TIMEOUT, self.http.alternates(account)).await;
            offered.extend(alternates.iter().flatten().filter_map(|chain| with_key(chain).ok()));
            chosen = choose(offered.iter().map(|(identity, _)| &identity.chain), root, self.host);
        }
        let (identity, pem) = offered.swap_remove(chosen);
        if let Err(error) = self.storage.save(file, pem).await {
            tracing::error!("{error}; the certificate for {} will be lost at a restart", self.host);
        }
        Ok(identity)
    }

    fn invalid(&self, reason: &str) -> Failure {
        let name = if self.challenge == ChallengeType::Http01 { "HTTP-01" } else { "TLS-ALPN-01" };
        Failure::new(Kind::Validation, format!("{name} failed: {reason}"))
    }
}

/// The key is on P-256. rcgen's default of P-384 would cost each handshake more bytes and several times the CPU to sign.
fn signing_request(host: &str) -> Result<(KeyPair, CertificateSigningRequest), rcgen::Error> {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    let mut params = CertificateParams::new([host.to_owned()])?;
    params.distinguished_name = DistinguishedName::new();
    params.serialize_request(&key).map(|request| (key, request))
}

fn is_refusal(failure: &Failure) -> bool {
    failure.kind == Kind::Rejected || failure.status == Some(StatusCode::INTERNAL_SERVER_ERROR)
}

/// Returns the place of the shortest chain to `root`, or else that of the first, which is the authority's default.
fn choose<'a>(chains: impl Iterator<Item = &'a Chain> + Clone, root: &str, host: &str) -> usize {
    let fitting = chains.clone().enumerate().filter(|(_, chain)| chain.leads_to(root));
    if let Some((place, _)) = fitting.min_by_key(|(_, chain)| chain.bytes) {
        return place;
    }
    let offered: Vec<_> = chains.map(|chain| format!("{:?} ({} bytes)", chain.root, chain.bytes)).collect();
    tracing::warn!("no chain for {host} leads to `acme_root`, so it has the first of: {}", offered.join(", "));
    0
}

async fn why_invalid(order: &mut Order) -> Option<String> {
    let mut authorizations = order.authorizations();
    let mut authorization = authorizations.next().await?.ok()?;
    let state = authorization.refresh().await.ok()?;
    state.challenges.iter().find_map(|challenge| challenge.error.as_ref()).map(describe)
}
