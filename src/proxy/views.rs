//! Answering with a view: read what it needs from the store, render it once, and keep it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{LINK, RETRY_AFTER};
use http::{HeaderName, HeaderValue, Response, StatusCode};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

use super::Proxy;
use super::bodies::Era;
use super::changes;
use super::fill::Setbacks;
use super::flights::Flights;
use super::kept::Feed;
use super::reply::{self, Reply, Subject};
use super::visit::Visit;
use crate::config::Settings;
use crate::core::digest::Digest;
use crate::core::feed::{Document, markup};
use crate::core::history::{ChangePosition, LogHead, StoredDocument};
use crate::core::http::tag::Tag;
use crate::core::policy::answer::{self, CurrentVersion, Decision, NoDelta};
use crate::core::policy::headers::{self, ResponseHeaders};
use crate::core::time::{MINUTE, Time};
use crate::core::view::{self, Absent, Address, PAGE_SIZE, Source, View};
use crate::net::body::Body;
use crate::store::{DepartedFilter, DepartedItems, DepartedQuery, StoreError};

const VIEW: HeaderName = HeaderName::from_static("deltafeed-view");
const NOTICE: HeaderName = HeaderName::from_static("deltafeed-notice");
/// What an entry costs, roughly.
const ENTRY_SIZE: u64 = 1024;
const FILL_WAIT: Duration = Duration::from_secs(10);

pub(super) struct Rendered {
    pub body: Digest,
    pub links: Vec<(&'static str, String)>,
    pub notice: Option<String>,
    /// Where it is not the version's.
    pub date: Option<Time>,
    /// When an item in it passes `retention`.
    pub expires: Time,
}

pub(super) type Rendering = Result<Result<(Arc<Rendered>, Bytes), Absent>, StoreError>;

/// Keyed by `Feed::id`, which a new version changes.
pub struct Views {
    rendered: Cache<(Digest, Era, View), Arc<Rendered>>,
    flights: Flights<(Digest, Era, View), Rendering>,
    pub(super) setbacks: Setbacks,
}

impl Views {
    pub fn new(capacity: u64) -> Self {
        let rendered =
            Cache::builder().max_capacity(capacity / ENTRY_SIZE).eviction_policy(EvictionPolicy::lru()).build();
        Self { rendered, flights: Flights::default(), setbacks: Setbacks::default() }
    }

    pub fn clear(&self) {
        self.rendered.invalidate_all();
    }
}

impl Proxy {
    pub(super) async fn answer_view(
        self: &Arc<Self>,
        visit: &Visit,
        feed: &Arc<Feed>,
        view: View,
        now: Time,
    ) -> Result<Response<Body>, StoreError> {
        // Filled items count as old, so a reader that came too early would never ask for them.
        if !matches!(view, View::Index | View::Item(_) | View::Changes)
            && let Some(mut fill) = self.fill_if_asked(&visit.target(feed.key.clone()), feed)
        {
            return match self.clock.within(FILL_WAIT, fill.result()).await {
                Some(_) => Err(StoreError::VersionConflict),
                None => Ok(ask_again("The archive is being filled from the origin's older pages.", FILL_WAIT)),
            };
        }
        let era = self.bodies.era();
        let kept = self.views.rendered.get(&(feed.id, era, view)).filter(|rendered| now <= rendered.expires);
        let (rendered, plain) = match kept.and_then(|rendered| Some((self.bodies.plain(rendered.body)?, rendered))) {
            Some((plain, rendered)) => (rendered, plain),
            None => {
                let work = |_| Arc::clone(self).render(Arc::clone(feed), era, view, Arc::clone(&visit.settings));
                match self
                    .views
                    .flights
                    .join(&(feed.id, era, view), work)
                    .result()
                    .await
                    .unwrap_or(Err(StoreError::VersionConflict))
                {
                    Ok(Ok(rendered)) => rendered,
                    Ok(Err(absent @ Absent::InDoubt)) => return Ok(ask_again(&absent.to_string(), MINUTE)),
                    Ok(Err(absent)) => {
                        let status = if absent == Absent::Withdrawn { StatusCode::GONE } else { StatusCode::NOT_FOUND };
                        return Ok(reply::error(status, &absent.to_string()));
                    }
                    Err(StoreError::VersionConflict) => return Err(StoreError::VersionConflict),
                    // The current feed in its place would pass for all that has happened.
                    Err(error) => {
                        return Ok(reply::gateway_error(visit, StatusCode::SERVICE_UNAVAILABLE, &error.to_string()));
                    }
                }
            }
        };

        let mut headers = feed.dress.origin.to_map();
        headers::make_view(&mut headers, matches!(view, View::Archive(_)), now);
        if view == View::Changes {
            changes::relabel(&mut headers);
        }
        headers.insert(VIEW, HeaderValue::from_static(view.name()));
        headers.extend(rendered.notice.as_ref().and_then(|notice| notice.parse().ok()).map(|notice| (NOTICE, notice)));
        for link in rendered.links.iter().filter_map(|(relation, target)| headers::link(relation, target)) {
            headers.append(LINK, link);
        }
        let heads = ResponseHeaders::new(&headers, &feed.key.varies_by(), &visit.settings, visit.settings.compress);
        let current = CurrentVersion {
            tag: Tag(rendered.body.short()),
            date: rendered.date.or(feed.current.date),
            whole_only: Some(NoDelta::View),
        };
        let reply = Reply { visit, heads: &heads, current, subject: Subject::View, now };
        if answer::choose(&visit.for_policy(), current, &visit.settings, now) == Decision::NotModified {
            return Ok(reply.not_modified());
        }
        let offer = reply.offer_for_whole();
        let coded = match self.bodies.ready(rendered.body, offer) {
            Some(coded) => coded,
            None => self.bodies.encode(rendered.body, plain, offer).await,
        };
        Ok(reply.whole(coded, NoDelta::View))
    }

