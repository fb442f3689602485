//! Certificates that another program keeps up to date.

use std::path::Path;
use std::sync::Arc;

use super::identity::{CertificateError, Identity};
use super::trust::read_pem;
use crate::config::CertificateFiles;
use crate::core::digest::Digest;

pub struct WatchedFiles {
    files: CertificateFiles,
    pub identity: Arc<Identity>,
    /// The digests of the files when last read, valid or not. Modification times would miss a quick second write.
    seen: Option<[Digest; 2]>,
}

impl WatchedFiles {
    pub fn open(files: &CertificateFiles) -> Result<Self, CertificateError> {
        let texts = read(files)?;
        Ok(Self { identity: parse(files, &texts)?, seen: Some(digests(&texts)), files: files.clone() })
    }

    /// Reads the files again, and returns whether there is a new certificate. A bad one is logged once.
    pub fn reload(&mut self) -> bool {
        let texts = read(&self.files);
        let seen = texts.as_ref().ok().map(digests);
        if std::mem::replace(&mut self.seen, seen) == seen {
            return false;
        }
        match texts.and_then(|texts| parse(&self.files, &texts)) {
            Ok(identity) => {
                tracing::info!("read a new certificate from {}", self.files.chain.display());
                self.identity = identity;
                true
            }
            Err(error) => {
                tracing::error!("{error}; the old certificate stays");
                false
            }
        }
    }
}

fn read(files: &CertificateFiles) -> Result<[Vec<u8>; 2], CertificateError> {
    let read = |file: &Path| read_pem(file).map_err(|error| CertificateError::of(file, error));
    Ok([read(&files.chain)?, read(&files.key)?])
}

fn digests(texts: &[Vec<u8>; 2]) -> [Digest; 2] {
    texts.each_ref().map(|text| Digest::of(text))
}

fn parse(files: &CertificateFiles, [chain, key]: &[Vec<u8>; 2]) -> Result<Arc<Identity>, CertificateError> {
    Identity::parse([&files.chain, &files.key], [chain, key])
}
