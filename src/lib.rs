//! deltafeed is a reverse proxy for sites with feeds. It is used through its command line; see the README.

mod admin;
mod bench;
mod body;
mod cache;
mod cli;
mod client;
mod clock;
mod codec;
mod config;
mod digest;
mod feed;
mod history;
mod ledger;
mod opml;
mod page;
mod policy;
mod protocol;
mod proxy;
mod server;
mod store;
mod survey;
mod telemetry;
mod threads;
mod time;
mod tls;
mod upstream;
mod view;

pub use cli::run;

/// For this crate's own tests and benchmarks. It is not an API, and changes without notice.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    macro_rules! expose {
        ($($module:ident),*) => { $(pub mod $module { pub use crate::$module::*; })* };
    }
    expose!(
        client, clock, codec, config, digest, feed, history, ledger, opml, page, policy, protocol, server, store, time,
        view
    );
}
