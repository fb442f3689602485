//! The commands that act as a feed reader, or measure the proxy. None of this runs in `deltafeed serve`.

pub mod bench;
pub mod client;
pub mod demo;
pub mod discovery;
pub mod opml;
pub mod probe;
pub mod pull;
mod releases;
pub mod survey;
