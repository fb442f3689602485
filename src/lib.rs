//! deltafeed is a reverse proxy for sites with feeds. It is used through its command line; see the README.

mod admin;
mod cli;
mod config;
mod core;
mod logging;
mod net;
mod proxy;
mod runtime;
mod server;
mod stats;
mod store;
mod tools;

pub use cli::run;

/// For this crate's own tests and benchmarks. It is not an API, and changes without notice.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    macro_rules! expose {
        ($($module:ident),*) => { $(pub mod $module { pub use crate::$module::*; })* };
    }
    expose!(config, core, net, runtime, server, stats, store, tools);
}