    async fn render(self: Arc<Self>, feed: Arc<Feed>, era: Era, view: View, settings: Arc<Settings>) -> Rendering {
        let Some(head) = feed.version.head() else {
            return Err(StoreError::Unavailable {
                store: "of histories".to_owned(),
                cause: "it lacks this version".to_owned(),
            });
        };
        let rendering = match (view == View::Changes, head.is_list) {
            (true, true) => self.render_changes(&feed, head, &settings).await?,
            (true, false) => Err(Absent::OnlyLists),
            (false, true) => Err(Absent::OnlyFeeds),
            (false, false) => self.render_items(&feed, head, view, settings).await?,
        };
        if let Ok((rendered, plain)) = &rendering {
            self.bodies.keep_made(era, rendered.body, plain.clone());
            self.views.rendered.insert((feed.id, era, view), Arc::clone(rendered));
        }
        Ok(rendering)
    }

    async fn render_items(&self, feed: &Feed, head: LogHead, view: View, settings: Arc<Settings>) -> Rendering {
        let (key, now) = (&feed.key, self.clock.now());
        let mut wanted = DepartedFilter { left_since: now - settings.retention, scrolled_off: true, withdrawn: false };
        let mut start = ChangePosition::before(0);
        let select = match view {
            View::Since { date, after, sync } => {
                start = match after {
                    Some(after) => after,
                    None if date < head.born => start,
                    None => ChangePosition::before(
                        self.store.first_since(key, head.version_id(), date).await?.unwrap_or(head.seq + 1),
                    ),
                };
                wanted.withdrawn = sync || settings.tombstones;
                Some(DepartedQuery::After { place: start, limit: PAGE_SIZE + 1 })
            }
            View::Sync => {
                (wanted.scrolled_off, wanted.withdrawn) = (false, true);
                Some(DepartedQuery::Latest { limit: PAGE_SIZE })
            }
            View::Archive(page) => Some(DepartedQuery::Page(page)),
            View::Item(id) => {
                wanted.withdrawn = true;
                Some(DepartedQuery::Item(id))
            }
            View::Index | View::Changes => None,
        };
        let selection = match select {
            Some(select) => self.store.departed(key, head.version_id(), wanted, select).await?,
            None => DepartedItems::default(),
        };
        let has_earlier = match view {
            View::Archive(page) => !self
                .store
                .departed(key, head.version_id(), wanted, DepartedQuery::OneBeforePage(page))
                .await?
                .departed
                .is_empty(),
            _ => false,
        };
        let contents = self.store.contents(key, head.version_id()).await?;

        let expires = selection.earliest.map_or(Time(i64::MAX), |left| left + settings.retention);
        let is_unfilled = settings.fill_archive && feed.status.filled.is_none();
        let (address, notice) = (Address::new(key.public_url()), notice(view, &head, wanted.left_since, is_unfilled));
        let render = move || {
            // Hints and the hub are about the feed, and would change finished pages at each step.
            let bytes = head.without_additions(&contents.document.bytes).ok_or(Absent::Opaque)?;
            let original = contents
                .anchor
                .filter(|_| head.opaque.is_some())
                .unwrap_or(StoredDocument { bytes, ..contents.document });
            let document = Document::split(original.bytes, original.media, &settings.ignore).or(Err(Absent::Opaque))?;
            let parsed = document.parsed.as_ref().or(Err(Absent::Opaque))?;
            let (live, departed) = (&contents.live, &selection.departed);
            let source = Source {
                document: &document,
                parsed,
                head: &head,
                live,
                departed,
                has_earlier,
                address: &address,
                notice: notice.as_deref(),
            };
            let page = view::render(view, start, &source)?;
            Ok((
                Arc::new(Rendered {
                    body: Digest::of(&page.bytes),
                    links: page.links,
                    notice: page.notice,
                    expires,
                    date: None,
                }),
                Bytes::from(page.bytes),
            ))
        };
        Ok(self.workers.urgently(render).await.unwrap_or(Err(Absent::Opaque)))
    }
}

fn ask_again(why: &str, after: Duration) -> Response<Body> {
    let mut answer = reply::error(StatusCode::SERVICE_UNAVAILABLE, why);
    answer.headers_mut().insert(RETRY_AFTER, after.as_secs().into());
    answer
}

/// What a view may lack.
fn notice(view: View, head: &LogHead, retained_from: Time, is_unfilled: bool) -> Option<String> {
    match view {
        _ if head.opaque.is_some() => Some("The feed is broken just now. This is its history until then.".to_owned()),
        View::Since { .. } | View::Archive(_) if is_unfilled => {
            Some("The origin's older pages could not all be read yet, so their items may be missing.".to_owned())
        }
        View::Since { date, after: None, .. } if date < retained_from && head.born < retained_from => {
            Some("That date is further back than items are kept. These are the ones that remain.".to_owned())
        }
        View::Since { date, after: None, .. } if date < head.born => Some(format!(
            "This history starts at {}. Items that had left the feed by then may be missing.",
            markup::date(head.born)
        )),
        _ => None,
    }
}
