//! The titles and hints of a feed, as far as it can be read. Unlike `feed::Document`, it accepts a truncated one.

use quick_xml::events::{BytesStart, Event};
use serde_json::Value;

use super::text::{decode, tidy, without_markup};
use crate::core::feed::{Sniff, lenient_reader, push_text, sniff};
use crate::core::http::media::MediaType;

/// A shorter title could be part of a page's title by chance.
const MIN_TITLE_LEN: usize = 6;

#[derive(Default)]
pub struct FeedSummary {
    pub title: Option<String>,
    pub description: Option<String>,
    /// Each item's title.
    pub items: Vec<Option<String>>,
    /// The feed says how often or when to poll.
    pub hints: bool,
}

/// The element whose text is being gathered.
struct Field {
    depth: usize,
    is_html: bool,
    text: String,
}

impl FeedSummary {
    /// Returns `None` if the body is not a feed.
    pub fn read(bytes: &[u8], media: &MediaType) -> Option<Self> {
        let text = decode(bytes, media.charset.as_deref());
        if text.trim_start().starts_with('{') {
            return Self::of_json(&text);
        }
        (sniff(bytes, media) == Sniff::Likely && !crate::core::opml::looks_like(bytes)).then(|| Self::of_xml(&text))
    }

    pub fn has_item_in(&self, page_title: &str) -> bool {
        let mut titles = self.items.iter().flatten().filter(|&title| Some(title) != self.title.as_ref());
        titles.any(|title| title.chars().count() >= MIN_TITLE_LEN && page_title.contains(title))
    }

    fn of_json(text: &str) -> Option<Self> {
        let feed: Value = serde_json::from_str(text).or_else(|_| serde_json::from_str(&closed(text))).ok()?;
        let field = |object: &Value, name| object[name].as_str().and_then(tidy);
        let items = feed["items"].as_array()?.iter().map(|item| field(item, "title")).collect();
        Some(Self { title: field(&feed, "title"), description: field(&feed, "description"), items, hints: false })
    }

    fn of_xml(text: &str) -> Self {
        let (mut feed, mut path, mut field) = (Self::default(), Vec::<String>::new(), None::<Field>);
        let mut reader = lenient_reader(text);
        let config = reader.config_mut();
        (config.expand_empty_elements, config.check_end_names) = (true, false);
        // The prefix of the root, by which Atom's own elements are known if it has one.
        let mut own = String::new();
        loop {
            match (reader.read_event(), &mut field) {
                (Ok(Event::Start(tag)), _) => {
                    let name = tag.name().into_inner();
                    if path.is_empty() {
                        own = name.strip_suffix("feed").unwrap_or_default().to_owned();
                    }
                    let name = name.strip_prefix(&own).unwrap_or(name);
                    feed.open(&path, name);
                    path.push(name.to_owned());
                    if field.is_none() && feed.slot(&path).is_some() {
                        field = Some(Field { depth: path.len(), is_html: is_html(&tag), text: String::new() });
                    }
                }
                (Ok(Event::End(end)), _) => {
                    // A tag that is never closed, such as <br>, ends with its parent.
                    let name = end.name().into_inner();
                    let name = name.strip_prefix(&own).unwrap_or(name);
                    let Some(back) = path.iter().rev().take(16).position(|open| open == name) else { continue };
                    path.truncate(path.len() - back);
                    if let Some(Field { is_html, text, .. }) = field.take_if(|field| field.depth >= path.len())
                        && let Some(slot @ None) = feed.slot(&path)
                    {
                        *slot = tidy(&if is_html { without_markup(&text) } else { text });
                    }
                    path.pop();
                }
                (Ok(Event::GeneralRef(name)), Some(field)) => field.text += &without_markup(&format!("&{};", &*name)),
                (Ok(Event::Eof) | Err(_), _) => return feed,
                (Ok(event), Some(field)) => push_text(&mut field.text, &event),
                _ => {}
            }
        }
    }

    fn open(&mut self, parents: &[String], name: &str) {
        if matches!(parents, [_]) || matches!(parents, [_, parent] if parent == "channel") {
            match name.rsplit(':').next().unwrap_or(name) {
                _ if matches!(name, "item" | "entry") => self.items.push(None),
                "ttl" | "updatePeriod" | "updateFrequency" | "skipHours" | "skipDays" => self.hints = true,
                _ => {}
            }
        }
    }

    /// Where the text of the element at `path` goes.
    fn slot(&mut self, path: &[String]) -> Option<&mut Option<String>> {
        let [.., parent, name] = path else { return None };
        match (path.len(), parent.as_str(), name.as_str()) {
            (2, "feed", "title") | (3, "channel", "title") => Some(&mut self.title),
            (2, "feed", "subtitle" | "tagline") | (3, "channel", "description") => Some(&mut self.description),
            (3 | 4, "item" | "entry", "title") => self.items.last_mut(),
            _ => None,
        }
    }
}

fn is_html(tag: &BytesStart<'_>) -> bool {
    tag.try_get_attribute("type").ok().flatten().is_some_and(|kind| matches!(&*kind.value, "html" | "text/html"))
}

/// Truncated JSON, up to its last whole member of the feed or of an item, with its brackets closed.
fn closed(text: &str) -> String {
    let (mut closers, mut last) = (Vec::new(), (0, Vec::new()));
    let (mut in_string, mut escaped) = (false, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'{' => closers.push('}'),
            b'[' => closers.push(']'),
            b'}' | b']' => drop(closers.pop()),
            b',' if closers.len() <= 3 => last = (at, closers.clone()),
            _ => {}
        }
    }
    text[..last.0].chars().chain(last.1.into_iter().rev()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FEEDS: [&str; 4] = [
        "<rss><channel><image><title>Logo</title></image><title> Tom &amp;\n Jerry</title><description>Cats\
         </description><item><media:title>No</media:title><title><![CDATA[First]]>&#32;post</title></item><item>",
        "<a:feed xmlns:a='http://www.w3.org/2005/Atom'><a:title type='html'>Tom &amp;amp; &lt;b>Jerry</a:title>\
         <a:subtitle>Cats</a:subtitle><a:entry><a:source><a:title>No</a:title></a:source>\
         <a:title>First post</a:title></a:entry><a:entry><a:title>Cut sh",
        "<rdf:RDF xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#' xmlns='http://purl.org/rss/1.0/'>\
         <channel><title>Tom & Jerry</title><description>Cats<br></description></channel>\
         <item><title>First post</title></item>",
        r#"{"title":"Tom & Jerry","description":"Cats","items":[{"title":"First post","content_text":"a\",[{"#,
    ];

    #[test]
    fn a_feed_that_is_cut_gives_its_titles_in_every_format() {
        for feed in FEEDS {
            let summary = FeedSummary::read(feed.as_bytes(), &MediaType::default()).expect(feed);
            assert_eq!((summary.title.as_deref(), summary.description.as_deref()), (Some("Tom & Jerry"), Some("Cats")));
            assert_eq!(summary.items.iter().flatten().collect::<Vec<_>>(), ["First post"], "{feed}");
        }
    }

    #[test]
    fn only_a_title_of_six_characters_that_is_not_the_feeds_own_makes_a_page_an_item() {
        let items = ["My blog", "héllo", "héllo!"].map(|title| Some(title.to_owned())).into();
        let summary = FeedSummary { title: Some("My blog".to_owned()), items, ..FeedSummary::default() };
        assert!(summary.has_item_in("héllo! | My blog") && !summary.has_item_in("héllo | My blog"));
    }
}
