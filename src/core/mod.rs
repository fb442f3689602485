//! The rules: parsing, history and HTTP decisions, as plain functions over values.
//!
//! Nothing here does I/O or reads a clock. Callers pass in the bytes and the time.

pub mod codec;
pub mod cost;
pub mod digest;
pub mod feed;
pub mod history;
pub mod http;
pub mod opml;
pub mod page;
pub mod policy;
pub mod text;
pub mod time;
pub mod view;
