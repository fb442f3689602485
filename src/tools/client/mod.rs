//! The reader's side: an HTTP client for other people's servers, and what is built on it.

mod manners;
mod reach;
mod resolver;
mod text;
mod web;

pub use manners::Manners;
pub use reach::{Reach, web_address};
pub use text::{inert_json, printable};
pub use web::{Answer, Client, SIZE_LIMIT, WebError};
