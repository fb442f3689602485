//! What must hold for any input. Shared by the fuzz targets and `tests/proxy/fuzz.rs`.

mod headers;
mod lists;
mod split;

pub use headers::headers;
pub use lists::lists;
pub use split::split;

use super::{digest, feed, http, key, opml, time};
