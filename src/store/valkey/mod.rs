//! This folder owns the store on a Valkey or Redis server, or on a cluster of them. `connection.rs` alone talks to a
//! server; the other files make its commands and choose where they go. The manual describes the keys.

mod client;
mod connection;
mod feed;
mod fields;
mod global;
mod routing;
mod scan;
mod script;
mod status;
mod topology;
mod traffic;

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use redis::FromRedisValue;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;

use super::backend::{Backend, Expect, Fault, Rows, StoreWorkers, Transaction, Write};
use super::{Exemption, Maintenance, StoreError};
use crate::config::ServerUrl;
use crate::core::policy::key::Key;
use crate::net::tls::trust;
use client::ValkeyClient;
use connection::{Credentials, ServerAddress};
use script::Call;
use topology::Topology;

/// A store that several proxies can share.
pub struct Valkey {
    client: Arc<ValkeyClient>,
    /// Names the store in messages, so it has no password.
    name: String,
    /// Marks the leases of this process.
    holder: u64,
    /// The feeds that may grow on a full server, each for as long as its `Exemption` lives.
    exempt: Mutex<Vec<(Key, Weak<()>)>>,
    tasks: Mutex<JoinSet<()>>,
    workers: StoreWorkers,
}

impl Valkey {
    /// How long a proxy waits for an answer: 500 ms, less room for a timer that is late.
    pub const CALL_LIMIT: Duration = Duration::from_millis(450);

    /// Touches no server yet. Each call may take as long as `limit`.
    pub fn at(urls: &[ServerUrl], ca: Option<&Path>, limit: Duration) -> Result<Self, StoreError> {
        let name = urls.first().map(ToString::to_string).unwrap_or_default();
        let refuse =
            |cause: String| StoreError::Refused { store: name.clone(), cause: format!("cannot be used: {cause}") };
        let mut seeds = Vec::new();
        for url in urls {
            let tls =
                url.has_tls().then(|| trust::client(ca)).transpose().map_err(|error| refuse(error.to_string()))?;
            let tls = tls.map(|config| TlsConnector::from(Arc::new(config)));
            seeds.push((ServerAddress::of(url.with_password()), Credentials::new(url.with_password(), tls)));
        }
        let holder = getrandom::u64().map_err(|error| refuse(error.to_string()))?;
        let client = Arc::new(ValkeyClient::new(Topology::new(seeds.into_iter(), limit)));
        Ok(Self {
            client,
            name,
            holder,
            exempt: Mutex::default(),
            tasks: Mutex::default(),
            workers: StoreWorkers::for_this_machine(),
        })
    }

    /// Connects, and goes on trying if that fails. It writes nothing.
    pub async fn connect(&self) -> Result<(), StoreError> {
        self.client.topology.discover().await;
        self.tasks.lock().spawn(Arc::clone(&self.client).keep_discovering());
        self.call(Call::index("connect")).await
    }

    /// Connects, and keeps the lists of feeds right from now on.
    pub async fn open(&self) -> Result<(), StoreError> {
        let connected = self.connect().await;
        self.tasks.lock().spawn(Arc::clone(&self.client).keep_repairing());
        connected
    }

    /// Repairs the lists of feeds now, without a pause.
    #[cfg(feature = "internals")]
    pub async fn repair(&self) -> Result<(), StoreError> {
        self.client.repair(Duration::ZERO).await.map_err(|fault| self.error(fault))
    }

    /// A full server refuses only new history. Whatever keeps the nodes in step or makes room goes on.
    fn call_for(&self, key: &Key, transaction: &Transaction) -> Call {
        let (call, writes) = (Call::transaction(key, transaction), &transaction.writes);
        let adds_history = writes.iter().any(|write| matches!(write, Write::PutVersion { .. } | Write::AddItem(_)));
        let is_exempt = || self.exempt.lock().iter().any(|(feed, until)| feed == key && until.strong_count() > 0);
        if !writes.is_empty() && (!adds_history || is_exempt()) { call.even_if_full() } else { call }
    }

    async fn call<T: FromRedisValue>(&self, call: Call) -> Result<T, StoreError> {
        self.client.call(call).await.map_err(|fault| self.error(fault))
    }
}

#[async_trait]
impl Backend for Valkey {
    fn workers(&self) -> &StoreWorkers {
        &self.workers
    }

    async fn execute(&self, key: &Key, mut transaction: Transaction) -> Result<Rows, Fault> {
        let reply = match self.client.call(self.call_for(key, &transaction)).await {
            // In a slot that is moving, the script gets as far as deleting the old history.
            Err(Fault::RowsChanged) if transaction.writes.first() == Some(&Write::Clear) => {
                transaction.expect = Expect::Version(None);
                self.client.call(self.call_for(key, &transaction)).await?
            }
            reply => reply?,
        };
        for write in &transaction.writes {
            let listing = match write {
                Write::PutState { next_fetch, .. } => Call::list(key, *next_fetch),
                Write::Remove => Call::unlist(key),
                _ => continue,
            };
            // If only this fails, the repair of the lists makes up for it.
            self.client.call::<()>(listing).await.ok();
        }
        Ok(fields::read_rows(reply)?)
    }

    fn error(&self, fault: Fault) -> StoreError {
        fault.named(self.name.clone())
    }
}

#[async_trait]
impl Maintenance for Valkey {
    fn is_shared(&self) -> bool {
        true
    }

    fn exempt_from_size_limit(&self, key: &Key) -> Exemption {
        let (exemption, mut exempt) = (Exemption::default(), self.exempt.lock());
        exempt.retain(|(_, until)| until.strong_count() > 0);
        exempt.push((key.clone(), Arc::downgrade(&exemption.0)));
        exemption
    }

    async fn scrub(&self) -> Result<(), StoreError> {
        self.client.rewrite_files().await.map_err(|fault| self.error(fault))
    }

    async fn close(&self) {
        self.tasks.lock().abort_all();
    }
}
