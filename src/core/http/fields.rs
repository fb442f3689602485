//! Compact storage for headers.

use http::{HeaderMap, HeaderName, HeaderValue};

/// Headers that are kept for long. A `HeaderMap` is several times as large, and one from the network holds on to the
/// whole buffer that it was read into.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fields(Box<[(HeaderName, HeaderValue)]>);

impl<'a> FromIterator<(&'a HeaderName, &'a HeaderValue)> for Fields {
    fn from_iter<I: IntoIterator<Item = (&'a HeaderName, &'a HeaderValue)>>(fields: I) -> Self {
        let own = |value: &HeaderValue| HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone());
        Self(fields.into_iter().map(|(name, value)| (name.clone(), own(value))).collect())
    }
}

impl Fields {
    /// The headers that are `wanted`, by index and name, in a map with `room` for more.
    pub fn select(&self, room: usize, wanted: impl Fn(usize, &HeaderName) -> bool) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(self.0.len() + room);
        for (_, (name, value)) in self.0.iter().enumerate().filter(|(at, (name, _))| wanted(*at, name)) {
            headers.append(name, value.clone());
        }
        headers
    }

    pub fn to_map(&self) -> HeaderMap {
        self.select(0, |_, _| true)
    }

    pub fn get(&self, wanted: &HeaderName) -> Option<&HeaderValue> {
        self.0.iter().find(|(name, _)| name == wanted).map(|(_, value)| value)
    }

    /// The memory that they take, in bytes.
    pub fn weight(&self) -> usize {
        size_of_val(&*self.0) + self.0.iter().map(|(name, value)| name.as_str().len() + value.len() + 32).sum::<usize>()
    }
}
