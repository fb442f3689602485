//! What a poll costs on the wire: the one model behind `bench`, `probe` and the advice.
//!
//! It counts what the server sends, since that is what a host pays for: IP, TCP and TLS included, over IPv4 with an MTU
//! of 1,500. Most readers open a connection for each poll, so each poll pays for one. The constants are fitted to the
//! kernel's counters, for the polls in this file's tests.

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

/// The SYN-ACK, the ACK of the request, the response's first packet and the FIN.
const TCP_CONNECTION: u64 = 60 + 3 * PACKET_HEADERS;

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
        let Self::Https { chain } = self else { return TCP_CONNECTION };
        // The first is what the server's flight holds besides the chain. The second is TCP's share, session tickets,
        // `close_notify`, and the packets that carry them. nginx sends two tickets, and more packets.
        let (flight, rest) = match server {
            Server::Nginx => (chain + 390, 951),
            Server::Deltafeed => (chain + 310, 473),
        };
        flight + flight.div_ceil(SEGMENT) * PACKET_HEADERS + rest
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Each total is what a veth's counters showed, without Ethernet's headers and with offloads off. It is the mean of
    /// polls by curl 7.88 and by Python 3.11, over HTTP/1.1, from nginx 1.22 or from deltafeed.
    #[test]
    fn the_model_is_within_one_percent_of_real_polls() {
        let https = |chain| Transport::Https { chain };
        for (server, transport, head, body, measured) in [
            (Server::Deltafeed, Transport::Http, 110, 0, 326),
            (Server::Deltafeed, Transport::Http, 205, 100_114, 104_123),
            (Server::Deltafeed, https(895), 110, 0, 1836),
            (Server::Deltafeed, https(2008), 110, 0, 3005),
            (Server::Deltafeed, https(3417), 110, 0, 4472),
            (Server::Deltafeed, https(5073), 110, 0, 6192),
            (Server::Deltafeed, https(2008), 202, 614, 3714),
            (Server::Deltafeed, https(2008), 203, 5114, 8371),
            (Server::Deltafeed, https(2008), 204, 20_114, 23_963),
            (Server::Deltafeed, https(2008), 205, 100_114, 106_950),
            (Server::Deltafeed, https(2008), 206, 1_000_114, 1_041_685),
            (Server::Nginx, Transport::Http, 173, 0, 389),
            (Server::Nginx, Transport::Http, 244, 20_114, 21_302),
            (Server::Nginx, https(895), 173, 0, 2452),
            (Server::Nginx, https(2008), 173, 0, 3630),
            (Server::Nginx, https(3417), 173, 0, 5085),
            (Server::Nginx, https(5073), 173, 0, 6801),
            (Server::Nginx, https(2008), 241, 614, 4300),
            (Server::Nginx, https(2008), 243, 5114, 8971),
            (Server::Nginx, https(2008), 244, 20_114, 24_560),
            (Server::Nginx, https(2008), 246, 100_114, 107_590),
            (Server::Nginx, https(2008), 247, 1_000_114, 1_042_894),
        ] {
            let modelled = transport.poll(server, head, body).total();
            assert!(modelled.abs_diff(measured) * 100 <= measured, "{server:?} {transport:?} {body}: {modelled}");
        }
    }

    #[test]
    fn a_body_pays_for_each_packet_and_record_after_the_first() {
        let framing = |transport: Transport, body| transport.poll(Server::Nginx, 100, body).bodies - body;
        assert_eq!([0, 1348, 1349].map(|body| framing(Transport::Http, body)), [0, 0, 52]);
        assert_eq!(framing(Transport::USUAL, 16_285) - framing(Transport::USUAL, 16_284), 22);
    }
}
