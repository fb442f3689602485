//! The test oracle for documents: strict parsers that share no code with the proxy's.

use roxmltree::{Document, Node, ParsingOptions};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item {
    /// Its `guid`, `id` or `rdf:about`, else its link, else its source.
    pub id: String,
    pub title: String,
    /// Its XML as it was sent, or its JSON written out again.
    pub source: String,
}

impl Item {
    /// Which post of a [`Blog`](super::Blog) this is.
    pub fn number(&self) -> u32 {
        self.id.rsplit('/').next().and_then(|n| n.parse().ok()).unwrap_or_else(|| panic!("not a post: {}", self.id))
    }
}

pub fn well_formed(document: &[u8]) -> bool {
    items(document).is_ok()
}

/// The items of a well-formed feed, as a strict reader finds them.
pub fn items(document: &[u8]) -> Result<Vec<Item>, String> {
    let text = decode(document)?;
    if text.trim_start().starts_with('{') { json_items(&text) } else { xml_items(&text) }
}

fn decode(document: &[u8]) -> Result<String, String> {
    let head = String::from_utf8_lossy(&document[..document.len().min(100)]);
    let declaration = head.strip_prefix("<?xml").and_then(|rest| rest.split("?>").next());
    let label = declaration.and_then(|text| text.split_once("encoding=")?.1.split(['"', '\'']).nth(1));
    let encoding = label.and_then(|label| encoding_rs::Encoding::for_label(label.as_bytes()));
    match encoding.unwrap_or(encoding_rs::UTF_8).decode(document) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => Err(format!("not {}", encoding.name())),
    }
}

fn json_items(text: &str) -> Result<Vec<Item>, String> {
    let feed: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let item = |item: &Value| {
        let field = |name: &str| item.get(name).map(|value| value.as_str().map_or(value.to_string(), str::to_owned));
        let id = field("id").or(field("url")).unwrap_or(item.to_string());
        Item { id, title: field("title").unwrap_or_default(), source: item.to_string() }
    };
    Ok(feed["items"].as_array().ok_or("not a feed")?.iter().map(item).collect())
}

fn xml_items(text: &str) -> Result<Vec<Item>, String> {
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(text, options).map_err(|error| error.to_string())?;
    let root = document.root_element();
    let (parent, name) = match root.tag_name().name() {
        "rss" => (root.children().find(|node| node.has_tag_name("channel")).ok_or("no channel")?, "item"),
        "RDF" => (root, "item"),
        "feed" => (root, "entry"),
        _ => return Err("not a feed".to_owned()),
    };
    // An index's `rssi:item` is a reference, not an item.
    let is_item =
        |node: &Node| node.has_tag_name(name) && node.tag_name().namespace() != Some("urn:deltafeed:rss-index");
    Ok(parent.children().filter(is_item).map(|node| xml_item(node, text)).collect())
}

fn xml_item(item: Node, text: &str) -> Item {
    let field = |name: &str| {
        let is_own =
            |node: &Node| node.has_tag_name(name) && node.tag_name().namespace() == item.tag_name().namespace();
        let node = item.children().find(is_own)?;
        Some(node.attribute("href").or(node.text())?.trim()).filter(|value| !value.is_empty())
    };
    let about = item.attribute(("http://www.w3.org/1999/02/22-rdf-syntax-ns#", "about"));
    let source = &text[item.range()];
    let id = field("guid").or(field("id")).or(about).or(field("link")).unwrap_or(source);
    Item { id: id.to_owned(), title: field("title").unwrap_or_default().to_owned(), source: source.to_owned() }
}
