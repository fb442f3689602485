//! An invented site, whose feeds change from day to day.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::fixture::digest;
use crate::rig::wait_for;

/// The fixtures end with this day. The day after it is for carrying on from them.
pub const LAST_DAY: usize = 5;

/// What a path serves on each day: the numbers of its posts, with `+` after an edited one, and words for oddities.
type Days = [&'static str; LAST_DAY + 2];

/// Post 4 is edited, 6 is withdrawn, others scroll off, and at last 5 returns.
const BUSY: Days = ["3 2 1", "4 3 2", "5 4+ 3", "7 6 5 4+", "8 7 5 4+", "9 8 7", "10 9 8+ 7 5"];
const QUIET: Days = ["2 1", "3 2", "3 2", "3 2", "3 2", "3 2", "4 3"];

const fn ending(last_day: &'static str) -> Days {
    ["2 1", "3 2", "3 2", "4 3", "4 3", last_day, "5 4"]
}

/// Each feed's path, a header that its readers send, and its history. `proxy.toml` has settings for some of the paths.
pub const FEEDS: &[(&str, &str, Days)] = &[
    ("/blog.rss", "", BUSY),
    ("/blog.atom", "", BUSY),
    ("/blog.json", "", BUSY),
    ("/blog.rdf", "", BUSY),
    ("/list.opml", "", BUSY),
    ("/paged.atom", "", BUSY),
    ("/erased.rss", "", ending("5 4")),
    ("/flawed.rss", "", ["2 1", "3 2 ampersand", "4 3 ampersand", "5 4", "5 4", "6 5 junk", "7 6"]),
    ("/opaque.rss", "", ending("5 4 unbalanced")),
    ("/empty.atom", "", ending("")),
    ("/failing.rss", "", ending("503")),
    ("/suspended.rss", "", ending("404")),
    ("/complete.atom", "", ["2 1 complete"; LAST_DAY + 2]),
    ("/varied.rss", "Accept-Language: en", QUIET),
    ("/varied.rss", "Accept-Language: de", QUIET),
    ("/lying.rss", "", QUIET),
    ("/hinted.rss", "", QUIET),
    ("/filled.rss", "", ["6 5", "6 5", "7 6", "7 6", "7 6", "7 6", "8 7"]),
    ("/cached.rss", "Host: other.example", ["1", "1", "1", "1", "1", "1", "2 1"]),
    ("/cached.rss", "Host: purged.example", ["1", "1", "1", "1", "1", "1", "2 1"]),
];

const PAGE: &str = r#"<!doctype html><title>Harbour notes</title><meta name="description" content="Boats">
<link rel="alternate" type="application/rss+xml" title="Posts" href="/blog.rss"><p><a href="/blog.atom">Atom</a>"#;

fn post(format: &str, word: &str, extra: &str) -> String {
    let number: u32 = word.trim_end_matches('+').parse().unwrap();
    let title = format!("Post {word}");
    let (link, date) = (format!("https://blog.example/{number}"), format!("2025-12-{number:02}T08:00:00Z"));
    let text = format!("Boat {number} left the harbour at dawn{extra}, and was back at the café by noon.");
    match format {
        "rss" => format!(
            "<item><guid>urn:post:{number}</guid><title>{title}</title><link>{link}</link><dc:date>{date}</dc:date>\
             <description>{text}</description></item>"
        ),
        "rdf" => format!(
            "<item rdf:about='{link}'><title>{title}</title><link>{link}</link><dc:date>{date}</dc:date>\
             <description>{text}</description></item>"
        ),
        "atom" => format!(
            "<entry><id>urn:post:{number}</id><title>{title}</title><link href='/{number}'/><updated>{date}</updated>\
             <summary>{text}</summary></entry>"
        ),
        "json" => format!(r#"{{"id":"{link}","title":"{title}","date_published":"{date}","content_text":"{text}"}}"#),
        _ => format!("<outline type='rss' text='{title}' xmlUrl='{link}/feed' htmlUrl='{link}'/>"),
    }
}

/// A document and its media type. `words` is one entry of `Days`.
pub fn document(format: &str, words: &str, language: &str) -> (String, &'static str) {
    let when = |oddity, text| if words.contains(oddity) { text } else { "" };
    let numbers = || words.split(' ').filter(|word| word.starts_with(char::is_numeric));
    let extra = [when("ampersand", " & in fog"), when("unbalanced", "<b>")].concat();
    let posts: Vec<_> = numbers().map(|word| post(format, word, &extra)).collect();
    let posts = posts.join(if format == "json" { ",\n" } else { "\n" });
    let (title, url) = (format!("Harbour notes ({language})"), format!("https://blog.example/blog.{format}"));
    let dublin_core = "xmlns:dc='http://purl.org/dc/elements/1.1/'";
    match format {
        "rss" => (
            format!(
                "<?xml version='1.0' encoding='utf-8'?>\n<rss version='2.0' {dublin_core} \
                 xmlns:atom='http://www.w3.org/2005/Atom'><channel><title>{title}</title><description>Boats\
                 </description><link>https://blog.example/</link><atom:link rel='self' href='{url}'/>\n{posts}\n\
                 </channel></rss>{}",
                when("junk", "served in 3 ms")
            ),
            "application/rss+xml; charset=utf-8",
        ),
        "rdf" => {
            let entry = |word: &str| format!("<rdf:li rdf:resource='https://blog.example/{}'/>", word.replace('+', ""));
            let sequence: String = numbers().map(entry).collect();
            let text = format!(
                "<!DOCTYPE rdf:RDF [<!ENTITY sea 'Baltic'>]>\n<rdf:RDF xmlns='http://purl.org/rss/1.0/' {dublin_core} \
                 xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#'><channel rdf:about='{url}'><title>{title}\
                 </title><items><rdf:Seq>{sequence}</rdf:Seq></items></channel>\n{posts}\n</rdf:RDF>"
            );
            (text, "application/rdf+xml")
        }
        "atom" => (
            format!(
                "<feed xmlns='http://www.w3.org/2005/Atom' xml:base='https://blog.example/' xml:lang='{language}'>\
                 <id>{url}</id><title>{title}</title><link rel='hub' href='https://hub.example/'/>{}\n{posts}\n</feed>",
                when("complete", "<fh:complete xmlns:fh='http://purl.org/syndication/history/1.0'/>")
            ),
            "application/atom+xml",
        ),
        "json" => (
            format!(r#"{{"version":"https://jsonfeed.org/version/1.1","title":"{title}","items":[{posts}]}}"#),
            "application/feed+json",
        ),
        _ => (
            format!(
                "<opml version='2.0'><head><title>{title}</title></head><body><outline text='Boats'>\n{posts}\n\
                 </outline></body></opml>"
            ),
            "text/x-opml",
        ),
    }
}

/// The status, the header lines and the body for a request's head.
fn respond(head: &[String], day: usize) -> (&'static str, String, String) {
    let header = |name| head.iter().find_map(|line| Some(line.to_lowercase().strip_prefix(name)?.trim().to_owned()));
    let target = head[0].split(' ').nth(1).unwrap();
    let words = match target {
        "/" | "/about" => return ("200 OK", "Content-Type: text/html\r\n".into(), PAGE.into()),
        "/hub" => return ("200 OK", String::new(), String::new()),
        "/filled.rss?paged=2" => "4 3",
        "/filled.rss?paged=3" => "2 1",
        "/dropped.rss" => "2 1",
        _ => FEEDS.iter().find(|(path, ..)| *path == target).map_or("404", |(.., days)| days[day]),
    };
    match words {
        "404" => return ("404 Not Found", String::new(), "No such page".into()),
        "503" => return ("503 Service Unavailable", "Retry-After: 600\r\n".into(), "Back soon".into()),
        _ => {}
    }
    let language = header("accept-language:").filter(|_| target == "/varied.rss").unwrap_or("en".into());
    let (body, media_type) = document(target.split(['.', '?']).nth(1).unwrap(), words, &language);
    let tag = if target == "/lying.rss" { "\"same\"".into() } else { format!("\"{}\"", digest(body.as_bytes())) };
    let extra = match target {
        "/varied.rss" => "Vary: Accept-Language\r\n",
        "/blog.atom" => "Cache-Control: max-age=30\r\nLast-Modified: Mon, 01 Dec 2025 08:00:00 GMT\r\n",
        _ => "",
    };
    let headers = format!("Content-Type: {media_type}\r\nETag: {tag}\r\nX-Harbour: café\r\n{extra}");
    if header("if-none-match:") == Some(tag) {
        return ("304 Not Modified", headers, String::new());
    }
    ("200 OK", headers, body)
}

fn serve(mut socket: &TcpStream, day: usize) {
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let mut reader = BufReader::new(socket);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    if !head.is_empty() {
        let (status, headers, body) = respond(&head, day);
        let length =
            if status.starts_with("304") { String::new() } else { format!("Content-Length: {}\r\n", body.len()) };
        let _ = socket
            .write_all(format!("HTTP/1.1 {status}\r\n{headers}{length}Connection: close\r\n\r\n{body}").as_bytes());
    }
}

pub struct Origin {
    address: &'static str,
    day: Arc<AtomicUsize>,
    thread: Option<JoinHandle<()>>,
}

impl Origin {
    const STOP: usize = usize::MAX;

    /// Waits until no other test, in any process, has the address.
    pub fn start(address: &'static str) -> Self {
        let listener = wait_for(address, || TcpListener::bind(address).ok());
        let day = Arc::new(AtomicUsize::new(LAST_DAY));
        let shared = Arc::clone(&day);
        let thread = thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                match shared.load(Ordering::SeqCst) {
                    Self::STOP => break,
                    day => drop(thread::spawn(move || serve(&socket, day))),
                }
            }
        });
        Self { address, day, thread: Some(thread) }
    }

    pub fn set_day(&self, day: usize) {
        self.day.store(day, Ordering::SeqCst);
    }
}

impl Drop for Origin {
    fn drop(&mut self) {
        self.set_day(Self::STOP);
        let _ = TcpStream::connect(self.address);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
