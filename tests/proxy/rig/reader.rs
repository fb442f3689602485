//! A strict feed reader with a memory.

use std::collections::HashMap;

use super::{Answer, FEED, Item, Rig, items};

#[derive(Clone, Debug)]
pub struct Reader {
    /// The response header that has its validator, and the request header in which it sends that back.
    validator: (&'static str, &'static str),
    kept: Option<String>,
    target: String,
    headers: Vec<(String, String)>,
    /// For each id, the items that were last received under it.
    store: HashMap<String, Vec<Item>>,
}

impl Reader {
    /// Polls [`FEED`] with `A-IM: feed` and `If-None-Match`.
    pub fn by_tag() -> Self {
        Self::new(("etag", "if-none-match"))
    }

    /// Polls [`FEED`] with `A-IM: feed` and `If-Modified-Since`.
    pub fn by_date() -> Self {
        Self::new(("last-modified", "if-modified-since"))
    }

    fn new(validator: (&'static str, &'static str)) -> Self {
        let reader =
            Self { validator, kept: None, target: FEED.to_owned(), headers: Vec::new(), store: HashMap::new() };
        reader.header("a-im", "feed")
    }

    pub fn without_a_im(mut self) -> Self {
        self.headers.retain(|(name, _)| name != "a-im");
        self
    }

    pub fn wants_deltas(&self) -> bool {
        self.headers.iter().any(|(name, _)| name == "a-im")
    }

    /// Polls another path and query.
    pub fn of(self, target: &str) -> Self {
        Self { target: target.to_owned(), ..self }
    }

    /// Sends this with every poll.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Makes the first poll, which must be a 200.
    pub async fn subscribed(mut self, rig: &Rig) -> Self {
        assert_eq!(self.poll(rig).await.status, 200, "a first poll");
        self
    }

    /// Like real readers, it keeps the validator even of a document that it refuses.
    pub async fn poll(&mut self, rig: &Rig) -> Answer {
        let mut ask = self.headers.iter().fold(rig.get(&self.target), |ask, (name, value)| ask.header(name, value));
        if let Some(kept) = &self.kept {
            ask = ask.header(self.validator.1, kept);
        }
        let answer = ask.await;
        if matches!(answer.status, 200 | 226) {
            self.kept = answer.header(self.validator.0).map(str::to_owned);
            let mut arrived = HashMap::<_, Vec<_>>::new();
            for item in items(&answer.body).unwrap_or_default() {
                arrived.entry(item.id.clone()).or_default().push(item);
            }
            self.store.extend(arrived);
        }
        answer
    }

    /// Whether the form in which it last got this item is exactly this one.
    pub fn has(&self, item: &Item) -> bool {
        self.store.get(&item.id).is_some_and(|forms| forms.contains(item))
    }

    /// The numbers of all the [`Blog`](super::Blog) posts that it ever got, rising.
    pub fn posts(&self) -> Vec<u32> {
        let mut posts: Vec<_> = self.store.values().map(|forms| forms[0].number()).collect();
        posts.sort_unstable();
        posts
    }
}
