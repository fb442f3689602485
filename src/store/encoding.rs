//! The stored form of each value, the same in every store. `docs/architecture.md` describes it.

use std::io::{self, BufRead, BufReader, Read, Write};

use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{FeedRecord, FetchState};
use crate::core::codec::{self, Effort, Received, STRONG_LIMIT};
use crate::core::digest::Digest;
use crate::core::feed::{DetachedItem, ItemId};
use crate::core::history::{ChangeRecord, Contents, Live, Removal, Return, StoredDocument, WindowEntry};
use crate::core::http::coding::Coding;
use crate::core::http::media::MediaType;
use crate::core::policy::key::Key;
use crate::core::policy::status::FetchStatus;
use crate::core::time::Time;

const MAX_PREALLOCATED: u64 = 64 << 20;

pub fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a value is malformed")
}

/// Makes one zstd frame, with its checksum, of length-prefixed parts. The first part is JSON.
fn pack<'a>(index: &impl Serialize, parts: impl IntoIterator<Item = &'a [u8]>) -> io::Result<Vec<u8>> {
    pack_after(Vec::new(), index, parts)
}

/// The parts are streamed, because a joined copy of a podcast's would take as much memory again.
fn pack_after<'a>(
    start: Vec<u8>,
    index: &impl Serialize,
    parts: impl IntoIterator<Item = &'a [u8]>,
) -> io::Result<Vec<u8>> {
    let index = serde_json::to_vec(index)?;
    let mut all = vec![index.as_slice()];
    all.extend(parts.into_iter().map(|part| part as &[u8]));
    let length: usize = all.iter().map(|part| size_of::<u64>() + part.len()).sum();
    let mut encoder = zstd::Encoder::new(start, if length > STRONG_LIMIT { 1 } else { 6 })?;
    encoder.include_checksum(true)?;
    encoder.set_pledged_src_size(Some(length as u64))?;
    for part in all {
        encoder.write_all(&(part.len() as u64).to_le_bytes())?;
        encoder.write_all(part)?;
    }
    encoder.finish()
}

/// Each part gets a buffer of its own, so that a cached document keeps no other part in memory.
fn unpack<T: DeserializeOwned>(packed: &[u8]) -> io::Result<(T, std::vec::IntoIter<Bytes>)> {
    let (mut plain, mut parts) = (BufReader::new(zstd::Decoder::with_buffer(packed)?), Vec::new());
    while !plain.fill_buf()?.is_empty() {
        let mut length = [0; size_of::<u64>()];
        plain.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        // The checksum comes last, so a damaged length must not be trusted with more than this.
        let mut part = Vec::with_capacity(length.min(MAX_PREALLOCATED) as usize);
        if plain.by_ref().take(length).read_to_end(&mut part)? as u64 != length {
            return Err(malformed());
        }
        parts.push(Bytes::from(part));
    }
    let mut parts = parts.into_iter();
    Ok((serde_json::from_slice(&parts.next().ok_or_else(malformed)?)?, parts))
}

pub fn write_contents(contents: &Contents) -> io::Result<Vec<u8>> {
    let mut live = Vec::with_capacity(contents.live.len() * 48);
    for Live { id, change, held_back } in &contents.live {
        let numbers = [
            id.0.0 as u64,
            id.short(),
            change.changed << 1 | u64::from(*held_back),
            change.changed_on.0.cast_unsigned(),
            u64::from(change.updates) << 32 | u64::from(change.rank),
            change.page.cast_unsigned(),
        ];
        live.extend(numbers.into_iter().flat_map(u64::to_le_bytes));
    }
    // The format has one place for a second document. A feed's anchor goes there, or a list's journal.
    let journal = contents.journal.as_ref().map(serde_json::to_vec).transpose()?;
    let journal =
        journal.map(|json| StoredDocument { bytes: json.into(), media: MediaType::parse("application/json") });
    let documents = || std::iter::once(&contents.document).chain(journal.as_ref().or(contents.anchor.as_ref()));
    let media: Vec<&MediaType> = documents().map(|document| &document.media).collect();
    let plain = &contents.document.bytes;
    let gzip =
        (plain.len() <= STRONG_LIMIT).then(|| codec::compress(plain, Coding::Gzip, Effort::Quick)).transpose()?;
    let gzip = gzip.filter(|gzip| gzip.len() < plain.len()).unwrap_or_default();
    let others = documents().skip((!gzip.is_empty()).into()).map(|document| document.bytes.as_ref());
    let start = [&(gzip.len() as u64).to_le_bytes()[..], &Digest::of(&gzip).short().to_le_bytes(), &gzip].concat();
    // These come last, where releases that don't know them don't look.
    let (window, returns) = (write_window(&contents.window), write_returns(&contents.returns));
    let last = [window.as_slice(), &returns].into_iter().filter(|_| !window.is_empty() || !returns.is_empty());
    pack_after(start, &media, std::iter::once(live.as_slice()).chain(others).chain(last))
}

fn write_returns(returns: &[Return]) -> Vec<u8> {
    returns.iter().flat_map(|each| [each.id, each.changed]).flat_map(u64::to_le_bytes).collect()
}

fn read_returns(stored: &[u8]) -> Vec<Return> {
    let read_return =
        |&[id, changed]: &[[u8; 8]; 2]| Return { id: u64::from_le_bytes(id), changed: u64::from_le_bytes(changed) };
    stored.as_chunks().0.as_chunks().0.iter().map(read_return).collect()
}

fn write_window(entries: &[WindowEntry]) -> Vec<u8> {
    let numbers = |&WindowEntry { id, arrival, changed, left, has_returned }: &WindowEntry| {
        [id, arrival.0.cast_unsigned(), changed << 1 | u64::from(has_returned), left.map_or(0, |left| left + 1)]
    };
    entries.iter().flat_map(numbers).flat_map(u64::to_le_bytes).collect()
}

