//! Reading a part of the parsed file with serde, and saying what is wrong with it in an operator's words.

use serde::de::{DeserializeOwned, IntoDeserializer};
use toml::Spanned;
use toml::de::DeValue;

use super::error::Invalid;
use super::keys;

/// A value of the file, with the key under which it stands.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub key: &'a str,
    pub value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Node<'a> {
    /// Keys that `T` lacks are skipped, so one table can be read as several structs.
    pub fn read<T: DeserializeOwned>(self) -> Result<T, Invalid> {
        T::deserialize(self.normalized().into_deserializer()).map_err(|error| {
            let node = error.span().and_then(|span| self.find(&span)).unwrap_or(self);
            node.explain(error.message())
        })
    }

    pub fn get(self, key: &str) -> Option<Self> {
        self.entries().find(|entry| entry.key.eq_ignore_ascii_case(key))
    }

    /// The value of `key` or, if there is none, this table: the place for an error about that key.
    pub fn at(self, key: &str) -> Self {
        self.get(key).unwrap_or(self)
    }

    /// The members of a list. Anything else has none.
    pub fn items(self) -> impl Iterator<Item = Node<'a>> {
        self.value.get_ref().as_array().into_iter().flatten().map(move |value| Self { value, ..self })
    }

    pub fn refuse(self, invalid: Invalid) -> Invalid {
        invalid.at(self.value.span())
    }

    pub fn mistyped(self, wanted: &str, help: impl Into<String>) -> Invalid {
        let found = match self.value.get_ref() {
            DeValue::String(_) => "a string",
            DeValue::Integer(_) | DeValue::Float(_) => "a number",
            DeValue::Boolean(_) => "a boolean",
            DeValue::Datetime(_) => "a date",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
        };
        self.refuse(Invalid::new(format!("`{}` must be {wanted}, not {found}", self.key.to_lowercase())).help(help))
    }

    pub fn entries(self) -> impl Iterator<Item = Node<'a>> {
        self.value.get_ref().as_table().into_iter().flatten().map(|(key, value)| Self { key: key.get_ref(), value })
    }

    fn find(self, span: &std::ops::Range<usize>) -> Option<Self> {
        let inner = self.entries().chain(self.items()).find_map(|child| child.find(span));
        inner.or((self.value.span() == *span).then_some(self))
    }

    /// A copy with keys in lower case and strings trimmed. Every string of the file passes through here.
    fn normalized(self) -> Spanned<DeValue<'a>> {
        let entry =
            |child: Self| (Spanned::new(child.value.span(), child.key.to_lowercase().into()), child.normalized());
        let value = match self.value.get_ref() {
            DeValue::String(text) => DeValue::String(text.trim().into()),
            DeValue::Array(_) => DeValue::Array(self.items().map(Self::normalized).collect()),
            DeValue::Table(_) => DeValue::Table(self.entries().map(entry).collect()),
            other => other.clone(),
        };
        Spanned::new(self.value.span(), value)
    }

    /// Rewords serde's own messages, which lack the key and repeat the value, although that may be a secret.
    fn explain(self, message: &str) -> Invalid {
        let (key, text) = (self.key.to_lowercase(), self.value.get_ref().as_str().unwrap_or("..."));
        if let Some(missing) = message.strip_prefix("missing field ") {
            return self.refuse(keys::missing(&key, missing.trim_matches('`')));
        }
        match message.rsplit_once(", expected ").filter(|_| message.starts_with("invalid ")).map(|(_, wanted)| wanted) {
            Some("a string") => self.mistyped("a string", "write one value, in quotes"),
            Some("a boolean") => self.mistyped("true or false", "write one of the two words, without quotes"),
            Some("a sequence") => self.mistyped("a list", format!("write `{key} = [{text:?}]`")),
            Some(range) => self.refuse(Invalid::new(format!("`{key}` must be {range}"))),
            None => self.refuse(Invalid::from_lines(message)),
        }
    }
}
