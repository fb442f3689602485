//! Content codings and byte deltas: compressing bodies and streams, decompressing, and diffing documents.

mod decode;
mod diff;
mod stream;

use std::io::{self, Write};

use brotli::enc::BrotliEncoderParams;

pub use decode::{DecodeError, Received};
pub use diff::{diff, patch, sha256, unpatch};
pub use stream::StreamEncoder;

use crate::core::http::coding::Coding;

/// The largest body that gets the strongest levels. Brotli 11 takes over a second per megabyte.
pub const STRONG_LIMIT: usize = 2 << 20;

/// The encoder copies all of a block's commands each time they grow. Left to end its own blocks, it takes eight times
/// the size of a podcast.
const BROTLI_BLOCK: usize = 1 << 20;

/// How much time a compression may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    Quick,
    Strong,
}

/// The same input and effort always give the same bytes, as a strong tag requires (RFC 9110 §8.8.1).
pub fn compress(plain: &[u8], coding: Coding, effort: Effort) -> io::Result<Vec<u8>> {
    let level = |quick, strong| if effort == Effort::Strong { strong } else { quick };
    let mut coded = match coding {
        Coding::Gzip => gzip(plain, level(6, 12)),
        // Level 19 keeps to the 8 MB window that HTTP allows (RFC 9659).
        Coding::Zstd => zstd::bulk::compress(plain, level(6, 19)),
        Coding::Brotli => brotli(plain, level(5, 11)),
    }?;
    coded.shrink_to_fit();
    Ok(coded)
}

fn gzip(plain: &[u8], level: i32) -> io::Result<Vec<u8>> {
    let mut compressor = libdeflater::Compressor::new(libdeflater::CompressionLvl::new(level).unwrap_or_default());
    let mut coded = vec![0; compressor.gzip_compress_bound(plain.len())];
    let length = compressor.gzip_compress(plain, &mut coded).map_err(io::Error::other)?;
    coded.truncate(length);
    Ok(coded)
}

/// Picks the smallest window that spans `length` bytes, since a larger one only costs memory at both ends.
fn brotli_params(quality: i32, length: usize) -> BrotliEncoderParams {
    // At the middle qualities, a window of 16 bits makes the library set up a table of 32 MiB for each body.
    let least = if quality < 10 { 18 } else { 16 };
    let lgwin = ((length + 16).next_power_of_two().ilog2() as i32).clamp(least, 24);
    BrotliEncoderParams { quality, lgwin, size_hint: length, ..Default::default() }
}

fn brotli(mut plain: &[u8], quality: i32) -> io::Result<Vec<u8>> {
    let (params, mut coded) = (brotli_params(quality, plain.len()), Vec::new());
    if plain.len() <= STRONG_LIMIT {
        brotli::BrotliCompress(&mut plain, &mut coded, &params)?;
        return Ok(coded);
    }
    let mut encoder = brotli::CompressorWriter::with_params(coded, 4096, &params);
    for block in plain.chunks(BROTLI_BLOCK) {
        encoder.write_all(block)?;
        encoder.flush()?;
    }
    encoder.finish()
}
