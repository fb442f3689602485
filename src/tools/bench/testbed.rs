//! The real proxy in front of a made-up origin, on a manual clock.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::origin::{CannedResponse, Origin};
use crate::config::{Config, Settings};
use crate::core::time::Time;
use crate::net::body::BoxError;
use crate::runtime::clock::{Clock, ManualClock};
use crate::server::{self, Running};

pub const HOST: &str = "feeds.example";
pub const PATH: &str = "/feed";

pub struct Testbed {
    pub proxy: Running,
    pub clock: ManualClock,
    _origin: Origin,
    page: Arc<Mutex<CannedResponse>>,
    origin_requests: Arc<AtomicU64>,
    _store: TempDir,
}

/// Reads keys of an `[[upstream]]`.
pub fn settings(keys: &str) -> Result<Settings, BoxError> {
    let text = format!("[[upstream]]\nurl = \"http://{HOST}\"\n{keys}");
    let config = Config::parse(text.as_bytes(), Path::new("proxy.toml"))?;
    Ok(Settings::clone(&config.upstreams[0].settings("", PATH, None)))
}

impl Testbed {
    pub async fn start(settings: Settings, now: Time) -> Result<Self, BoxError> {
        let page = Arc::new(Mutex::<CannedResponse>::new((StatusCode::OK, "", Bytes::new())));
        let origin_requests = Arc::<AtomicU64>::default();
        let (served, requests) = (Arc::clone(&page), Arc::clone(&origin_requests));
        let origin = Origin::start(move |_| {
            requests.fetch_add(1, Ordering::Relaxed);
            served.lock().clone()
        })
        .await?;
        let store = tempfile::tempdir().map_err(|cause| format!("cannot make a temporary folder: {cause}"))?;
        let text = format!("listen = \"127.0.0.1:0\"\n[[upstream]]\nurl = \"http://{}\"", origin.address);
        let mut config = Config::parse(text.as_bytes(), &store.path().join("proxy.toml"))?;
        config.upstreams[0].set_settings(settings);
        let clock = ManualClock::new(now);
        let proxy = server::start(config, Clock::Manual(clock.clone())).await?;
        Ok(Self { proxy, clock, _origin: origin, page, origin_requests, _store: store })
    }

    pub fn serve(&self, media: &'static str, body: Bytes) {
        *self.page.lock() = (StatusCode::OK, media, body);
    }

    pub fn origin_requests(&self) -> u64 {
        self.origin_requests.load(Ordering::Relaxed)
    }
}
