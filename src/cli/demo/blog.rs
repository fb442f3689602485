//! The sample blog. Like many a real one it builds its feed for each request, with no validators or compression.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body_util::Full;
use httpdate::fmt_http_date;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use super::SECONDS_PER_POST;

const FEED: &str = include_str!("../../../fixtures/demo/feed.xml");
const ITEM: &str = include_str!("../../../fixtures/demo/item.xml");
const PAGE: &str = include_str!("../../../fixtures/demo/page.html");
/// Posts are parted by an empty line; the first line of each is its title.
const POSTS: &str = include_str!("../../../fixtures/demo/posts.txt");

pub const FEED_PATH: &str = "/feed.xml";
pub const POSTS_IN_FEED: usize = 10;

pub struct Blog {
    pub address: SocketAddr,
    site: Arc<Site>,
}

impl Blog {
    /// It serves until the runtime ends.
    pub async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let site = Arc::new(Site::new());
        let blog = Self { address: listener.local_addr()?, site: Arc::clone(&site) };
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let site = Arc::clone(&site);
                let service = service_fn(move |request| {
                    std::future::ready(Ok::<_, Infallible>(site.answer(request.uri().path())))
                });
                tokio::spawn(
                    http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service),
                );
            }
        });
        Ok(blog)
    }

    /// Returns the new post's title.
    pub fn publish(&self) -> String {
        self.site.title(self.site.newest.fetch_add(1, Ordering::Relaxed) + 1)
    }
}

struct Site {
    /// Title and HTML. When they run out, they are published again under new numbers.
    texts: Vec<(String, String)>,
    opened: SystemTime,
    newest: AtomicUsize,
}

impl Site {
    fn new() -> Self {
        let lines: Vec<_> = POSTS.lines().collect();
        let posts = lines.split(|line| line.is_empty()).filter_map(<[_]>::split_first);
        let texts = posts.map(|(title, lines)| ((*title).to_owned(), format!("<p>{}</p>", lines.join("</p>\n<p>"))));
        let opened = SystemTime::now() - Duration::from_secs(SECONDS_PER_POST * (POSTS_IN_FEED as u64 + 1));
        Self { texts: texts.collect(), opened, newest: AtomicUsize::new(POSTS_IN_FEED) }
    }

    fn answer(&self, path: &str) -> Response<Full<Bytes>> {
        const HTML: &str = "text/html; charset=utf-8";
        let newest = self.newest.load(Ordering::Relaxed);
        let recent = (1..=newest).rev().take(POSTS_IN_FEED);
        let post = path.strip_prefix("/posts/").and_then(|it| it.parse().ok()).filter(|it| (1..=newest).contains(it));
        let (status, media, body) = match (path, post) {
            (FEED_PATH, _) => (StatusCode::OK, "application/rss+xml; charset=utf-8", self.feed(recent)),
            ("/", _) => (StatusCode::OK, HTML, self.page(recent)),
            (_, Some(number)) => (StatusCode::OK, HTML, self.page(number..=number)),
            _ => (StatusCode::NOT_FOUND, "text/plain", format!("No such page. Try / or {FEED_PATH}\n")),
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media));
        response
    }

    fn feed(&self, posts: impl Iterator<Item = usize>) -> String {
        let item = |number: usize| {
            ITEM.replace("{number}", &number.to_string())
                .replace("{date}", &fmt_http_date(self.opened + Duration::from_secs(SECONDS_PER_POST * number as u64)))
                .replace("{title}", &self.title(number))
                .replace("{html}", &self.text(number).1)
        };
        let items: String = posts.map(item).collect();
        FEED.replace("{now}", &fmt_http_date(SystemTime::now())).replace("{items}", items.trim_end())
    }

    fn page(&self, posts: impl Iterator<Item = usize>) -> String {
        let article = |n| format!("<h2><a href=\"/posts/{n}\">{}</a></h2>\n{}\n", self.title(n), self.text(n).1);
        PAGE.replace("{posts}", &posts.map(article).collect::<String>())
    }

    fn title(&self, number: usize) -> String {
        format!("No. {number}: {}", self.text(number).0)
    }

    fn text(&self, number: usize) -> &(String, String) {
        &self.texts[(number - 1) % self.texts.len()]
    }
}
