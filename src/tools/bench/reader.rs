//! A simulated reader. It decodes every answer and keeps the items, so that it can tell what it lacks.

use std::collections::HashMap;
use std::io::Read;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::StatusCode;

use super::history::{Content, Items, Version};
use super::kind::{ReaderKind, Strategy};
use super::poller::{CountedResponse, SimulatedReader};
use super::testbed::{HOST, PATH};
use crate::config::{CatchUp, Hints, Settings, Throttle};
use crate::core::codec::sha256;
use crate::core::digest::Digest;
use crate::core::feed::ItemId;
use crate::core::time::Time;
use crate::net::body::BoxError;

pub struct Reader {
    pub kind: &'static ReaderKind,
    pub poller: SimulatedReader,
    /// The last whole document.
    pub document: Bytes,
    /// The body of the last 200. A reader without validators gets it over and over, and decodes it once.
    coded: Option<Bytes>,
    items: Items,
    /// The items of the last answer that had any.
    latest: Vec<ItemId>,
    /// When each item first came.
    pub received: HashMap<ItemId, Time>,
}

/// What an answer is judged by.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// What the origin has served so far.
    pub published: &'a [Version],
    pub settings: &'a Settings,
    pub now: Time,
}

impl Reader {
    pub fn new(kind: &'static ReaderKind) -> Self {
        let poller = SimulatedReader::new(kind, HOST, PATH);
        Self {
            kind,
            poller,
            document: Bytes::new(),
            coded: None,
            items: Items::new(),
            latest: Vec::new(),
            received: HashMap::new(),
        }
    }

    /// An error is a way in which the answer is wrong.
    pub fn take(&mut self, answer: &CountedResponse, context: Context<'_>) -> Result<(), BoxError> {
        let is_throttled = context.settings.throttle == Throttle::On;
        match (answer.status, answer.header("im"), self.kind.strategy) {
            (StatusCode::NOT_MODIFIED, ..) => return Ok(()),
            (StatusCode::TOO_MANY_REQUESTS, _, Strategy::Always) if is_throttled => return Ok(()),
            (StatusCode::OK, _, Strategy::Always) if self.coded.as_ref() == Some(&answer.body) => return Ok(()),
            (StatusCode::OK, ..) => {
                self.store_whole(self.decode(answer)?, context)?;
                self.coded = Some(answer.body.clone());
            }
            (StatusCode::IM_USED, Some("feed"), Strategy::Feed) => match Content::of(answer.decoded()?) {
                Content::Items(items) => self.store(&items, context.now),
                _ => return Err("the delta is not a feed".into()),
            },
            (StatusCode::IM_USED, Some(form @ ("vcdiff" | "vcdiff, gzip")), Strategy::Vcdiff) => {
                let delta = match form {
                    "vcdiff" => answer.body.to_vec(),
                    _ => read_all(flate2::read::GzDecoder::new(&answer.body[..]))?,
                };
                self.store_whole(oxidelta::compress::decoder::decode_all(&self.document, &delta)?.into(), context)?;
            }
            (status, ..) => return Err(format!("an answer that it did not ask for, {status}").into()),
        }
        self.poller.replace_validator(answer);
        // A dictionary is named by its SHA-256 (RFC 9842 §2.2).
        let is_dictionary = answer.header("use-as-dictionary").is_some();
        let hash = is_dictionary.then(|| format!(":{}:", STANDARD.encode(sha256(&self.document).0)));
        self.poller.set("available-dictionary", hash);
        Ok(())
    }

    fn decode(&self, answer: &CountedResponse) -> Result<Bytes, BoxError> {
        // The stream follows a magic number and the dictionary's hash (RFC 9842 §4 and §5).
        let stream = |magic: &[u8]| {
            let start = [magic, &sha256(&self.document).0].concat();
            answer.body.strip_prefix(start.as_slice()).ok_or("the answer is not made from the dictionary that it holds")
        };
        let plain = match answer.coding() {
            Some("dcz") => {
                read_all(zstd::Decoder::with_ref_prefix(stream(b"\x5e\x2a\x4d\x18\x20\0\0\0")?, &self.document)?)
            }
            Some("dcb") => {
                let dictionary = self.document.to_vec().into();
                read_all(brotli::Decompressor::new_with_custom_dict(stream(b"\xffDCB")?, 4096, dictionary))
            }
            _ => return answer.decoded(),
        };
        Ok(plain?.into())
    }

    fn store_whole(&mut self, document: Bytes, context: Context<'_>) -> Result<(), BoxError> {
        match context.published.iter().rfind(|version| version.body == document) {
            Some(Version { content: Content::Items(items), .. }) => self.store(items, context.now),
            Some(_) => {}
            None => self.store(&items_of_assembled(document.clone(), context)?, context.now),
        }
        self.document = document;
        Ok(())
    }

    fn store(&mut self, items: &Items, now: Time) {
        self.latest = items.keys().copied().collect();
        for (&id, forms) in items {
            self.items.insert(id, forms.clone());
            self.received.entry(id).or_insert(now);
        }
    }

    /// Whether its last answer had items that have scrolled off this version.
    pub fn got_more_than(&self, version: &Version) -> bool {
        matches!(&version.content, Content::Items(items) if self.latest.iter().any(|id| !items.contains_key(id)))
    }

    pub fn forms(&self, item: &ItemId) -> Option<&Vec<Digest>> {
        self.items.get(item)
    }

    pub fn has(&self, item: &ItemId) -> bool {
        self.items.contains_key(item)
    }
}

/// Checks a whole feed that the origin never sent. Some settings allow one, if it is made of the origin's items.
fn items_of_assembled(document: Bytes, Context { published, settings, .. }: Context<'_>) -> Result<Items, BoxError> {
    let adds_markup = settings.hints != Hints::Off || settings.dormant_after != Duration::MAX || settings.views;
    let adds_items = settings.catch_up == CatchUp::All || settings.window.is_some();
    if !adds_markup && !adds_items {
        return Err("the whole feed is no document that the origin sent".into());
    }
    let Content::Items(items) = Content::of(document) else { return Err("the whole feed is not a feed".into()) };
    let versions = || {
        published.iter().rev().filter_map(|version| match &version.content {
            Content::Items(items) => Some(items),
            _ => None,
        })
    };
    for (id, forms) in &items {
        // An item that has scrolled off may have been given the namespaces of the document that it came from.
        let is_refitted = adds_items && versions().next().is_some_and(|newest| !newest.contains_key(id));
        let is_same = |theirs: &Vec<Digest>| theirs == forms || (is_refitted && theirs.len() >= forms.len());
        if !versions().any(|version| version.get(id).is_some_and(is_same)) {
            return Err("the whole feed has an item that the origin did not send, or has one twice".into());
        }
    }
    if settings.window.is_none() && !versions().any(|version| version.keys().all(|id| items.contains_key(id))) {
        return Err("the whole feed lacks some of the origin's items".into());
    }
    Ok(items)
}

fn read_all(mut stream: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).map(|_| bytes)
}
