//! What the origin would have sent without the proxy. The statistics measure savings against it.

use http::HeaderMap;
use http::header::{CONTENT_ENCODING, ETAG, LAST_MODIFIED};
use serde::{Deserialize, Serialize};

const STATUS_AND_END: &str = "HTTP/1.1 200 OK\r\n\r\n";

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
    /// The request didn't accept gzip, so `gzip` is only the plain size.
    #[serde(rename = "lacks_gzip", default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_gzip: bool,
}

impl OriginBaseline {
    pub fn of(headers: &HeaderMap, plain: usize, as_sent: usize) -> Self {
        let lines: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len()).sum();
        Self {
            head: (STATUS_AND_END.len() + lines) as u64,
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
