//! Certificates that another program keeps up to date.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::identity::{CertificateError, Identity};
use super::report::{CertificateReport, CertificateSource};
use super::trust::read_pem;
use crate::config::CertificateFiles;
use crate::core::digest::Digest;
use crate::core::time::Time;

pub struct WatchedFiles {
    pub files: CertificateFiles,
    /// This is never held while a file is read.
    state: Mutex<State>,
}

struct State {
    identity: Arc<Identity>,
    /// The digests of the files when last read, valid or not. Modification times would miss a quick second write.
    seen: Option<[Digest; 2]>,
    /// Why the files, as they are now, are not in use.
    error: Option<String>,
}

impl WatchedFiles {
    /// Returns `known`, which watches the same files, if it has their present certificate.
    pub fn open(files: &CertificateFiles, known: Option<&Arc<Self>>) -> Result<Arc<Self>, CertificateError> {
        let texts = read(files)?;
        let seen = Some(digests(&texts));
        let is_current = |state: &State| state.seen == seen && state.error.is_none();
        if let Some(known) = known.filter(|known| is_current(&known.state.lock())) {
            return Ok(Arc::clone(known));
        }
        let state = State { identity: parse(files, &texts)?, seen, error: None };
        Ok(Arc::new(Self { files: files.clone(), state: state.into() }))
    }

    pub fn identity(&self) -> Arc<Identity> {
        Arc::clone(&self.state.lock().identity)
    }

    /// Reads the files again, and returns whether there is a new certificate. A bad one is logged once.
    pub fn reload(&self) -> bool {
        let texts = read(&self.files);
        let (seen, mut state) = (texts.as_ref().ok().map(digests), self.state.lock());
        if std::mem::replace(&mut state.seen, seen) == seen {
            return false;
        }
        match texts.and_then(|texts| parse(&self.files, &texts)) {
            Ok(identity) => {
                tracing::info!("read a new certificate from {}", self.files.chain.display());
                (state.identity, state.error) = (identity, None);
                true
            }
            Err(error) => {
                let error = format!("{error}; the old certificate stays");
                tracing::error!("{error}");
                state.error = Some(error);
                false
            }
        }
    }

    pub fn report(&self, now: Time) -> Vec<CertificateReport> {
        let (state, path) = (self.state.lock(), [self.files.chain.display().to_string()]);
        let hosts = if state.identity.names.is_empty() { &path[..] } else { &state.identity.names };
        let report = |host: &String| {
            let report = CertificateReport::new(host, CertificateSource::File, Some(&state.identity), now);
            CertificateReport { error: state.error.clone().or(report.error), ..report }
        };
        hosts.iter().map(report).collect()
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
