//! deltafeed is a caching reverse proxy for sites with feeds. It keeps a log of each feed's versions, and answers a
//! reader with a 304, with only the items that it lacks (a 226, RFC 3229), or with the whole feed.
//!
//! It is used through its command line, and its only public item is [`run`]. The rest of this page is a tour for
//! those who work on it; `docs/architecture.md` goes further.
//!
//! # A request
//!
//! `server` accepts a connection and hands each request to `proxy::Proxy`, which routes it. A request for a feed is
//! looked up in the `engine`'s `FeedCache`. If the feed is stale, the `Refresher` fetches it once for all who wait,
//! and commits the new version to the `store`. `core::policy::answer` then decides between 304, 226 and 200, and the
//! `Renderer` makes the body. The proxy returns the response with an `Outcome` (hit, miss, stale, revalidated or
//! pass), which goes to `stats` and the access log. All other requests stream through to the origin.
//!
//! # The folders
//!
//! Each uses only those above it.
//!
//! | Folder | Owns |
//! |---|---|
//! | `core` | Parsing, the rules of the log, and HTTP decisions, without I/O or a clock |
//! | `runtime` | The clock, threads, worker pools, request coalescing, LRU caches and file reading |
//! | `config` | Reading and checking `proxy.toml` and the files that it includes |
//! | `net` | The HTTP client, TLS and ACME |
//! | `store` | The logs at rest, in SQLite or Valkey |
//! | `engine` | The cache: `FeedCache`, `Refresher`, `Renderer` and `Coordinator` |
//! | `jobs` | Background fetches, expiry, backfill, WebSub and erasing |
//! | `proxy` | Routing, building responses, pass-through and tunnels |
//! | `stats` | Counting where the bandwidth goes |
//! | `logging` | The error log and the access log |
//! | `app` | Putting all of the above together |
//! | `admin` | The dashboard, its API and the metrics |
//! | `server` | Listeners and connections |
//! | `tools` | `pull`, `probe`, `opml`, `survey`, `bench` and `demo` |
//! | `cli` | Commands and flags |

mod admin;
mod app;
mod cli;
mod config;
mod core;
mod engine;
mod jobs;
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
    expose!(config, core, engine, jobs, net, proxy, runtime, server, stats, store, tools);
}
