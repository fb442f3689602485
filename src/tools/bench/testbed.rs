//! The real proxy in front of a made-up origin, on a manual clock.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use parking_lot::Mutex;
use tempfile::TempDir;

use super::origin::{CannedResponse, Origin};
use crate::config::Config;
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
    _store: TempDir,
}

impl Testbed {
    /// `settings` are keys of the `[[upstream]]`.
    pub async fn start(settings: &str, now: Time) -> Result<Self, BoxError> {
        let (clock, page) =
            (ManualClock::new(now), Arc::new(Mutex::<CannedResponse>::new((StatusCode::OK, "", Bytes::new()))));
        let served = Arc::clone(&page);
        let origin = Origin::start(move |_| served.lock().clone()).await?;
        let store = tempfile::tempdir().map_err(|cause| format!("cannot make a temporary folder: {cause}"))?;
        let text = format!("listen = \"127.0.0.1:0\"\n[[upstream]]\nurl = \"http://{}\"\n{settings}", origin.address);
        let config = Config::parse(text.as_bytes(), &store.path().join("proxy.toml"))?;
        let proxy = server::start(config, Clock::Manual(clock.clone())).await?;
        Ok(Self { proxy, clock, _origin: origin, page, _store: store })
    }

    pub fn serve(&self, media: &'static str, body: Bytes) {
        *self.page.lock() = (StatusCode::OK, media, body);
    }
}
