//! Settings by path: the `[[upstream.feed]]` rules of one upstream.

use std::borrow::Cow;
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::error::{Invalid, Problem};
use super::keys::Section;
use super::patterns::glob;
use super::settings::{Layer, Settings};
use super::table::Table;

#[derive(Clone, Debug, Default)]
pub(super) struct Paths {
    base: Arc<Settings>,
    /// From the least specific to the most.
    rules: Vec<Rule>,
}

#[derive(Clone, Debug)]
struct Rule {
    pattern: Pattern,
    layer: Layer,
    /// The settings where no other rule matches, which is the usual case.
    alone: Arc<Settings>,
}

impl Paths {
    pub fn read(upstream: &Table<'_>) -> Result<Self, Problem> {
        let base = Layer::read(upstream)?.over(Settings::default());
        let mut rules = Vec::new();
        for table in upstream.tables("feed", Section::Feed)? {
            let pattern = table.require("path", "/comments/*")?.parsed(Pattern::parse)?;
            let layer = Layer::read(&table)?.for_pattern(&pattern.path);
            rules.push(Rule { pattern, alone: Arc::new(layer.over(base.clone())), layer });
        }
        rules.sort_by_key(|rule| rule.pattern.literal_length());
        Ok(Self { base: Arc::new(base), rules })
    }

    pub fn settings(&self, path: &str, query: Option<&str>) -> Arc<Settings> {
        if self.rules.is_empty() {
            return Arc::clone(&self.base);
        }
        let (decoded, query) = (decode(path), query.map(decode));
        let Some(resolved) = resolve(&decoded) else { return self.layered(&decoded, query.as_deref()) };
        let mut settings = self.layered(&resolved, query.as_deref());
        // Some origins resolve nothing, and serve `/members/../x` from under `/members/`.
        if !settings.private && self.layered(&decoded, query.as_deref()).private {
            Arc::make_mut(&mut settings).private = true;
        }
        settings
    }

    fn layered(&self, path: &[u8], query: Option<&[u8]>) -> Arc<Settings> {
        let mut matching = self.rules.iter().filter(|rule| rule.pattern.matches(path, query)).peekable();
        let first = matching.next().map_or(&self.base, |rule| &rule.alone);
        if matching.peek().is_none() {
            return Arc::clone(first);
        }
        Arc::new(matching.fold(Settings::clone(first), |settings, rule| rule.layer.over(settings)))
    }
}

#[derive(Clone, Debug)]
struct Pattern {
    path: Vec<u8>,
    query: Option<Vec<u8>>,
}

impl Pattern {
    fn parse(text: &str) -> Result<Self, Invalid> {
        if !text.starts_with(['/', '*']) {
            let path = match text.split_once("://") {
                Some((_, url)) => url.split_once('/').map_or("", |(_, path)| path),
                None => text,
            };
            return Err(Invalid::new(format!("{text:?} starts with neither / nor *, so it matches no path"))
                .help(format!("did you mean \"/{path}\"?")));
        }
        let (path, query) = text.split_once('?').map_or((text, None), |(path, query)| (path, Some(query)));
        let path = decode(path);
        Ok(Self { path: resolve(&path).unwrap_or_else(|| path.to_vec()), query: query.map(|it| decode(it).to_vec()) })
    }

    fn matches(&self, path: &[u8], query: Option<&[u8]>) -> bool {
        glob(&self.path, path, u8::eq)
            && self.query.as_ref().is_none_or(|wanted| query.is_some_and(|query| glob(wanted, query, u8::eq)))
    }

    fn literal_length(&self) -> usize {
        let literals = |part: &Vec<u8>| part.iter().filter(|byte| **byte != b'*').count();
        literals(&self.path) + self.query.as_ref().map_or(0, |query| 1 + literals(query))
    }
}

/// What the pattern's last `*` matches in `path`, encoded so that it can stand anywhere after a URL's host.
pub(super) fn rest(pattern: &[u8], path: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let Some(star) = pattern.iter().rposition(|byte| *byte == b'*') else { return String::new() };
    let decoded = decode(path);
    let path = resolve(&decoded).unwrap_or_else(|| decoded.to_vec());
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

fn decode(text: &str) -> Cow<'_, [u8]> {
    percent_decode_str(text).into()
}

/// The path as an origin reads it, without `//` and dot segments. `None` if it has none.
fn resolve(path: &[u8]) -> Option<Vec<u8>> {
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
