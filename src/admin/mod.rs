//! The admin port: the dashboard, its API, and the metrics.

mod advice;
mod advisor;
mod api;
mod certificates;
mod commands;
mod guard;
mod inspect;
mod metrics;
mod origins;
mod page;
mod query;
mod readers_get;
mod reply;
mod report;
mod server;
mod status;

use http::request::Parts;
use http::{Request, Response};
use hyper::body::Incoming;

use crate::net::body::Body;
use api::Api;
use commands::Command;
use query::Query;
use reply::{Content, Refusal};
pub use server::{Connections, ListenUrl, Server};

enum Endpoint<'a> {
    Health,
    Readiness,
    Status,
    Asset(Content),
    Metrics,
    Summary,
    Feeds,
    FeedsCsv,
    Feed(&'a str),
    Hosts,
    HostsCsv,
    Host(&'a str),
    Readers,
    ReadersCsv,
    Origins,
    Certificates,
    Advice,
    Purge,
    Erase,
}

impl<'a> Endpoint<'a> {
    fn of(path: &'a str) -> Option<Self> {
        Some(match path {
            "/healthz" => Self::Health,
            "/readyz" => Self::Readiness,
            "/api/status" => Self::Status,
            "/metrics" => Self::Metrics,
            "/api/summary" => Self::Summary,
            "/api/feeds" => Self::Feeds,
            "/api/feeds.csv" => Self::FeedsCsv,
            "/api/hosts" => Self::Hosts,
            "/api/hosts.csv" => Self::HostsCsv,
            "/api/readers" => Self::Readers,
            "/api/readers.csv" => Self::ReadersCsv,
            "/api/origins" => Self::Origins,
            "/api/certificates" => Self::Certificates,
            "/api/advice" => Self::Advice,
            "/api/purge" => Self::Purge,
            "/api/erase" => Self::Erase,
            _ => match path.rsplit_once('/') {
                Some(("/api/feeds", id)) => Self::Feed(id),
                Some(("/api/hosts", name)) => Self::Host(name),
                _ => page::asset(path).map(|(media, text)| Self::Asset(Content::new(media, text)))?,
            },
        })
    }

    /// The methods that the route takes, as `Allow` lists them (RFC 9110 §10.2.1).
    fn methods(&self) -> &'static str {
        if matches!(self, Self::Purge | Self::Erase) { "POST" } else { "GET, HEAD" }
    }
}

pub async fn handle(server: Server<'_>, request: Request<Incoming>) -> Response<Body> {
    let (request, body) = request.into_parts();
    answer(server, &request, body).await.map_or_else(|refusal| refusal.into_response(&request), Content::into_response)
}

async fn answer(server: Server<'_>, request: &Parts, body: Incoming) -> Result<Content, Refusal> {
    let app = server.app;
    let (route, config) = (Endpoint::of(request.uri.path()), app.config());
    if !matches!(route, Some(Endpoint::Health | Endpoint::Readiness)) {
        guard::admit(request, config.admin.token.as_ref())?;
    }
    let route = route.ok_or(Refusal::NoRoute)?;
    let allowed = route.methods();
    if !allowed.split(", ").any(|method| request.method == method) {
        return Err(Refusal::Method { allowed });
    }
    let (api, query) = (Api::of(app, &config)?, Query::of(&request.uri));
    match route {
        Endpoint::Health => Ok(Content::new("text/plain; charset=utf-8", "ok\n")),
        Endpoint::Asset(content) => Ok(content),
        Endpoint::Readiness => status::readiness(server, query).await,
        Endpoint::Status => status::status(server).await,
        Endpoint::Metrics => metrics::metrics(server, api).await,
        Endpoint::Summary => api.summary(query).await,
        Endpoint::Feeds => api.feeds(query).await,
        Endpoint::FeedsCsv => api.feeds_csv(query).await,
        Endpoint::Feed(id) => api.feed(id, query).await,
        Endpoint::Hosts => api.hosts(query).await,
        Endpoint::HostsCsv => api.hosts_csv(query).await,
        Endpoint::Host(name) => api.host(name, query).await,
        Endpoint::Readers => api.readers(query).await,
        Endpoint::ReadersCsv => api.readers_csv(query).await,
        Endpoint::Origins => api.origins(query).await,
        Endpoint::Certificates => certificates::list(server.certificates, query),
        Endpoint::Advice => api.advice().await,
        Endpoint::Purge => Command::read(request, body).await?.purge(&app.jobs.eraser).await,
        Endpoint::Erase => Command::read(request, body).await?.erase(&app.jobs.eraser).await,
    }
}
