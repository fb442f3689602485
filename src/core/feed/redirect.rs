//! The `<redirect>` document, by which a feed says that it has moved or ended.

use quick_xml::Reader;
use quick_xml::events::{BytesStart, Event};
use url::Url;

use super::{SNIFF_LIMIT, encoding_of, lenient_reader, markup, push_text};
use crate::core::http::media::MediaType;

const ROOT_WITHIN: usize = 1024;

/// What a `<redirect>` document announces.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Relocation {
    Ended,
    Moved(String),
}

impl Relocation {
    /// Returns `None` for any other document, and for a location that is not an absolute http or https URL.
    pub fn read(bytes: &[u8], media: &MediaType) -> Option<Self> {
        let location = new_location(bytes, media)?;
        if location.is_empty() {
            return Some(Self::Ended);
        }
        let url = Url::parse(&location).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        Some(Self::Moved(url.into()))
    }

    /// Whether a body that starts like this is worth reading on.
    pub fn may_follow(start: &[u8], media: &MediaType) -> bool {
        // The proxy asks this of every page, so most are ruled out without being decoded.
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

/// The text of `<redirect><newLocation>`, which may be a relative URL. It is empty if the feed has ended.
pub fn new_location(bytes: &[u8], media: &MediaType) -> Option<String> {
    let text = decode(bytes.get(..SNIFF_LIMIT).unwrap_or(bytes), media);
    let (mut reader, mut location) = (inside_root(&text)?, String::new());
    while !is_named(&next_element(&mut reader)?, "newLocation") {}
    loop {
        match reader.read_event().ok()? {
            Event::End(_) => return Some(location.trim().to_owned()),
            Event::Start(_) | Event::Eof => return None,
            event => push_text(&mut location, &event),
        }
    }
}

fn decode(bytes: &[u8], media: &MediaType) -> String {
    encoding_of(bytes, media.charset.as_deref()).decode(bytes).0.into_owned()
}

fn inside_root(text: &str) -> Option<Reader<&[u8]>> {
    let mut reader = lenient_reader(text);
    reader.config_mut().expand_empty_elements = true;
    is_named(&next_element(&mut reader)?, "redirect").then_some(reader)
}

fn next_element<'a>(reader: &mut Reader<&'a [u8]>) -> Option<BytesStart<'a>> {
    loop {
        match reader.read_event().ok()? {
            Event::Eof => return None,
            Event::Start(tag) => return Some(tag),
            _ => {}
        }
    }
}

fn is_named(tag: &BytesStart<'_>, wanted: &str) -> bool {
    tag.local_name().into_inner().eq_ignore_ascii_case(wanted)
}
