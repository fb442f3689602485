//! Certificates: ours, and those that we believe.

mod acme;
mod certificates;
mod files;
mod identity;
mod shelf;
pub mod trust;

pub use acme::{CHALLENGE_PATH, CHALLENGE_PROTOCOL};
pub use certificates::{Certificates, check};
pub use identity::CertificateError;
