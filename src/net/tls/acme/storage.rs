//! The account and its certificates on disk.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;
use tempfile::NamedTempFile;

use super::pauses::Pause;
use crate::config::Acme;
use crate::core::digest::Digest;
use crate::net::tls::identity::{CertificateError, Identity};
use crate::net::tls::trust::read_pem;

/// The folder for one ACME directory URL, so that a staging CA's certificates are never taken for another's.
#[derive(Clone, PartialEq, Eq)]
pub struct Storage(PathBuf);

impl Storage {
    pub fn of(settings: &Acme) -> Self {
        Self(settings.folder.join(format!("{:016x}", Digest::of(settings.directory.as_bytes()).short())))
    }

    pub fn account(&self) -> PathBuf {
        self.0.join("account.json")
    }

    pub fn pauses(&self) -> PathBuf {
        self.0.join("retry-after.json")
    }

    /// Key and chain share a file, so that they change together.
    pub fn certificate(&self, host: &str) -> PathBuf {
        self.0.join(format!("{host}.pem"))
    }

    pub fn load(&self, host: &str) -> Option<Arc<Identity>> {
        let file = self.certificate(host);
        let loaded = match read_pem(&file) {
            Ok(pem) => Identity::parse([&file; 2], [&pem; 2]),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            Err(error) => Err(CertificateError::of(&file, error)),
        };
        loaded.inspect_err(|error| tracing::warn!("{error}; a new certificate is needed")).ok()
    }

    pub fn load_pauses(&self) -> Vec<Pause> {
        let file = self.pauses();
        let loaded = match fs::read(&file) {
            Ok(json) => serde_json::from_slice(&json).map_err(|error| CertificateError::of(&file, error)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Vec::new(),
            Err(error) => Err(CertificateError::of(&file, error)),
        };
        loaded.inspect_err(|error| tracing::warn!("{error}; orders go on without a wait")).unwrap_or_default()
    }

    /// Makes an empty file that only we can read, to be renamed into place once it is written.
    pub fn temp_file(&self) -> Result<NamedTempFile, CertificateError> {
        let mut builder = fs::DirBuilder::new();
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let temp_file = builder.recursive(true).create(&self.0).and_then(|()| NamedTempFile::new_in(&self.0));
        temp_file.map_err(|error| CertificateError::of(&self.0, error))
    }

    pub async fn save_json(&self, file: PathBuf, value: &impl Serialize) -> Result<(), CertificateError> {
        let json = serde_json::to_string(value).map_err(|error| CertificateError::of(&file, error))?;
        self.save(file, json).await
    }

    pub async fn save(&self, file: PathBuf, text: String) -> Result<(), CertificateError> {
        let (mut temp_file, target) = (self.temp_file()?, file.clone());
        let saved = tokio::task::spawn_blocking(move || {
            temp_file.write_all(text.as_bytes())?;
            temp_file.as_file().sync_all()?;
            temp_file.persist(target).map(drop).map_err(|failed| failed.error)
        });
        saved.await.unwrap_or_else(|error| Err(error.into())).map_err(|error| CertificateError::of(&file, error))
    }
}
