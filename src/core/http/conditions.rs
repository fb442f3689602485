//! What a request says about the copy that its sender holds.

use http::header::{IF_MATCH, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_RANGE, IF_UNMODIFIED_SINCE, RANGE};
use http::{HeaderMap, HeaderName};

use super::coding::Offer;
use super::tag::EntityTag;
use super::{A_IM, date, list};
use crate::core::time::Time;

/// Each tag may cost a look-up in the store.
const MAX_TAGS: usize = 16;

/// The headers with which a client asks for less than the whole document.
pub const NARROWING: [HeaderName; 7] =
    [IF_NONE_MATCH, IF_MODIFIED_SINCE, IF_MATCH, IF_UNMODIFIED_SINCE, IF_RANGE, RANGE, A_IM];

/// A request's preconditions (RFC 9110 §13.1), and the forms of answer that it accepts.
#[derive(Debug, Default)]
pub struct Conditions {
    /// The tags in `If-None-Match` that look like ours.
    pub tags: Vec<EntityTag>,
    /// How many tags it lists, ours or not.
    pub listed: usize,
    /// The request says `If-None-Match: *`.
    pub any: bool,
    pub modified_since: Option<Time>,
    /// `A-IM` lists `feed` with a q-value above zero (RFC 3229 §10.5.3).
    pub wants_delta: bool,
    /// The content codings that the request accepts.
    pub offer: Offer,
}

impl Conditions {
    pub fn of(headers: &HeaderMap) -> Self {
        let mut conditions = Self {
            modified_since: date::of(headers, &IF_MODIFIED_SINCE),
            wants_delta: list::members(headers, &A_IM)
                .map(list::weighted)
                .any(|(token, weight)| token.eq_ignore_ascii_case("feed") && weight > 0),
            offer: Offer::of(headers),
            ..Self::default()
        };
        // Some readers send `""` for "I have no tag", beside a good date.
        for member in list::members(headers, &IF_NONE_MATCH).filter(|member| *member != "\"\"") {
            conditions.listed += 1;
            conditions.any |= member == "*";
            if conditions.tags.len() < MAX_TAGS {
                conditions.tags.extend(EntityTag::parse(member));
            }
        }
        conditions
    }

    /// The date, unless `If-None-Match` overrules it (RFC 9110 §13.1.3).
    pub fn deciding_date(&self) -> Option<Time> {
        self.modified_since.filter(|_| self.listed == 0)
    }
}
