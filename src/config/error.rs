//! A mistake in the configuration: what it is, where it is, and what to write instead.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use super::{secrets, source};

/// A mistake with its file and line, as the operator is shown it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(String);

/// What is wrong with a value, wherever it came from. It shows the value only in double quotes, where `secrets` finds it.
#[derive(Debug, thiserror::Error)]
pub struct Invalid {
    pub(super) cause: String,
    pub(super) help: Option<String>,
    /// Where it stands in the text, if it came from a file.
    pub(super) span: Range<usize>,
}

impl Invalid {
    pub(super) fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), help: None, span: 0..0 }
    }

    pub(super) fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// serde's errors hold only text, so the help travels as a second line.
    pub(super) fn into_serde<E: serde::de::Error>(self) -> E {
        E::custom(self.help.map_or(self.cause.clone(), |help| format!("{}\n{help}", self.cause)))
    }

    pub(super) fn from_lines(text: &str) -> Self {
        text.split_once('\n').map_or_else(|| Self::new(text), |(cause, help)| Self::new(cause).help(help))
    }

    pub(super) fn at(self, span: Range<usize>) -> Self {
        Self { span, ..self }
    }

    pub(super) fn syntax(error: &toml::de::Error, text: &str) -> Self {
        let offset = error.span().map_or(0, |span| span.start);
        let help = syntax_help(line_at(text, offset).1, error.message()).map(str::to_owned);
        Self { cause: format!("this is not valid TOML: {}", error.message()), help, span: offset..offset }
    }

    pub(super) fn locate(self, file: &Path, text: &str) -> ConfigError {
        let (number, line) = line_at(text, self.span.start);
        let shown = secrets::harmless_part(line).map(printable);
        let quote = shown.map(|line| format!("\n{number:>5} | {line}")).unwrap_or_default();
        let help = self.help.map(|help| format!("\nhelp: {help}")).unwrap_or_default();
        ConfigError(format!("{}:{number}: {}{quote}{help}", source::shown(file), self.cause))
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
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

/// The file may be anything, a database say, and must not garble the terminal.
fn printable(line: &str) -> String {
    line.trim().chars().take(200).map(|c| if c.is_control() { ' ' } else { c }).collect()
}
