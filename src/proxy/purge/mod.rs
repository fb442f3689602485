//! Purge requests, as cache plugins send them, and Ghost's purges by a response header.

mod ghost;
mod queue;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use parking_lot::Mutex;

use super::context::RequestContext;
use super::lookup::STORE_WAIT;
use super::outcome::Answer;
use super::{error, pass};
use crate::config::Settings;
use crate::core::digest::Digest;
use crate::core::http::hops::X_FORWARDED_FOR;
use crate::core::http::rate::TokenBuckets;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::purge::{self, Form};
use crate::core::policy::redact;
use crate::core::time::MINUTE;
use crate::engine::{Engine, FeedCache, Origin, Upstreams};
use crate::net::body::Body;
use crate::runtime::clock::Clock;
use crate::store::Catalog;
use queue::{Queue, Turn};

/// A purge's body is kept in memory while it waits for its turn.
const MAX_BODY: usize = 16 << 10;
/// A cache answers a purge at once. A site that is slower than this has none, and mustn't hold up the plugin.
const UPSTREAM_WAIT: Duration = Duration::from_secs(5);

pub enum Permission {
    Allowed,
    Refused(Form),
}

pub struct PurgeHandler {
    cache: Arc<FeedCache>,
    upstreams: Arc<Upstreams>,
    catalog: Arc<dyn Catalog>,
    queue: Mutex<Queue>,
    /// Each sender is logged once a minute, so that one stranger cannot hide a plugin that is set up wrongly.
    logged_senders: Mutex<TokenBuckets<Option<IpAddr>>>,
    logged: Mutex<TokenBuckets<()>>,
    clock: Clock,
}

impl PurgeHandler {
    pub fn new(engine: &Engine) -> Self {
        Self {
            cache: engine.cache.clone(),
            upstreams: engine.upstreams.clone(),
            catalog: engine.store.clone(),
            queue: Mutex::default(),
            logged_senders: Mutex::new(TokenBuckets::new(1, MINUTE)),
            logged: Mutex::new(TokenBuckets::new(10, MINUTE)),
            clock: engine.clock.clone(),
        }
    }

    /// Returns `None` if the request is not to be treated as a purge.
    pub fn permission(&self, context: &RequestContext) -> Option<Permission> {
        let form = purge::form(&context.request).filter(|_| !context.settings.bypass)?;
        if !purge::is_allowed(&context.request, sender(context), &self.upstreams.config().purge) {
            return Some(Permission::Refused(form));
        }
        (form == Form::Method || context.request.method == Method::GET).then_some(Permission::Allowed)
    }

    pub async fn answer(self: &Arc<Self>, context: &RequestContext, permission: Permission, body: Body) -> Answer {
        if let Permission::Refused(form) = permission {
            // It is not passed on, because a cache behind us would take it for ours.
            return self.refuse(context, form);
        }
        let config = self.upstreams.config();
        let Ok(Ok(body)) = tokio::time::timeout(config.reader_timeout, Limited::new(body, MAX_BODY).collect()).await
        else {
            return error::error(StatusCode::BAD_REQUEST, "A purge's body must arrive whole, and be 16 KiB at most.");
        };
        let mut request = pass::forwarded(context, body.to_bytes());
        purge::remove_token(request.headers_mut(), &config.purge);
        let (site, origin, id) = (context.site(), Arc::clone(&context.origin), fingerprint(&request));
        let turn = self.queue.lock().join(id, site, &origin.upstream.authority, self.clock.now());
        let (this, settings) = (Arc::clone(self), Arc::clone(&context.settings));
        let forward = async move {
            let outcome = this.forward(&origin, request, &settings).await;
            this.cache.purges.purge_coalesced(site).await;
            outcome
        };
        let done = |status, outcome: &str| {
            error::text(AnswerKind::Service, status, &format!("This site's feeds will be fetched anew. {outcome}"))
        };
        let answer = match turn {
            // Plugins hang up without waiting for the answer, which must not cancel the work.
            Turn::Now => return done(StatusCode::OK, &tokio::spawn(forward).await.unwrap_or_default()),
            Turn::After(wait) => {
                let (this, wait) = (Arc::clone(self), self.clock.sleep(wait));
                tokio::spawn(async move {
                    wait.await;
                    this.queue.lock().leave(id);
                    forward.await
                });
                done(StatusCode::OK, "The upstream gets this purge shortly.")
            }
            Turn::Merged => done(StatusCode::OK, "The upstream gets this purge shortly."),
            Turn::Full => self.overflow(context),
        };
        self.cache.purges.purge_coalesced(site).await;
        answer
    }

