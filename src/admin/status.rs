//! The state of this process: `/api/status`, and whether it is ready for traffic.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::query::Query;
use super::reply::{Content, Refusal};
use super::{ListenUrl, Server};
use crate::config::{Config, Upstream};
use crate::core::policy::key::SiteId;
use crate::engine::Engine;
use crate::stats::Stats;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// This is less than the time that a scrape, or the dashboard, waits for us.
const STORE_WAIT: Duration = Duration::from_secs(2);
const EXAMPLES: usize = 20;

/// The figures are `None` while the store doesn't answer.
#[derive(Default, Serialize)]
pub struct StoreStatus {
    pub error: Option<String>,
    pub size: Option<u64>,
    /// The size at which history is dropped: `max_size`, or what a server's `maxmemory` allows if that is nearer.
    pub max_size: Option<u64>,
    pub feeds: Option<u64>,
}

impl StoreStatus {
    pub async fn of(engine: &Engine) -> Self {
        let usage = match engine.clock.within(STORE_WAIT, engine.store.usage(SiteId::of(""))).await {
            Some(Ok(usage)) => usage,
            Some(Err(error)) => return Self { error: Some(error.to_string()), ..Self::default() },
            None => {
                return Self { error: Some(format!("the store gave no answer in {STORE_WAIT:?}")), ..Self::default() };
            }
        };
        let cap = usage.cap(engine.upstreams.config().store.max_size);
        let error = engine.store_health.write_error(engine.clock.now()).map(|error| error.to_string());
        Self { error, size: Some(cap.used), max_size: Some(cap.limit), feeds: Some(usage.feeds) }
    }
}

pub async fn status(server: Server<'_>) -> Result<Content, Refusal> {
    let (app, config) = (server.app, server.app.config());
    let example = |upstream: &Upstream| json!({ "origin": upstream.name(), "hosts": upstream.hosts });
    let reload = app.last_reload().map(|reload| json!({ "time": reload.time.seconds(), "error": reload.error }));
    Content::json(&json!({
        "version": VERSION,
        "started": app.started.seconds(),
        "listen": server.listening.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "upstreams": config.upstreams.len(),
        "examples": config.upstreams.iter().take(EXAMPLES).map(example).collect::<Vec<_>>(),
        "try": line_to_try(server, &config),
        "reload": reload,
        "statistics": { "error": app.stats().and_then(Stats::save_error) },
        "store": StoreStatus::of(&app.engine).await,
    }))
}

/// A command that asks this process for a feed of its first site, wherever that site's DNS points.
fn line_to_try(server: Server<'_>, config: &Config) -> Option<String> {
    let host = config.upstreams.first()?.hosts.iter().find(|host| *host != "*").map(|host| host.replace('*', "www"));
    let has_certificate = host.as_ref().zip(server.certificates).is_some_and(|(host, held)| held.covers(host));
    let ListenUrl { is_secure, address } = *server.listening.iter().find(|url| url.is_secure == has_certificate)?;
    let ip = match address {
        SocketAddr::V4(any) if any.ip().is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        SocketAddr::V6(any) if any.ip().is_unspecified() => Ipv6Addr::LOCALHOST.into(),
        _ => address.ip(),
    };
    let address = SocketAddr::new(ip, address.port());
    let target = match host {
        Some(host) if is_secure => format!("--connect-to '::{address}' 'https://{host}/feed/'"),
        Some(host) => format!("--connect-to '::{address}' 'http://{host}/feed/'"),
        None => format!("'http://{address}/feed/'"),
    };
    Some(format!("curl -sS -o /dev/null -D - -H 'Deltafeed-Debug: 1' {target}"))
}

/// This needs no token, so it names the check that failed and not the cause. No origin is a check, since one
/// customer's outage would take every other's site out of a load balancer.
pub async fn readiness(server: Server<'_>, query: Query<'_>) -> Result<Content, Refusal> {
    let checks_store = match query.text("exclude").as_deref() {
        None => true,
        Some("store") => false,
        Some(_) => return Err(Refusal::Parameter("`exclude` can only be `store`".to_owned())),
    };
    if server.is_stopping {
        Err(Refusal::NotReady("stopping"))
    } else if checks_store && StoreStatus::of(&server.app.engine).await.error.is_some() {
        Err(Refusal::NotReady("the store is unavailable"))
    } else {
        Ok(Content::new("text/plain; charset=utf-8", "ok\n"))
    }
}
