//! How `deltafeed probe` asks a deltafeed whether a request for a delta reaches it intact.
//!
//! With one version there is no delta to ask for, so the answer is a whole feed that says what would have happened.

use http::header::IF_NONE_MATCH;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{A_IM, list, text};

const PROBE_HEADER: HeaderName = HeaderName::from_static("deltafeed-probe");
/// It names the reason why a feed passed through unshared.
pub const UNSHARED: HeaderName = HeaderName::from_static("deltafeed-unshared");
const TOKEN: &str = "df-probe";
const PROBE_A_IM: &str = "feed, df-probe";
/// The tag that a probe sends. It has the form of our tags, and names no version.
const TAG: &str = "\"0deltaprobe\"";
const ALLOWED: &str = "deltas";
const LOST: &str = "tag_lost";
const SIGN: &str = "sign=";

/// What a deltafeed tells a probe in the `Deltafeed-Probe` header.
#[derive(Debug, PartialEq, Eq)]
pub struct Diagnosis<'a> {
    /// Why a reader with a known tag would get no delta.
    pub refusal: Option<&'a str>,
    /// Something on the way removed or replaced the probe's tag.
    pub tag_lost: bool,
    /// The name of the sign that the request came through another server.
    pub sign: Option<&'a str>,
}

pub fn request() -> HeaderMap {
    [(A_IM, PROBE_A_IM), (IF_NONE_MATCH, TAG)]
        .into_iter()
        .map(|(name, value)| (name, HeaderValue::from_static(value)))
        .collect()
}

pub fn is_asked(request: &HeaderMap) -> bool {
    list::contains(request, &A_IM, TOKEN)
}

pub fn has_lost_tag(request: &HeaderMap) -> bool {
    !list::members(request, &IF_NONE_MATCH).eq([TAG])
}

pub fn give(answer: &mut HeaderMap, diagnosis: &Diagnosis<'_>) {
    let sign = diagnosis.sign.map(|sign| format!("{SIGN}{sign}"));
    let members = [diagnosis.refusal.or(Some(ALLOWED)), diagnosis.tag_lost.then_some(LOST), sign.as_deref()];
    answer.remove(PROBE_HEADER);
    members.into_iter().flatten().for_each(|member| super::hops::extend(answer, PROBE_HEADER, member));
}

pub fn read(answer: &HeaderMap) -> Option<Diagnosis<'_>> {
    let first = text(answer, &PROBE_HEADER)?.split(',').next()?.trim();
    Some(Diagnosis {
        refusal: (first != ALLOWED).then_some(first),
        tag_lost: list::contains(answer, &PROBE_HEADER, LOST),
        sign: list::members(answer, &PROBE_HEADER).find_map(|member| member.strip_prefix(SIGN)),
    })
}
