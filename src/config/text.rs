//! The file's bytes as text, however an editor saved them.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

pub fn decode(bytes: &[u8]) -> String {
    // A BOM overrides the guess, and is dropped.
    let (text, _, _) = guess(bytes).decode(bytes);
    // DOS tools end a file with Ctrl-Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}').replace("\r\n", "\n").replace('\r', "\n");
    text.split_inclusive('\n').map(with_plain_spaces).collect()
}

/// Text copied from a web page has no-break spaces. From the first quote on, they may be meant.
fn with_plain_spaces(line: &str) -> String {
    let (bare, quoted) = line.split_at(line.find(['"', '\'']).unwrap_or(line.len()));
    bare.replace('\u{a0}', " ") + quoted
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    match bytes {
        // TOML starts with an ASCII character, so in UTF-16 one of the first two bytes is zero.
        [1..=127, 0, ..] => UTF_16LE,
        [0, 1..=127, ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    }
}
