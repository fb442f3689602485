//! The running proxy, tested over HTTP: an origin serves, a reader polls, and both must see what the protocol promises.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod access_log;
mod admin;
mod advice;
mod answers;
mod byte_deltas;
mod changes;
mod connections;
mod documents;
mod erase;
mod expiry;
mod failover;
mod fleet;
mod freshness;
mod fuzz;
mod hangs;
mod hints;
mod https;
mod hub;
mod limits;
mod load;
mod misses;
mod oddities;
mod origin_errors;
mod origins;
mod owners;
mod passthrough;
mod private;
mod probe;
mod property;
mod pull;
mod pull_folder;
mod pull_others;
mod purge;
mod reload;
mod remedies;
mod replay;
mod rig;
mod stalled_readers;
mod stats;
mod store;
mod traps;
mod validators;
mod versions;
mod views;
