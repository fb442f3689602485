//! Parsers for the text inside strings: durations, sizes, addresses, URLs and names.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use http::HeaderName;
use ipnet::IpNet;
use url::Url;

use super::error::Invalid;
use super::{Hints, Token};
use crate::core::policy::patterns::Pattern;
use crate::core::policy::settings::Destination;
use crate::core::time::{self, MINUTE};

const SHORTEST_TOKEN: usize = 16;
const DAY: u64 = 86_400_000;
const MILLISECONDS: &[(&str, u64)] =
    &[("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", DAY), ("w", 7 * DAY), ("y", 365 * DAY)];
const BYTES: &[(&str, u64)] = &[
    ("B", 1),
    ("KB", 1000),
    ("KiB", 1 << 10),
    ("MB", 1_000_000),
    ("MiB", 1 << 20),
    ("GB", 1_000_000_000),
    ("GiB", 1 << 30),
];

pub fn duration(text: &str) -> Result<Duration, Invalid> {
    match quantity(text, MILLISECONDS, "duration", "90s")? {
        // Any duration can then be added to the time of day without overflow.
        millis if millis > 100 * 365 * DAY => {
            Err(Invalid::new(format!("{text:?} is too long")).help("the most is \"100y\""))
        }
        millis => Ok(Duration::from_millis(millis)),
    }
}

/// A duration, or the word that stands for no limit.
pub fn duration_or(unlimited: &str, text: &str) -> Result<Duration, Invalid> {
    if text.eq_ignore_ascii_case(unlimited) { Ok(Duration::MAX) } else { duration(text) }
}

/// A duration, or the word that undoes a wider rule's.
pub fn duration_or_off(text: &str) -> Result<Option<Duration>, Invalid> {
    if text.eq_ignore_ascii_case("off") { Ok(None) } else { duration(text).map(Some) }
}

/// `ttl` counts in minutes, and a reader that is told to stay away for longer than a month may never return.
pub fn poll_interval(text: &str) -> Result<Duration, Invalid> {
    Some(duration(text)?).filter(|span| (MINUTE..=31 * time::DAY).contains(span)).ok_or_else(|| {
        Invalid::new(format!("{text:?} is no interval for readers to poll at")).help("choose from \"1m\" to \"31d\"")
    })
}

pub fn hints(text: &str) -> Result<Hints, Invalid> {
    if text.starts_with(|c: char| c.is_ascii_digit()) {
        return poll_interval(text).map(Hints::Every);
    }
    choice(text, &[("off", Hints::Off), ("adaptive", Hints::Adaptive)])
        .map_err(|invalid| invalid.help("write \"off\", \"adaptive\", or an interval such as \"6h\""))
}

pub fn size(text: &str) -> Result<u64, Invalid> {
    quantity(text, BYTES, "size", "32MiB")
}

fn quantity(text: &str, units: &[(&str, u64)], kind: &str, example: &str) -> Result<u64, Invalid> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let scale = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim_start()));
    match (number.parse::<u64>(), scale) {
        (Ok(0), None) if unit.is_empty() => Ok(0),
        (Ok(number), Some((_, scale))) => {
            number.checked_mul(*scale).ok_or_else(|| Invalid::new(format!("{text:?} is too large")))
        }
        _ => {
            let names = units.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
            let help = format!("write a whole number and one unit ({names}), as in \"{example}\"");
            Err(Invalid::new(format!("{text:?} is not a {kind}")).help(help))
        }
    }
}

pub fn listen_address(text: &str) -> Result<SocketAddr, Invalid> {
    text.to_ascii_lowercase().replacen("localhost:", "127.0.0.1:", 1).parse().map_err(|_| {
        let port = text.rsplit(':').next().and_then(|port| port.parse::<u16>().ok()).unwrap_or(8080);
        Invalid::new(format!("{text:?} is not an IP address with a port")).help(format!(
            "write \"127.0.0.1:{port}\" for this machine only, or [\"0.0.0.0:{port}\", \"[::]:{port}\"] for everyone"
        ))
    })
}

