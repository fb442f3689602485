//! The demo: sample blogs, the real proxy in front of them, and readers that poll through it.
//!
//! A simulated `week` fills the dashboard. Then the `live` readers poll one `blog` in real time. The origins and the
//! readers are built from the bench's.

mod blog;
mod live;
mod report;
mod week;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use super::bench::origin::Origin;
use crate::config::Config;
use crate::net::body::BoxError;
use crate::runtime::clock::Clock;
use crate::server::{self, Running, StartError};
use blog::Blog;
pub use live::PollError;
pub use report::Totals;
use week::Week;

const FEED_PATH: &str = "/feed.xml";
const FREE_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// The running origins, and the configuration of a proxy for them.
pub struct Demo {
    blog: Arc<Blog>,
    origin: Origin,
    week: Week,
    config: Config,
}

impl Demo {
    /// Starts the origins. The proxy will keep its files in `folder`.
    pub async fn new(folder: &Path, admin: Option<SocketAddr>) -> Result<Self, BoxError> {
        let blog = Arc::new(Blog::new());
        let served = Arc::clone(&blog);
        let origin = Origin::start(move |path| served.respond(path)).await;
        let origin = origin.map_err(|cause| format!("cannot start the sample blog: {cause}"))?;
        let week = Week::new().await.map_err(|cause| format!("cannot start the sample blogs: {cause}"))?;
        // Nothing is ever fresh, so that a new post shows at the very next poll.
        let text = format!("[[upstream]]\nurl = \"http://{}\"\nrefresh = \"0s\"\n{}", origin.address, week.upstreams);
        let mut config = Config::parse(text.as_bytes(), &folder.join("proxy.toml"))?;
        config.admin.listen = Some(admin.unwrap_or(FREE_PORT).into());
        Ok(Self { blog, origin, week, config })
    }

    /// Leaves a week's history and statistics in the proxy's files, and returns the number of polls.
    pub async fn simulate_week(&self) -> Result<u64, BoxError> {
        self.week.replay(self.config.clone()).await
    }

    /// Without `listen`, the proxy takes its default address, or a free port if that is taken.
    pub async fn start_proxy(&self, listen: Option<SocketAddr>) -> Result<Running, StartError> {
        let start = |address: SocketAddr| {
            let mut config = self.config.clone();
            config.listen = address.into();
            server::start(config, Clock::System)
        };
        match start(listen.unwrap_or(self.config.listen[0])).await {
            Err(_) if listen.is_none() => start(FREE_PORT).await,
            started => started,
        }
    }
}
