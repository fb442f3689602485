//! The sample readers. They use bare sockets, so that every byte is counted.

use std::io::{self, Read};
use std::net::SocketAddr;

use memchr::memmem;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::blog::FEED_PATH;
use crate::time::MINUTE;

pub struct Kind {
    pub name: &'static str,
    pub about: &'static str,
    /// Seconds between polls.
    pub every: u64,
    headers: &'static str,
    /// The header that it keeps from an answer, and the one in which it sends that back.
    validator: Option<(&'static str, &'static str)>,
}

const BY_TAG: Option<(&str, &str)> = Some(("ETag", "If-None-Match"));

pub static KINDS: [Kind; 4] = [
    Kind {
        name: "delta",
        about: "asks for only what is new (A-IM: feed), in gzip",
        every: 2,
        headers: "A-IM: feed\r\nAccept-Encoding: gzip\r\n",
        validator: BY_TAG,
    },
    Kind {
        name: "classic",
        about: "knows no deltas, but sends If-Modified-Since and takes gzip",
        every: 2,
        headers: "Accept-Encoding: gzip\r\n",
        validator: Some(("Last-Modified", "If-Modified-Since")),
    },
    Kind {
        name: "script",
        about: "remembers nothing, and takes brotli or zstd",
        every: 7,
        headers: "Accept-Encoding: br, zstd\r\n",
        validator: None,
    },
    Kind {
        name: "laptop",
        about: "asks for deltas, and so gets the posts that scrolled off while it slept",
        every: 39,
        headers: "A-IM: feed\r\nAccept-Encoding: gzip, br\r\n",
        validator: BY_TAG,
    },
];

pub struct Poll {
    pub status: String,
    pub coding: Option<String>,
    pub tag: String,
    pub posts: usize,
    /// Request and answer together, heads included.
    pub bytes: usize,
    /// The same, when the reader asks the blog itself.
    pub direct_bytes: usize,
}

pub struct Reader {
    pub kind: &'static Kind,
    condition: String,
}

impl Reader {
    pub fn new(kind: &'static Kind) -> Self {
        Self { kind, condition: String::new() }
    }

    pub async fn poll(&mut self, proxy: SocketAddr, blog: SocketAddr) -> io::Result<Poll> {
        let answer = get(proxy, &format!("{}{}", self.kind.headers, self.condition)).await?;
        if let Some((kept, sent)) = self.kind.validator
            && let Some(value) = answer.header(kept)
        {
            self.condition = format!("{sent}: {value}\r\n");
        }
        Ok(Poll {
            status: answer.head.split_whitespace().nth(1).unwrap_or_default().to_owned(),
            coding: answer.coding().map(str::to_owned),
            tag: answer.header("ETag").unwrap_or_default().to_owned(),
            posts: memmem::find_iter(&answer.decoded()?, "<item>").count(),
            bytes: answer.bytes,
            // The blog gives no validators, so its own readers have none to send.
            direct_bytes: get(blog, self.kind.headers).await?.bytes,
        })
    }
}

struct Answer {
    head: String,
    body: Vec<u8>,
    bytes: usize,
}

impl Answer {
    fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(':'));
        fields.find(|(field, _)| field.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }

    fn coding(&self) -> Option<&str> {
        self.header("Content-Encoding").filter(|_| !self.body.is_empty())
    }

    /// A feed's answer has a `Content-Length`, so there are no chunks to undo.
    fn decoded(&self) -> io::Result<Vec<u8>> {
        let (mut body, mut plain) = (self.body.as_slice(), Vec::new());
        match self.coding() {
            Some("gzip") => flate2::read::GzDecoder::new(body).read_to_end(&mut plain),
            Some("br") => brotli::Decompressor::new(body, 4096).read_to_end(&mut plain),
            Some("zstd") => zstd::Decoder::new(body)?.read_to_end(&mut plain),
            _ => Read::read_to_end(&mut body, &mut plain),
        }?;
        Ok(plain)
    }
}

async fn get(server: SocketAddr, headers: &str) -> io::Result<Answer> {
    let request = format!("GET {FEED_PATH} HTTP/1.1\r\nHost: {server}\r\n{headers}Connection: close\r\n\r\n");
    let mut received = Vec::new();
    let exchange = async {
        let mut socket = TcpStream::connect(server).await?;
        socket.write_all(request.as_bytes()).await?;
        socket.read_to_end(&mut received).await
    };
    let bytes = request.len() + tokio::time::timeout(MINUTE, exchange).await??;
    let head_end = memmem::find(&received, b"\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    let body = received.split_off(head_end + 4);
    Ok(Answer { head: String::from_utf8_lossy(&received).into_owned(), body, bytes })
}