fn read_window(stored: &[u8]) -> Vec<WindowEntry> {
    let read_entry = |entry: &[[u8; 8]; 4]| {
        let [id, arrival, changed, left] = entry.map(u64::from_le_bytes);
        let (arrival, left) = (Time(arrival.cast_signed()), left.checked_sub(1));
        WindowEntry { id, arrival, changed: changed >> 1, left, has_returned: changed & 1 == 1 }
    };
    stored.as_chunks().0.as_chunks().0.iter().map(read_entry).collect()
}

/// Splits stored contents into the document as gzip, which may be empty, and the packed rest.
fn split_contents(stored: &[u8]) -> io::Result<(&[u8], &[u8])> {
    let (length, rest) = stored.split_first_chunk().ok_or_else(malformed)?;
    let (hash, rest) = rest.split_first_chunk().ok_or_else(malformed)?;
    let parts = usize::try_from(u64::from_le_bytes(*length)).ok().and_then(|at| rest.split_at_checked(at));
    // It may go to readers undecoded, so gzip's own checksum would come too late.
    parts.filter(|(gzip, _)| Digest::of(gzip).short().to_le_bytes() == *hash).ok_or_else(malformed)
}

pub fn read_gzipped(stored: &[u8]) -> io::Result<Option<Bytes>> {
    Ok(Some(split_contents(stored)?.0).filter(|gzip| !gzip.is_empty()).map(Bytes::copy_from_slice))
}

pub fn read_contents(stored: &[u8]) -> io::Result<Contents> {
    let (gzip, packed) = split_contents(stored)?;
    let document = (!gzip.is_empty())
        .then(|| Received::Coded(Coding::Gzip).decode(gzip, STRONG_LIMIT))
        .transpose()
        .map_err(io::Error::other)?;
    let (media, mut parts): (Vec<MediaType>, _) = unpack(packed)?;
    let live = parts.next().ok_or_else(malformed)?;
    let read_entry = |entry: &[[u8; 8]; 6]| {
        let [low, high, changed, changed_on, counts, page] = entry.map(u64::from_le_bytes);
        let (changed_on, page) = (Time(changed_on.cast_signed()), page.cast_signed());
        let change = ChangeRecord {
            changed: changed >> 1,
            changed_on,
            updates: (counts >> 32) as u32,
            rank: counts as u32,
            page,
        };
        Live { id: ItemId(Digest(u128::from(high) << 64 | u128::from(low))), change, held_back: changed & 1 == 1 }
    };
    let document = document.map(|bytes| Bytes::from(bytes.into_boxed_slice()));
    let mut parts = document.into_iter().chain(parts);
    let mut documents = media.into_iter().zip(&mut parts).map(|(media, bytes)| StoredDocument { bytes, media });
    let (document, second) = (documents.next().ok_or_else(malformed)?, documents.next());
    // No feed parses as a journal, which has no member for items.
    let journal = second.as_ref().and_then(|second| serde_json::from_slice(&second.bytes).ok());
    Ok(Contents {
        document,
        anchor: second.filter(|_| journal.is_none()),
        journal,
        live: live.as_chunks().0.as_chunks().0.iter().map(read_entry).collect(),
        window: read_window(&parts.next().unwrap_or_default()),
        returns: read_returns(&parts.next().unwrap_or_default()),
    })
}

pub fn write_removal(removal: &Removal) -> io::Result<Vec<u8>> {
    match removal {
        Removal::ScrolledOff(items) => pack(items, items.iter().map(|item| item.bytes.as_ref())),
        Removal::Withdrawn(name) => pack(name, []),
    }
}

pub fn read_removal(packed: &[u8], withdrawn: bool) -> io::Result<Removal> {
    if withdrawn {
        return Ok(Removal::Withdrawn(unpack(packed)?.0));
    }
    let (mut items, mut parts): (Vec<DetachedItem>, _) = unpack(packed)?;
    for item in &mut items {
        item.bytes = parts.next().ok_or_else(malformed)?;
    }
    Ok(Removal::ScrolledOff(items))
}

/// A `FetchState` as JSON.
#[derive(Serialize, Deserialize)]
struct StoredState {
    #[serde(rename = "status")]
    status: FetchStatus,
    /// Values need not be UTF-8, so each byte is kept as the character with its number.
    #[serde(rename = "headers")]
    headers: Vec<(String, String)>,
}

pub fn write_state(state: &FetchState) -> io::Result<String> {
    let text = |value: &HeaderValue| value.as_bytes().iter().copied().map(char::from).collect();
    let headers = state.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect();
    Ok(serde_json::to_string(&StoredState { status: state.status.clone(), headers })?)
}

pub fn read_record(head: &str, state: &str) -> io::Result<FeedRecord> {
    Ok(FeedRecord { head: serde_json::from_str(head)?, state: read_state(state)? })
}

/// Lists the request headers that a key varies by.
pub fn write_varies(key: &Key) -> String {
    key.varies_by().iter().map(HeaderName::as_str).collect::<Vec<_>>().join(",")
}

pub fn read_varies(text: &str) -> Vec<HeaderName> {
    text.split(',').filter_map(|name| name.parse().ok()).collect()
}

fn read_state(text: &str) -> io::Result<FetchState> {
    let StoredState { status, headers } = serde_json::from_str(text)?;
    let read = |(name, value): (String, String)| {
        let bytes: Vec<u8> = value.chars().map(|character| character as u8).collect();
        Some((name.parse::<HeaderName>().ok()?, HeaderValue::try_from(bytes).ok()?))
    };
    Ok(FetchState { status, headers: headers.into_iter().map(read).collect::<Option<_>>().ok_or_else(malformed)? })
}
