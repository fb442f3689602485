//! What stands before and after the root element. It need not be XML: PHP prints its warnings there.

use super::syntax;
use crate::core::feed::{Flaw, Flaws, SNIFF_LIMIT, Span};

pub enum RootSearch {
    Found(Prolog),
    Absent,
    Undecided,
}

#[derive(Default)]
pub struct Prolog {
    /// Where the root element starts.
    pub root: usize,
    /// The root is `opml`.
    pub is_list: bool,
    pub doctype: Option<Span>,
    pub stamps: Vec<Span>,
    pub junk: Vec<Span>,
    pub flaws: Flaws,
}

impl Prolog {
    fn note_junk(&mut self, junk: Span) {
        self.flaws |= Flaw::JunkBefore;
        self.junk.push(junk);
    }
}

pub fn is_space(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\r' | '\n')
}

/// The length of the white space or the whole comment that `rest` starts with.
fn stamp_length(rest: &str) -> Option<usize> {
    match rest.strip_prefix("<!--") {
        Some(comment) => comment.find("-->").map(|end| end + 7),
        None => Some(rest.len() - rest.trim_start_matches(is_space).len()).filter(|&length| length > 0),
    }
}

fn stamp_flaws(stamp: &str) -> Flaws {
    let comment = stamp.get(4..stamp.len().saturating_sub(3)).unwrap_or_default();
    syntax::comment_flaws(comment)
}

/// The length of a DOCTYPE (XML 1.0 §2.8). Its `>` comes after any quotes, comments and the internal subset.
fn doctype_length(rest: &str) -> Option<usize> {
    let (mut at, mut in_subset) = (0, false);
    loop {
        at += rest[at..].find(['"', '\'', '[', ']', '<', '>'])?;
        at += match rest.as_bytes()[at] {
            quote @ (b'"' | b'\'') => rest[at + 1..].find(char::from(quote))? + 2,
            b'<' if rest[at..].starts_with("<!--") => stamp_length(&rest[at..])?,
            b'>' if !in_subset => return Some(at + 1),
            bracket @ (b'[' | b']') => {
                in_subset = bracket == b'[';
                1
            }
            _ => 1,
        };
    }
}

/// What stands between `<?` and `?>`. It stops at a `<`, so that many unclosed ones are not each searched to the end.
fn instruction(rest: &str) -> Option<&str> {
    let inside = rest.strip_prefix("<?")?.split('<').next()?;
    inside.split_once("?>").map(|(content, _)| content)
}

/// The name that `tag` starts with. `None` if it may go on.
fn name_of(tag: &str) -> Option<&str> {
    tag.find(|c| is_space(c) || c == '>' || c == '<').map(|end| tag[..end].trim_end_matches('/'))
}

fn starts_with_any_case(text: &str, prefix: &str) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

pub fn find_root(view: &str) -> RootSearch {
    let mut prolog = Prolog::default();
    // This counts the elements still open before the root, since a feed inside another document is not a feed.
    let mut open = 0_usize;
    let mut at = 0;
    while at < view.len().min(SNIFF_LIMIT) {
        let rest = &view[at..];
        let length = if let Some(length) = stamp_length(rest) {
            prolog.stamps.push(at..at + length);
            prolog.flaws |= stamp_flaws(&rest[..length]);
            Some(length)
        } else if rest.starts_with("<!--") {
            None
        } else if let Some(content) = instruction(rest) {
            prolog.flaws |= match content.strip_prefix("xml").filter(|after| after.starts_with(is_space)) {
                Some(fields) => Flaws::when(at > 0, Flaw::LateDeclaration) | syntax::declaration_flaws(fields),
                None => syntax::instruction_flaws(content),
            };
            Some(content.len() + 4)
        } else if rest.starts_with("<?") {
            prolog.flaws |= Flaw::Markup;
            rest.find('>').map(|end| end + 1)
        } else if starts_with_any_case(rest, "<!doctype html") {
            return RootSearch::Absent;
        } else if starts_with_any_case(rest, "<!doctype") {
            prolog.flaws |= Flaws::when(prolog.doctype.is_some() || !rest.starts_with("<!DOCTYPE"), Flaw::Markup);
            doctype_length(rest).inspect(|length| prolog.doctype = Some(at..at + length))
        } else if let Some(tag) = rest.strip_prefix('<') {
            let Some(name) = name_of(tag) else { return RootSearch::Undecided };
            let is = |names: &[&str]| names.iter().any(|each| name.eq_ignore_ascii_case(each));
            let is_list = is(&["opml"]);
            if is_list || (matches!(name.rsplit(':').next(), Some("rss" | "feed" | "RDF")) && !name.starts_with('/')) {
                return if open == 0 {
                    RootSearch::Found(Prolog { root: at, is_list, ..prolog })
                } else {
                    RootSearch::Absent
                };
            }
            let is_warning_markup =
                is(&["br", "hr", "p", "b", "i", "strong", "font", "pre", "div", "span", "table", "script", "style"]);
            if open == 0 && !is_warning_markup && name.starts_with(char::is_alphabetic) {
                return RootSearch::Absent;
            }
            prolog.note_junk(at..at + 1);
            if name.starts_with('/') {
                open = open.saturating_sub(usize::from(!is(&["/p"])));
            } else if name.starts_with(char::is_alphabetic) && !is(&["br", "hr", "p"]) {
                open += usize::from(!tag.split(['<', '>']).next().is_some_and(|inside| inside.ends_with('/')));
            }
            Some(1)
        } else {
            let junk = rest.split('<').next().unwrap_or(rest);
            if junk.contains('\0') {
                return RootSearch::Absent;
            }
            prolog.note_junk(at..at + junk.len());
            Some(junk.len())
        };
        let Some(length) = length else { return RootSearch::Undecided };
        at += length;
    }
    if at < SNIFF_LIMIT { RootSearch::Undecided } else { RootSearch::Absent }
}

fn opens_any(tag: &str, names: &[&str]) -> bool {
    !tag.starts_with('/') && name_of(tag).unwrap_or(tag).rsplit(':').next().is_some_and(|name| names.contains(&name))
}

/// Notes the stamps after the root, which ends at `at`. `None` if readers may find one of the elements `items` there.
pub fn read_epilog(view: &str, mut at: usize, items: &[&str], mut stamp: impl FnMut(Span)) -> Option<Flaws> {
    let mut flaws = Flaws::default();
    while at < view.len() {
        let rest = &view[at..];
        at += if let Some(length) = stamp_length(rest) {
            stamp(at..at + length);
            flaws |= stamp_flaws(&rest[..length]);
            length
        } else if let Some(content) = instruction(rest) {
            flaws |= Flaws::when(syntax::instruction_flaws(content) != Flaws::default(), Flaw::JunkAfter);
            content.len() + 4
        } else if rest.strip_prefix('<').is_some_and(|tag| opens_any(tag, items)) {
            return None;
        } else if rest.starts_with("<!--") {
            flaws |= Flaw::JunkAfter;
            rest.len()
        } else {
            flaws |= Flaw::JunkAfter;
            memchr::memchr(b'<', &rest.as_bytes()[1..]).map_or(rest.len(), |next| next + 1)
        };
    }
    Some(flaws)
}
