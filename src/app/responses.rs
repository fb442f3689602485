//! How long responses take to begin, and the count of those that belong to no upstream.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::engine::{Origin, ResponseCounts};
use crate::proxy::{Answer, CacheStatus};

/// The upper bounds of the buckets, in milliseconds. One more bucket takes the rest.
const BOUNDS: [u64; 13] = [1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000];

#[derive(Default)]
pub struct ResponseMetrics {
    /// For unknown hosts, malformed requests, redirects to HTTPS and ACME challenges.
    pub without_upstream: ResponseCounts,
    latencies: [Histogram; CacheStatus::NAMES.len()],
}

/// The metrics library's histogram takes a lock, which the threads that serve hits would contend for.
#[derive(Default)]
struct Histogram {
    buckets: [AtomicU64; BOUNDS.len() + 1],
    milliseconds: AtomicU64,
}

/// The responses with one cache status.
#[derive(Debug)]
pub struct Latencies {
    pub cache: &'static str,
    /// Each bucket's upper bound in seconds, and its own count. The last bound is infinite.
    pub buckets: Vec<(f64, u64)>,
    pub sum: Duration,
}

impl ResponseMetrics {
    pub fn count(&self, Answer { response, outcome }: &Answer, origin: Option<&Origin>, wait: Duration) {
        let counts = origin.map_or(&self.without_upstream, |origin| &origin.responses);
        counts.count(response.status(), outcome.is_stale(), wait);
        let (histogram, milliseconds) = (&self.latencies[outcome.cache.index()], wait.as_millis() as u64);
        histogram.buckets[BOUNDS.partition_point(|bound| *bound < milliseconds)].fetch_add(1, Relaxed);
        if milliseconds > 0 {
            histogram.milliseconds.fetch_add(milliseconds, Relaxed);
        }
    }

    pub fn latencies(&self) -> Vec<Latencies> {
        let read = |(cache, histogram): (&'static str, &Histogram)| {
            let bounds = BOUNDS.iter().map(|bound| *bound as f64 / 1000.0).chain([f64::INFINITY]);
            let buckets = bounds.zip(histogram.buckets.iter().map(|count| count.load(Relaxed))).collect();
            Latencies { cache, buckets, sum: Duration::from_millis(histogram.milliseconds.load(Relaxed)) }
        };
        CacheStatus::NAMES.into_iter().zip(&self.latencies).map(read).collect()
    }
}
