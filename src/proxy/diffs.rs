//! Byte deltas, and the choice among all the ways that a client offers.

use std::cmp::Ordering;
use std::sync::Arc;

use bytes::Bytes;
use http::Response;

use super::Proxy;
use super::bodies::Coded;
use super::deltas::{self, ItemDelta};
use super::kept::Feed;
use super::reply::Reply;
use crate::core::codec;
use crate::core::digest::Hasher;
use crate::core::history::Validator;
use crate::core::http::coding::Offer;
use crate::core::http::dictionary::Diff;
use crate::core::http::tag::Tag;
use crate::core::policy::answer::{ByteOffers, NoDelta};
use crate::net::body::Body;
use crate::store::{DiffBase, StoreError};

/// A byte delta this many times smaller than the plain document beats any compression of a real
/// one, so the whole is not compressed just to compare.
const CLEAR_WIN: usize = 200;

enum Way {
    Items(ItemDelta),
    Vcdiff(Tag, Diff, Bytes),
    Dictionary(Diff, Bytes),
}

impl Way {
    fn size(&self) -> usize {
        match self {
            Self::Items(delta) => delta.coded.bytes.len(),
            Self::Vcdiff(_, _, bytes) | Self::Dictionary(_, bytes) => bytes.len(),
        }
    }
}

impl Proxy {
    /// Follows the client's q-values, then sends the smallest answer that loses no item.
    pub(super) async fn smallest_answer(
        &self,
        reply: &Reply<'_>,
        feed: &Feed,
        items: deltas::Answer,
        offers: ByteOffers,
    ) -> Result<Response<Body>, StoreError> {
        let (mut items, why) = match items {
            deltas::Answer::Delta(delta) => (Some(delta), NoDelta::AllNew),
            deltas::Answer::Whole(why) => (None, why),
        };
        let mut ways = Vec::new();
        if let Some(offer) = offers.vcdiff.filter(|offer| offer.against_feed.is_ge() || items.is_none()) {
            for named in &reply.visit.conditions.tags {
                let found = self.smallest_diff(feed, DiffBase::Tag(named.tag), &offer.forms).await?;
                ways.extend(found.map(|(form, bytes)| Way::Vcdiff(named.tag, form, bytes)));
            }
            items.take_if(|_| offer.against_feed == Ordering::Greater && !ways.is_empty());
        }
        // A byte delta rebuilds the current document, which lacks what has scrolled off.
        if let Some(delta) = items.take_if(|delta| delta.catches_up) {
            return Ok(reply.items(delta));
        }
        let mut may_go_whole = items.is_none();
        ways.extend(items.map(Way::Items));
        if let Some(offer) = offers.dictionary {
            let found = self.smallest_diff(feed, DiffBase::Dictionary(offer.held), &offer.forms).await?;
            may_go_whole &= !(offer.preferred && found.is_some());
            ways.extend(found.map(|(form, bytes)| Way::Dictionary(form, bytes)));
        }

        let Some(best) = ways.into_iter().min_by_key(Way::size) else { return self.whole(reply, feed, why).await };
        if may_go_whole && best.size() * CLEAR_WIN > self.document(feed).await?.len() {
            let whole = self.coded_whole(feed, reply.offer()).await?;
            if whole.bytes.len() <= best.size() {
                return Ok(reply.whole(whole, why));
            }
        }
        Ok(match best {
            Way::Items(delta) => reply.items(delta),
            Way::Vcdiff(base, form, bytes) => reply.vcdiff(Validator::Tag(base), form, bytes),
            Way::Dictionary(form, bytes) => reply.with_dictionary(form, bytes),
        })
    }

    async fn smallest_diff(
        &self,
        feed: &Feed,
        held: DiffBase,
        forms: &[Diff],
    ) -> Result<Option<(Diff, Bytes)>, StoreError> {
        let (mut documents, mut found) = (None, Vec::new());
        for &form in forms {
            let mut name = Hasher::default();
            let name = match held {
                DiffBase::Tag(tag) => name.number(tag.0),
                DiffBase::Dictionary(hash) => name.bytes(&hash.0),
            };
            let name = name.digest(feed.id).field(form.name()).finish();
            let coded = match self.bodies.ready(name, Offer::IDENTITY) {
                Some(coded) => Some(coded),
                None => {
                    if documents.is_none() {
                        documents = self.base_and_current(feed, held).await?;
                    }
                    let Some((base, current)) = documents.clone() else { return Ok(None) };
                    let size = base.len().max(current.len());
                    // An empty body stands for "not in this form", so that a failure is not repeated.
                    let make = move |effort| {
                        Coded::plain(codec::diff(&base, &current, form, effort).unwrap_or_default().into())
                    };
                    self.bodies.make(name, size, Arc::new(make)).await
                }
            };
            found.extend(coded.filter(|coded| !coded.bytes.is_empty()).map(|coded| (form, coded.bytes)));
        }
        Ok(found.into_iter().min_by_key(|(_, bytes)| bytes.len()))
    }

    /// The document that the client holds, if we still have it, and the current one.
    async fn base_and_current(&self, feed: &Feed, held: DiffBase) -> Result<Option<(Bytes, Bytes)>, StoreError> {
        let Some(head) = feed.version.head() else { return Ok(None) };
        let patches = match self.store.patches_back_to(&feed.key, head.version_id(), held).await {
            Ok(Some(patches)) => patches,
            Err(StoreError::VersionConflict) => return Err(StoreError::VersionConflict),
            Ok(None) | Err(_) => return Ok(None),
        };
        let current = self.document(feed).await?;
        let later = current.clone();
        let undo =
            move || patches.iter().try_fold(later, |later, patch| codec::unpatch(&later, patch).map(Bytes::from));
        Ok(self.workers.urgently(undo).await.and_then(Result::ok).map(|base| (base, current)))
    }
}
