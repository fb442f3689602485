//! The state that all connections share, and the plain port's own responses: ACME challenges and redirects to HTTPS.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, LOCATION};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use parking_lot::Mutex;

use super::limiter::ConnectionLimiter;
use crate::admin::{self, Connections, ListenUrl};
use crate::app::{AccessRecord, App};
use crate::config::{Config, bare_host};
use crate::core::http::hops;
use crate::core::policy::purge;
use crate::net::body::Body;
use crate::net::tls::{CHALLENGE_PATH, Certificates};
use crate::proxy::{Peer, Route};
use crate::runtime::clock::Clock;

pub struct ServerState {
    pub app: Arc<App>,
    pub clock: Clock,
    pub limiter: ConnectionLimiter,
    pub phase: Mutex<Phase>,
    /// The number of connections that the limit on open files allows.
    pub capacity: usize,
    pub https: Option<Https>,
    pub listening: Vec<ListenUrl>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Serving,
    /// It is stopping, but still takes new connections.
    Lingering,
    /// It is stopping, and another process takes the new connections.
    HandedOver,
    Closing,
}

pub struct Https {
    pub certificates: Arc<Certificates>,
    pub port: u16,
}

impl ServerState {
    pub async fn handle(
        &self,
        request: Request<impl Into<Body>>,
        peer: Peer,
    ) -> (Response<Body>, Option<AccessRecord>) {
        let (head, body) = request.into_parts();
        let https = self.https.as_ref().filter(|_| !peer.secure);
        match https.and_then(|https| https.intercept(&head, peer, &self.app.config())) {
            Some(answer) => self.app.handled_by_listener(head, peer, answer),
            None => self.app.handle(head, body, peer).await,
        }
    }

    pub fn for_admin(&self) -> admin::Server<'_> {
        let limit = self.capacity.min(self.app.config().limits.connections);
        admin::Server {
            app: &self.app,
            certificates: self.https.as_ref().map(|https| &*https.certificates),
            listening: &self.listening,
            connections: Connections { open: self.limiter.open(), limit, refused: self.limiter.refused() },
            // With a successor, the address that a health check asks about stays in service.
            is_stopping: self.limiter.is_closing() && *self.phase.lock() != Phase::HandedOver,
        }
    }

    pub fn set_phase(&self, phase: Phase) {
        *self.phase.lock() = phase;
    }

    /// Whether we are stopping without a gap in the service, in which case no client is to notice.
    pub fn is_restarting(&self) -> bool {
        matches!(*self.phase.lock(), Phase::Lingering | Phase::HandedOver)
    }

    /// Saves the purges and the statistics that a successor would otherwise miss.
    pub async fn flush(&self) {
        self.app.engine.cache.purges.flush().await;
        if let Some(stats) = self.app.stats() {
            stats.flush(self.clock.now()).await;
        }
    }

    pub async fn tick(&self) {
        let limit = if self.capacity < self.app.config().limits.connections {
            "the limit on open files; raise it with LimitNOFILE or `ulimit -n`"
        } else {
            "[limits] connections"
        };
        self.limiter.log_refusals(self.clock.now(), limit);
        let certificates = async {
            if let Some(https) = &self.https {
                https.certificates.maintain().await;
            }
        };
        tokio::join!(self.app.tick(), certificates);
    }
}

impl Https {
    /// Answers an HTTP-01 challenge (RFC 8555 §8.3), or redirects.
    fn intercept(&self, request: &Parts, peer: Peer, config: &Config) -> Option<Response<Body>> {
        let Some(token) = request.uri.path().strip_prefix(CHALLENGE_PATH) else {
            return self.redirect(request, peer, config);
        };
        let mut answer = Response::new(Bytes::from(self.certificates.challenge_response(token)?).into());
        answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"));
        Some(answer)
    }

    fn redirect(&self, request: &Parts, peer: Peer, config: &Config) -> Option<Response<Body>> {
        let is_secure = config.trusted_proxies.iter().any(|network| network.contains(&peer.address))
            && hops::came_by_https(&request.headers);
        // Cache plugins don't follow a redirect when they purge.
        if !config.tls.as_ref()?.redirect || is_secure || purge::form(request).is_some() || request.uri == "*" {
            return None;
        }
        let route = Route::of(request, config).ok()?;
        let host = Some(bare_host(route.host())).filter(|host| self.certificates.covers(host))?;
        // A client that reached us at port 80 will reach us at 443, whichever ports those are mapped to.
        let names_port = route.host().rsplit_once(':').is_some_and(|(_, port)| port != "80");
        let port = if names_port && self.port != 443 { format!(":{}", self.port) } else { String::new() };
        let query = request.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let location = format!("https://{host}{port}{}{query}", request.uri.path());
        let mut answer = Response::new(Body::empty());
        // After a 301 a client may turn a POST into a GET, but not after a 308 (RFC 9110 §15.4.2 and §15.4.9).
        *answer.status_mut() = match request.method {
            Method::GET | Method::HEAD => StatusCode::MOVED_PERMANENTLY,
            _ => StatusCode::PERMANENT_REDIRECT,
        };
        answer.headers_mut().insert(LOCATION, HeaderValue::try_from(location).ok()?);
        Some(answer)
    }
}
