//! A simulated reader. It decodes every answer and keeps the items, so that it can tell what it lacks.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::StatusCode;

use super::history::{Content, Items, Version};
use super::kind::{ReaderKind, Strategy};
use super::poller::{CountedResponse, SimulatedReader};
use super::testbed::{HOST, PATH};
use crate::core::codec::sha256;
use crate::core::feed::ItemId;
use crate::net::body::BoxError;

pub struct Reader {
    pub kind: &'static ReaderKind,
    pub poller: SimulatedReader,
    /// The last whole document.
    document: Bytes,
    items: Items,
}

impl Reader {
    pub fn new(kind: &'static ReaderKind) -> Self {
        Self { kind, poller: SimulatedReader::new(kind, HOST, PATH), document: Bytes::new(), items: Items::new() }
    }

    /// `published` is what the origin has served so far. An error is a way in which the answer is wrong.
    pub fn take(&mut self, answer: &CountedResponse, published: &[Version]) -> Result<(), BoxError> {
        match (answer.status, answer.header("im"), self.kind.strategy) {
            (StatusCode::NOT_MODIFIED, ..) => return Ok(()),
            (StatusCode::OK, ..) => self.store_whole(self.decode(answer)?, published)?,
            (StatusCode::IM_USED, Some("feed"), Strategy::Feed) => match Content::of(answer.decoded()?) {
                Content::Items(items) => self.items.extend(items),
                _ => return Err("the delta is not a feed".into()),
            },
            (StatusCode::IM_USED, Some(form @ ("vcdiff" | "vcdiff, gzip")), Strategy::Vcdiff) => {
                let delta = match form {
                    "vcdiff" => answer.body.to_vec(),
                    _ => read_all(flate2::read::GzDecoder::new(&answer.body[..]))?,
                };
                self.store_whole(oxidelta::compress::decoder::decode_all(&self.document, &delta)?.into(), published)?;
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

    fn store_whole(&mut self, document: Bytes, published: &[Version]) -> Result<(), BoxError> {
        let version = published.iter().rfind(|version| version.body == document);
        let version = version.ok_or("the whole feed is no document that the origin sent")?;
        self.items.extend(version.content.items().map(|(id, forms)| (*id, forms.clone())));
        self.document = document;
        Ok(())
    }

    /// Whether it has all that it would have got from the origin itself.
    pub fn is_up_to_date_with(&self, version: &Version) -> bool {
        match &version.content {
            Content::Items(items) => items.iter().all(|(id, forms)| self.items.get(id) == Some(forms)),
            Content::Unparsed => self.document == version.body,
            Content::NoFeed => true,
        }
    }

    pub fn has(&self, item: &ItemId) -> bool {
        self.items.contains_key(item)
    }
}

fn read_all(mut stream: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).map(|_| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tools::bench::{kind, sample};

    fn answer(status: u16, body: Bytes) -> CountedResponse {
        CountedResponse { status: status.try_into().unwrap(), headers: Default::default(), body, sent: 0, received: 0 }
    }

    #[test]
    fn wrong_answers_are_noticed() {
        let versions = sample::histories().pop().unwrap().versions;
        let mut reader = Reader::new(kind::named("conditional").unwrap());
        reader.take(&answer(200, versions[0].body.clone()), &versions).unwrap();
        assert!(reader.is_up_to_date_with(&versions[0]));

        // The next version only edits its items.
        reader.take(&answer(304, Bytes::new()), &versions).unwrap();
        assert!(!reader.is_up_to_date_with(&versions[1]));
        assert!(reader.take(&answer(200, versions[1].body.slice(1..)), &versions).is_err());
        assert!(reader.take(&answer(226, versions[1].body.clone()), &versions).is_err());
    }
}
