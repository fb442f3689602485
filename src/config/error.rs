//! A mistake in the configuration: what it is, where it is, and what to write instead.

use std::fmt;
use std::path::{Path, PathBuf};

/// What is wrong with a value, wherever it came from.
#[derive(Debug)]
pub struct Invalid {
    cause: String,
    help: Option<String>,
}

impl Invalid {
    pub(super) fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), help: None }
    }

    pub(super) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(super) fn at(self, offset: usize) -> Problem {
        Problem { invalid: self, offset }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl std::error::Error for Invalid {}

/// A mistake at a byte offset of the text.
pub(super) struct Problem {
    invalid: Invalid,
    offset: usize,
}

impl Problem {
    pub fn syntax(error: &toml::de::Error, text: &str) -> Self {
        let offset = error.span().map_or(0, |span| span.start);
        let help = syntax_help(line_at(text, offset).1, error.message()).map(str::to_owned);
        Invalid { cause: format!("this is not valid TOML: {}", error.message()), help }.at(offset)
    }

    pub fn locate(self, file: &Path, text: &str) -> ConfigError {
        let (number, line) = line_at(text, self.offset);
        let line = if may_hold_secret(line) { String::new() } else { printable(line) };
        ConfigError { file: file.to_owned(), number, line, invalid: self.invalid }
    }
}

fn syntax_help(line: &str, message: &str) -> Option<&'static str> {
    let line = line.trim_start();
    if line.contains(['“', '”', '„', '‘', '’']) {
        Some("use straight quotes (\"), not curly ones")
    } else if line.contains('\u{a0}') {
        Some("this line has a no-break space; type an ordinary one")
    } else if line.starts_with("```") {
        Some("remove the lines of backticks; they are Markdown, copied along with the example")
    } else if line.contains('\\') {
        Some("a backslash needs single quotes, as in 'C:\\feeds\\deltafeed.db'")
    } else if message.contains("duplicate") && line.to_ascii_lowercase().contains("upstream") {
        Some("each upstream starts with `[[upstream]]`, and each rule with `[[upstream.feed]]`, in double brackets")
    } else if message.contains("duplicate") || line.starts_with('[') {
        None
    } else {
        Some(
            "write `key = value`, with text, addresses, durations and sizes in quotes, and true or false in lower case",
        )
    }
}

fn line_at(text: &str, offset: usize) -> (usize, &str) {
    let before = &text[..text.floor_char_boundary(offset)];
    let start = before.rfind('\n').map_or(0, |newline| newline + 1);
    (before.matches('\n').count() + 1, text[start..].lines().next().unwrap_or_default())
}

/// Errors end up in logs.
fn may_hold_secret(line: &str) -> bool {
    let line = line.trim_start().to_ascii_lowercase();
    line.starts_with("tok") || line.split_once("://").is_some_and(|(_, url)| url.contains('@'))
}

/// The file may be anything, a database say, and must not garble the terminal.
fn printable(line: &str) -> String {
    line.trim().chars().take(200).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

#[derive(Debug)]
pub struct ConfigError {
    file: PathBuf,
    number: usize,
    line: String,
    invalid: Invalid,
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.file.display(), self.number, self.invalid.cause)?;
        if !self.line.is_empty() {
            write!(f, "\n{:>5} | {}", self.number, self.line)?;
        }
        self.invalid.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

impl std::error::Error for ConfigError {}
