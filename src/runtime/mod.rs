//! Concurrency that knows nothing of feeds: the clock, threads, worker pools, request coalescing and an LRU cache.

pub mod cache;
pub mod clock;
pub mod single_flight;
pub mod task;
pub mod threads;
pub mod workers;
