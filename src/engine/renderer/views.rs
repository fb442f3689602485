//! Views of a feed's history. This reads what a view needs from the store, and `core::view` writes the document.

use std::sync::Arc;

use bytes::Bytes;
use moka::sync::Cache;

use super::documents::Documents;
use super::sources::{Purpose, SourceGuard, Sources};
use crate::config::Settings;
use crate::core::digest::Digest;
use crate::core::feed::markup;
use crate::core::history::{ChangePosition, LogHead};
use crate::core::http::coding::Offer;
use crate::core::time::Time;
use crate::core::view::{self, Absent, FeedUrl, PAGE_SIZE, Source, View};
use crate::engine::cache::{EncodedBody, Epoch};
use crate::engine::error::EngineError;
use crate::engine::feed::CachedFeed;
use crate::engine::memory::Counted;
use crate::runtime::cache::weighted_lru;
use crate::runtime::single_flight::SingleFlight;
use crate::runtime::task::TaskError;
use crate::store::{DepartedFilter, DepartedItems, DepartedQuery, StoreError};

const ENTRY_WEIGHT: usize = 1024;

/// What goes into a view's headers.
pub struct ViewEntry {
    /// The view's key in the `BodyCache`.
    pub digest: Digest,
    pub links: Vec<(&'static str, String)>,
    pub notice: Option<String>,
    /// The view's date, where that is not the version's.
    pub date: Option<Time>,
    /// When an item in the view passes `retention`.
    expires: Time,
}

#[derive(Clone)]
pub struct RenderedView {
    pub entry: Arc<ViewEntry>,
    pub body: EncodedBody,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum ViewError {
    #[error(transparent)]
    Absent(#[from] Absent),
    #[error(transparent)]
    Engine(#[from] EngineError),
}

impl From<StoreError> for ViewError {
    fn from(error: StoreError) -> Self {
        Self::Engine(error.into())
    }
}

impl From<TaskError> for ViewError {
    fn from(error: TaskError) -> Self {
        Self::Engine(error.into())
    }
}

/// The feed's digest, which a new version changes; the epoch; and the view.
type ViewKey = (Digest, Epoch, View);

/// A view before it is compressed, and the source that it is handed back with.
type PlainView = (SourceGuard, ViewEntry, Bytes);

pub struct Views {
    entries: Cache<ViewKey, Arc<ViewEntry>>,
    in_flight: SingleFlight<(ViewKey, Offer), Result<Counted<RenderedView>, ViewError>>,
    sources: Arc<Sources>,
}

impl Views {
    pub(super) fn new(capacity: u64, sources: Arc<Sources>) -> Self {
        Self { entries: weighted_lru(capacity, |_| ENTRY_WEIGHT), in_flight: SingleFlight::default(), sources }
    }

    pub(super) fn clear(&self) {
        self.entries.invalidate_all();
    }

    pub async fn get(
        self: &Arc<Self>,
        feed: &Arc<CachedFeed>,
        view: View,
        settings: &Arc<Settings>,
        codings: Offer,
        now: Time,
    ) -> Result<RenderedView, ViewError> {
        let Documents { bodies, compressor, .. } = &*self.sources.documents;
        let key = (feed.digest, bodies.epoch(), view);
        let known = self.entries.get(&key).filter(|entry| now <= entry.expires);
        if let Some(entry) = known.clone()
            && let Some(body) = compressor.cached(entry.digest, codings)
        {
            return Ok(RenderedView { entry, body });
        }
        let (this, feed, settings) = (Arc::clone(self), Arc::clone(feed), Arc::clone(settings));
        let render = |_| async move {
            let size = feed.status.document_size();
            let rendered = this.render(feed, key, known, settings, codings).await?;
            Ok(this.sources.documents.work.count(rendered.clone(), rendered.body.bytes.len(), size))
        };
        Ok(self.in_flight.join(&(key, codings), render).result().await??.value)
    }

    /// `known` is the entry of a view that has been made before, but not in these codings.
    async fn render(
        &self,
        feed: Arc<CachedFeed>,
        key @ (_, epoch, view): ViewKey,
        known: Option<Arc<ViewEntry>>,
        settings: Arc<Settings>,
        codings: Offer,
    ) -> Result<RenderedView, ViewError> {
        if let Some(entry) = known
            && let Some(body) = self.sources.recode(entry.digest, codings).await
        {
            return Ok(RenderedView { entry, body });
        }
        let source = self.sources.lock(&feed, Purpose::Views, &settings).await?;
        let (source, entry, plain) = match (view == View::Changes, source.head.is_list) {
            (true, true) => self.render_changes(&feed, source, &settings).await?,
            (true, false) => return Err(Absent::OnlyLists.into()),
            (false, true) => return Err(Absent::OnlyFeeds.into()),
            (false, false) => self.render_items(&feed, source, view, &settings).await?,
        };
        let entry = Arc::new(entry);
        self.entries.insert(key, Arc::clone(&entry));
        Ok(RenderedView { body: self.sources.finish(source, epoch, (entry.digest, plain), codings).await, entry })
    }

    async fn render_items(
        &self,
        feed: &CachedFeed,
        source: SourceGuard,
        view: View,
        settings: &Settings,
    ) -> Result<PlainView, ViewError> {
        let Documents { log, workers, clock, .. } = &*self.sources.documents;
        let (key, head, at) = (&feed.key, &source.head, source.head.version_id());
        let mut filter =
            DepartedFilter { left_since: clock.now() - settings.retention, scrolled_off: true, withdrawn: false };
        let mut start = ChangePosition::before(0);
        let query = match view {
            View::Since { date, after, sync } => {
                start = match after {
                    Some(after) => after,
                    None if date < head.first_date => start,
                    None => ChangePosition::before(log.first_since(key, at, date).await?.unwrap_or(head.seq + 1)),
                };
                filter.withdrawn = sync || settings.tombstones;
                Some(DepartedQuery::After { position: start, limit: PAGE_SIZE + 1 })
            }
            View::Sync => {
                (filter.scrolled_off, filter.withdrawn) = (false, true);
                Some(DepartedQuery::Latest { limit: PAGE_SIZE })
            }
            View::Archive(page) => Some(DepartedQuery::Page(page)),
            View::Item(id) => {
                filter.withdrawn = true;
                Some(DepartedQuery::Item(id))
            }
            View::Index | View::Changes => None,
        };
        let items = match query {
            Some(query) => log.departed(key, at, filter, query).await?,
            None => DepartedItems::default(),
        };
        let has_earlier = match view {
            View::Archive(page) => {
                !log.departed(key, at, filter, DepartedQuery::OneBeforePage(page)).await?.departed.is_empty()
            }
            _ => false,
        };
        let _departed = self.sources.charge(&items.departed);

        let expires = items.earliest.map_or(Time(i64::MAX), |left| left + settings.retention);
        let is_unfilled = settings.fill_archive && feed.status.filled.is_none();
        let (address, notice) = (FeedUrl::new(key.public_url()), notice(view, head, filter.left_since, is_unfilled));
        let render = move || {
            let document = source.document.as_ref().ok_or(Absent::Opaque)?;
            let parsed = document.parsed.as_ref().or(Err(Absent::Opaque))?;
            let (head, live, departed, notice) =
                (&source.head, &source.contents.live, &items.departed, notice.as_deref());
            let input = Source { document, parsed, head, live, departed, has_earlier, address: &address, notice };
            let view::Page { bytes, links, notice } = view::render(view, start, &input)?;
            Ok((source, ViewEntry { digest: Digest::of(&bytes), links, notice, expires, date: None }, bytes.into()))
        };
        workers.spawn(render).await?
    }

    /// Renders the one view of an OPML list: a feed of what was added and removed.
    async fn render_changes(
        &self,
        feed: &CachedFeed,
        source: SourceGuard,
        settings: &Settings,
    ) -> Result<PlainView, ViewError> {
        let Documents { workers, clock, .. } = &*self.sources.documents;
        let mut journal = source.contents.journal.clone().ok_or(Absent::Unread)?;
        let (address, retention, now) = (FeedUrl::new(feed.key.public_url()), settings.retention, clock.now());
        let render = move || {
            journal.events.retain(|event| event.when >= now - retention);
            let bytes = view::changes(&journal, &address, source.head.first_date);
            let expires = journal.events.last().map_or(Time(i64::MAX), |oldest| oldest.when + retention);
            let (digest, date) = (Digest::of(&bytes), Some(journal.changed));
            (source, ViewEntry { digest, links: Vec::new(), notice: None, expires, date }, bytes.into())
        };
        Ok(workers.spawn(render).await?)
    }
}

/// Tells the reader what a view may lack.
fn notice(view: View, head: &LogHead, retained_from: Time, is_unfilled: bool) -> Option<String> {
    match view {
        _ if head.opaque.is_some() => Some("The feed is broken just now. This is its history until then.".to_owned()),
        View::Since { .. } | View::Archive(_) if is_unfilled => {
            Some("The origin's older pages could not all be read yet, so their items may be missing.".to_owned())
        }
        View::Since { date, after: None, .. } if date < retained_from && head.first_date < retained_from => {
            Some("That date is further back than items are kept. These are the ones that remain.".to_owned())
        }
        View::Since { date, after: None, .. } if date < head.first_date => Some(format!(
            "This history starts at {}. Items that had left the feed by then may be missing.",
            markup::date(head.first_date)
        )),
        _ => None,
    }
}
