//! The metrics of each host's certificate.

use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::Labels;
use crate::net::tls::{CertificateState, Certificates};

pub fn register(registry: &mut Registry, certificates: Option<&Certificates>) {
    let [expiry, trouble, failures]: [Family<Labels, Gauge>; 3] = Default::default();
    for report in certificates.map(Certificates::report).unwrap_or_default() {
        let mut labels = vec![("host", report.host), ("source", report.source.name().to_owned())];
        if let Some(not_after) = report.not_after {
            expiry.get_or_create(&labels).set(not_after);
        }
        if report.failures > 0 {
            failures.get_or_create(&labels).set(report.failures.into());
        }
        if report.state != CertificateState::Valid {
            labels.push(("state", report.state.name().to_owned()));
            trouble.get_or_create(&labels).set(1);
        }
    }
    registry.register("certificate_expiry_timestamp_seconds", "When a host's certificate expires", expiry);
    registry.register("certificate_trouble", "1 for a certificate that is missing, expiring or expired", trouble);
    registry.register("certificate_failures", "A host's failed orders since its last certificate", failures);
    let failed = ConstCounter::new(certificates.map_or(0, Certificates::failed_orders));
    registry.register("certificate_failed_orders", "Orders of certificates that failed", failed);
}
