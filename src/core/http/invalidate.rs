//! `X-Cache-Invalidate`, with which Ghost tells a cache what a write has changed.

use http::{HeaderMap, HeaderName};

use super::list;

const X_CACHE_INVALIDATE: HeaderName = HeaderName::from_static("x-cache-invalidate");

/// Ghost sends `/*` if anything public has changed, and the preview's URL each time that the editor saves a draft.
pub fn concerns_feeds(response: &HeaderMap) -> bool {
    !list::members(response, &X_CACHE_INVALIDATE).all(is_preview)
}

/// A preview is at `/p/UUID/`, below the site's own path.
fn is_preview(url: &str) -> bool {
    let mut segments = url.split('?').next().unwrap_or(url).trim_end_matches('/').rsplit('/');
    segments.next().is_some_and(|id| !id.contains('*')) && segments.next() == Some("p")
}
