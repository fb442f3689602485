//! What must hold for any input. Shared by the fuzz targets and `tests/proxy/fuzz.rs`.

mod headers;
mod split;

pub use headers::headers;
pub use split::split;

use super::{digest, feed, key, protocol, time};
