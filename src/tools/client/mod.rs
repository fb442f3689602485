//! How the tools fetch from other people's servers: a layer over `net::client` that guards against private addresses,
//! follows redirects, limits sizes and paces requests.

mod guard;
mod rate_limit;
mod text;
mod web;

pub use guard::{AddressGuard, web_address};
pub use rate_limit::RateLimit;
pub use text::{inert_json, printable};
pub use web::{Answer, Client, SIZE_LIMIT, WebError, head_size};
