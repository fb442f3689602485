//! Byte deltas: a document encoded as its difference from another that the receiver holds.

use std::io;

use brotli::enc::StandardAlloc;
use brotli::{IoReaderWrapper, IoWriterWrapper};
use oxidelta::compress::encoder::{CompressOptions, encode_all};
use zstd::zstd_safe::{CParameter, DCtx};

use super::{Effort, STRONG_LIMIT, brotli_params, compress};
use crate::core::http::coding::Coding;
use crate::core::http::dictionary::{Diff, Sha256};

/// These and the dictionary's hash open a `dcb` or `dcz` body (RFC 9842 §4 and §5).
const DCB_MAGIC: &[u8] = b"\xffDCB";
const DCZ_MAGIC: &[u8] = b"\x5e\x2a\x4d\x18\x20\0\0\0";
/// Brotli finds its way to a dictionary only within one window, of at most 16 MB.
const DCB_LIMIT: usize = (16 << 20) - 16;

pub fn sha256(bytes: &[u8]) -> Sha256 {
    use sha2::Digest;
    Sha256(sha2::Sha256::digest(bytes).into())
}

pub fn diff(base: &[u8], plain: &[u8], form: Diff, effort: Effort) -> io::Result<Vec<u8>> {
    let framed = |magic: &[u8], stream: Vec<u8>| [magic, &sha256(base).0, &stream].concat();
    match form {
        Diff::Dcz => Ok(framed(DCZ_MAGIC, dcz(base, plain, effort)?)),
        Diff::Dcb => Ok(framed(DCB_MAGIC, dcb(base, plain, effort)?)),
        Diff::Vcdiff => vcdiff(base, plain, effort),
        Diff::VcdiffGzip => compress(&vcdiff(base, plain, effort)?, Coding::Gzip, effort),
    }
}

fn zstd_against(base: &[u8], plain: &[u8], level: i32, most_bits: u32, more: &[CParameter]) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(level)?;
    let spanning = (base.len() + plain.len()).next_power_of_two().ilog2();
    compressor.set_parameter(CParameter::WindowLog(spanning.clamp(10, most_bits)))?;
    // The low levels' own tables would forget most of a large base.
    compressor.set_parameter(CParameter::EnableLongDistanceMatching(level < 16))?;
    for &parameter in more {
        compressor.set_parameter(parameter)?;
    }
    compressor.compress_with_prefix(plain, base)
}

fn dcz(base: &[u8], plain: &[u8], effort: Effort) -> io::Result<Vec<u8>> {
    // RFC 9842 §5: a client takes a window of 8 MB, or of 1.25 times the dictionary if that is more.
    let most_bits = (base.len() + base.len() / 4).clamp(8 << 20, 64 << 20).ilog2();
    let attempt = |level, more: &[CParameter]| zstd_against(base, plain, level, most_bits, more);
    if effort == Effort::Quick {
        return attempt(6, &[]);
    }
    // Neither wins everywhere: the second looks further for the long matches that a base offers.
    let lean = CParameter::ContentSizeFlag(false);
    let (usual, far) = (attempt(19, &[lean])?, attempt(22, &[lean, CParameter::TargetLength(4096)])?);
    Ok(if far.len() < usual.len() { far } else { usual })
}

fn dcb(base: &[u8], mut plain: &[u8], effort: Effort) -> io::Result<Vec<u8>> {
    let both = base.len() + plain.len();
    if both > DCB_LIMIT {
        return Err(io::Error::other("too large for brotli's window"));
    }
    // Below 9, the match finder forgets most of a large base.
    let quality = if effort == Effort::Strong { 11 } else { 9 };
    let params = brotli_params(quality, both);
    let mut coded = Vec::new();
    brotli::BrotliCompressCustomIoCustomDict(
        &mut IoReaderWrapper(&mut plain),
        &mut IoWriterWrapper(&mut coded),
        &mut [0; 4096],
        &mut [0; 4096],
        &params,
        StandardAlloc::default(),
        &mut |_: &mut _, _: &mut _, _, _: &mut _| (),
        base,
        io::ErrorKind::UnexpectedEof.into(),
    )?;
    Ok(coded)
}

fn vcdiff(base: &[u8], plain: &[u8], effort: Effort) -> io::Result<Vec<u8>> {
    // The checksum is xdelta3's extension, not part of RFC 3284.
    let options =
        CompressOptions { level: if effort == Effort::Strong { 9 } else { 3 }, checksum: false, ..Default::default() };
    let delta = encode_all(Vec::new(), base, plain, options).map_err(io::Error::other)?;
    // The encoder is young, and with no checksum a reader could not tell a wrong result.
    let rebuilt = oxidelta::compress::decoder::decode_all(base, &delta).map_err(io::Error::other)?;
    if rebuilt == plain { Ok(delta) } else { Err(io::Error::other("the delta does not rebuild the document")) }
}

/// The stored form of an earlier document: its difference from the one after it.
pub fn patch(later: &[u8], earlier: &[u8]) -> io::Result<Vec<u8>> {
    let level = if earlier.len() > STRONG_LIMIT { 1 } else { 6 };
    zstd_against(later, earlier, level, 30, &[CParameter::ChecksumFlag(true)])
}

pub fn unpatch(later: &[u8], patch: &[u8]) -> io::Result<Vec<u8>> {
    let malformed = |_| io::Error::other("a stored patch is malformed");
    let length = zstd::zstd_safe::get_frame_content_size(patch).ok().flatten().filter(|&length| length <= 1 << 30);
    let mut earlier = Vec::with_capacity(length.ok_or_else(|| malformed(0))? as usize);
    let mut context = DCtx::create();
    context.ref_prefix(later).map_err(malformed)?;
    context.decompress(&mut earlier, patch).map_err(malformed)?;
    Ok(earlier)
}
