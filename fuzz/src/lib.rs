//! The core of deltafeed, which does no I/O. An instrumented build of the whole crate takes too long.

#![forbid(unsafe_code)]

#[path = "../checks/mod.rs"]
pub mod checks;
#[allow(unused_imports, reason = "the core exports a macro that only the config uses")]
#[path = "../../src/core/mod.rs"]
pub mod core;

use self::core::policy::key;
use self::core::{digest, feed, http, opml, time};
