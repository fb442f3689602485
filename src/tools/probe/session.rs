//! The requests after the first. If one fails, its test is skipped and the rest of the report stands.

use std::collections::HashSet;

use http::header::{ACCEPT_ENCODING, ETAG, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::{Churn, Error, Revalidation, Validators};
use crate::core::codec::Received;
use crate::core::feed::{Document, Fingerprints, ItemId};
use crate::core::history::{Difference, Renames};
use crate::core::http::coding::Coding;
use crate::tools::client::{Answer, Client, WebError};
use crate::tools::discovery::read_feed;

/// A 200 response that holds a feed.
pub struct ProbedFeed {
    pub answer: Answer,
    pub coding: Option<&'static str>,
    pub document: Document,
}

impl ProbedFeed {
    pub fn new(answer: Answer, document: Document) -> Self {
        let coding = match Received::of(&answer.headers) {
            Some(Received::Coded(coding)) => Some(coding.name()),
            Some(Received::Deflate) => Some("deflate"),
            Some(Received::Identity) | None => None,
        };
        Self { answer, coding, document }
    }

    /// The headers that ask for this coding again.
    pub fn same_coding(&self) -> HeaderMap {
        accepting(self.coding.as_slice())
    }

    /// Whether this copy has the posts of an earlier one, though perhaps under other ids.
    fn has_posts_of(&self, earlier: &Self) -> bool {
        let renames = Renames::between(&earlier.document, &self.document);
        let posts: HashSet<ItemId> = self.document.items().iter().map(|item| renames.as_before(item)).collect();
        posts == earlier.document.items().iter().map(|item| item.id).collect()
    }
}

pub fn accepting(codings: &[&str]) -> HeaderMap {
    let list = HeaderValue::try_from(codings.join(", ")).ok().filter(|list| !list.is_empty());
    HeaderMap::from_iter([(ACCEPT_ENCODING, list.unwrap_or(HeaderValue::from_static("identity")))])
}

pub enum ProbeResponse {
    Full(Box<ProbedFeed>),
    NotModified,
    Delta(Box<Answer>),
}

pub struct Session<'a> {
    client: &'a Client,
    first: &'a ProbedFeed,
    progress: &'a (dyn Fn(&str) + Sync),
    /// The fingerprints of each whole feed that came, in order.
    copies: Vec<Fingerprints>,
    /// Whether the server has asked for a pause, after which nothing more is sent.
    is_stopped: bool,
    /// The items of the first copy that the latest one has in another form.
    pub changed_items: HashSet<ItemId>,
    /// How the first copy that differs from the first one does so, in more than stamps.
    pub difference: Option<Difference>,
    pub not_modified_bytes: Option<usize>,
    pub notes: Vec<String>,
}

impl<'a> Session<'a> {
    pub fn new(client: &'a Client, first: &'a ProbedFeed, progress: &'a (dyn Fn(&str) + Sync)) -> Self {
        let (copies, changed_items) = (vec![first.document.fingerprints()], HashSet::new());
        Self {
            client,
            first,
            progress,
            copies,
            is_stopped: false,
            changed_items,
            difference: None,
            not_modified_bytes: None,
            notes: vec![],
        }
    }

    pub async fn ask(&mut self, purpose: &str, headers: &HeaderMap) -> Option<ProbeResponse> {
        if self.is_stopped {
            return None;
        }
        (self.progress)(purpose);
        let outcome = self.exchange(headers).await;
        if let Err(error) = &outcome {
            self.is_stopped = matches!(error, Error::Web(WebError::Busy { .. } | WebError::BackingOff { .. }));
            let rest = if self.is_stopped { "; nothing more was asked" } else { "" };
            self.notes.push(format!("{purpose}: {error}{rest}"));
        }
        outcome.ok()
    }

