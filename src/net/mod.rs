//! Outbound HTTP, and TLS in both directions.
//!
//! `client` is the crate's one HTTP client. `upstream` is the layer over it through which the proxy talks to an origin.
//! `tls` owns our certificates and the roots that we trust. `spool` buffers downloads on disk.

pub mod body;
pub mod client;
pub mod spool;
pub mod tls;
pub mod upstream;
