//! HAProxy's PROXY protocol, versions 1 and 2, in which a load balancer names the client of a connection.

use std::net::{IpAddr, Ipv4Addr};

use ppp::{v1, v2};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::net::body::BoxError;

const MAX_V1_LINE: usize = 107;
/// An unnamed client must not get the balancer's own address, which may be allowed to purge.
const UNKNOWN: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);

/// Reads the header and not a byte more.
pub async fn read_client(stream: &mut TcpStream, balancer: IpAddr) -> Result<IpAddr, BoxError> {
    // Every header is longer than this.
    let mut header = vec![0; v2::PROTOCOL_PREFIX.len()];
    stream.read_exact(&mut header).await?;
    let client = if header == v2::PROTOCOL_PREFIX {
        read_v2(stream, header, balancer).await?
    } else if header.starts_with(b"PROXY ") {
        read_v1(stream, header).await?
    } else {
        return Err("it sent something else".into());
    };
    Ok(client.to_canonical())
}

async fn read_v2(stream: &mut TcpStream, mut header: Vec<u8>, balancer: IpAddr) -> Result<IpAddr, BoxError> {
    let mut fixed = [0; 4];
    stream.read_exact(&mut fixed).await?;
    header.extend(fixed);
    stream.take(u16::from_be_bytes([fixed[2], fixed[3]]).into()).read_to_end(&mut header).await?;
    let header = v2::Header::try_from(&header[..])?;
    Ok(match (header.command, header.addresses) {
        (v2::Command::Local, _) => balancer,
        (_, v2::Addresses::IPv4(ends)) => ends.source_address.into(),
        (_, v2::Addresses::IPv6(ends)) => ends.source_address.into(),
        _ => UNKNOWN,
    })
}

async fn read_v1(stream: &mut TcpStream, mut line: Vec<u8>) -> Result<IpAddr, BoxError> {
    let mut ahead = [0; MAX_V1_LINE];
    while !line.ends_with(b"\n") {
        let room = &mut ahead[line.len()..];
        let seen = if room.is_empty() { 0 } else { stream.peek(room).await? };
        if seen == 0 {
            return Err("its line has no end".into());
        }
        let ours = memchr::memchr(b'\n', &room[..seen]).map_or(seen, |end| end + 1);
        stream.read_exact(&mut room[..ours]).await?;
        line.extend_from_slice(&room[..ours]);
    }
    Ok(match v1::Header::try_from(&line[..])?.addresses {
        v1::Addresses::Tcp4(ends) => ends.source_address.into(),
        v1::Addresses::Tcp6(ends) => ends.source_address.into(),
        v1::Addresses::Unknown => UNKNOWN,
    })
}
