//! The store on a Valkey or Redis server, or on a cluster of them. `docs/fleet.md` describes the keys.

mod calls;
mod client;
mod index;
mod node;
mod rows;
mod script;
mod servers;
mod store;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use redis::FromRedisValue;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;

use super::StoreError;
use crate::config::ServerUrl;
use crate::net::tls::trust;
use client::{Client, Fault, parse};
use node::{Access, Address};
use script::Call;
use servers::Servers;

pub struct Valkey {
    client: Arc<Client>,
    /// For messages, so without the password.
    name: String,
    /// Marks the leases of this process.
    holder: u64,
    tasks: Mutex<JoinSet<()>>,
}

impl Valkey {
    /// For a proxy: 500 ms, less room for a timer that is late.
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
            seeds.push((Address::of(url.with_password()), Access::new(url.with_password(), tls)));
        }
        let holder = getrandom::u64().map_err(|error| refuse(error.to_string()))?;
        let client = Arc::new(Client::new(Servers::new(seeds.into_iter()), limit));
        Ok(Self { client, name, holder, tasks: Mutex::default() })
    }

    /// Connects, and goes on trying if that fails. It writes nothing.
    pub async fn connect(&self) -> Result<(), StoreError> {
        self.client.servers.survey().await;
        self.tasks.lock().spawn(Arc::clone(&self.client).keep_surveying());
        self.call(Call::index("is_whole")).await
    }

    /// Connects, and keeps the lists of feeds right from now on.
    pub async fn open(&self) -> Result<(), StoreError> {
        let connected = self.connect().await;
        self.tasks.lock().spawn(Arc::clone(&self.client).keep_sweeping());
        connected
    }

    /// Mends the lists of feeds now, without a pause.
    #[cfg(feature = "internals")]
    pub async fn mend(&self) -> Result<(), StoreError> {
        self.told(self.client.sweep(Duration::ZERO).await)
    }

    /// Lets a test take a lease without importing `Leases`.
    #[cfg(feature = "internals")]
    pub async fn acquire(&self, lease: super::Lease<'_>, span: Duration) -> Result<bool, StoreError> {
        super::Leases::acquire(self, lease, span).await
    }

    async fn call<T: FromRedisValue>(&self, call: Call) -> Result<T, StoreError> {
        self.told(self.client.call(call).await)
    }

    fn told<T>(&self, result: Result<T, impl Into<Fault>>) -> Result<T, StoreError> {
        result.map_err(|fault| {
            let store = self.name.clone();
            match fault.into() {
                Fault::Moved => StoreError::VersionConflict,
                Fault::Unavailable(cause) => StoreError::Unavailable { store, cause },
                Fault::Newer(cause) => StoreError::Refused { store, cause },
                Fault::Damaged(cause) => StoreError::Refused { store, cause: format!("has a damaged feed ({cause})") },
            }
        })
    }
}
