//! Ordering one certificate (RFC 8555 §7.4).

use std::sync::Arc;
use std::{fs, io};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::Request;
use instant_acme::{
    Account, AuthorizationStatus, BodyWrapper, BytesResponse, ChallengeType, Error, HttpClient, Identifier, NewAccount,
    NewOrder, Order, OrderStatus, RetryPolicy,
};

use super::{AcmeClient, Challenges};
use crate::core::time::MINUTE;
use crate::net::body::{Body, BoxError};
use crate::net::client::{Client, Options};
use crate::net::tls::identity::{CertificateError, Identity};

const POLLING: RetryPolicy = RetryPolicy::new().timeout(MINUTE);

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
        let mut order = match self.account().await?.new_order(&NewOrder::new(&names)).await {
            Err(Error::Api(problem))
                if problem.r#type.as_ref().is_some_and(|it| it.ends_with(":accountDoesNotExist")) =>
            {
                fs::rename(self.storage.account(), self.storage.account().with_extension("old"))?;
                self.account().await?.new_order(&NewOrder::new(&names)).await?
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
        let pem = format!("{key}\n{}", order.poll_certificate(&POLLING).await?);
        let file = self.storage.certificate(host);
        let identity = Identity::parse([&file; 2], [pem.as_bytes(); 2])?;
        if let Err(error) = self.storage.save(file, pem).await {
            tracing::error!("{error}; the certificate for {host} will be lost at a restart");
        }
        Ok(identity)
    }

    async fn account(&self) -> Result<Account, BoxError> {
        // ACME runs only over HTTPS (RFC 8555 §6.1).
        let client =
            Client::new(Options { tls: Some(Arc::clone(&self.trust)), https_only: true, ..Options::default() });
        let builder = Account::builder_with_http(Box::new(client));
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

impl HttpClient for Client {
    fn request(&self, request: Request<BodyWrapper<Bytes>>) -> BoxFuture<'static, Result<BytesResponse, Error>> {
        let response = self.request(request.map(Body::stream));
        Box::pin(async { response.await.map(BytesResponse::from).map_err(|error| Error::Other(error.into())) })
    }
}

async fn why_invalid(order: &mut Order) -> Option<String> {
    let mut authorizations = order.authorizations();
    let mut authorization = authorizations.next().await?.ok()?;
    let state = authorization.refresh().await.ok()?;
    state.challenges.iter().find_map(|challenge| challenge.error.as_ref()).map(ToString::to_string)
}
