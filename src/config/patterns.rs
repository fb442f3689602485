//! Matching names, without allocating: this runs for every request.

use std::sync::Arc;

/// Names of query parameters, in any letter case; `*` stands for any run of characters.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names(Arc<[String]>);

impl Names {
    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| glob(pattern.as_bytes(), name.as_bytes(), u8::eq_ignore_ascii_case))
    }

    pub(super) fn patterns(&self) -> &[String] {
        &self.0
    }
}

impl<S: Into<String>> FromIterator<S> for Names {
    fn from_iter<I: IntoIterator<Item = S>>(patterns: I) -> Self {
        Self(patterns.into_iter().map(Into::into).collect())
    }
}

/// Parts of a `User-Agent`, in any letter case. A part starts a word, so that `ROME/` is not found in `Chrome/`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Agents(Arc<[String]>);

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

impl<S: Into<String>> FromIterator<S> for Agents {
    fn from_iter<I: IntoIterator<Item = S>>(parts: I) -> Self {
        Self(parts.into_iter().map(Into::into).collect())
    }
}

/// Only the last `*` is ever retried, so no text takes more than `pattern.len() * text.len()` steps.
pub(super) fn glob(pattern: &[u8], text: &[u8], same: impl Fn(&u8, &u8) -> bool) -> bool {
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
