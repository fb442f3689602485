//! Ordering one certificate (RFC 8555 §7.4).

use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use instant_acme::{
    Account, AuthorizationStatus, ChallengeType, Error, Identifier, NewAccount, NewOrder, Order, OrderStatus,
    RetryPolicy,
};
use tokio::time::timeout;

use super::alternates::ChainRecorder;
use super::{AcmeClient, Challenges};
use crate::core::time::MINUTE;
use crate::net::body::BoxError;
use crate::net::client::{Client, Options};
use crate::net::tls::chain::Chain;
use crate::net::tls::identity::{CertificateError, Identity};

const POLLING: RetryPolicy = RetryPolicy::new().timeout(MINUTE);
const ALTERNATES_TIMEOUT: Duration = Duration::from_secs(20);

impl AcmeClient {
    pub(super) async fn obtain(
        &self,
        host: &str,
        kind: ChallengeType,
        challenges: &Challenges,
    ) -> Result<Arc<Identity>, BoxError> {
        // CAs limit issuance, so nothing is ordered unless it can be saved.
        self.storage.temp_file()?;
        let names = [Identifier::Dns(host.to_owned())];
        // ACME runs only over HTTPS (RFC 8555 §6.1).
        let options = Options { tls: Some(Arc::clone(&self.trust)), https_only: true, ..Options::default() };
        let client = ChainRecorder::new(Client::new(options));
        let mut account = self.account(&client).await?;
        let mut order = match account.new_order(&NewOrder::new(&names)).await {
            Err(Error::Api(problem))
                if problem.r#type.as_ref().is_some_and(|it| it.ends_with(":accountDoesNotExist")) =>
            {
                fs::rename(self.storage.account(), self.storage.account().with_extension("old"))?;
                account = self.account(&client).await?;
                account.new_order(&NewOrder::new(&names)).await?
            }
            order => order?,
        };
        let mut authorizations = order.authorizations();
        while let Some(authorization) = authorizations.next().await {
            let mut authorization = authorization?;
            if authorization.status == AuthorizationStatus::Pending {
                let mut challenge =
                    authorization.challenge(kind.clone()).ok_or_else(|| format!("{kind:?} is not on offer"))?;
                challenges.offer(host, &challenge.token, &challenge.key_authorization())?;
                challenge.set_ready().await?;
            }
        }
        if order.poll_ready(&POLLING).await? != OrderStatus::Ready {
            return Err(why_invalid(&mut order).await.unwrap_or_else(|| "the order was refused".to_owned()).into());
        }
        let key = order.finalize().await?;
        let file = self.storage.certificate(host);
        let with_key = |chain: String| {
            let pem = format!("{key}\n{chain}");
            Identity::parse([&file; 2], [pem.as_bytes(); 2]).map(|identity| (identity, pem))
        };
        let mut offered = vec![with_key(order.poll_certificate(&POLLING).await?)?];
        let mut chosen = 0;
        if let Some(root) = &self.settings.root {
            // The certificate is issued by now, and must not be lost to the order's time limit.
            let alternates = timeout(ALTERNATES_TIMEOUT, client.alternates(&account)).await.unwrap_or_default();
            offered.extend(alternates.into_iter().filter_map(|chain| with_key(chain).ok()));
            chosen = choose(offered.iter().map(|(identity, _)| &identity.chain), root, host);
        }
        let (identity, pem) = offered.swap_remove(chosen);
        if let Err(error) = self.storage.save(file, pem).await {
            tracing::error!("{error}; the certificate for {host} will be lost at a restart");
        }
        Ok(identity)
    }

    async fn account(&self, client: &ChainRecorder) -> Result<Account, BoxError> {
        let builder = Account::builder_with_http(Box::new(client.clone()));
        let address = self.settings.email.as_ref().map(|email| format!("mailto:{email}"));
        let (contact, file) = (address.as_deref(), self.storage.account());
        match fs::read(&file) {
            Ok(json) => {
                let credentials = serde_json::from_slice(&json).map_err(|error| CertificateError::of(&file, error))?;
                let account = builder.from_credentials(credentials).await?;
                if let Some(contact) = contact
                    && let Err(error) = account.update_contacts(&[contact]).await
                {
                    tracing::warn!(cause = ?error.to_string(), "the authority did not take `acme_email`");
                }
                Ok(account)
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let new = NewAccount {
                    contact: contact.as_slice(),
                    terms_of_service_agreed: true,
                    only_return_existing: false,
                };
                let (account, credentials) = builder.create(&new, self.settings.directory.clone(), None).await?;
                self.storage.save(file, serde_json::to_string(&credentials)?).await?;
                Ok(account)
            }
            Err(error) => Err(CertificateError::of(&file, error).into()),
        }
    }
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
    state.challenges.iter().find_map(|challenge| challenge.error.as_ref()).map(ToString::to_string)
}
