//! `${NAME}` and `${file:PATH}` in strings. They are filled in after parsing, so a value is never read as TOML.

use std::env::VarError;
use std::path::Path;

use super::error::Invalid;
use super::node::Node;
use super::source;
use crate::runtime::file;

const MAX_SECRET_BYTES: usize = 1 << 20;

/// Looks up a variable, as `std::env::var` does.
pub type Environment<'a> = &'a dyn Fn(&str) -> Result<String, VarError>;

/// Writes `text` as a string of the configuration that means just that text.
pub fn quote(text: &str) -> String {
    toml::Value::from(text.replace("${", "$${")).to_string()
}

/// What a string with a `${` stands for.
pub struct Substituted {
    pub value: String,
    /// Each `${...}` that went into it, as it is written.
    pub references: Vec<String>,
}

/// Returns `None` for a string that stays as it is written. Files are relative to `folder`.
pub fn substitute(written: &str, environment: Environment<'_>, folder: &Path) -> Result<Option<Substituted>, Invalid> {
    if !written.contains("${") {
        return Ok(None);
    }
    let mut references = Vec::new();
    let value = expand(written, |reference| {
        references.push(format!("${{{}}}", reference.escape_debug()));
        let Some(path) = reference.strip_prefix("file:") else { return variable(reference, environment) };
        // systemd gives the folder of a service's credentials in a variable.
        secret_file(&folder.join(expand(path, |name| variable(name, environment))?.trim()), path)
    })?;
    Ok(Some(Substituted { value, references }))
}

/// Warns of a `token` in `table` that is written as a shell's `$NAME`, since that very text is then the password.
pub fn lacks_braces(file: Node<'_>, table: &str) -> Option<String> {
    let name = file.get(table)?.get("token")?.value.get_ref().as_str()?.trim().strip_prefix('$')?;
    let is_name = name.contains('_') && name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    is_name.then(|| format!("[{table}] token looks like a variable, but is taken as it stands. Write it as ${{NAME}}"))
}

/// Replaces each `${reference}` by what `resolve` makes of it, and each `$${` by `${`.
fn expand(mut rest: &str, mut resolve: impl FnMut(&str) -> Result<String, Invalid>) -> Result<String, Invalid> {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        expanded += before;
        rest = if before.ends_with('$') {
            expanded.push('{');
            after
        } else {
            let end = closing_brace(after).ok_or_else(malformed)?;
            expanded += &resolve(&after[..end])?;
            &after[end + 1..]
        };
    }
    Ok(expanded + rest)
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1_usize;
    text.bytes().position(|byte| {
        depth = depth + usize::from(byte == b'{') - usize::from(byte == b'}');
        depth == 0
    })
}

/// The text is not repeated, since it may be part of a password that happens to have a `${`.
fn malformed() -> Invalid {
    Invalid::new("this string has a `${` that starts neither ${NAME} nor ${file:PATH}")
        .help("a name has letters, digits and _, and takes no default; write $${ for the characters themselves")
}

fn variable(name: &str, environment: Environment<'_>) -> Result<String, Invalid> {
    let starts_well = name.starts_with(|first: char| !first.is_ascii_digit());
    if !starts_well || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(malformed());
    }
    let source = format!("the environment variable {name}");
    match environment(name) {
        Ok(value) => one_line(&value, &source),
        Err(VarError::NotUnicode(_)) => Err(Invalid::new(format!("{source} is not UTF-8"))),
        Err(VarError::NotPresent) => Err(Invalid::new(format!("{source} is not set"))
            .help("set it for every command that reads this file; write $${ where no variable is meant")),
    }
}

/// Messages name the file as it is `written`, since a variable in its name may hold the secret itself.
fn secret_file(path: &Path, written: &str) -> Result<String, Invalid> {
    let source = format!("the file {}", written.escape_debug());
    let bytes = file::read(path, MAX_SECRET_BYTES).map_err(|error| {
        Invalid::new(format!("cannot read {source}: {error}")).help("its name is relative to the file that names it")
    })?;
    match one_line(&source::decode(&bytes), &source)? {
        value if value.is_empty() => Err(Invalid::new(format!("{source} is empty"))),
        value => Ok(value),
    }
}

fn one_line(value: &str, source: &str) -> Result<String, Invalid> {
    if value.trim().contains(char::is_control) {
        return Err(Invalid::new(format!("{source} has several lines, or a control character"))
            .help("it must hold the value alone"));
    }
    Ok(value.trim().to_owned())
}
