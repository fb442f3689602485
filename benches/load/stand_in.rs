//! Two servers for `benches/peers.py`, each on one thread: `stand-in floor PORT` and `stand-in origin PORT`.
//!
//! The floor is bare hyper with a constant 304. The origin has a feed of any size at each `/feed/BYTES/NUMBER`, and a
//! page at `/page`. `/publish` adds a post to every feed, and `/requests` says how many have been asked for.

use std::convert::Infallible;
use std::error::Error;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use http::header::{CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

const POOL: usize = 32 << 20;
const PAGE: usize = 20_000;
const LARGEST_POST: usize = 10_000;

static POSTS: AtomicU64 = AtomicU64::new(0);
static REQUESTS: AtomicU64 = AtomicU64::new(0);

fn mix(seed: u64) -> u64 {
    let seed = (seed ^ seed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let seed = (seed ^ seed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    seed ^ seed >> 31
}

/// Made-up words, the n-th most common one n times rarer than the first, as in prose.
static TEXT: LazyLock<String> = LazyLock::new(|| {
    let mut text = String::with_capacity(POOL + 16);
    for draw in (1..).map(mix) {
        let rank = 3000_f64.powf(draw as f64 / u64::MAX as f64) as u64;
        let letters = (0..3 + rank.ilog2() * 2 / 3).map(|at| mix(rank << 8 | u64::from(at)) % 16);
        text.extend(letters.map(|letter| char::from(b"etaoinshrdlcumwf"[letter as usize])));
        text.push(' ');
        if text.len() >= POOL {
            break;
        }
    }
    text
});

fn feed(size: usize, number: u64, posts: u64) -> String {
    let length = (size / 10).min(LARGEST_POST);
    let site = format!("https://blog{number}.example");
    let mut feed = format!(
        "<?xml version=\"1.0\"?>\n<rss version=\"2.0\"><channel><title>Blog {number}</title><link>{site}</link>"
    );
    for post in (posts..posts + (size / length) as u64).rev() {
        let start = mix(number << 20 | post) as usize % (POOL - length);
        let (title, text) = TEXT[start..start + length - 110].split_at(40);
        feed += &format!(
            "\n<item><title>{title}</title><guid>{site}/{post}</guid><description>{text}</description></item>"
        );
    }
    feed + "</channel></rss>\n"
}

fn answer(media: &'static str, body: impl Into<Bytes>) -> Response<Full<Bytes>> {
    let mut answer = Response::new(Full::new(body.into()));
    answer.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media));
    answer
}

fn floor(_: &Request<Incoming>) -> Response<Full<Bytes>> {
    let mut answer = Response::default();
    *answer.status_mut() = StatusCode::NOT_MODIFIED;
    answer.headers_mut().insert(ETAG, HeaderValue::from_static("\"0123456789a-g\""));
    answer.headers_mut().insert(VARY, HeaderValue::from_static("accept-encoding"));
    answer
}

fn origin(request: &Request<Incoming>) -> Response<Full<Bytes>> {
    let path = request.uri().path();
    let asked = path.strip_prefix("/feed/").and_then(|rest| rest.split_once('/'));
    let Some((size, number)) = asked.and_then(|(size, number)| size.parse().ok().zip(number.parse().ok())) else {
        return match path {
            "/publish" => answer("text/plain", POSTS.fetch_add(1, Relaxed).to_string()),
            "/requests" => answer("text/plain", REQUESTS.load(Relaxed).to_string()),
            _ => answer("text/html", &TEXT.as_bytes()[..PAGE]),
        };
    };
    REQUESTS.fetch_add(1, Relaxed);
    let posts = POSTS.load(Relaxed);
    let tag = HeaderValue::try_from(format!("\"{posts}\"")).ok();
    let is_held = request.headers().get(IF_NONE_MATCH) == tag.as_ref();
    let mut answer = if is_held { floor(request) } else { answer("application/rss+xml", feed(size, number, posts)) };
    answer.headers_mut().extend(tag.map(|tag| (ETAG, tag)));
    answer
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let (serve, port): (fn(&Request<Incoming>) -> _, u16) = match arguments.as_slice() {
        [_, role, port] if role == "floor" => (floor, port.parse()?),
        [_, role, port] if role == "origin" && !TEXT.is_empty() => (origin, port.parse()?),
        _ => return Err("usage: stand-in floor|origin PORT".into()),
    };
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], port).into())?;
    socket.set_nodelay(true)?;
    let listener = socket.listen(4096)?;
    let accept = async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service = service_fn(move |request| async move { Ok::<_, Infallible>(serve(&request)) });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    };
    Ok(tokio::spawn(accept).await?)
}
