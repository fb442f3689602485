//! `/metrics`: the statistics' counters, and the state of this process.
//!
//! Labels come from fixed lists and from the configuration, so no client can add a series.

mod certificates;
mod upstreams;

use std::fmt;
use std::time::Duration;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use upstreams::ByUpstream;

use super::api::Api;
use super::origins::Diagnosis;
use super::reply::{Content, Refusal};
use super::status::{StoreStatus, VERSION};
use super::{Connections, Server};
use crate::app::{App, Latencies};
use crate::stats::{self, prometheus_text};

const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";
/// A disk that hangs must not cost the scrape its other metrics. Prometheus waits ten seconds.
const STATISTICS_WAIT: Duration = Duration::from_secs(5);

type Labels = Vec<(&'static str, String)>;

pub async fn metrics(server: Server<'_>, api: Api<'_>) -> Result<Content, Refusal> {
    let (app, engine) = (server.app, api.engine);
    let counted = engine.clock.within(STATISTICS_WAIT, api.stats.metrics());
    let (counted, store, upstreams) =
        tokio::join!(counted, StoreStatus::of(engine), Diagnosis::of_all(engine, api.stats));
    let (counted, upstreams) = (counted.and_then(Result::ok), upstreams?);

    let mut registry = Registry::with_prefix("deltafeed");
    if counted.is_none() {
        stats::register_saving(&mut registry, false);
    }
    register_process(&mut registry, app);
    register_connections(&mut registry, server.connections);
    register_store(&mut registry, &store, engine.store_health.failed_writes());
    certificates::register(&mut registry, server.certificates);
    let help = "How long responses took to begin";
    registry.register("response_duration_seconds", help, LatencyHistograms(app.responses.latencies()));
    let by_upstream = ByUpstream::register(&mut registry);
    by_upstream.add_without_upstream(&app.responses.without_upstream);

    let encode = move || {
        upstreams.iter().for_each(|upstream| by_upstream.add(upstream));
        let failing = upstreams.iter().map(Diagnosis::failing_feeds).sum::<usize>();
        registry.register("feeds_in_trouble", "Feeds whose last fetch failed", ConstGauge::new(failing as i64));
        prometheus_text(&registry).map_err(|error| error.to_string())
    };
    let live = tokio::task::spawn_blocking(encode).await?.map_err(Refusal::Failed)?;
    Ok(Content::new(PROMETHEUS, counted.unwrap_or_default() + &live + "# EOF\n"))
}

fn register_process(registry: &mut Registry, app: &App) {
    let version = Family::<_, Gauge>::default();
    version.get_or_create(&[("version", VERSION)]).set(1);
    registry.register("build_info", "Always 1, with the version as a label", version);
    let reload = app.last_reload();
    let reloaded = reload.as_ref().map_or(app.started, |reload| reload.time).seconds();
    let is_accepted = reload.is_none_or(|reload| reload.error.is_none());
    for (name, help, value) in [
        ("start_time_seconds", "When the process started", app.started.seconds()),
        ("last_reload_timestamp_seconds", "When the configuration was last read, accepted or not", reloaded),
        ("last_reload_successful", "0 if that configuration was refused, else 1", is_accepted.into()),
        ("upstreams", "Upstreams in the configuration", app.config().upstreams.len() as i64),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
}

fn register_connections(registry: &mut Registry, Connections { open, limit, refused }: Connections) {
    registry.register("open_connections", "Clients' connections that are open", ConstGauge::new(open as i64));
    registry.register("max_connections", "The most that may be open", ConstGauge::new(limit as i64));
    registry.register("refused_connections", "Connections refused at that limit", ConstCounter::new(refused));
}

fn register_store(registry: &mut Registry, store: &StoreStatus, failed_writes: u64) {
    for (name, help, value) in [
        ("store_up", "1 while the store answers and takes new versions, else 0", Some(store.error.is_none().into())),
        ("store_size_bytes", "The size of the store", store.size),
        ("store_max_size_bytes", "The size at which its oldest history is dropped", store.max_size),
        ("store_feeds", "Feeds in the store", store.feeds),
    ] {
        if let Some(value) = value {
            registry.register(name, help, ConstGauge::new(i64::try_from(value).unwrap_or(i64::MAX)));
        }
    }
    registry.register("store_failed_writes", "Fetches that the store failed to keep", ConstCounter::new(failed_writes));
}

#[derive(Debug)]
struct LatencyHistograms(Vec<Latencies>);

impl EncodeMetric for LatencyHistograms {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        for Latencies { cache, buckets, sum } in &self.0 {
            let (labels, count) = ([("cache", *cache)], buckets.iter().map(|(_, count)| count).sum());
            encoder.encode_family(&labels)?.encode_histogram::<NoLabelSet>(sum.as_secs_f64(), count, buckets, None)?;
        }
        Ok(())
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}
