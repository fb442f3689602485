//! Reading access logs: files to lines, and lines to requests. Each line is judged alone, so formats may be mixed.

mod combined;
mod json;

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;
use serde::Serialize;

use super::collect::Collector;
use super::poll::Facts;
use crate::core::policy::answer_kind::AnswerKind;

/// Servers refuse requests whose fields would make a longer line.
const MAX_LINE: usize = 64 << 10;
const BUFFER: usize = 256 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {0:?}: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("{0:?} is compressed with {1}: decompress it into a pipe, and give `--log -`")]
    Compression(PathBuf, &'static str),
    #[error("the log is empty")]
    Empty,
    #[error(
        "no line is a request in a known format (the combined or common one of nginx and Apache, Caddy's JSON, or \
         deltafeed's own): {0}"
    )]
    NoRequests(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Combined,
    Caddy,
    Deltafeed,
}

/// One line of a log. A field that was not logged is empty.
#[derive(Debug, PartialEq)]
pub struct Request<'a> {
    pub format: Format,
    /// Unix seconds.
    pub time: u32,
    /// The client's address, or what a proxy forwarded as that.
    pub client: Cow<'a, str>,
    pub host: Cow<'a, str>,
    pub method: Cow<'a, str>,
    pub target: Cow<'a, str>,
    pub status: u16,
    pub size: u64,
    pub agent: Cow<'a, str>,
    pub facts: Facts,
}

/// What became of the lines. The field names are those of `--json`.
#[derive(Debug, Default, Serialize)]
pub struct Lines {
    pub files: u64,
    pub read: u64,
    pub skipped: u64,
    pub skipped_as: Skipped,
    /// The file and the number of the first skipped line. Its text may hold a secret.
    pub first_skipped: Option<String>,
    /// Compressed files that are cut short or damaged, and so were read only in part.
    pub damaged_files: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Skipped {
    pub unknown_format: u64,
    pub not_utf8: u64,
    pub too_long: u64,
    pub cut_short: u64,
}

impl Lines {
    /// Says how many lines were skipped for each cause, and where the first is.
    pub fn why_skipped(&self) -> String {
        let Skipped { unknown_format, not_utf8, too_long, cut_short } = self.skipped_as;
        let causes = [
            (unknown_format, "in no known format"),
            (not_utf8, "not UTF-8"),
            (too_long, "over 64 KiB"),
            (cut_short, "cut short"),
        ];
        let occurred = causes.iter().filter(|(count, _)| *count > 0);
        let counts: Vec<_> = occurred.map(|(count, cause)| format!("{count} {cause}")).collect();
        format!("{}; the first is {}", counts.join(", "), self.first_skipped.as_deref().unwrap_or_default())
    }

    fn skip(&mut self, path: &Path, number: u64, cause: fn(&mut Skipped) -> &mut u64) {
        self.skipped += 1;
        *cause(&mut self.skipped_as) += 1;
        self.first_skipped.get_or_insert_with(|| format!("line {number} of {path:?}"));
    }
}

pub fn all(files: &[PathBuf], progress: &ProgressBar, collector: &mut Collector) -> Result<Lines, ReadError> {
    // Every name is checked first, since a mistyped one should not cost a long run.
    let (mut seen, mut distinct, mut total) = (HashSet::new(), Vec::new(), Some(0));
    for path in files {
        if seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.clone())) {
            let size = size(path).map_err(|cause| ReadError::Unreadable(path.clone(), cause))?;
            total = total.zip(size).map(|(total, size)| total + size);
            distinct.push(path);
        }
    }
    if let Some(total) = total {
        progress.set_length(total);
    }
    let mut lines = Lines::default();
    for path in distinct {
        file(path, progress, collector, &mut lines)?;
        collector.end_file();
        lines.files += 1;
    }
    match (lines.read, lines.skipped) {
        (0, 0) => Err(ReadError::Empty),
        (0, _) => Err(ReadError::NoRequests(lines.why_skipped())),
        _ => Ok(lines),
    }
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// A pipe has no size.
fn size(path: &Path) -> io::Result<Option<u64>> {
    if is_stdin(path) {
        return Ok(None);
    }
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        return Err(io::Error::other("it is a folder; name the files in it, as in access.log*"));
    }
    Ok(metadata.is_file().then_some(metadata.len()))
}

