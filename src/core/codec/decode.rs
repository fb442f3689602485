//! Undoing an origin's content coding, up to a limit.

use std::io::{self, Read};

use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

use crate::core::http::coding::Coding;
use crate::core::http::list;

/// The `Content-Encoding` of a received body, if it is one that we can decode (RFC 9110 §8.4).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Received {
    Identity,
    Deflate,
    Coded(Coding),
}

#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it is over the size limit")]
    TooLarge,
    #[error("the origin's compressed data is broken: {0}")]
    Broken(#[from] io::Error),
}

/// The first two bytes name the method and are a multiple of 31 (RFC 1950 §2.2).
fn has_zlib_header(coded: &[u8]) -> bool {
    coded.first_chunk().is_some_and(|&header| header[0] & 0x0f == 8 && u16::from_be_bytes(header).is_multiple_of(31))
}

/// Reads every member of a gzip stream. Like feed readers, it ignores what follows them: PHP plugins print there.
struct GzipMembers<'a>(GzDecoder<&'a [u8]>);

impl Read for GzipMembers<'_> {
    fn read(&mut self, plain: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.0.read(plain)?;
            let rest = *self.0.get_ref();
            if count > 0 || plain.is_empty() || !rest.starts_with(&[0x1f, 0x8b]) {
                return Ok(count);
            }
            self.0 = GzDecoder::new(rest);
        }
    }
}

impl Received {
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let mut codings =
            list::members(headers, &CONTENT_ENCODING).filter(|name| !name.eq_ignore_ascii_case("identity"));
        match (codings.next(), codings.next()) {
            (None, _) => Some(Self::Identity),
            (Some(name), None) if name.eq_ignore_ascii_case("deflate") => Some(Self::Deflate),
            (Some(name), None) => Coding::named(name).map(Self::Coded),
            _ => None,
        }
    }

    fn reader<'a>(self, coded: &'a [u8]) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Identity => Box::new(coded),
            // Servers disagree on whether "deflate" has the zlib header.
            Self::Deflate if has_zlib_header(coded) => Box::new(ZlibDecoder::new(coded)),
            Self::Deflate => Box::new(DeflateDecoder::new(coded)),
            Self::Coded(Coding::Gzip) => Box::new(GzipMembers(GzDecoder::new(coded))),
            // Large windows are not part of RFC 7932, and let a few bytes ask for a window of a gigabyte.
            Self::Coded(Coding::Brotli) if coded.first().is_some_and(|byte| byte & 0x7f == 0x11) => {
                return Err(io::Error::other("large-window Brotli"));
            }
            Self::Coded(Coding::Brotli) => Box::new(brotli::Decompressor::new(coded, 4096)),
            Self::Coded(Coding::Zstd) => {
                let mut decoder = zstd::Decoder::with_buffer(coded)?;
                decoder.window_log_max(25)?;
                Box::new(decoder)
            }
        })
    }

    pub fn decode(self, coded: &[u8], limit: usize) -> Result<Vec<u8>, DecodeError> {
        self.decode_into(Vec::new(), coded, limit)
    }

    /// Decodes a body whose `decoded_length` is known, without the spare capacity of a growing buffer.
    pub fn decode_exact(self, coded: &[u8], length: usize) -> Result<Vec<u8>, DecodeError> {
        self.decode_into(Vec::with_capacity(length), coded, length)
    }

    /// Measures the decoded body without holding it.
    pub fn decoded_length(self, coded: &[u8], limit: usize) -> Result<usize, DecodeError> {
        let length = io::copy(&mut self.reader(coded)?.take((limit as u64).saturating_add(1)), &mut io::sink())?;
        usize::try_from(length).ok().filter(|length| *length <= limit).ok_or(DecodeError::TooLarge)
    }

    fn decode_into(self, mut plain: Vec<u8>, coded: &[u8], limit: usize) -> Result<Vec<u8>, DecodeError> {
        self.reader(coded)?.take((limit as u64).saturating_add(1)).read_to_end(&mut plain)?;
        if plain.len() > limit {
            return Err(DecodeError::TooLarge);
        }
        plain.shrink_to_fit();
        Ok(plain)
    }

    /// As much of the first `limit` bytes as the start of a body yields.
    pub fn decode_start(self, coded: &[u8], limit: usize) -> Vec<u8> {
        let mut plain = Vec::new();
        // The data stops in mid-stream, so an error is expected; what came before it is kept.
        let _ = self.reader(coded).and_then(|reader| reader.take(limit as u64).read_to_end(&mut plain));
        plain
    }
}
