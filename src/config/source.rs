//! One file of the configuration: from its bytes to a tree, and from a mistake in that tree back to its line.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{ConfigError, Invalid};
use super::node::Node;
use super::secrets::Secret;
use super::variables::{self, Environment};
use crate::runtime::file;

/// This is room for a hundred thousand upstreams.
const MAX_BYTES: usize = 32 << 20;

pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    file::read(path, MAX_BYTES).map_err(|error| match error.kind() {
        ErrorKind::FileTooLarge => io::Error::other("it is too large to be a configuration file"),
        _ => error,
    })
}

pub struct Source {
    pub path: Arc<Path>,
    text: String,
    /// The strings that no message may repeat, with their places in `text`.
    secrets: Vec<(Range<usize>, Secret)>,
}

impl Source {
    pub fn new(bytes: &[u8], path: &Path) -> Self {
        Self { path: path.into(), text: tidy(&decode(bytes)), secrets: Vec::new() }
    }

    /// Parses the file, fills in its variables, and hands the top-level table to `read`.
    pub fn read<T>(
        &mut self,
        environment: Environment<'_>,
        read: impl FnOnce(Node<'_>) -> Result<T, Invalid>,
    ) -> Result<T, ConfigError> {
        let table = DeTable::parse(&self.text).map_err(|error| self.locate(Invalid::syntax(&error, &self.text)))?;
        let mut tree = Spanned::new(0..0, DeValue::Table(table.into_inner()));
        let (folder, secrets) = (folder_of(&self.path), &mut self.secrets);
        let filled = for_each_string(&mut tree, &mut |span, written| {
            let substituted = variables::substitute(written, environment, folder)?;
            secrets.extend(Secret::of(written, substituted.as_ref()).map(|secret| (span, secret)));
            Ok(substituted.map(|substituted| substituted.value))
        });
        filled.and_then(|()| read(Node { key: "", value: &tree })).map_err(|invalid| self.locate(invalid))
    }

    pub fn locate(&self, mut invalid: Invalid) -> ConfigError {
        let place = invalid.span.clone();
        for (_, secret) in self.secrets.iter().filter(|(span, _)| place.contains(&span.start)) {
            invalid = secret.conceal(invalid);
        }
        invalid.locate(&self.path, &self.text)
    }
}

/// The folder to which the paths in a file are relative.
pub fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

/// A file's name for a message or a comment, on one line.
pub fn shown(file: &Path) -> String {
    file.to_string_lossy().replace(char::is_control, "?")
}

pub fn decode(bytes: &[u8]) -> String {
    // chardetng never guesses UTF-16, which a file may be saved in without a byte order mark.
    let label = match bytes {
        [_, 0, ..] => Some("utf-16le"),
        [0, ..] => Some("utf-16be"),
        _ => None,
    };
    crate::core::text::decode(bytes, label).into_owned()
}

/// Undoes what editors and web pages do to a file, and TOML refuses: a second BOM, a final Ctrl-Z, line ends of CR
/// alone, and no-break spaces. From a line's first quote on, a no-break space may be meant.
fn tidy(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}').replace("\r\n", "\n").replace('\r', "\n");
    let lines = text.split_inclusive('\n').map(|line| line.split_at(line.find(['"', '\'']).unwrap_or(line.len())));
    lines.map(|(bare, quoted)| bare.replace('\u{a0}', " ") + quoted).collect()
}

/// Replaces each string value for which `replace` returns another. Keys stay as they are.
fn for_each_string(
    tree: &mut Spanned<DeValue<'_>>,
    replace: &mut impl FnMut(Range<usize>, &str) -> Result<Option<String>, Invalid>,
) -> Result<(), Invalid> {
    let span = tree.span();
    match tree.get_mut() {
        DeValue::String(text) => {
            if let Some(value) = replace(span.clone(), text).map_err(|invalid| invalid.at(span))? {
                *text = value.into();
            }
            Ok(())
        }
        DeValue::Array(items) => items.iter_mut().try_for_each(|item| for_each_string(item, replace)),
        DeValue::Table(table) => table.iter_mut().try_for_each(|(_, value)| for_each_string(value, replace)),
        _ => Ok(()),
    }
}
