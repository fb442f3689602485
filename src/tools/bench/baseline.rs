//! What a poll would cost without the proxy: a model of nginx serving a file, which `tests/real/bill.py` checks.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;

use super::history::Version;
use super::kind::{ReaderKind, Strategy};

/// Only its length matters.
const DATE: &str = "Thu, 01 Jan 2026 00:00:00 GMT";

#[derive(Clone, Copy)]
pub struct Cost {
    /// The head, and the framing of any chunks.
    pub head: u64,
    pub body: u64,
}

impl Cost {
    pub fn total(self) -> u64 {
        self.head + self.body
    }
}

pub struct Baseline {
    plain: Cost,
    gzip: Cost,
    /// The size of the lines of `ETag` and `Last-Modified`, with a strong tag.
    validators: u64,
}

fn head(status: &str, more: &str) -> u64 {
    format!("HTTP/1.1 {status}\r\nServer: nginx\r\nDate: {DATE}\r\nConnection: keep-alive\r\n{more}\r\n").len() as u64
}

impl Baseline {
    pub fn of(version: &Version) -> io::Result<Self> {
        // Level 7 is the nearest to zlib's 6. zlib-rs's own 6 is a quicker method, which would flatter us by up to 7%.
        let mut encoder = GzEncoder::new(Vec::new(), Compression::new(7));
        encoder.write_all(&version.body)?;
        let (size, coded, media) = (version.body.len() as u64, encoder.finish()?.len() as u64, version.media());
        let ok = |more: &str| head("200 OK", &format!("Content-Type: {media}\r\n{more}"));
        let chunked = ok("Transfer-Encoding: chunked\r\nVary: Accept-Encoding\r\nContent-Encoding: gzip\r\n");
        Ok(Self {
            plain: Cost { head: ok(&format!("Content-Length: {size}\r\n")), body: size },
            gzip: Cost { head: chunked + format!("{coded:x}\r\n\r\n0\r\n\r\n").len() as u64, body: coded },
            validators: format!("Last-Modified: {DATE}\r\nETag: \"{:x}-{size:x}\"\r\n", version.time.seconds()).len()
                as u64,
        })
    }

    /// Returns the cost of a poll under each baseline: plain, gzip and nginx. `changed` says that the file was written
    /// since this reader's last poll.
    pub fn costs(&self, kind: &ReaderKind, changed: bool) -> [Cost; 3] {
        let (gzip, more) = match kind.accept_encoding {
            Some(_) => (self.gzip, "W/"),
            None => (self.plain, "Vary: Accept-Encoding\r\nAccept-Ranges: bytes\r\n"),
        };
        let nginx = if changed || kind.strategy == Strategy::Always {
            Cost { head: gzip.head + self.validators + more.len() as u64, ..gzip }
        } else {
            Cost { head: head("304 Not Modified", "") + self.validators, body: 0 }
        };
        [self.plain, gzip, nginx]
    }
}
