//! HTTP's header values, read and written. What the proxy does about them is decided in `policy`.

pub mod caching;
pub mod coding;
pub mod conditions;
pub mod date;
pub mod dictionary;
pub mod fields;
pub mod hops;
pub mod host;
pub mod invalidate;
pub mod link;
pub mod list;
pub mod location;
pub mod loops;
pub mod media;
pub mod probe;
pub mod range;
pub mod rate;
pub mod status;
pub mod tag;

use http::{HeaderMap, HeaderName};

pub const A_IM: HeaderName = HeaderName::from_static("a-im");
pub const IM: HeaderName = HeaderName::from_static("im");
pub const DELTA_BASE: HeaderName = HeaderName::from_static("delta-base");

/// The first value of a header, if it is text.
pub fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name).and_then(|value| value.to_str().ok())
}

/// Removes every header whose name satisfies `unwanted`.
pub fn remove_where(headers: &mut HeaderMap, unwanted: impl Fn(&HeaderName) -> bool) {
    let names: Vec<HeaderName> = headers.keys().filter(|name| unwanted(name)).cloned().collect();
    for name in names {
        headers.remove(name);
    }
}
