//! Purge requests, as cache plugins send them.

use http::StatusCode;

use super::context::RequestContext;
use super::error;
use super::outcome::Answer;
use crate::core::http::hops::X_FORWARDED_FOR;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::purge::{self, Form};
use crate::engine::{Purges, Upstreams};

/// Returns whether the purge is allowed, if the request is to be treated as one.
pub fn permission(context: &RequestContext, upstreams: &Upstreams) -> Option<bool> {
    let form = purge::form(&context.request).filter(|_| !context.settings.bypass)?;
    let names_client = context.trusted && context.request.headers.contains_key(X_FORWARDED_FOR);
    let client = names_client.then_some(context.client).filter(|client| *client != context.peer);
    let is_allowed = purge::is_allowed(&context.request, context.peer, client, &upstreams.config().purge);
    (is_allowed || form == Form::Method).then_some(is_allowed)
}

pub async fn answer(context: &RequestContext, is_allowed: bool, purges: &Purges) -> Answer {
    if !is_allowed {
        // It is not passed on, because a cache behind us would take it for ours.
        return error::error(StatusCode::FORBIDDEN, "A purge counts only from an allowed address, or with the token.");
    }
    purges.purge(context.site()).await;
    error::text(AnswerKind::Service, StatusCode::OK, "This site's feeds will be fetched anew.")
}
