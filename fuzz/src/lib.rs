//! The modules of deltafeed that do no I/O. An instrumented build of the whole crate takes too long.

#![forbid(unsafe_code)]

#[path = "../../src/digest.rs"]
pub mod digest;
#[path = "../../src/feed/mod.rs"]
pub mod feed;
#[path = "../../src/policy/key.rs"]
pub mod key;
#[path = "../../src/opml/mod.rs"]
pub mod opml;
#[path = "../../src/protocol/mod.rs"]
pub mod protocol;
#[path = "../../src/time.rs"]
pub mod time;

#[path = "../checks/mod.rs"]
pub mod checks;

/// Just enough for `key` to compile. No check uses it.
pub mod config {
    pub struct Settings {
        pub ignore_params: NoNames,
        pub ignore_vary: Vec<http::HeaderName>,
        pub private_headers: Vec<http::HeaderName>,
    }

    pub struct NoNames;

    impl NoNames {
        pub fn matches(&self, _: &str) -> bool {
            false
        }
    }
}
