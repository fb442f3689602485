//! Puts one node together: the store, the engine, the jobs, the proxy, the statistics and the access log.
//!
//! The listeners, the admin port and `deltafeed purge` each work through an [`App`].

mod access;
mod responses;
mod statistics;
mod warnings;

use std::sync::Arc;

pub use access::AccessRecord;
use arc_swap::ArcSwapOption;
use http::Response;
use http::request::Parts;
use parking_lot::Mutex;
pub use responses::Latencies;
use responses::ResponseMetrics;
use statistics::StatsListener;
use warnings::Warnings;

use crate::config::Config;
use crate::core::policy::answer::NoDelta;
use crate::core::policy::answer_kind::AnswerKind;
use crate::core::policy::redact;
use crate::core::policy::relay::RelaySign;
use crate::core::time::Time;
use crate::engine::{Engine, Upstreams};
use crate::jobs::Jobs;
use crate::logging::access::{AccessLog, AccessLogError};
use crate::net::body::Body;
use crate::net::tls::trust::TlsError;
use crate::proxy::{self, Answer, Peer, Proxy, RequestContext, Route, cache_status};
use crate::runtime::clock::Clock;
use crate::stats::Stats;
use crate::store::{self, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    AccessLog(#[from] AccessLogError),
}

pub struct App {
    pub engine: Engine,
    pub jobs: Jobs,
    proxy: Proxy,
    /// Statistics are kept only where there is an admin port to show them.
    statistics: Option<Arc<StatsListener>>,
    access_log: ArcSwapOption<AccessLog>,
    /// The sign of another server that last cost a reader its delta.
    relay_sign: Mutex<Option<RelaySign>>,
    warnings: Warnings,
    pub responses: ResponseMetrics,
    pub started: Time,
    last_reload: Mutex<Option<Reload>>,
}

/// An attempt to reload the configuration.
#[derive(Clone, Debug)]
pub struct Reload {
    pub time: Time,
    /// Why it was refused.
    pub error: Option<String>,
}

/// What is noted of a request before it is answered.
#[derive(Clone, Copy)]
struct Arrival {
    /// The clock is read only where there are metrics.
    time: Option<Time>,
    wants_cache_status: bool,
}

impl App {
    pub async fn new(config: Config, clock: Clock) -> Result<Arc<Self>, SetupError> {
        let upstreams = Upstreams::new(config, &clock)?;
        let config = upstreams.config();
        let access_log = ArcSwapOption::from_pointee(AccessLog::open(&config.log)?);
        let engine = Engine::new(upstreams, store::open(&config.store).await?.into(), clock.clone());
        let statistics =
            config.statistics().map(|file| Arc::new(StatsListener { stats: Stats::open(&file, clock.now()), clock }));
        statistics.iter().for_each(|listener| engine.listeners.add(listener));
        let jobs = Jobs::start(&engine, statistics.clone().map(|listener| listener as _)).await;
        let proxy = Proxy::new(&engine, jobs.backfill.clone());
        Ok(Arc::new(Self {
            started: engine.clock.now(),
            engine,
            jobs,
            proxy,
            statistics,
            access_log,
            relay_sign: Mutex::default(),
            warnings: Warnings::default(),
            responses: ResponseMetrics::default(),
            last_reload: Mutex::default(),
        }))
    }

    pub fn config(&self) -> Arc<Config> {
        self.engine.upstreams.config()
    }

    pub fn stats(&self) -> Option<&Stats> {
        self.statistics.as_deref().map(|listener| &listener.stats)
    }

    pub fn relay_sign(&self) -> Option<RelaySign> {
        *self.relay_sign.lock()
    }

    /// The caller hands the record to [`App::record`] once the response is written.
    pub async fn handle(
        &self,
        mut request: Parts,
        body: impl Into<Body>,
        peer: Peer,
    ) -> (Response<Body>, Option<AccessRecord>) {
        let arrival = self.arrival(&mut request);
        let mut context = {
            let current = self.engine.upstreams.current();
            match Route::of(&request, &current.config) {
                Ok(route) => RequestContext::new(request, peer, route, &current),
                Err(why) => return self.finish(proxy::bad_request(&why), &request, peer, arrival, None),
            }
        };
        let answer = self.proxy.handle(&mut context, body).await;
        self.finish(answer, &context.request, peer, arrival, Some(&context))
    }

    /// Like `handle`, for a response that the listener has made itself, such as a redirect to HTTPS.
    pub fn handled_by_listener(
        &self,
        mut request: Parts,
        peer: Peer,
        response: Response<Body>,
    ) -> (Response<Body>, Option<AccessRecord>) {
        let arrival = self.arrival(&mut request);
        self.finish(Answer::new(AnswerKind::Service, response), &request, peer, arrival, None)
    }

    fn arrival(&self, request: &mut Parts) -> Arrival {
        Arrival {
            time: self.statistics.is_some().then(|| self.engine.clock.now()),
            wants_cache_status: cache_status::take_request(&mut request.headers),
        }
    }

    fn finish(
        &self,
        mut answer: Answer,
        request: &Parts,
        peer: Peer,
        arrival: Arrival,
        context: Option<&RequestContext>,
    ) -> (Response<Body>, Option<AccessRecord>) {
        if let Some(context) = context {
            let is_via_cache = answer.outcome.no_delta == Some(NoDelta::ViaCache);
            let sign = is_via_cache.then(|| context.for_policy().relay_sign()).flatten();
            if sign.is_some() {
                *self.relay_sign.lock() = sign;
            }
            if let Some(cause) = answer.outcome.degradation {
                self.warnings.note(cause, context, self.engine.clock.now());
            }
            tracing::debug!(
                target: "deltafeed::proxy",
                host = ?context.host,
                path = ?redact::target(request.uri.path()),
                cache = %answer.outcome.cache,
                outcome = answer.outcome.kind.name(),
                no_delta = answer.outcome.no_delta.map(tracing::field::display),
                sign = sign.map(tracing::field::display),
                "answer"
            );
        }
        if arrival.wants_cache_status {
            cache_status::append(answer.response.headers_mut(), &answer.outcome);
        }
        let is_logged = self.access_log.load().is_some();
        if !is_logged && self.statistics.is_none() {
            return (answer.response, None);
        }
        let now = self.engine.clock.now();
        if let Some(arrived) = arrival.time {
            self.responses.count(&answer, context.map(|context| &*context.origin), now.since(arrived));
        }
        let record = AccessRecord::new(&answer, request, peer, context, is_logged, now);
        (answer.response, Some(record))
    }

    /// `sent` counts the head and the body.
    pub fn record(&self, AccessRecord { mut sample, logged }: AccessRecord, sent: u64, body: u64) {
        sample.sent = sent;
        if let Some(logged) = logged
            && let Some(access_log) = &*self.access_log.load()
        {
            access_log.write(&logged, &sample, body);
        }
        if let Some(stats) = self.stats() {
            stats.record(sample);
        }
    }

    /// Is called once a second, and returns when the fetches that it began are done. Ticks may overlap.
    pub async fn tick(&self) {
        if let Some(stats) = self.stats() {
            stats.tick(self.engine.clock.now()).await;
        }
        self.jobs.tick().await;
    }

    /// After an error, nothing has changed.
    pub async fn reload(&self, config: Config) -> Result<(), SetupError> {
        let next = self.engine.upstreams.prepare(config, &self.engine.clock)?;
        let earlier_log = self.access_log.swap(AccessLog::open(&next.config.log)?.map(Arc::new));
        self.engine.upstreams.replace(next);
        self.engine.cache.negative.clear();
        self.engine.unshared.clear();
        // Reopening writes out the lines that are still queued.
        if let Some(access_log) = earlier_log {
            access_log.reopen().await;
        }
        Ok(())
    }

    pub fn note_reload(&self, error: Option<String>) {
        *self.last_reload.lock() = Some(Reload { time: self.engine.clock.now(), error });
    }

    pub fn last_reload(&self) -> Option<Reload> {
        self.last_reload.lock().clone()
    }

    /// Opens the access log anew, after it has been rotated.
    pub async fn reopen_log(&self) {
        if let Some(access_log) = self.access_log.load_full() {
            access_log.reopen().await;
        }
    }

    /// Returns when no fetch, backfill or ping is in flight.
    pub async fn settle(&self) {
        self.engine.refresher.settle().await;
        self.jobs.settle().await;
    }

    pub async fn close(&self) {
        self.jobs.abort();
        self.engine.refresher.abort();
        self.engine.store.close().await;
        self.reopen_log().await;
        if let Some(stats) = self.stats() {
            stats.close(self.engine.clock.now()).await;
        }
    }
}