    /// Returns a sentence on how it went. The purge counts here in any case, since most sites have no cache to tell.
    async fn forward(&self, origin: &Origin, request: Request<Bytes>, settings: &Settings) -> String {
        match self.clock.within(UPSTREAM_WAIT, origin.client.send(request.map(Body::from), settings)).await {
            Some(Ok(response)) => return format!("The upstream answered {}.", response.status().as_u16()),
            Some(Err(failure)) => tracing::warn!("a purge did not reach the upstream: {failure}"),
            None => tracing::warn!("{} did not answer a purge within {UPSTREAM_WAIT:?}", origin.upstream.authority),
        }
        "The upstream did not answer.".to_owned()
    }

    fn refuse(&self, context: &RequestContext, form: Form) -> Answer {
        if self.may_log(sender(context)) {
            let path = redact::target(context.request.uri.path());
            let advice = purge::advice(&context.request, sender(context), &self.upstreams.config().purge);
            let page = match form {
                Form::Method => "",
                Form::Path => {
                    ". If it is a page, add an [[upstream.feed]] with `path = \"/purge/*\"` and `bypass = true`"
                }
            };
            tracing::warn!(host = ?context.host, ?path, "refused a purge {advice}{page}");
        }
        error::error(StatusCode::FORBIDDEN, "A purge counts only from an allowed address, or with the token.")
    }

    fn overflow(&self, context: &RequestContext) -> Answer {
        if self.may_log(sender(context)) {
            tracing::warn!(host = ?context.host, "too many purges: the feeds go stale, but the upstream is not told");
        }
        let message = "This site's feeds will be fetched anew, but too many purges are waiting for the upstream.";
        error::retry_later_with(StatusCode::TOO_MANY_REQUESTS, message, queue::MAX_WAIT)
    }

    fn may_log(&self, sender: Option<IpAddr>) -> bool {
        let now = self.clock.now();
        self.logged_senders.lock().take(sender, now) && self.logged.lock().take((), now)
    }

    /// Acts on Ghost's `X-Cache-Invalidate`. The editor's answer waits only a moment for the store.
    pub async fn after_write(self: &Arc<Self>, context: &RequestContext) {
        let (this, written) = (Arc::clone(self), context.target(context.key()));
        let (host, sender) = (context.host.clone(), sender(context));
        let purge = async move {
            let (purges, config) = (&this.cache.purges, this.upstreams.config());
            let find_others = ghost::public_sites(&written, &*this.catalog, &config);
            match tokio::join!(purges.purge_coalesced(written.key.site()), find_others).1 {
                Ok(others) => drop(join_all(others.into_iter().map(|site| purges.purge_coalesced(site))).await),
                Err(cause) if this.may_log(sender) => {
                    tracing::warn!(?host, "Ghost's purge applies only to this host: {cause}");
                }
                Err(_) => {}
            }
        };
        self.clock.within(STORE_WAIT, tokio::spawn(purge)).await;
    }
}

fn sender(context: &RequestContext) -> Option<IpAddr> {
    let names_client = context.trusted && context.request.headers.contains_key(X_FORWARDED_FOR);
    let client = names_client.then_some(context.client).filter(|client| *client != context.peer);
    purge::sender(&context.request, context.peer, client)
}

/// Any header may say what to purge, as those of a Varnish ban do.
fn fingerprint(request: &Request<Bytes>) -> u64 {
    let mut whole = format!("{} {}\n", request.method(), request.uri()).into_bytes();
    for (name, value) in request.headers() {
        whole.extend([name.as_str().as_bytes(), b":", value.as_bytes(), b"\n"].concat());
    }
    whole.extend(request.body());
    Digest::of(&whole).short()
}
