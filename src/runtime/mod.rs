//! What concurrent code needs and feeds have no part in: the clock, threads, and a cache that counts bytes.

pub mod cache;
pub mod clock;
pub mod threads;
