//! What the origin would have sent without the proxy. The statistics measure savings against it.

use http::header::{ACCEPT_RANGES, CONTENT_ENCODING, CONTENT_LENGTH, ETAG, LAST_MODIFIED};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

const STATUS_AND_END: &str = "HTTP/1.1 200 OK\r\n\r\n";
const STATUS_304_AND_END: &str = "HTTP/1.1 304 Not Modified\r\n\r\n";

/// The bytes of a response's hop-by-hop headers. It is among the response's extensions once those are removed.
#[derive(Clone, Copy, Default)]
pub struct HopByHopSize(pub usize);

/// The size of header lines in HTTP/1.1.
pub fn size_of_lines<'a>(headers: impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)>) -> usize {
    headers.map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len()).sum()
}

/// The sizes of the origin's last full answer for a feed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OriginBaseline {
    #[serde(rename = "head")]
    pub head: u64,
    #[serde(rename = "plain")]
    pub plain: u64,
    /// The size of the body for a client that accepts gzip.
    #[serde(rename = "gzip")]
    pub gzip: u64,
    #[serde(rename = "has_validators")]
    pub has_validators: bool,
    /// The size of the origin's 304, or zero if that is not known.
    #[serde(rename = "not_modified", default)]
    pub not_modified: u32,
    /// The request didn't accept gzip, so `gzip` is only the plain size.
    #[serde(rename = "lacks_gzip", default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_gzip: bool,
}

impl OriginBaseline {
    pub fn of(headers: &HeaderMap, HopByHopSize(hop_by_hop): HopByHopSize, plain: usize, as_sent: usize) -> Self {
        // A 304 has the 200's headers but for those of the content, as nginx's does.
        let on_304 =
            headers.iter().filter(|(name, _)| !name.as_str().starts_with("content-") && *name != ACCEPT_RANGES);
        let framing = if headers.contains_key(CONTENT_LENGTH) { 0 } else { "transfer-encoding: chunked\r\n".len() };
        Self {
            head: (STATUS_AND_END.len() + size_of_lines(headers.iter()) + hop_by_hop) as u64,
            not_modified: (STATUS_304_AND_END.len() + size_of_lines(on_304) + hop_by_hop.saturating_sub(framing))
                as u32,
            plain: plain as u64,
            gzip: if headers.contains_key(CONTENT_ENCODING) { as_sent } else { plain } as u64,
            has_validators: headers.contains_key(ETAG) || headers.contains_key(LAST_MODIFIED),
            lacks_gzip: false,
        }
    }

    /// Notes whether the request that got this answer accepted gzip.
    pub fn asked_with(&mut self, gzip: bool) {
        self.lacks_gzip = !gzip && !self.is_compressed();
    }

    pub fn is_compressed(self) -> bool {
        self.gzip < self.plain
    }

    pub fn whole(self, takes_gzip: bool) -> u64 {
        self.head + if takes_gzip { self.gzip } else { self.plain }
    }
}
