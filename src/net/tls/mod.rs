//! TLS: the certificates that we serve, from files or ACME, and the roots that we `trust` as a client.

mod acme;
mod certificates;
mod chain;
mod compression;
mod files;
mod handshake;
mod identity;
mod report;
mod resolver;
mod self_signed;
mod sources;
pub mod trust;

pub use acme::{CHALLENGE_PATH, CHALLENGE_PROTOCOL};
pub use certificates::Certificates;
pub use chain::Chain;
pub use identity::CertificateError;
pub use report::{CertificateReport, CertificateState};
pub use sources::check;
