//! Detecting that a request has come back to the process that sent it, by `CDN-Loop` (RFC 8586).
//!
//! `Via` would do, but a stock nginx compresses no response to a request that has it.

use http::{HeaderMap, HeaderName, Uri};

use super::{hops, list};
use crate::core::digest::Digest;

const CDN_LOOP: HeaderName = HeaderName::from_static("cdn-loop");

/// An origin may proxy to another URL that we also serve. A loop that changes the URL at each turn ends after so many.
const MAX_PASSES: usize = 4;

/// The name of one process in `CDN-Loop`.
pub struct Pseudonym(String);

impl Pseudonym {
    pub fn new(random: u64) -> Self {
        Self(format!("deltafeed-{random:016x}"))
    }

    /// Notes in a request's headers that we have sent it on for this URL.
    pub fn mark(&self, headers: &mut HeaderMap, host: &[u8], target: &Uri) {
        hops::extend(headers, CDN_LOOP, &self.member(host, target));
    }

    pub fn has_looped(&self, headers: &HeaderMap, host: &[u8], target: &Uri) -> bool {
        let mut ours = list::members(headers, &CDN_LOOP).filter(|member| member.starts_with(&self.0)).enumerate();
        ours.any(|(earlier, member)| earlier + 1 >= MAX_PASSES || member == self.member(host, target))
    }

    fn member(&self, host: &[u8], target: &Uri) -> String {
        let target = target.path_and_query().map_or("/", |target| target.as_str());
        format!("{}; url={:08x}", self.0, Digest::of(&[host, target.as_bytes()].concat()).short() as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loop_is_the_same_url_at_the_same_process_or_too_many_passes() {
        let (us, other, mut headers) = (Pseudonym::new(1), Pseudonym::new(2), HeaderMap::new());
        let [first, second] = ["/a", "/b"].map(Uri::from_static);
        us.mark(&mut headers, b"blog.example", &first);
        assert!(us.has_looped(&headers, b"blog.example", &first));
        assert!(!other.has_looped(&headers, b"blog.example", &first));
        assert!(!us.has_looped(&headers, b"other.example", &first));
        for _ in 1..MAX_PASSES {
            assert!(!us.has_looped(&headers, b"blog.example", &second));
            us.mark(&mut headers, b"blog.example", &first);
        }
        assert!(us.has_looped(&headers, b"blog.example", &second));
    }
}
