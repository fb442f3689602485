//! What a poll costs on the wire: the one model behind `bench`, `probe` and the advice.
//!
//! It counts what the server sends, since that is what a host pays for: IP, TCP and TLS included, over IPv4 with an MTU
//! of 1,500. Most readers open a connection for each poll, so each poll pays for one.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul};

use serde::Serialize;

/// The headers of IPv4 and of TCP with timestamps.
const PACKET_HEADERS: u64 = 52;
/// The payload of a full packet.
const SEGMENT: u64 = 1500 - PACKET_HEADERS;
/// The header, content type and authentication tag of a TLS 1.3 record.
const RECORD_OVERHEAD: u64 = 22;
/// The payload of a full record.
const RECORD: u64 = 16_384;

/// The DER of a public ECDSA chain: a P-256 leaf with two SCTs, and a P-384 intermediate that is signed with RSA-4096.
pub const USUAL_CHAIN: u64 = 2007;

/// The head of a 304 from deltafeed, for a feed whose origin sets no header of its own.
pub const NOT_MODIFIED_HEAD: u64 = 113;

/// The server that holds the reader's connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    Nginx,
    Deltafeed,
}

/// How readers reach the server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Http,
    /// TLS 1.3 with X25519, and no resumption. `chain` is the size of the certificates' DER.
    Https {
        chain: u64,
    },
}

impl Transport {
    pub const USUAL: Self = Self::Https { chain: USUAL_CHAIN };

    /// Returns the bytes of opening and closing a connection, with the first packet's and record's share of a response.
    pub fn connection(self, server: Server) -> u64 {
        let Self::Https { chain } = self else { return 216 };
        // Measured: the rest of the handshake, the session tickets, `close_notify`, and the packets that carry them.
        let rest = match server {
            Server::Nginx => 1429,
            Server::Deltafeed => 965,
        };
        chain + rest + chain / SEGMENT * PACKET_HEADERS
    }

    /// Returns the cost of one response on a connection of its own. `head` includes the framing of any chunks.
    pub fn poll(self, server: Server, head: u64, body: u64) -> WireBytes {
        let message = head + body;
        let more_records = if self == Self::Http { 0 } else { message.saturating_sub(1) / RECORD * RECORD_OVERHEAD };
        let more_packets = (message + more_records).saturating_sub(1) / SEGMENT * PACKET_HEADERS;
        WireBytes { connections: self.connection(server), heads: head, bodies: body + more_records + more_packets }
    }
}

/// Bytes on the wire, by what they carry. The field names are those of `--json`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct WireBytes {
    /// The handshakes of TCP and TLS, and closing.
    pub connections: u64,
    pub heads: u64,
    /// The bodies, with the headers of the packets and records that they fill.
    pub bodies: u64,
}

impl WireBytes {
    pub fn total(self) -> u64 {
        self.connections + self.heads + self.bodies
    }
}

impl Add for WireBytes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            connections: self.connections + other.connections,
            heads: self.heads + other.heads,
            bodies: self.bodies + other.bodies,
        }
    }
}

impl AddAssign for WireBytes {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Mul<u64> for WireBytes {
    type Output = Self;

    fn mul(self, times: u64) -> Self {
        Self { connections: self.connections * times, heads: self.heads * times, bodies: self.bodies * times }
    }
}

impl Sum for WireBytes {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
