//! The link and the title of one item, for finding it by what people know of it.

use quick_xml::events::{BytesStart, Event};

use super::{lenient_reader, unescape};

/// `item` is the bytes of one item, in any encoding that agrees with ASCII. Links in its text don't count.
pub fn of(item: &[u8]) -> Option<String> {
    field(item, "url", |tag, content| {
        let attribute = |name| tag.try_get_attribute(name).ok().flatten().map(|found| found.value.into_owned());
        let is_link = is_named(tag, "link") && attribute("rel").is_none_or(|relation| relation == "alternate");
        is_link.then(|| plain(attribute("href").as_deref().unwrap_or(content)))
    })
}

/// It is unescaped once more than XML asks for, since Atom's titles are often HTML and those of RSS sometimes.
pub fn title(item: &[u8]) -> Option<String> {
    field(item, "title", |tag, content| is_named(tag, "title").then(|| plain(content))).map(|title| unescape(&title))
}

/// A JSON item's `member`, or the first text that `read` makes of an XML item's children.
fn field(item: &[u8], member: &str, read: impl Fn(&BytesStart<'_>, &str) -> Option<String>) -> Option<String> {
    let item = String::from_utf8_lossy(item);
    if item.starts_with('{') {
        let members: serde_json::Value = serde_json::from_str(&item).ok()?;
        return Some(members.get(member)?.as_str()?.trim().to_owned());
    }
    let mut reader = lenient_reader(&item);
    reader.read_event().ok()?;
    loop {
        let (tag, content) = match reader.read_event().ok()? {
            Event::Start(tag) => {
                let span = reader.read_to_end(tag.name()).ok()?;
                (tag, item.get(span.start as usize..span.end as usize)?)
            }
            Event::Empty(tag) => (tag, ""),
            Event::Eof => return None,
            _ => continue,
        };
        if let Some(text) = read(&tag, content) {
            return Some(text);
        }
    }
}

fn is_named(tag: &BytesStart<'_>, name: &str) -> bool {
    tag.name().into_inner().rsplit(':').next() == Some(name)
}

fn plain(markup: &str) -> String {
    let markup = markup.trim();
    match markup.strip_prefix("<![CDATA[").and_then(|rest| rest.strip_suffix("]]>")) {
        Some(text) => text.trim().to_owned(),
        None => unescape(markup),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_an_items_own_link_is_read() {
        for item in [
            "<item><description><link>/other</link></description><link> /a?b&amp;c </link></item>",
            "<item><link><![CDATA[/a?b&c]]></link></item>",
            "<item><link>/a?b&c</link></item>",
            "<entry><link rel='replies' href='/other'/><link href='/a?b&#38;c'/></entry>",
            r#"{"author": {"url": "/other"}, "url": "\/a?b&c"}"#,
        ] {
            assert_eq!(super::of(item.as_bytes()).as_deref(), Some("/a?b&c"), "{item}");
        }
        assert_eq!(super::of(b"<item><title>/a</title></item>"), None);
    }
}
