//! Compressing our certificate chains for the clients that offer it (RFC 8879).

use rustls::CertificateCompressionAlgorithm as Algorithm;
use rustls::compress::{CertCompressor, CompressionFailed, CompressionLevel, ZLIB_COMPRESSOR};

use crate::core::codec::{self, Effort};
use crate::core::http::coding::Coding;

/// A client gets the first that it offers, so the one with the smallest output leads.
pub const COMPRESSORS: [&dyn CertCompressor; 3] =
    [&Compressor(Algorithm::Brotli, Coding::Brotli), &Compressor(Algorithm::Zstd, Coding::Zstd), ZLIB_COMPRESSOR];

/// An algorithm whose format is that of a content coding.
#[derive(Debug)]
struct Compressor(Algorithm, Coding);

impl CertCompressor for Compressor {
    fn compress(&self, input: Vec<u8>, level: CompressionLevel) -> Result<Vec<u8>, CompressionFailed> {
        let effort = if level == CompressionLevel::Amortized { Effort::Strong } else { Effort::Quick };
        codec::compress(&input, self.1, effort).or(Err(CompressionFailed))
    }

    fn algorithm(&self) -> Algorithm {
        self.0
    }
}
