//! What knows nothing of feeds: the clock, threads, worker pools, request coalescing, an LRU cache and files.

pub mod blocking_queue;
pub mod cache;
pub mod clock;
pub mod file;
pub mod file_lock;
pub mod single_flight;
pub mod task;
pub mod threads;
pub mod workers;
