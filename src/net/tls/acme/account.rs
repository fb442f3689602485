//! Our account with the authority (RFC 8555 §7.3).

use std::{fs, io};

use instant_acme::{Account, NewAccount};
use tokio::sync::Mutex;

use super::failure::Failure;
use super::http::Recorder;
use super::storage::Storage;
use crate::config::Acme;
use crate::net::tls::identity::CertificateError;

/// The account in `account.json`. Orders open it one at a time, so that only one is ever made.
pub struct AccountFile {
    storage: Storage,
    /// The contact that this process last gave the authority.
    contact_sent: Mutex<Option<String>>,
}

impl AccountFile {
    pub fn new(storage: Storage) -> Self {
        Self { storage, contact_sent: Mutex::default() }
    }

    /// Makes an account if there is none, or if the file still has `forgotten`, which the authority doesn't know.
    pub async fn open(
        &self,
        settings: &Acme,
        http: &Recorder,
        forgotten: Option<&Account>,
    ) -> Result<Account, Failure> {
        let mut contact_sent = self.contact_sent.lock().await;
        let contact = settings.email.as_ref().map(|email| format!("mailto:{email}"));
        let file = self.storage.account();
        match self.read(http).await? {
            Some(account) if forgotten.is_some_and(|it| it.key_thumbprint() == account.key_thumbprint()) => {
                fs::rename(&file, file.with_extension("old")).map_err(|error| CertificateError::of(&file, error))?;
            }
            Some(account) => {
                if let Some(contact) = contact.filter(|contact| Some(contact) != contact_sent.as_ref()) {
                    match account.update_contacts(&[&contact]).await.map_err(Failure::from) {
                        Ok(()) => {}
                        Err(failure) if failure.retry_after.is_some() => return Err(failure),
                        Err(Failure { cause, .. }) => tracing::warn!(?cause, "the authority did not take `acme_email`"),
                    }
                    *contact_sent = Some(contact);
                }
                return Ok(account);
            }
            None => {}
        }
        let contacts = contact.as_deref();
        let new =
            NewAccount { contact: contacts.as_slice(), terms_of_service_agreed: true, only_return_existing: false };
        let builder = Account::builder_with_http(Box::new(http.clone()));
        let (account, credentials) = builder.create(&new, settings.directory.clone(), None).await?;
        self.storage.save_json(file, &credentials).await?;
        *contact_sent = contact;
        Ok(account)
    }

    async fn read(&self, http: &Recorder) -> Result<Option<Account>, Failure> {
        let file = self.storage.account();
        let json = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| CertificateError::of(&file, error))?,
        };
        let credentials = serde_json::from_slice(&json).map_err(|error| CertificateError::of(&file, error))?;
        Ok(Some(Account::builder_with_http(Box::new(http.clone())).from_credentials(credentials).await?))
    }
}
