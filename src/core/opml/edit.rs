//! Changing a list's text in place, so that all else in it stays as it is.

use std::collections::{BTreeMap, HashMap};

use super::scan::Kind;
use super::tree::{Node, Tree};
use super::{Error, ListedFeed};
use crate::core::feed::{Span, markup};
use crate::core::text::splice;

pub type Edit = (Span, String);
/// An element, and the folders that it is to stand in.
pub type Placed = (Vec<String>, String);

/// A whole list, in UTF-8.
pub fn write(title: &str, feeds: &[ListedFeed]) -> String {
    let mut body = Folder::default();
    feeds.iter().flat_map(elements).for_each(|(path, element)| body.put(&path, element));
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<opml version=\"2.0\">\n  <head>\n    <title>{}</title>\n  \
         </head>\n  <body>{}\n  </body>\n</opml>\n",
        markup::text(title),
        body.written("\n    ", "  ")
    )
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", markup::text(value))
}

pub fn elements(feed: &ListedFeed) -> Vec<Placed> {
    let site = feed.site.as_ref().map(|site| format!(" htmlUrl={}", quoted(site))).unwrap_or_default();
    let (title, url) = (quoted(&feed.title), quoted(&feed.url));
    let element = format!("<outline type=\"rss\" text={title} title={title} xmlUrl={url}{site}/>");
    feed.folders.iter().map(|path| (path.clone(), element.clone())).collect()
}

/// Sets those of `names` that the outline has, or else adds the first.
pub fn set(node: &Node<'_>, names: &[&str], value: &str) -> Vec<Edit> {
    let present = names.iter().filter_map(|name| node.tag.attribute(name));
    let mut edits: Vec<Edit> = present.map(|attribute| (attribute.span.clone(), quoted(value))).collect();
    if edits.is_empty() {
        let at = node.tag.span.start + 1 + node.tag.name.len();
        edits.extend(names.first().map(|name| (at..at, format!(" {name}={}", quoted(value)))));
    }
    edits
}

/// Takes an outline out with its line, but not the outlines inside it.
pub fn remove(text: &str, node: &Node<'_>) -> Vec<Edit> {
    let spans = if node.has_children { vec![node.tag.span.clone(), node.close.clone()] } else { vec![node.span()] };
    spans.into_iter().map(|span| (text[..span.start].trim_end().len()..span.end, String::new())).collect()
}

#[derive(Default)]
struct Folder {
    elements: Vec<String>,
    folders: BTreeMap<String, Folder>,
}

impl Folder {
    fn put(&mut self, path: &[String], element: String) {
        path.iter().fold(self, |folder, name| folder.folders.entry(name.clone()).or_default()).elements.push(element);
    }

    /// `lead` is the line break and indentation before each element.
    fn written(&self, lead: &str, step: &str) -> String {
        let folders = self.folders.iter().map(|(name, folder)| {
            let (name, inside) = (quoted(name), folder.written(&format!("{lead}{step}"), step));
            format!("{lead}<outline text={name} title={name}>{inside}{lead}</outline>")
        });
        self.elements.iter().map(|element| format!("{lead}{element}")).chain(folders).collect()
    }
}

/// Puts each element at the end of its folder, which is made if need be.
pub fn insert(text: &str, placed: Vec<Placed>) -> Result<String, Error> {
    let tree = Tree::read(text)?;
    let folders = tree.outlines.iter().filter(|node| node.is_folder());
    let existing: HashMap<Vec<String>, &Node<'_>> = folders.rev().map(|node| (node.path(), node)).collect();
    let mut additions: BTreeMap<(usize, usize), (&Node<'_>, Folder)> = BTreeMap::new();
    for (path, element) in placed {
        let deepest = (1..=path.len()).rev().find_map(|depth| Some((depth, *existing.get(&path[..depth])?)));
        let (depth, node) = deepest.unwrap_or((0, &tree.body));
        let (_, folder) = additions.entry((depth, node.tag.span.start)).or_insert((node, Folder::default()));
        folder.put(&path[depth..], element);
    }
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let step = if text.contains("\n\t") { "\t" } else { "  " };
    let mut edits = Vec::new();
    for (node, folder) in additions.into_values().rev() {
        let before = &text[..node.tag.span.start];
        let lead = format!("{newline}{}", &before[before.trim_end_matches([' ', '\t']).len()..]);
        let mut inside = folder.written(&format!("{lead}{step}"), step);
        if node.tag.kind == Kind::Empty {
            let slash = text[..node.tag.span.end].rfind('/').unwrap_or(node.tag.span.end);
            edits.push((slash..node.tag.span.end, format!(">{inside}{lead}</{}>", node.tag.name)));
            continue;
        }
        let end = text[..node.close.start].trim_end().len();
        if end == node.close.start {
            inside.push_str(&lead);
        }
        edits.push((end..end, inside));
    }
    Ok(splice(text, edits))
}
