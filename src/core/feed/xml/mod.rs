//! Splitting RSS, RDF and Atom.

mod element;
pub mod prolog;
mod splitter;
pub mod syntax;

use quick_xml::events::Event;

use super::byte_view::ByteView;
use super::{Flaw, Opaque, ParsedFeed, SplitError, Unusable};
use prolog::RootSearch;
use splitter::Splitter;

pub fn split(text: &ByteView<'_>, ignore: &[String], max_items: usize) -> Result<ParsedFeed, SplitError> {
    let prolog = match prolog::find_root(&text.view) {
        RootSearch::Found(prolog) => prolog,
        RootSearch::Undecided if text.view.trim_start().starts_with("<?xml") => {
            return Err(SplitError::Unusable(Unusable::CutShort));
        }
        RootSearch::Undecided | RootSearch::Absent => return Err(SplitError::Unusable(Unusable::NotFeed)),
    };
    let root = prolog.root;
    let from_root = &text.view[root..];
    if prolog.is_list {
        let is_whole = from_root.to_ascii_lowercase().contains("</opml");
        return Err(if is_whole { SplitError::Opaque(Opaque::List) } else { SplitError::Unusable(Unusable::CutShort) });
    }
    if text.is_ambiguous {
        return Err(broken(from_root, Opaque::Encoding));
    }

    let mut splitter = Splitter::new(text, ignore, prolog);
    let mut reader = syntax::lenient_reader(from_root);
    let mut start = root;
    loop {
        let event = reader.read_event();
        let end = root + reader.buffer_position() as usize;
        match event {
            Ok(Event::Start(tag)) => splitter.open(&tag, start..end)?,
            Ok(Event::End(_)) => splitter.close(start..end)?,
            Ok(Event::Empty(tag)) => {
                splitter.open(&tag, start..end)?;
                splitter.close(end..end)?;
            }
            Ok(Event::Text(content)) => {
                splitter.note(syntax::text_flaws(&content));
                splitter.text(start..end);
            }
            Ok(Event::CData(content)) => splitter.characters(text.locate(&content)),
            Ok(Event::GeneralRef(name)) => match syntax::resolve(&name) {
                Ok(character) => splitter.character(character),
                Err(flaw) => {
                    splitter.note(flaw.into());
                    splitter.characters(start..end);
                }
            },
            Ok(Event::Comment(content)) => {
                splitter.note(syntax::comment_flaws(&content));
                splitter.comment(start..end);
            }
            Ok(Event::PI(content)) => splitter.note(syntax::instruction_flaws(&content)),
            Ok(Event::Decl(_) | Event::DocType(_)) => splitter.note(Flaw::Markup.into()),
            Ok(Event::Eof) | Err(_) => return Err(broken(from_root, Opaque::Markup(text.offset(start)))),
        }
        if splitter.is_closed() {
            return splitter.finish(end, max_items);
        }
        if splitter.weight_in_items() > max_items {
            return Err(broken(from_root, Opaque::TooComplex));
        }
        start = end;
    }
}

/// A document that we cannot follow is whole only if its root is closed somewhere.
fn broken(from_root: &str, why: Opaque) -> SplitError {
    let name = from_root[1..].split(|c| prolog::is_space(c) || c == '>').next().unwrap_or_default();
    if from_root.contains(&format!("</{name}")) {
        SplitError::Opaque(why)
    } else {
        SplitError::Unusable(Unusable::CutShort)
    }
}
