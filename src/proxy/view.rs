//! Answers a request for a view of a feed's history, which a `df-` parameter names.

use std::sync::Arc;
use std::time::Duration;

use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE, LINK};
use http::{HeaderName, HeaderValue, StatusCode};

use super::context::RequestContext;
use super::error;
use super::outcome::Answer;
use super::reply::{Reply, Resource};
use crate::core::http::coding::Offer;
use crate::core::http::tag::Tag;
use crate::core::policy::answer::{self, CurrentVersion, Decision, NoDelta};
use crate::core::policy::headers::{self, Compressible, ResponseHeaders};
use crate::core::time::{MINUTE, Time};
use crate::core::view::{Absent, CHANGES_TYPE, View};
use crate::engine::{CachedFeed, EngineError, RenderedView, ViewError, Views};
use crate::jobs::backfill::Backfill;
use crate::runtime::clock::Clock;

const VIEW: HeaderName = HeaderName::from_static("deltafeed-view");
const NOTICE: HeaderName = HeaderName::from_static("deltafeed-notice");
const BACKFILL_WAIT: Duration = Duration::from_secs(10);

pub struct ViewHandler {
    pub views: Arc<Views>,
    pub backfill: Arc<Backfill>,
    pub clock: Clock,
}

impl ViewHandler {
    pub async fn answer(
        &self,
        context: &RequestContext,
        feed: &Arc<CachedFeed>,
        view: View,
        now: Time,
    ) -> Result<Answer, EngineError> {
        // Backfilled items count as old, so a reader that came before the backfill would never ask for them.
        if !matches!(view, View::Index | View::Item(_) | View::Changes)
            && let Some(mut backfill) = self.backfill.start_if_due(&context.target(feed.key.clone()), feed)
        {
            return match self.clock.within(BACKFILL_WAIT, backfill.result()).await {
                // A backfill ends with a refresh, so `feed` is out of date.
                Some(Ok(())) => Err(EngineError::CONFLICT),
                Some(Err(_)) | None => {
                    Ok(error::retry_later("The archive is being filled from the origin's older pages.", BACKFILL_WAIT))
                }
            };
        }
        let mut codings = Offer::IDENTITY;
        // Which codings a view may have depends on its headers, so it is made first without any.
        loop {
            let rendered = match self.views.get(feed, view, &context.settings, codings, now).await {
                Ok(rendered) => rendered,
                Err(error) => return refusal(context, error),
            };
            match reply(context, feed, view, rendered, codings, now) {
                Ok(answer) => return Ok(answer),
                Err(wanted) => codings = wanted,
            }
        }
    }
}

fn refusal(context: &RequestContext, error: ViewError) -> Result<Answer, EngineError> {
    Ok(match error {
        ViewError::Absent(why @ Absent::InDoubt) => error::retry_later(&why.to_string(), MINUTE),
        ViewError::Absent(why @ Absent::Withdrawn) => error::error(StatusCode::GONE, &why.to_string()),
        ViewError::Absent(why) => error::error(StatusCode::NOT_FOUND, &why.to_string()),
        ViewError::Engine(error) if error.is_conflict() => return Err(error),
        ViewError::Engine(error @ EngineError::OutOfMemory(_)) => return Err(error),
        // The origin's feed is no substitute, because the reader would take it for all that has happened.
        ViewError::Engine(failed) => {
            error::gateway_error(context, StatusCode::SERVICE_UNAVAILABLE, &failed.to_string())
        }
    })
}

/// The error has the codings that the body should be in, if they are not `codings`.
fn reply(
    context: &RequestContext,
    feed: &CachedFeed,
    view: View,
    rendered: RenderedView,
    codings: Offer,
    now: Time,
) -> Result<Answer, Offer> {
    let settings = &context.settings;
    let (entry, mut fields) = (&rendered.entry, feed.headers.origin.to_map());
    headers::make_view(&mut fields, matches!(view, View::Archive(_)), now);
    if view == View::Changes {
        // The origin's headers describe an OPML list, but this view is a feed.
        fields.insert(CONTENT_TYPE, HeaderValue::from_static(CHANGES_TYPE));
        fields.remove(CONTENT_DISPOSITION);
        fields.remove(LINK);
    }
    fields.insert(VIEW, HeaderValue::from_static(view.name()));
    fields.extend(entry.notice.as_ref().and_then(|notice| notice.parse().ok()).map(|notice| (NOTICE, notice)));
    for link in entry.links.iter().filter_map(|(relation, target)| headers::link(relation, target)) {
        fields.append(LINK, link);
    }
    let compression = Compressible::of(settings.compress, feed.status.baseline.is_compressed());
    let headers = &ResponseHeaders::new(&fields, &feed.key.varies_by(), settings, compression);
    let (tag, date) = (Tag(entry.digest.short()), entry.date.or(feed.current.date));
    let current = CurrentVersion { tag, date, whole_only: Some(NoDelta::View), short_feed: None };
    let reply = Reply { context, headers, current, resource: Resource::View, now };
    if answer::choose(&context.for_policy(), current, settings, now) == Decision::NotModified {
        return Ok(reply.not_modified());
    }
    match reply.codings_for_whole() {
        wanted if wanted == codings => Ok(reply.whole(rendered.body, NoDelta::View)),
        wanted => Err(wanted),
    }
}