/// Also returns whether the file is compressed.
fn open(path: &Path, progress: &ProgressBar) -> Result<(Box<dyn Read>, bool), ReadError> {
    let unreadable = |cause| ReadError::Unreadable(path.to_owned(), cause);
    let source: Box<dyn Read> =
        if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path).map_err(unreadable)?) };
    let (mut source, mut magic) = (progress.wrap_read(source), Vec::new());
    source.by_ref().take(4).read_to_end(&mut magic).map_err(unreadable)?;
    let whole = io::Cursor::new(magic.clone()).chain(source);
    match magic[..] {
        [0x1f, 0x8b, ..] => Ok((Box::new(MultiGzDecoder::new(whole)), true)),
        [0x28, 0xb5, 0x2f, 0xfd] => Ok((Box::new(zstd::Decoder::new(whole).map_err(unreadable)?), true)),
        [0xfd, b'7', b'z', b'X'] => Err(ReadError::Compression(path.to_owned(), "xz")),
        [b'B', b'Z', b'h', _] => Err(ReadError::Compression(path.to_owned(), "bzip2")),
        [b'P', b'K', 3, 4] => Err(ReadError::Compression(path.to_owned(), "zip")),
        _ => Ok((Box::new(whole), false)),
    }
}

fn file(path: &Path, progress: &ProgressBar, collector: &mut Collector, lines: &mut Lines) -> Result<(), ReadError> {
    let (source, is_compressed) = open(path, progress)?;
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    let (mut text, mut line) = (BufReader::with_capacity(BUFFER, text), Vec::new());
    for number in 1.. {
        match next_line(&mut text, &mut line) {
            Ok(false) => break,
            Ok(true) if line.len() > MAX_LINE => lines.skip(path, number, |as_| &mut as_.too_long),
            Ok(true) => match str::from_utf8(&line).map(trimmed) {
                Err(_) => lines.skip(path, number, |as_| &mut as_.not_utf8),
                Ok("") => {}
                Ok(line) => match parse(line) {
                    None => lines.skip(path, number, |as_| &mut as_.unknown_format),
                    Some(request) => {
                        lines.read += 1;
                        collector.add(&request);
                    }
                },
            },
            Err(cause) if is_compressed && cause.raw_os_error().is_none() => {
                lines.skip(path, number, |as_| &mut as_.cut_short);
                lines.damaged_files.push(format!("{path:?}"));
                break;
            }
            Err(cause) => return Err(ReadError::Unreadable(path.to_owned(), cause)),
        }
    }
    Ok(())
}

/// Reads a line that ends in LF, CRLF or CR, and keeps no more of it than shows that it is too long. Returns false at
/// the end of the text.
fn next_line(text: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    loop {
        let buffer = text.fill_buf()?;
        if buffer.is_empty() {
            return Ok(!line.is_empty());
        }
        let end = memchr::memchr2(b'\n', b'\r', buffer);
        let mut part = &buffer[..end.unwrap_or(buffer.len())];
        // A file that was truncated under its writer starts with a run of NULs.
        while let (true, [0, rest @ ..]) = (line.is_empty(), part) {
            part = rest;
        }
        line.extend_from_slice(&part[..part.len().min(MAX_LINE + 1 - line.len())]);
        let used = end.map_or(buffer.len(), |end| end + if buffer[end..].starts_with(b"\r\n") { 2 } else { 1 });
        text.consume(used);
        if end.is_some() {
            return Ok(true);
        }
    }
}

/// Files that were joined keep their byte order marks.
fn trimmed(line: &str) -> &str {
    line.trim_start_matches('\u{feff}').trim()
}

fn parse(line: &str) -> Option<Request<'_>> {
    if line.starts_with('{') { json::parse(line) } else { combined::parse(line) }
}

fn unix_seconds(time: jiff::Timestamp) -> Option<u32> {
    time.as_second().try_into().ok()
}

/// What the outcome in deltafeed's own log says of a request. It is `None` for any other word.
fn own_facts(outcome: &str, reason: &str) -> Option<Facts> {
    let kind = AnswerKind::ALL.into_iter().find(|kind| kind.name() == outcome)?;
    let mut facts = Facts::PROXIED;
    facts |= match kind {
        AnswerKind::NotModified | AnswerKind::Delta | AnswerKind::ByteDelta => Facts::FEED_TYPE | Facts::VALIDATOR,
        AnswerKind::Whole | AnswerKind::Throttled => Facts::FEED_TYPE,
        _ => Facts::empty(),
    };
    facts.set(Facts::WOULD_THROTTLE, reason == "would_throttle");
    Some(facts)
}
