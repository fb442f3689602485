//! The access log: a line for each answer, with its outcome and the reason for it.

use std::fmt::Write;
use std::io;
use std::net::IpAddr;

use http::header::{HOST, REFERER};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, Version};
use ipnet::IpNet;
use serde_json::json;

use super::sink::Sink;
use crate::config::{Addresses, Log, LogFormat};
use crate::core::policy::answer::NoDelta;
use crate::core::policy::redact;
use crate::stats::RequestSample;

/// So that the lines that wait for the disk take bounded room.
const LONGEST_FIELD: usize = 1024;

#[derive(Debug, thiserror::Error)]
#[error("cannot open the access log {file}: {cause}")]
pub struct AccessLogError {
    file: String,
    cause: io::Error,
}

/// What the log wants of a request, beyond what the statistics do.
pub struct Asked {
    method: Method,
    version: Version,
    host: Option<String>,
    target: String,
    referer: Option<String>,
    status: StatusCode,
}

impl Asked {
    pub fn of(request: &Parts, status: StatusCode) -> Self {
        let target = request.uri.path_and_query().map_or("", |target| target.as_str());
        let named = request.uri.host().map(|host| field(host.as_bytes()));
        Self {
            method: request.method.clone(),
            version: request.version,
            host: named.or_else(|| request.headers.get(HOST).map(header)),
            target: redact::target(&field(target.as_bytes())),
            referer: request.headers.get(REFERER).map(|referer| redact::target(&header(referer))),
            status,
        }
    }
}

fn field(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.get(..LONGEST_FIELD).unwrap_or(bytes)).into_owned()
}

fn header(value: &HeaderValue) -> String {
    field(value.as_bytes())
}

pub struct AccessLog {
    sink: Sink,
    format: LogFormat,
    addresses: Addresses,
}

impl AccessLog {
    pub fn open(log: &Log) -> Result<Option<Self>, AccessLogError> {
        let Some(path) = &log.access else { return Ok(None) };
        let sink = Sink::open(path).map_err(|cause| AccessLogError { file: path.display().to_string(), cause })?;
        Ok(Some(Self { sink, format: log.format, addresses: log.addresses }))
    }

    pub async fn reopen(&self) {
        self.sink.reopen().await;
    }

    pub fn write(&self, asked: &Asked, entry: &RequestSample, body: u64) {
        let Asked { method, version, host, target, referer, status } = asked;
        let (address, agent) = (self.shown(entry.client.address), entry.client.agent.as_ref().map(header));
        let time = jiff::Timestamp::from_millisecond(entry.time.0).unwrap_or_default();
        let (status, outcome) = (status.as_u16(), entry.outcome.name());
        let reason = if entry.would_throttle { Some("would_throttle") } else { entry.no_delta.map(NoDelta::name) };
        let mut line = match self.format {
            LogFormat::Combined => format!(
                "{} - - [{}] \"{method} {} {version:?}\" {status} {body} \"{}\" \"{}\" \"{}\" {outcome} {}",
                // Programs that read this format want an address here.
                address.unwrap_or(IpAddr::from([0; 4])),
                time.strftime("%d/%b/%Y:%H:%M:%S +0000"),
                escaped(Some(target)),
                escaped(referer.as_ref()),
                escaped(agent.as_ref()),
                escaped(host.as_ref()),
                reason.unwrap_or("-"),
            ),
            LogFormat::Json => json!({
                "time": time.to_string(), "address": address, "method": method.as_str(), "host": host, "target": target,
                "protocol": format!("{version:?}"), "status": status, "sent": entry.sent, "body": body,
                "referer": referer, "agent": agent, "outcome": outcome, "reason": reason,
            })
            .to_string(),
        };
        line.push('\n');
        self.sink.write(line);
    }

    fn shown(&self, address: IpAddr) -> Option<IpAddr> {
        match self.addresses {
            Addresses::None => None,
            Addresses::Network => Some(IpNet::new(address, if address.is_ipv4() { 24 } else { 48 }).ok()?.network()),
            Addresses::Full => Some(address),
        }
    }
}

/// As nginx writes it: nothing in it can end the field, start a line, or drive a terminal.
fn escaped(text: Option<&String>) -> String {
    let mut shown = String::new();
    for byte in text.map_or("-", String::as_str).bytes() {
        if matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\') {
            shown.push(byte.into());
        } else {
            write!(shown, "\\x{byte:02X}").unwrap_or_default();
        }
    }
    shown
}
