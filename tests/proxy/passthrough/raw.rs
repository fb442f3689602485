//! Both ends of an exchange byte by byte, for what an HTTP library would hide or refuse to send.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::rig::{HOST, RequestBuilder, Rig, Setup, with_timeout};

/// The host that leads to a [`RawOrigin`].
const RAW_HOST: &str = "wire.example";

pub fn ask(rig: &Rig, method: &str) -> RequestBuilder {
    rig.request(method, "/").header("host", RAW_HOST)
}

/// A second origin, which the test itself speaks for.
pub struct RawOrigin(TcpListener);

impl RawOrigin {
    pub async fn start(setup: Setup) -> (Rig, Self) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let upstream = format!("[[upstream]]\nurl = \"http://{address}\"\nhosts = [\"{RAW_HOST}\"]");
        (setup.upstream(&upstream).start().await, Self(listener))
    }

    /// The next connection, with the head of its request read.
    pub async fn request(&self) -> RawSocket {
        let mut peer = RawSocket::new(with_timeout("a connection", self.0.accept()).await.unwrap().0);
        peer.head().await;
        peer
    }

    /// A client that has sent this method and target to this origin, and the origin's end of that request.
    pub async fn exchange(&self, rig: &Rig, line: &str, headers: &str) -> (RawSocket, RawSocket) {
        let mut client = RawSocket::connect(rig).await;
        client.send(&format!("{line} HTTP/1.1\r\nhost: {RAW_HOST}\r\n{headers}\r\n")).await;
        (client, self.request().await)
    }
}

pub struct RawSocket(pub TcpStream);

impl RawSocket {
    fn new(stream: TcpStream) -> Self {
        stream.set_nodelay(true).unwrap();
        Self(stream)
    }

    pub async fn connect(rig: &Rig) -> Self {
        Self::new(TcpStream::connect(rig.address()).await.unwrap())
    }

    /// A client that has sent the head of a request for the rig's own origin.
    pub async fn ask(rig: &Rig, line: &str, headers: &str) -> Self {
        let mut client = Self::connect(rig).await;
        client.send(&format!("{line} HTTP/1.1\r\nhost: {HOST}\r\n{headers}\r\n")).await;
        client
    }

    pub async fn send(&mut self, text: &str) {
        with_timeout("room to write", self.0.write_all(text.as_bytes())).await.unwrap();
    }

    pub async fn begin_chunks(&mut self, media_type: &str) {
        self.send(&format!("HTTP/1.1 200 OK\r\ncontent-type: {media_type}\r\ntransfer-encoding: chunked\r\n\r\n"))
            .await;
    }

    pub async fn chunk(&mut self, text: &str) {
        self.send(&format!("{:x}\r\n{text}\r\n", text.len())).await;
    }

    /// Sends one chunk, and waits until `other` has it.
    pub async fn pass(&mut self, text: &str, other: &mut Self) {
        self.chunk(text).await;
        other.until(&format!("{text}\r\n")).await;
    }

    pub async fn finish_sending(&mut self) {
        self.0.shutdown().await.unwrap();
    }

    /// Reads up to and including `end`.
    pub async fn until(&mut self, end: &str) -> String {
        let mut read = Vec::new();
        while !read.ends_with(end.as_bytes()) {
            match with_timeout(end, self.0.read_u8()).await {
                Ok(byte) => read.push(byte),
                Err(error) => panic!("{error} before {end:?}, after {:?}", String::from_utf8_lossy(&read)),
            }
        }
        String::from_utf8_lossy(&read).into_owned()
    }

    pub async fn head(&mut self) -> String {
        self.until("\r\n\r\n").await
    }

    /// Reads until the other side closes.
    pub async fn rest(&mut self) -> io::Result<String> {
        let mut rest = String::new();
        with_timeout("the connection to close", self.0.read_to_string(&mut rest)).await.map(|_| rest)
    }

    /// Writes until the other side has closed, or `limit` bytes are out. Returns how many were.
    pub async fn flood(&mut self, limit: usize) -> usize {
        let (block, mut sent) = (vec![b'x'; 64 << 10], 0);
        while sent < limit && with_timeout("room to write", self.0.write_all(&block)).await.is_ok() {
            sent += block.len();
        }
        sent
    }
}
