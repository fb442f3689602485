//! The link of one item, for finding it by the address that people know.

use quick_xml::events::Event;

use super::{lenient_reader, unescape};

/// `item` is the bytes of one item, in any encoding that agrees with ASCII. Links in its text don't count.
pub fn of(item: &[u8]) -> Option<String> {
    let item = String::from_utf8_lossy(item);
    if item.starts_with('{') {
        let members: serde_json::Value = serde_json::from_str(&item).ok()?;
        return Some(members.get("url")?.as_str()?.trim().to_owned());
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
        let attribute = |name| tag.try_get_attribute(name).ok().flatten().map(|found| found.value.into_owned());
        let is_link = tag.name().into_inner().rsplit(':').next() == Some("link");
        if is_link && attribute("rel").is_none_or(|relation| relation == "alternate") {
            return Some(plain(attribute("href").as_deref().unwrap_or(content)));
        }
    }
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