    async fn exchange(&mut self, headers: &HeaderMap) -> Result<ProbeResponse, Error> {
        let answer = self.client.get(&self.first.answer.url, headers).await?;
        match answer.status {
            StatusCode::NOT_MODIFIED => {
                self.not_modified_bytes.get_or_insert(answer.size());
                Ok(ProbeResponse::NotModified)
            }
            StatusCode::IM_USED => Ok(ProbeResponse::Delta(Box::new(answer))),
            StatusCode::OK => {
                let document = read_feed(&answer)?;
                self.compare(&document);
                Ok(ProbeResponse::Full(Box::new(ProbedFeed::new(answer, document))))
            }
            status => Err(Error::Status(answer.url.into(), status)),
        }
    }

    fn compare(&mut self, later: &Document) {
        let first = &self.first.document;
        let kept: HashSet<_> = later.items().iter().map(|item| later.digest_of(item)).collect();
        let changed = first.items().iter().filter(|item| !kept.contains(&first.digest_of(item)));
        self.changed_items = changed.map(|item| item.id).collect();
        self.difference = self.difference.take().or_else(|| Difference::between(first, later));
        self.copies.push(later.fingerprints());
    }

    pub fn churn(&self) -> Churn {
        let steps = || self.copies.windows(2);
        if self.copies.len() < 2 {
            Churn::Unknown
        } else if steps().all(|pair| pair[0].exact == pair[1].exact) {
            Churn::None
        } else if steps().all(|pair| pair[0].without_stamps == pair[1].without_stamps) {
            Churn::Stamps
        } else if steps().all(|pair| pair[0].has_content_of(&pair[1])) {
            Churn::Order
        } else if steps().count() > 1 && steps().all(|pair| pair[0].without_stamps != pair[1].without_stamps) {
            Churn::Content
        } else {
            Churn::Unknown
        }
    }

    /// Tries each validator alone, since either may hide the other's fault.
    pub async fn revalidate(&mut self, held: &ProbedFeed) -> Validators {
        Validators {
            etag: self.try_validator(held, "ETag", ETAG, IF_NONE_MATCH).await,
            last_modified: self.try_validator(held, "Last-Modified", LAST_MODIFIED, IF_MODIFIED_SINCE).await,
        }
    }

    async fn try_validator(
        &mut self,
        held: &ProbedFeed,
        label: &str,
        name: HeaderName,
        condition: HeaderName,
    ) -> Revalidation {
        let Some(validator) = held.answer.headers.get(&name) else { return Revalidation::Absent };
        let mut headers = held.same_coding();
        headers.insert(condition, validator.clone());
        let purpose = format!("trying {label} ({})", held.coding.unwrap_or("plain"));
        match self.ask(&purpose, &headers).await {
            Some(ProbeResponse::NotModified) => Revalidation::Works,
            Some(ProbeResponse::Full(new)) if !new.has_posts_of(held) => {
                self.notes.push(format!("{purpose}: the feed's items changed meanwhile; probe it again"));
                Revalidation::Untested
            }
            Some(ProbeResponse::Full(new)) if new.answer.headers.get(&name).is_some_and(|new| new != validator) => {
                Revalidation::Unstable
            }
            Some(ProbeResponse::Full(_)) => Revalidation::Ignored,
            Some(ProbeResponse::Delta(_)) | None => Revalidation::Untested,
        }
    }

    /// Offers the codings not yet seen, until the feed comes plain.
    pub async fn other_codings(&mut self) -> Vec<ProbedFeed> {
        let (mut left, mut found) = (Coding::ALL.map(Coding::name).to_vec(), Vec::new());
        let mut latest = self.first.coding;
        while let Some(at) = left.iter().position(|coding| Some(*coding) == latest) {
            left.remove(at);
            let purpose = format!("asking for {}", if left.is_empty() { "no coding".into() } else { left.join(", ") });
            let Some(ProbeResponse::Full(copy)) = self.ask(&purpose, &accepting(&left)).await else { break };
            latest = copy.coding;
            if latest.is_some_and(|coding| !left.contains(&coding)) {
                self.notes.push(format!("{purpose}: the answer is in a coding that was not offered"));
                break;
            }
            found.push(*copy);
        }
        found
    }
}
