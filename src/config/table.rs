//! Typed values out of TOML tables, each error at the place of its value.

use std::path::{Path, PathBuf};
use std::time::Duration;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::error::{Invalid, Problem};
use super::keys::Section;
use super::units;

/// A table whose keys are all known.
pub(super) struct Table<'a> {
    section: Section,
    pub offset: usize,
    values: Vec<Value<'a>>,
}

impl<'a> Table<'a> {
    pub fn new(table: &'a DeTable<'a>, section: Section, offset: usize) -> Result<Self, Problem> {
        let mut entries: Vec<_> = table.iter().collect();
        entries.sort_by_key(|(key, _)| key.span().start);
        let mut known = Self { section, offset, values: Vec::new() };
        for (written, raw) in entries {
            let offset = written.span().start;
            let key = section.key(written.get_ref()).map_err(|invalid| invalid.at(offset))?;
            if known.get(key).is_some() {
                let invalid = Invalid::new(format!("`{key}` is written in two ways"));
                return Err(invalid.help("use lower case throughout, and set each key once").at(offset));
            }
            known.values.push(Value { key, raw });
        }
        Ok(known)
    }

    pub fn get(&self, key: &str) -> Option<Value<'a>> {
        self.values.iter().find(|value| value.key == key).copied()
    }

    pub fn require(&self, key: &str, example: &str) -> Result<Value<'a>, Problem> {
        self.get(key).ok_or_else(|| {
            let invalid = Invalid::new(format!("this {} has no `{key}`", self.section.header()));
            invalid.help(format!("add a line such as `{key} = \"{example}\"`")).at(self.offset)
        })
    }

    /// Leaves `target` at its default when the key is absent.
    pub fn set<T>(
        &self,
        key: &str,
        target: &mut T,
        read: impl FnOnce(Value<'a>) -> Result<T, Problem>,
    ) -> Result<(), Problem> {
        if let Some(value) = self.get(key) {
            *target = read(value)?;
        }
        Ok(())
    }

    pub fn table(&self, key: &str, section: Section) -> Result<Option<Self>, Problem> {
        self.get(key).map(|value| value.table(section)).transpose()
    }

    pub fn tables(&self, key: &str, section: Section) -> Result<Vec<Self>, Problem> {
        let Some(value) = self.get(key) else { return Ok(Vec::new()) };
        match value.raw.get_ref() {
            DeValue::Array(items) => items.iter().map(|raw| Value { raw, ..value }.table(section)).collect(),
            _ => Err(value.mistyped("a list of tables", format!("write {}, in double brackets", section.header()))),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    key: &'static str,
    raw: &'a Spanned<DeValue<'a>>,
}

impl<'a> Value<'a> {
    pub fn refuse(self, invalid: Invalid) -> Problem {
        invalid.at(self.raw.span().start)
    }

    pub fn flag(self) -> Result<bool, Problem> {
        self.raw
            .get_ref()
            .as_bool()
            .ok_or_else(|| self.mistyped("true or false", "write one of the two words, without quotes"))
    }

    pub fn parsed<T>(self, parse: impl FnOnce(&str) -> Result<T, Invalid>) -> Result<T, Problem> {
        match self.raw.get_ref() {
            DeValue::String(text) => parse(text.trim()).map_err(|invalid| self.refuse(invalid)),
            _ => Err(self.mistyped("a string", "write one value, in quotes")),
        }
    }

    pub fn list<T>(self, mut parse: impl FnMut(&str) -> Result<T, Invalid>) -> Result<Vec<T>, Problem> {
        match self.raw.get_ref() {
            DeValue::Array(items) => items.iter().map(|raw| Self { raw, ..self }.parsed(&mut parse)).collect(),
            other => {
                let example = format!("write `{} = [{:?}]`", self.key, other.as_str().unwrap_or("..."));
                Err(self.mistyped("a list", example))
            }
        }
    }

    pub fn one_or_more<T>(self, parse: impl FnMut(&str) -> Result<T, Invalid>) -> Result<Vec<T>, Problem> {
        let all = if self.raw.get_ref().is_array() { self.list(parse)? } else { vec![self.parsed(parse)?] };
        if all.is_empty() { Err(self.out_of_range("one value or more")) } else { Ok(all) }
    }

    /// A path, taken as relative to the configuration file's `folder`.
    pub fn file_in(self, folder: &Path) -> Result<PathBuf, Problem> {
        Ok(folder.join(self.parsed(units::file_path)?))
    }

    pub fn duration(self) -> Result<Duration, Problem> {
        self.quantity(units::duration)
    }

    pub fn duration_or_forever(self) -> Result<Duration, Problem> {
        let is_forever = self.raw.get_ref().as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("forever"));
        if is_forever { Ok(Duration::MAX) } else { self.duration() }
    }

    pub fn timeout_or_never(self) -> Result<Duration, Problem> {
        let is_never = self.raw.get_ref().as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case("never"));
        if is_never { Ok(Duration::MAX) } else { self.timeout() }
    }

    pub fn timeout(self) -> Result<Duration, Problem> {
        Some(self.duration()?).filter(|span| !span.is_zero()).ok_or_else(|| self.out_of_range("more than zero"))
    }

    pub fn size(self) -> Result<u64, Problem> {
        self.quantity(units::size)
    }

    /// The size of something that is held in memory in one piece.
    pub fn document_size(self) -> Result<usize, Problem> {
        self.size_within(1..=1 << 30, "more than zero and at most 1GiB")
    }

    pub fn size_within(self, allowed: std::ops::RangeInclusive<usize>, in_words: &str) -> Result<usize, Problem> {
        let size = usize::try_from(self.size()?).ok().filter(|size| allowed.contains(size));
        size.ok_or_else(|| self.out_of_range(in_words))
    }

    pub fn count(self, allowed: std::ops::RangeInclusive<usize>) -> Result<usize, Problem> {
        let number = self
            .raw
            .get_ref()
            .as_integer()
            .and_then(|number| usize::from_str_radix(number.as_str(), number.radix()).ok());
        let expected = || format!("a whole number from {} to {}", allowed.start(), allowed.end());
        number.filter(|number| allowed.contains(number)).ok_or_else(|| self.out_of_range(&expected()))
    }

    /// A bare number goes to `parse` too, which knows what units to suggest.
    fn quantity<T>(self, parse: fn(&str) -> Result<T, Invalid>) -> Result<T, Problem> {
        match self.raw.get_ref() {
            DeValue::Integer(number) => parse(number.as_str()).map_err(|invalid| self.refuse(invalid)),
            DeValue::Float(number) => parse(number.as_str()).map_err(|invalid| self.refuse(invalid)),
            _ => self.parsed(parse),
        }
    }

    fn table(self, section: Section) -> Result<Table<'a>, Problem> {
        match self.raw.get_ref() {
            DeValue::Table(table) => Table::new(table, section, self.raw.span().start),
            _ => Err(self.mistyped("a table", format!("write {} on a line, and its keys below", section.header()))),
        }
    }

    fn out_of_range(self, range: &str) -> Problem {
        self.refuse(Invalid::new(format!("`{}` must be {range}", self.key)))
    }

    fn mistyped(self, wanted: &str, help: impl Into<String>) -> Problem {
        let found = match self.raw.get_ref() {
            DeValue::String(_) => "a string",
            DeValue::Integer(_) | DeValue::Float(_) => "a number",
            DeValue::Boolean(_) => "a boolean",
            DeValue::Datetime(_) => "a date",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
        };
        self.refuse(Invalid::new(format!("`{}` must be {wanted}, not {found}", self.key)).help(help))
    }
}
