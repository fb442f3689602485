//! The state of each host's certificate, for the admin port.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::identity::Identity;
use crate::core::time::Time;

/// The names are those of `/api/certificates`. Times are Unix seconds.
#[derive(Clone, Debug, Serialize)]
pub struct CertificateReport {
    /// It may start with `*.`. For a certificate that names no host, it is the file's path.
    pub host: String,
    pub source: CertificateSource,
    pub state: CertificateState,
    pub issuer: Option<String>,
    pub not_after: Option<i64>,
    /// When the next certificate is to be ordered.
    pub renewal: Option<i64>,
    /// The orders that have failed since the last certificate.
    pub failures: u32,
    pub error: Option<String>,
    /// When an order that is due will be made, at the earliest.
    pub next_attempt: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CertificateSource {
    File,
    Acme,
}

/// The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CertificateState {
    Expired,
    Missing,
    Expiring,
    Valid,
}

impl CertificateReport {
    pub(super) fn new(host: &str, source: CertificateSource, held: Option<&Arc<Identity>>, now: Time) -> Self {
        let state = match held {
            None => CertificateState::Missing,
            Some(held) if held.not_after <= now => CertificateState::Expired,
            Some(held) if held.expires_soon(now) => CertificateState::Expiring,
            Some(_) => CertificateState::Valid,
        };
        Self {
            host: host.to_owned(),
            source,
            state,
            issuer: held.map(|held| held.issuer.clone()),
            not_after: held.map(|held| held.not_after.seconds()),
            renewal: None,
            failures: 0,
            error: held.filter(|held| now < held.not_before).map(|_| "it is not valid yet".to_owned()),
            next_attempt: None,
        }
    }

    /// Whether this is the certificate of `host`, which is in lower case. A wildcard stands for one label.
    pub fn is_for(&self, host: &str) -> bool {
        let is_parent = |parent| host.split_once('.').is_some_and(|(_, rest)| rest == parent);
        self.host == host || self.host.strip_prefix("*.").is_some_and(is_parent)
    }

    /// Puts those in trouble first. Of a host's several files, only the one that expires first is kept.
    pub(super) fn sort(reports: &mut Vec<Self>) {
        reports.sort_unstable_by(|a, b| (&a.host, a.source, a.not_after).cmp(&(&b.host, b.source, b.not_after)));
        reports.dedup_by(|later, first| {
            let is_same = (&later.host, later.source) == (&first.host, first.source);
            if is_same && first.error.is_none() {
                first.error = later.error.take();
            }
            is_same
        });
        reports.sort_by_key(|report| (report.state, report.error.is_none()));
    }
}

impl CertificateSource {
    pub fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Acme => "acme",
        }
    }
}

impl CertificateState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Expired => "expired",
            Self::Missing => "missing",
            Self::Expiring => "expiring",
            Self::Valid => "valid",
        }
    }
}

impl Serialize for CertificateSource {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name())
    }
}

impl Serialize for CertificateState {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name())
    }
}
