//! Splitting RSS, RDF and Atom.

mod element;
mod outline;
pub mod prolog;
mod syntax;

use quick_xml::Reader;
use quick_xml::events::Event;

use super::text::Text;
use super::{Flaw, Opaque, ParsedFeed, Stop, Unusable};
use outline::Outline;
use prolog::Search;

pub fn split(text: &Text<'_>, ignore: &[String]) -> Result<ParsedFeed, Stop> {
    let prolog = match prolog::find_root(&text.view) {
        Search::Found(prolog) => prolog,
        Search::Undecided if text.view.trim_start().starts_with("<?xml") => {
            return Err(Stop::Unusable(Unusable::CutShort));
        }
        Search::Undecided | Search::Absent => return Err(Stop::Unusable(Unusable::NotFeed)),
    };
    let root = prolog.root;
    let from_root = &text.view[root..];
    if prolog.is_list {
        let is_whole = from_root.to_ascii_lowercase().contains("</opml");
        return Err(if is_whole { Stop::Opaque(Opaque::List) } else { Stop::Unusable(Unusable::CutShort) });
    }
    if text.is_ambiguous {
        return Err(broken(from_root, Opaque::Encoding));
    }

    let mut outline = Outline::new(text, ignore, prolog);
    let mut reader = Reader::from_str(from_root);
    reader.config_mut().allow_dangling_amp = true;
    let mut start = root;
    loop {
        let event = reader.read_event();
        let end = root + reader.buffer_position() as usize;
        match event {
            Ok(Event::Start(tag)) => outline.open(&tag, start..end)?,
            Ok(Event::End(_)) => outline.close(start..end)?,
            Ok(Event::Empty(tag)) => {
                outline.open(&tag, start..end)?;
                outline.close(end..end)?;
            }
            Ok(Event::Text(content)) => {
                outline.note(syntax::text_flaws(&content));
                outline.text(start..end);
            }
            Ok(Event::CData(content)) => outline.characters(text.locate(&content)),
            Ok(Event::GeneralRef(name)) => match syntax::resolve(&name) {
                Ok(character) => outline.character(character),
                Err(flaw) => {
                    outline.note(flaw.into());
                    outline.characters(start..end);
                }
            },
            Ok(Event::Comment(content)) => {
                outline.note(syntax::comment_flaws(&content));
                outline.comment(start..end);
            }
            Ok(Event::PI(content)) => outline.note(syntax::instruction_flaws(&content)),
            Ok(Event::Decl(_) | Event::DocType(_)) => outline.note(Flaw::Markup.into()),
            Ok(Event::Eof) | Err(_) => return Err(broken(from_root, Opaque::Markup(text.offset(start)))),
        }
        if outline.is_closed() {
            return outline.finish(end);
        }
        start = end;
    }
}

/// A document that we cannot follow is whole only if its root is closed somewhere.
fn broken(from_root: &str, why: Opaque) -> Stop {
    let name = from_root[1..].split(|c| prolog::is_space(c) || c == '>').next().unwrap_or_default();
    if from_root.contains(&format!("</{name}")) { Stop::Opaque(why) } else { Stop::Unusable(Unusable::CutShort) }
}
