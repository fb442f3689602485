//! deltafeed is a reverse proxy for sites with feeds. It is used through its command line; see the README.

mod body;
mod clock;
mod codec;
mod config;
mod digest;
mod feed;
mod protocol;
mod time;
mod upstream;

/// For this crate's own tests and benchmarks. It is not an API, and changes without notice.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    macro_rules! expose {
        ($($module:ident),*) => { $(pub mod $module { pub use crate::$module::*; })* };
    }
    expose!(clock, codec, config, digest, feed, protocol, time);
}
