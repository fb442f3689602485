//! The account and its certificates on disk.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::NamedTempFile;

use crate::config::Acme;
use crate::core::digest::Digest;
use crate::net::tls::identity::{CertificateError, Identity, Source};
use crate::net::tls::trust::read_pem;

/// One for each directory, so that a staging authority's certificates don't outlast the trial.
#[derive(Clone, PartialEq, Eq)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn of(settings: &Acme) -> Self {
        Self(settings.folder.join(format!("{:016x}", Digest::of(settings.directory.as_bytes()).short())))
    }

    pub fn account(&self) -> PathBuf {
        self.0.join("account.json")
    }

    /// Key and chain share a file, so that they change together.
    pub fn certificate(&self, host: &str) -> PathBuf {
        self.0.join(format!("{host}.pem"))
    }

    pub fn load(&self, host: &str) -> Option<Arc<Identity>> {
        let file = self.certificate(host);
        let loaded = match read_pem(&file) {
            Ok(pem) => parse(&file, &pem),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
            Err(error) => Err(CertificateError::of(&file, error)),
        };
        loaded.inspect_err(|error| tracing::warn!("{error}; a new certificate is needed")).ok()
    }

    /// An empty file that only we can read, to become one of the others.
    pub fn draft(&self) -> Result<NamedTempFile, CertificateError> {
        let mut builder = fs::DirBuilder::new();
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let draft = builder.recursive(true).create(&self.0).and_then(|()| NamedTempFile::new_in(&self.0));
        draft.map_err(|error| CertificateError::of(&self.0, error))
    }

    pub async fn save(&self, file: PathBuf, text: String) -> Result<(), CertificateError> {
        let (mut draft, target) = (self.draft()?, file.clone());
        let saved = tokio::task::spawn_blocking(move || {
            draft.write_all(text.as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist(target).map(drop).map_err(|failed| failed.error)
        });
        saved.await.unwrap_or_else(|error| Err(error.into())).map_err(|error| CertificateError::of(&file, error))
    }
}

pub fn parse(file: &Path, pem: &[u8]) -> Result<Arc<Identity>, CertificateError> {
    Identity::parse(Source { file, pem }, Source { file, pem })
}