pub fn network(text: &str) -> Result<IpNet, Invalid> {
    text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).map_err(|_| {
        Invalid::new(format!("{text:?} is not an IP address or network"))
            .help("write it as \"10.0.0.5\" or \"10.0.0.0/8\"")
    })
}

/// An http or https URL. An empty one gives `None`, and so undoes that of a wider rule.
pub fn optional_url(text: &str) -> Result<Option<Url>, Invalid> {
    if text.is_empty() {
        return Ok(None);
    }
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        Invalid::new(format!("{text:?} is not a whole URL")).help("start it with \"https://\" and a host")
    })?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Invalid::new("this URL has a user name or password").help("leave them out: every reader sees it"));
    }
    Ok(Some(url))
}

pub fn destination(text: &str) -> Result<Option<Destination>, Invalid> {
    let Some(url) = optional_url(text)? else { return Ok(None) };
    if url.host_str().is_some_and(|host| host.contains('*')) || url.as_str().matches('*').count() > 1 {
        return Err(Invalid::new(format!("{text:?} has a * in its host, or more than one"))
            .help("one * after the host stands for the rest of the path: \"https://new.example/blog/*\""));
    }
    Ok(Some(Destination { url: url.as_str().into(), pattern: None }))
}

pub fn token(text: &str) -> Result<Token, Invalid> {
    if text.len() < SHORTEST_TOKEN || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Invalid::new(format!("a token needs {SHORTEST_TOKEN} or more ASCII characters, and no space"))
            .help("`openssl rand -hex 16` makes one"));
    }
    Ok(Token::new(text.as_bytes()))
}

pub fn file_path(text: &str) -> Result<PathBuf, Invalid> {
    if text.is_empty() || text.contains(char::is_control) {
        return Err(Invalid::new(format!("{text:?} is not a file name"))
            .help("write it as \"deltafeed.db\", or in single quotes if it has backslashes"));
    }
    // A file's name is shown in messages, and a URL may have a password.
    if text.contains("://") {
        return Err(Invalid::new("this is a URL, where a file name belongs"));
    }
    Ok(text.into())
}

pub fn path_pattern(text: &str) -> Result<Pattern, Invalid> {
    if !text.starts_with(['/', '*']) {
        let path = match text.split_once("://") {
            Some((_, url)) => url.split_once('/').map_or("", |(_, path)| path),
            None => text,
        };
        return Err(Invalid::new(format!("{text:?} starts with neither / nor *, so it matches no path"))
            .help(format!("did you mean \"/{path}\"?")));
    }
    Ok(Pattern::new(text))
}

pub fn header_name(text: &str) -> Result<HeaderName, Invalid> {
    text.parse().map_err(|_| Invalid::new(format!("{text:?} is not a header name")).help("write it as \"X-Api-Key\""))
}

pub fn element_name(text: &str) -> Result<String, Invalid> {
    if text.contains(['<', '>', ',', ' ']) {
        return Err(Invalid::new(format!("{text:?} is not an element's name"))
            .help("write each name alone, as in [\"slash:comments\", \"ttl\"]"));
    }
    name(text)
}

/// An empty name would match everything or nothing, and neither was meant.
pub fn name(text: &str) -> Result<String, Invalid> {
    if text.is_empty() {
        return Err(Invalid::new("this list has an empty entry").help("remove it; an empty list is written []"));
    }
    Ok(text.to_owned())
}

/// One of a few words, in any letter case.
pub fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, Invalid> {
    let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&text.replace('_', "-")));
    chosen.map(|(_, choice)| *choice).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| format!("{word:?}")).collect();
        Invalid::new(format!("{text:?} is not one of the choices")).help(format!("they are {}", words.join(", ")))
    })
}
