//! `/api/certificates`: each host's certificate, and why it has none.

use serde::Serialize;

use super::query::Query;
use super::reply::{Content, Refusal};
use crate::config::bare_host;
use crate::net::tls::{CertificateReport, Certificates};

#[derive(Serialize)]
struct List {
    certificates: Vec<CertificateReport>,
}

pub fn list(certificates: Option<&Certificates>, query: Query<'_>) -> Result<Content, Refusal> {
    let mut certificates = certificates.map(Certificates::report).unwrap_or_default();
    if let Some(host) = query.text("host") {
        let host = host.trim().to_ascii_lowercase();
        certificates.retain(|report| report.is_for(bare_host(&host)));
    }
    Content::json(&List { certificates })
}
