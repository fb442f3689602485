//! The access log: a line for each answer, with its outcome and the reason for it.

use std::borrow::Cow;
use std::fmt::Write;
use std::io;
use std::net::IpAddr;

use http::header::{HOST, REFERER};
use http::request::Parts;
use http::{HeaderValue, Method, Version};
use ipnet::IpNet;
use serde_json::json;

use super::writer::LogWriter;
use crate::config::{Addresses, Log, LogFormat};
use crate::core::policy::answer::NoDelta;
use crate::core::policy::degradation::Degradation;
use crate::core::policy::redact;
use crate::stats::RequestSample;

/// Fields are cut to this many bytes, so that the queue of unwritten lines takes bounded memory.
const MAX_FIELD_LENGTH: usize = 1024;

#[derive(Debug, thiserror::Error)]
#[error("cannot open the access log {file}: {cause}")]
pub struct AccessLogError {
    file: String,
    cause: io::Error,
}

/// The fields of a log line that a `RequestSample` lacks. Tokens in its URLs are redacted.
pub struct RequestFields {
    method: Method,
    version: Version,
    host: Option<String>,
    target: String,
    referer: Option<String>,
}

impl RequestFields {
    pub fn of(request: &Parts) -> Self {
        let target = request.uri.path_and_query().map_or("", |target| target.as_str());
        let named = request.uri.host().map(|host| field(host.as_bytes()));
        Self {
            method: request.method.clone(),
            version: request.version,
            host: named.or_else(|| request.headers.get(HOST).map(header)),
            target: redact::target(&field(target.as_bytes())),
            referer: request.headers.get(REFERER).map(|referer| redact::target(&header(referer))),
        }
    }
}

fn field(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.get(..MAX_FIELD_LENGTH).unwrap_or(bytes)).into_owned()
}

fn header(value: &HeaderValue) -> String {
    field(value.as_bytes())
}

pub struct AccessLog {
    writer: LogWriter,
    format: LogFormat,
    addresses: Addresses,
}

impl AccessLog {
    pub fn open(log: &Log) -> Result<Option<Self>, AccessLogError> {
        let Some(path) = &log.access else { return Ok(None) };
        let writer =
            LogWriter::open(path).map_err(|cause| AccessLogError { file: path.display().to_string(), cause })?;
        Ok(Some(Self { writer, format: log.format, addresses: log.addresses }))
    }

    pub async fn reopen(&self) {
        self.writer.reopen().await;
    }

    pub fn write(&self, fields: &RequestFields, sample: &RequestSample, body: u64) {
        let RequestFields { method, version, host, target, referer } = fields;
        let (address, agent) = (self.anonymized(sample.client.address), sample.client.agent.as_ref().map(header));
        let time = jiff::Timestamp::from_millisecond(sample.time.0).unwrap_or_default();
        let (status, outcome) = (sample.status.as_u16(), sample.outcome.name());
        let reason = if sample.would_throttle { Some("would_throttle") } else { sample.no_delta.map(NoDelta::name) };
        let stale = sample.degradation.filter(|cause| cause.is_stale()).map(Degradation::name);
        let mut line = match self.format {
            LogFormat::Combined => format!(
                "{} - - [{}] \"{method} {} {version:?}\" {status} {body} \"{}\" \"{}\" \"{}\" {outcome} {}",
                // Parsers of the combined format need an address here.
                address.unwrap_or(IpAddr::from([0; 4])),
                time.strftime("%d/%b/%Y:%H:%M:%S +0000"),
                escaped(Some(target)),
                escaped(referer.as_ref()),
                escaped(agent.as_ref()),
                escaped(host.as_ref()),
                last_field(reason, stale.is_some()),
            ),
            LogFormat::Json => json!({
                "time": time.to_string(), "address": address, "method": method.as_str(), "host": host, "target": target,
                "protocol": format!("{version:?}"), "status": status, "sent": sample.sent, "body": body,
                "referer": referer, "agent": agent, "outcome": outcome, "reason": reason, "stale": stale,
            })
            .to_string(),
        };
        line.push('\n');
        self.writer.write(line);
    }

    fn anonymized(&self, address: IpAddr) -> Option<IpAddr> {
        match self.addresses {
            Addresses::None => None,
            Addresses::Network => Some(IpNet::new(address, if address.is_ipv4() { 24 } else { 48 }).ok()?.network()),
            Addresses::Full => Some(address),
        }
    }
}

/// The mark of a stale answer is no field of its own, because scripts count the fields from the end of the line.
fn last_field(reason: Option<&'static str>, is_stale: bool) -> Cow<'static, str> {
    match (reason, is_stale) {
        (Some(reason), true) => format!("{reason},stale").into(),
        (None, true) => "stale".into(),
        (reason, false) => reason.unwrap_or("-").into(),
    }
}

/// Escapes a field of the combined format as nginx does, so that it can't end the field or line, or drive a terminal.
fn escaped(text: Option<&String>) -> String {
    let mut escaped = String::new();
    for byte in text.map_or("-", String::as_str).bytes() {
        if matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\') {
            escaped.push(byte.into());
        } else {
            write!(escaped, "\\x{byte:02X}").unwrap_or_default();
        }
    }
    escaped
}
