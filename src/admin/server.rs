//! What the admin port knows of the server around it.

use crate::app::App;
use crate::net::tls::Certificates;

#[derive(Clone, Copy)]
pub struct Server<'a> {
    pub app: &'a App,
    pub certificates: Option<&'a Certificates>,
    /// Where readers connect, as bound: `https://[::]:443`.
    pub listening: &'a [ListenUrl],
    pub connections: Connections,
    pub is_stopping: bool,
}

#[derive(Clone, Copy)]
pub struct ListenUrl {
    pub is_secure: bool,
    pub address: std::net::SocketAddr,
}

impl std::fmt::Display for ListenUrl {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}://{}", if self.is_secure { "https" } else { "http" }, self.address)
    }
}

/// Readers' connections.
#[derive(Clone, Copy)]
pub struct Connections {
    pub open: usize,
    /// The lower of `[limits] connections` and what the limit on open files allows.
    pub limit: usize,
    /// How many have been refused since the start.
    pub refused: u64,
}
