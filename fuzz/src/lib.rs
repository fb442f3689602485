//! The modules of deltafeed that do no I/O. An instrumented build of the whole crate takes too long.

#![forbid(unsafe_code)]

#[path = "../../src/core"]
pub mod core {
    pub mod digest;
    pub mod feed;
    pub mod http;
    #[path = "policy/key.rs"]
    pub mod key;
    pub mod opml;
    pub mod text;
    pub mod time;
}

use self::core::{digest, feed, http, key, opml, time};

#[path = "../checks/mod.rs"]
pub mod checks;

/// Just enough for `key` to compile. No check uses it.
pub mod config {
    pub struct Settings {
        pub ignore_params: NoNames,
        pub ignore_vary: Vec<http::HeaderName>,
        pub private_headers: Vec<http::HeaderName>,
    }

    pub fn bare_host(host: &str) -> &str {
        host
    }

    pub struct NoNames;

    impl NoNames {
        pub fn matches(&self, _: &str) -> bool {
            false
        }
    }
}
