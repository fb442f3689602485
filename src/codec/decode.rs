//! Undoing an origin's content coding, up to a limit.

use std::io::{self, Read};

use flate2::read::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

use crate::protocol::coding::Coding;
use crate::protocol::list;

/// A coding that we can undo.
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
            Self::Deflate if coded.first().is_some_and(|byte| byte & 0x0f == 8) => Box::new(ZlibDecoder::new(coded)),
            Self::Deflate => Box::new(DeflateDecoder::new(coded)),
            Self::Coded(Coding::Gzip) => Box::new(MultiGzDecoder::new(coded)),
            Self::Coded(Coding::Brotli) => Box::new(brotli::Decompressor::new(coded, 4096)),
            Self::Coded(Coding::Zstd) => {
                let mut decoder = zstd::Decoder::with_buffer(coded)?;
                decoder.window_log_max(25)?;
                Box::new(decoder)
            }
        })
    }

    pub fn decode(self, coded: &[u8], limit: usize) -> Result<Vec<u8>, DecodeError> {
        let mut plain = Vec::new();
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
