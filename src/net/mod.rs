//! Outbound HTTP, TLS and certificates.

pub mod body;
pub mod tls;
pub mod upstream;
