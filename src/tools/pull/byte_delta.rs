//! Byte deltas: asking for one, and rebuilding the document from it.

use std::io::{self, Read};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING};
use http::{HeaderMap, HeaderValue, StatusCode};
use oxidelta::compress::decoder::DeltaDecoder;

use crate::core::codec::{Received, sha256};
use crate::core::http::coding::Coding;
use crate::core::http::dictionary::AVAILABLE_DICTIONARY;
use crate::core::http::{A_IM, IM, list};
use crate::net::body::BoxError;
use crate::tools::client::Answer;
use crate::tools::client::SIZE_LIMIT;

/// Asks for every usable kind of delta (RFC 3229 §10.5.3, RFC 9842 §2.2). `base` is the last whole document.
pub fn offer(headers: &mut HeaderMap, base: Option<&[u8]>) {
    let held = base.and_then(|base| HeaderValue::try_from(format!(":{}:", STANDARD.encode(sha256(base).0))).ok());
    headers.insert(A_IM, HeaderValue::from_static(if held.is_some() { "feed, vcdiff, gzip" } else { "feed" }));
    if let Some(held) = held {
        headers.insert(AVAILABLE_DICTIONARY, held);
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("br, zstd, gzip, dcz"));
    }
}

/// The answer's body, and the kind of byte delta that it came as, if any.
pub fn body(answer: &Answer, base: &[u8]) -> Result<(Bytes, Option<&'static str>), BoxError> {
    if list::contains(&answer.headers, &CONTENT_ENCODING, "dcz") {
        return Ok((dcz(base, &answer.coded)?.into(), Some("dcz")));
    }
    let (mut body, mut kind) = (answer.body()?, None);
    let steps: Vec<&str> =
        list::members(&answer.headers, &IM).filter(|_| answer.status == StatusCode::IM_USED).collect();
    for step in steps.iter().rev() {
        match step.to_ascii_lowercase().as_str() {
            "feed" => {}
            "gzip" => body = Received::Coded(Coding::Gzip).decode(&body, SIZE_LIMIT)?.into(),
            "vcdiff" => (body, kind) = (vcdiff(base, &body)?.into(), Some("vcdiff")),
            _ => return Err("it is a kind of delta that we did not ask for".into()),
        }
    }
    Ok((body, kind))
}

fn dcz(base: &[u8], coded: &[u8]) -> io::Result<Vec<u8>> {
    let stream = coded.get(8..).and_then(|rest| rest.strip_prefix(&sha256(base).0));
    let mut decoder = zstd::Decoder::with_ref_prefix(stream.ok_or(io::Error::other("not our dictionary"))?, base)?;
    decoder.window_log_max(26)?;
    let mut plain = Vec::new();
    decoder.take(SIZE_LIMIT as u64 + 1).read_to_end(&mut plain)?;
    within_limit(&plain)?;
    Ok(plain)
}

/// Decodes a window at a time (RFC 3284 §4.2), since a few bytes can ask for any amount of output.
fn vcdiff(mut base: &[u8], delta: &[u8]) -> io::Result<Vec<u8>> {
    let (mut decoder, mut plain) = (DeltaDecoder::new(delta), Vec::new());
    while decoder.decode_window_to(&mut base, &mut plain).map_err(io::Error::other)?.is_some() {
        within_limit(&plain)?;
    }
    Ok(plain)
}

fn within_limit(plain: &[u8]) -> io::Result<()> {
    if plain.len() > SIZE_LIMIT { Err(io::Error::other("it is over the size limit")) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::codec::{Effort, diff};
    use crate::core::http::dictionary::Diff;

    #[test]
    fn both_kinds_rebuild_the_document_and_dcz_knows_a_wrong_base() {
        let (base, plain) = ("a heron ".repeat(50), "a heron ".repeat(49) + "an egret");
        let made = |form| diff(base.as_bytes(), plain.as_bytes(), form, Effort::Quick).unwrap();
        assert_eq!(vcdiff(base.as_bytes(), &made(Diff::Vcdiff)).unwrap(), plain.as_bytes());
        assert_eq!(dcz(base.as_bytes(), &made(Diff::Dcz)).unwrap(), plain.as_bytes());
        assert!(dcz(b"another", &made(Diff::Dcz)).is_err());
    }
}
