//! The sizes of the responses that deltafeed would send for a feed.

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, DATE, ETAG, LAST_MODIFIED};
use http::{HeaderMap, HeaderValue, StatusCode};

use super::session::ProbedFeed;
use crate::core::codec::{self, Effort};
use crate::core::http::coding::Coding;
use crate::core::http::date;
use crate::core::policy::headers::{self, Compressible, ResponseHeaders};
use crate::core::policy::settings::Settings;
use crate::core::time::Time;
use crate::tools::client::head_size;

/// Only its length matters.
const TAG: HeaderValue = HeaderValue::from_static("\"00000000000-br\"");

/// The bytes of one response.
#[derive(Clone, Copy)]
pub struct Message {
    pub head: u64,
    pub body: u64,
}

impl Message {
    pub fn total(self) -> u64 {
        self.head + self.body
    }
}

/// What deltafeed would send for a feed at its defaults, with those of the origin's headers that it passes on.
pub struct OurResponses(ResponseHeaders);

impl OurResponses {
    pub fn to(feed: &ProbedFeed) -> Self {
        let settings = Settings::default();
        let stored = headers::stored_headers(feed.answer.headers.clone(), &settings);
        Self(ResponseHeaders::new(&stored, &[], &settings, Compressible::of(true, feed.coding.is_some())))
    }

    pub fn may_transform(&self) -> bool {
        !self.0.no_transform
    }

    pub fn not_modified(&self) -> Message {
        Message { head: head(StatusCode::NOT_MODIFIED, self.0.for_not_modified()), body: 0 }
    }

    pub fn whole(&self, plain: &[u8]) -> Message {
        self.with_body(StatusCode::OK, self.0.for_whole(), plain)
    }

    pub fn delta(&self, plain: &[u8]) -> Message {
        let mut fields = self.0.for_delta();
        headers::make_delta(&mut fields, false);
        self.with_body(StatusCode::IM_USED, fields, plain)
    }

    fn with_body(&self, status: StatusCode, mut fields: HeaderMap, plain: &[u8]) -> Message {
        let body = compressed_size(plain, if self.0.compressible { &Coding::ALL } else { &[] });
        fields.insert(LAST_MODIFIED, date::header(Time::default()));
        fields.insert(CONTENT_LENGTH, body.into());
        fields.extend(self.0.compressible.then(|| (CONTENT_ENCODING, HeaderValue::from_static(Coding::Brotli.name()))));
        Message { head: head(status, fields), body }
    }
}

fn head(status: StatusCode, mut fields: HeaderMap) -> u64 {
    fields.extend([(DATE, date::header(Time::default())), (ETAG, TAG)]);
    head_size(status, &fields) as u64
}

pub fn compressed_size(plain: &[u8], codings: &[Coding]) -> u64 {
    let effort = if plain.len() <= codec::STRONG_LIMIT { Effort::Strong } else { Effort::Quick };
    let sizes =
        codings.iter().filter_map(|&coding| codec::compress(plain, coding, effort).ok()).map(|coded| coded.len());
    sizes.fold(plain.len(), usize::min) as u64
}
