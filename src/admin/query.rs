//! The parameters of a request to the API.

use std::ops::RangeInclusive;
use std::time::Duration;

use http::Uri;

use super::reply::Refusal;
use crate::config;
use crate::stats::{self, Period};

#[derive(Clone, Copy)]
pub struct Query<'a>(&'a str);

impl<'a> Query<'a> {
    pub fn of(uri: &'a Uri) -> Self {
        Self(uri.query().unwrap_or_default())
    }

    /// Returns a parameter's value. An empty one counts as absent, since a form sends its blank fields too.
    pub fn text(self, name: &str) -> Option<String> {
        let (_, value) = url::form_urlencoded::parse(self.0.as_bytes()).find(|(each, _)| each == name)?;
        (!value.is_empty()).then(|| value.into_owned())
    }

    pub fn number(self, name: &str, range: RangeInclusive<usize>) -> Result<Option<usize>, Refusal> {
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        self.parsed(name, &wanted, |text| text.parse().ok().filter(|number| range.contains(number)))
    }

    pub fn duration(self, name: &str) -> Result<Option<Duration>, Refusal> {
        let parse = |text: &str| config::duration(text).ok().filter(|length| !length.is_zero());
        self.parsed(name, "a length of time up to 100y, such as 1h, 7d or 1y", parse)
    }

    pub fn period(self) -> Result<Option<Period>, Refusal> {
        Ok(self.duration("period")?.map(Period::covering))
    }

    pub fn host(self) -> Result<Option<String>, Refusal> {
        self.parsed("host", "a host's name, such as blog.example", stats::host_name)
    }

    /// Returns what a parameter's value stands for among `choices`.
    pub fn choice<T: Copy>(self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, Refusal> {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        let find = |text: &str| choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, it)| *it);
        self.parsed(name, &format!("one of {}", words.join(", ")), find)
    }

    fn parsed<T>(self, name: &str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>, Refusal> {
        let refuse = |text| Refusal::Parameter(format!("`{name}` is {text:?}, but must be {wanted}"));
        self.text(name).map(|text| parse(&text).ok_or_else(|| refuse(text))).transpose()
    }
}
