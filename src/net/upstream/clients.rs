//! The clients of a configuration's upstreams. Thousands of upstreams may name one server, and share its connections.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::time::Duration;

use http::uri::{Authority, Scheme};
use rustls::ClientConfig;
use rustls::client::Resumption;

use super::Client;
use crate::config::{Address, Upstream};
use crate::core::digest::Digest;
use crate::net::client::Failover;
use crate::net::tls::trust::{self, TlsError};
use crate::runtime::clock::Clock;

/// A client resumes TLS sessions with one server. rustls would set aside room for 256 sessions with 32 servers.
const TLS_SESSIONS: usize = 16;

/// All that decides whether a connection will do for an upstream.
#[derive(PartialEq, Eq, Hash)]
struct Server {
    scheme: Scheme,
    authority: Authority,
    addresses: Vec<Address>,
    connect_timeout: Duration,
    /// The content of the `ca` file, so that a reload notices a new one.
    ca: Option<Digest>,
}

#[derive(Default)]
pub struct Clients {
    by_server: HashMap<Server, Client>,
    ca_files: HashMap<PathBuf, Digest>,
    tls_by_ca: HashMap<Option<Digest>, ClientConfig>,
}

impl Clients {
    /// Returns a client for `upstream`. It has the connections that `earlier` has to the same server.
    pub fn get(&mut self, upstream: &Upstream, earlier: &Self, clock: &Clock) -> Result<Client, TlsError> {
        let server = self.server_of(upstream)?;
        let client = match self.by_server.get(&server).or_else(|| earlier.by_server.get(&server)) {
            Some(client) => client.clone(),
            None => {
                let tls = (server.scheme == Scheme::HTTPS).then(|| self.tls(upstream, server.ca)).transpose()?;
                let failover = Failover::new(&server.addresses, server.connect_timeout, clock.clone());
                Client::at(server.authority.clone(), tls, failover, clock.clone())
            }
        };
        let shared = self.by_server.entry(server).or_insert(client);
        Ok(Client { origin_host: upstream.origin_host.clone(), ..shared.clone() })
    }

    fn server_of(&mut self, upstream: &Upstream) -> Result<Server, TlsError> {
        let Upstream { scheme, authority, addresses, connect_timeout, ca, .. } = upstream.clone();
        let ca = match ca.map(|file| self.ca_files.entry(file)) {
            Some(Entry::Occupied(known)) => Some(*known.get()),
            Some(Entry::Vacant(new)) => {
                let digest = Digest::of(&trust::read_authority(new.key())?);
                Some(*new.insert(digest))
            }
            None => None,
        };
        Ok(Server { scheme, authority, addresses, connect_timeout, ca })
    }

    fn tls(&mut self, upstream: &Upstream, ca: Option<Digest>) -> Result<ClientConfig, TlsError> {
        let mut tls = match self.tls_by_ca.entry(ca) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert(trust::client(upstream.ca.as_deref())?).clone(),
        };
        tls.resumption = Resumption::in_memory_sessions(TLS_SESSIONS);
        Ok(tls)
    }
}
