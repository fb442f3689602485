//! Outbound HTTP, and TLS in both directions.
//!
//! `client` is the crate's one HTTP client. `upstream` is the layer over it through which the proxy talks to an origin.
//! `tls` owns our certificates and the roots that we trust. `spool` buffers downloads on disk. `open_files`
//! divides the process's file descriptors among clients, origins and the spool.

pub mod body;
pub mod client;
pub mod open_files;
pub mod spool;
pub mod tls;
pub mod upstream;
