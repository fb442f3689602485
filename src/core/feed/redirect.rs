//! The `<redirect>` document, by which a feed says that it has moved or ended.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use url::Url;

use super::markup;
use super::text::Text;
use crate::core::http::media::MediaType;

const ROOT_WITHIN: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Relocation {
    Ended,
    Moved(String),
}

impl Relocation {
    /// `None` for any other document, and for a location that is no web address.
    pub fn read(bytes: &[u8], media: &MediaType) -> Option<Self> {
        let text = decode(bytes, media);
        let mut reader = inside_root(&text)?;
        let written = match next_element(&mut reader)? {
            Event::Empty(tag) if is_named(tag.local_name().as_ref(), "newLocation") => String::new(),
            Event::Start(tag) if is_named(tag.local_name().as_ref(), "newLocation") => {
                let inside = reader.read_to_end(tag.name()).ok()?;
                text.get(inside.start as usize..inside.end as usize)?.trim().to_owned()
            }
            _ => return None,
        };
        let location = match written.strip_prefix("<![CDATA[").and_then(|rest| rest.strip_suffix("]]>")) {
            Some(literal) => literal.trim().into(),
            None => unescape(&written).unwrap_or(written.as_str().into()),
        };
        if location.is_empty() {
            return Some(Self::Ended);
        }
        let url = Url::parse(&location).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        Some(Self::Moved(url.into()))
    }

    /// Whether a body that starts like this is worth reading on.
    pub fn may_follow(start: &[u8], media: &MediaType) -> bool {
        // Every page passes here, and few need decoding to be ruled out.
        let is_narrow = !start.iter().take(4).any(|byte| *byte == 0);
        let first = &start[..start.len().min(ROOT_WITHIN)];
        (!is_narrow || memchr::memmem::find(first, b"edirect").is_some())
            && inside_root(&decode(first, media)).is_some()
    }

    pub fn document(&self) -> String {
        let location = match self {
            Self::Ended => "<newLocation/>".to_owned(),
            Self::Moved(url) => format!("<newLocation>{}</newLocation>", markup::text(url)),
        };
        format!("<?xml version=\"1.0\"?>\n<redirect>{location}</redirect>\n")
    }
}

fn decode(bytes: &[u8], media: &MediaType) -> String {
    Text::of(bytes, media.charset.as_deref()).encoding.decode(bytes).0.into_owned()
}

fn inside_root(text: &str) -> Option<Reader<&[u8]>> {
    let mut reader = Reader::from_str(text);
    reader.config_mut().allow_dangling_amp = true;
    let is_root =
        matches!(next_element(&mut reader)?, Event::Start(tag) if is_named(tag.local_name().as_ref(), "redirect"));
    is_root.then_some(reader)
}

fn next_element<'a>(reader: &mut Reader<&'a [u8]>) -> Option<Event<'a>> {
    loop {
        match reader.read_event().ok()? {
            Event::Eof => return None,
            element @ (Event::Start(_) | Event::Empty(_) | Event::End(_)) => return Some(element),
            _ => {}
        }
    }
}

fn is_named(name: impl AsRef<[u8]>, wanted: &str) -> bool {
    name.as_ref().eq_ignore_ascii_case(wanted.as_bytes())
}
