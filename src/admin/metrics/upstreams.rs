//! The metrics of each upstream.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::Labels;
use crate::admin::origins::Diagnosis;
use crate::core::http::status::StatusClass;
use crate::engine::ResponseCounts;

fn labels(upstream: &str, site: &str) -> Labels {
    vec![("upstream", upstream.to_owned()), ("site", site.to_owned())]
}

#[derive(Default)]
pub struct ByUpstream {
    responses: Family<Labels, Counter>,
    stale: Family<Labels, Counter>,
    wait: Family<Labels, Counter<f64, AtomicU64>>,
    up: Family<Labels, Gauge>,
}

impl ByUpstream {
    pub fn register(registry: &mut Registry) -> Self {
        let this = Self::default();
        registry.register("upstream_responses", "Responses to clients, by status class", this.responses.clone());
        registry.register("upstream_stale_responses", "Responses from an older version", this.stale.clone());
        registry.register("upstream_wait_seconds", "How long all responses took to begin", this.wait.clone());
        registry.register("upstream_up", "0 while the origin fails or refuses its feeds, else 1", this.up.clone());
        this
    }

    /// Of thousands of sites many are idle, and those get no series.
    pub fn add(&self, diagnosis: &Diagnosis) {
        let (upstream, counts) = (&diagnosis.origin.upstream, &diagnosis.origin.responses);
        if !diagnosis.is_up() || counts.by_class().any(|(_, count)| count > 0) {
            let labels = labels(&upstream.name(), upstream.site());
            self.up.get_or_create(&labels).set(diagnosis.is_up().into());
            self.add_responses(&labels, counts);
        }
    }

    pub fn add_without_upstream(&self, counts: &ResponseCounts) {
        self.add_responses(&labels("none", "none"), counts);
    }

    /// What alerts watch starts at 0, because `rate` can't see the step with which a series appears.
    fn add_responses(&self, labels: &Labels, counts: &ResponseCounts) {
        for (class, count) in counts.by_class() {
            if count > 0 || class == StatusClass::ServerError {
                let labels = [&labels[..], &[("class", class.name().to_owned())]].concat();
                self.responses.get_or_create(&labels).inc_by(count);
            }
        }
        self.stale.get_or_create(labels).inc_by(counts.stale());
        self.wait.get_or_create(labels).inc_by(counts.wait().as_secs_f64());
    }
}
