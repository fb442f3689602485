//! Keeping secrets out of error messages, which reach logs and the dashboard.
//!
//! A message may show a value in two ways: in double quotes, and as part of the file's line.

use super::error::Invalid;
use super::keys;
use super::variables::Substituted;

/// A line with one of these, in any letter case, is never shown.
const SIGNS_OF_SECRETS: [&str; 8] = ["tok", "secret", "pass", "pwd", "auth", "@", "redis", "valkey"];

/// A string that came from the environment or a file, or that looks like a URL with a password.
pub struct Secret {
    value: String,
    /// The `${...}` that it came from, if any.
    references: String,
}

impl Secret {
    /// `substituted` is what the variables in the `written` string made of it, if it has any.
    pub fn of(written: &str, substituted: Option<&Substituted>) -> Option<Self> {
        let has_password = written.rsplit_once('@').is_some_and(|(before, _)| before.contains(':'));
        let (value, references) =
            substituted.map_or((written, String::new()), |it| (&it.value, it.references.join(" and ")));
        (has_password || !references.is_empty()).then(|| Self { value: value.to_ascii_lowercase(), references })
    }

    /// Takes this value out of a message about it, and says where the value came from.
    pub fn conceal(&self, Invalid { cause, help, span }: Invalid) -> Invalid {
        let cause = match (cause.split_once('"'), cause.rsplit_once('"')) {
            (Some((before, _)), Some((_, after))) if self.may_be_in(&cause) => format!("{before}[hidden]{after}"),
            _ => cause,
        };
        let cause = match &self.references {
            references if references.is_empty() => cause,
            references if self.value.is_empty() => format!("{cause} ({references} is empty)"),
            references => format!("{cause} (the value comes from {references})"),
        };
        Invalid { cause, help: help.filter(|help| !self.may_be_in(help)), span }
    }

    /// A message quotes an example, the value, or a mended form of the value, which keeps some of its words.
    fn may_be_in(&self, message: &str) -> bool {
        let Some((_, quoted)) = message.split_once('"') else { return false };
        let quoted = quoted.to_ascii_lowercase();
        let mut words =
            self.value.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).peekable();
        words.peek().is_none() || words.any(|word| quoted.contains(word))
    }
}

/// The part of a line that is known to hold no secret: a table's header, or one key, other than a secret's, with its
/// value. Any other line may be a token on a line of its own, or under a misspelt key.
pub fn harmless_part(line: &str) -> Option<&str> {
    let lower = line.to_ascii_lowercase();
    if SIGNS_OF_SECRETS.iter().any(|sign| lower.contains(sign)) {
        return None;
    }
    let code = line.split('#').next().unwrap_or_default().trim();
    let name = match code.split_once('=') {
        Some((_, value)) if value.contains('=') => return None,
        Some((key, _)) => key,
        None => code.strip_prefix('[')?.trim_matches(['[', ']']),
    };
    let is_harmless = |word: &str| {
        keys::nearest(&word.trim().to_ascii_lowercase()).is_some_and(|key| !["token", "key"].contains(&key))
    };
    name.split('.').all(is_harmless).then_some(code)
}
