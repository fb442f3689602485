//! Patterns for parameter names, user agents and paths. They are matched for every request, so they rarely allocate.

use std::borrow::Cow;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

/// Names of query parameters, in any letter case; `*` stands for any run of characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Names(pub Arc<[String]>);

impl Names {
    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| glob(pattern.as_bytes(), name.as_bytes(), u8::eq_ignore_ascii_case))
    }
}

/// Parts of a `User-Agent`, in any letter case. A part starts a word, so that `ROME/` is not found in `Chrome/`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agents(pub Arc<[String]>);

impl Agents {
    pub fn matches(&self, user_agent: &[u8]) -> bool {
        let in_word = |at: usize| at > 0 && user_agent[at - 1..=at].iter().all(u8::is_ascii_alphanumeric);
        self.0.iter().map(String::as_bytes).any(|part| {
            let first = part.first().copied().unwrap_or_default();
            memchr::memchr2_iter(first.to_ascii_lowercase(), first.to_ascii_uppercase(), user_agent).any(|at| {
                !in_word(at) && user_agent[at..].get(..part.len()).is_some_and(|it| it.eq_ignore_ascii_case(part))
            })
        })
    }
}

/// The `path` of a rule, percent-decoded. It matches any query unless it has one itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    pub path: Vec<u8>,
    query: Option<Vec<u8>>,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let (path, query) = text.split_once('?').map_or((text, None), |(path, query)| (path, Some(query)));
        let path = decode(path);
        Self { path: normalize(&path).unwrap_or_else(|| path.to_vec()), query: query.map(|it| decode(it).to_vec()) }
    }

    /// `path` and `query` are percent-decoded.
    pub fn matches(&self, path: &[u8], query: Option<&[u8]>) -> bool {
        glob(&self.path, path, u8::eq)
            && self.query.as_ref().is_none_or(|wanted| query.is_some_and(|query| glob(wanted, query, u8::eq)))
    }

    /// How specific the pattern is.
    pub fn literal_length(&self) -> usize {
        let literals = |part: &Vec<u8>| part.iter().filter(|byte| **byte != b'*').count();
        literals(&self.path) + self.query.as_ref().map_or(0, |query| 1 + literals(query))
    }
}

/// Only the last `*` is ever retried, so no text takes more than `pattern.len() * text.len()` steps.
fn glob(pattern: &[u8], text: &[u8], same: impl Fn(&u8, &u8) -> bool) -> bool {
    let (mut p, mut t, mut retry) = (0, 0, None);
    while let Some(byte) = text.get(t) {
        match (pattern.get(p), retry) {
            (Some(b'*'), _) => (p, retry) = (p + 1, Some((p + 1, t))),
            (Some(wanted), _) if same(wanted, byte) => (p, t) = (p + 1, t + 1),
            (_, Some((after_star, from))) => (p, t, retry) = (after_star, from + 1, Some((after_star, from + 1))),
            (_, None) => return false,
        }
    }
    pattern[p..].iter().all(|byte| *byte == b'*')
}

/// What the pattern's last `*` matches in `path`, encoded so that it can stand anywhere after a URL's host.
pub(super) fn wildcard_part(pattern: &[u8], path: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let Some(star) = pattern.iter().rposition(|byte| *byte == b'*') else { return String::new() };
    let decoded = decode(path);
    let path = normalize(&decoded).unwrap_or_else(|| decoded.to_vec());
    let before_tail = path.strip_suffix(&pattern[star + 1..]).unwrap_or(&path);
    let rest = &before_tail[shortest_match(&pattern[..star], before_tail).unwrap_or(before_tail.len())..];
    percent_encode(rest.strip_prefix(b"/").filter(|_| star == 0).unwrap_or(rest), ESCAPED).to_string()
}

/// The length of the shortest start of `text` that `pattern` matches.
fn shortest_match(pattern: &[u8], text: &[u8]) -> Option<usize> {
    pattern
        .split(|byte| *byte == b'*')
        .try_fold(0, |at, literal| Some(at + memchr::memmem::find(text.get(at..)?, literal)? + literal.len()))
}

pub fn decode(text: &str) -> Cow<'_, [u8]> {
    percent_decode_str(text).into()
}

/// The path as an origin reads it: without `//` and dot segments (RFC 3986 §5.2.4). `None` if it has neither.
pub fn normalize(path: &[u8]) -> Option<Vec<u8>> {
    let segments = || path.split(|byte| *byte == b'/');
    if !path.windows(2).any(|pair| pair == b"//") && !segments().any(|segment| matches!(segment, b"." | b"..")) {
        return None;
    }
    // The first segment is what stands before the first slash, and `..` can't remove it.
    let mut kept: Vec<&[u8]> = segments().take(1).collect();
    for segment in segments().skip(1) {
        match segment {
            b"" | b"." => {}
            b".." => kept.truncate(kept.len().saturating_sub(1).max(1)),
            name => kept.push(name),
        }
    }
    if matches!(segments().next_back(), Some(b"" | b"." | b"..")) {
        kept.push(b"");
    }
    Some(kept.join(&b'/'))
}

#[cfg(test)]
mod tests {
    use crate::core::policy::settings::Settings;

    #[test]
    fn an_agent_is_matched_from_the_start_of_a_word() {
        let agents = Settings::default().no_delta_agents;
        assert!(agents.matches(b"Java (rome/1.0)") && agents.matches(b"gPodder"));
        assert!(!agents.matches(b"Mozilla/5.0 Chrome/120") && !agents.matches(b""));
    }
}
