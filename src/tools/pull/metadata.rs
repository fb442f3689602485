//! What an XML feed says beyond the bytes of its items: polling hints, FeedSync data and an RSS Index.

use std::ops::Range;

use quick_xml::NsReader;
use quick_xml::events::{BytesStart, Event};
use quick_xml::name::ResolveResult;

use super::schedule::PollHints;
use crate::core::feed::{Format, Scope, push_text, unescape};

/// FeedSync's namespaces. The second dates from when it was called Simple Sharing Extensions.
const FEEDSYNC: [&str; 2] = ["http://feedsync.org/2007/feedsync", "http://www.microsoft.com/schemas/sse"];
const TOMBSTONES: &str = "http://purl.org/atompub/tombstones/1.0";

#[derive(Default)]
pub struct Metadata {
    pub hints: PollHints,
    pub expired: bool,
    pub sharing: Option<Sharing>,
    /// Each post's reference and checksum.
    pub index: Vec<(String, String)>,
    /// There is one entry for each item, in order.
    pub items: Vec<ItemMetadata>,
    /// The elements that belong to the transfer and not to the feed, in order.
    pub transport: Vec<Range<usize>>,
}

#[derive(Default)]
pub struct Sharing {
    pub since: Option<String>,
    pub until: Option<String>,
    pub complete: Option<String>,
}

#[derive(Default)]
pub struct ItemMetadata {
    pub title: String,
    /// FeedSync's id and count of updates.
    pub sync: Option<(String, u64)>,
    pub deleted: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Root,
    Channel,
    Item,
    Title,
    Ttl,
    Skips,
    Hour,
    Day,
    Sharing,
    Transport,
    Other,
}

impl Metadata {
    pub fn read(text: &str, scope: &Scope) -> Self {
        let (mut metadata, mut path, mut captured) = (Self::default(), Vec::new(), String::new());
        // Positions count from the reader's start, and it would skip a byte order mark unseen.
        let skipped = text.find('<').unwrap_or_default();
        let mut reader = NsReader::from_str(&text[skipped..]);
        reader.config_mut().allow_dangling_amp = true;
        reader.config_mut().expand_empty_elements = true;
        loop {
            let start = skipped + reader.buffer_position() as usize;
            match reader.read_resolved_event() {
                Ok((namespace, Event::Start(tag))) => {
                    let uri = match &namespace {
                        ResolveResult::Bound(uri) => uri.into_inner(),
                        ResolveResult::Unbound => "",
                        ResolveResult::Unknown(prefix) => prefix,
                    };
                    let role = metadata.open(path.last().map(|&(role, _)| role), uri, &tag, scope);
                    if matches!(role, Role::Title | Role::Ttl | Role::Hour | Role::Day) {
                        captured.clear();
                    }
                    path.push((role, start));
                }
                Ok((_, Event::End(_))) => {
                    let Some((role, start)) = path.pop() else { break };
                    metadata.close(role, captured.trim(), start..skipped + reader.buffer_position() as usize);
                    if path.is_empty() && role != Role::Other {
                        break;
                    }
                }
                Ok((_, Event::Eof)) | Err(_) => break,
                Ok((_, event)) => push_text(&mut captured, &event),
            }
        }
        metadata
    }

    fn open(&mut self, parent: Option<Role>, uri: &str, tag: &BytesStart<'_>, scope: &Scope) -> Role {
        let (own, syncs, format) = (uri == scope.item_namespace, FEEDSYNC.contains(&uri), scope.format);
        let get = |name| attribute(tag, name);
        match (parent, tag.local_name().into_inner()) {
            (None, "feed") => Role::Channel,
            (None, "rss" | "RDF") => Role::Root,
            (Some(Role::Root), "channel") => Role::Channel,
            (Some(Role::Root | Role::Channel), "item") if !own => {
                let Some(listed) = get("ref").zip(get("checksum")) else { return Role::Other };
                self.index.push(listed);
                Role::Transport
            }
            (Some(Role::Root), "item") => self.open_item(),
            (Some(Role::Channel), "item") if format == Format::Rss => self.open_item(),
            (Some(Role::Channel), "entry") if own && format == Format::Atom => self.open_item(),
            (Some(Role::Item), "title") if own => Role::Title,
            (Some(Role::Item), "sync") if syncs => {
                if let Some(item) = self.items.last_mut() {
                    item.sync = get("id").zip(get("updates").and_then(|count| count.parse().ok()));
                    item.deleted = get("deleted").is_some_and(|deleted| deleted == "true");
                }
                Role::Transport
            }
            (Some(Role::Channel), "ttl") if own => Role::Ttl,
            (Some(Role::Channel), "skipHours" | "skipDays") if own => Role::Skips,
            (Some(Role::Skips), "hour") if own => Role::Hour,
            (Some(Role::Skips), "day") if own => Role::Day,
            (Some(Role::Channel), "deleted-entry") if uri == TOMBSTONES => Role::Transport,
            (Some(Role::Channel), "sharing") if syncs => {
                self.sharing = Some(Sharing { since: get("since"), until: get("until"), complete: None });
                Role::Sharing
            }
            (Some(Role::Sharing), "related") if syncs && get("type").is_some_and(|kind| kind == "complete") => {
                self.sharing.get_or_insert_default().complete = get("link");
                Role::Other
            }
            _ => Role::Other,
        }
    }

    fn open_item(&mut self) -> Role {
        self.items.push(ItemMetadata::default());
        Role::Item
    }

    fn close(&mut self, role: Role, text: &str, range: Range<usize>) {
        match (role, self.items.last_mut()) {
            (Role::Title, Some(item)) => text.clone_into(&mut item.title),
            (Role::Ttl, _) => self.hints.ttl_minutes = text.parse().unwrap_or_default(),
            (Role::Hour, _) => self.hints.skip_hour(text),
            (Role::Day, _) => self.hints.skip_day(text),
            (Role::Sharing | Role::Transport, _) => self.transport.push(range),
            _ => {}
        }
    }
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    Some(unescape(tag.try_get_attribute(name).ok()??.value.trim()))
}
