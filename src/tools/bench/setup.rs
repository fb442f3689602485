//! The settings that a replay runs with: the defaults, each remedy, and the operator's own.

use std::path::Path;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::Serialize;
use url::Url;

use super::testbed::{self, PATH};
use crate::config::{Config, Settings};
use crate::core::cost::{Server, Transport};
use crate::core::time::MINUTE;
use crate::net::body::BoxError;
use crate::net::tls::trust::read_pem;

/// Settings to be compared. The serialised names are those of `--json`.
#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Remedy {
    #[serde(rename = "remedy")]
    pub name: &'static str,
    /// Keys of the `[[upstream]]`.
    #[serde(rename = "settings")]
    pub keys: &'static str,
    /// How a sentence says that it is in use.
    #[serde(skip)]
    pub phrase: &'static str,
    #[serde(skip)]
    pub effect: &'static str,
}

pub static DEFAULTS: Remedy =
    Remedy { name: "defaults", keys: "", phrase: "at its defaults", effect: "deltafeed with nothing set." };
pub static CONFIGURED: Remedy = Remedy {
    name: "config",
    keys: "",
    phrase: "with your configuration",
    effect: "deltafeed with the feed settings of your file. A hub is left out.",
};
pub static REMEDIES: [Remedy; 5] = [
    Remedy {
        name: "catch-up",
        keys: "catch_up = \"all\"",
        phrase: "with catch-up for all",
        effect: "Conditional readers too get the posts that scrolled off between their polls.",
    },
    Remedy {
        name: "window",
        keys: "window = \"7d\"\nwindow_items = 5",
        phrase: "with a short window",
        effect: "The feed holds only its recent posts, with catch-up for all.",
    },
    Remedy {
        name: "throttle",
        keys: "throttle = \"on\"",
        phrase: "with the throttle",
        effect: "A reader that keeps downloading an unchanged feed mostly gets a short 429.",
    },
    Remedy {
        name: "hints",
        keys: "hints = \"adaptive\"",
        phrase: "with poll hints",
        effect: "Readers are told to poll a quiet feed less often.",
    },
    Remedy {
        name: "all",
        keys: "window = \"7d\"\nwindow_items = 5\nthrottle = \"on\"\nhints = \"adaptive\"",
        phrase: "with all remedies",
        effect: "A short window, the throttle and hints together.",
    },
];

pub fn remedy(name: &str) -> Result<&'static Remedy, String> {
    let all = || [&DEFAULTS].into_iter().chain(&REMEDIES);
    let names = || all().map(|remedy| remedy.name).collect::<Vec<_>>().join(", ");
    let found = all().find(|remedy| remedy.name.eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| format!("{name:?} is no remedy; the choices are {}", names()))
}

#[derive(Clone)]
pub struct Setup {
    pub remedy: &'static Remedy,
    pub settings: Settings,
}

impl Setup {
    pub fn of(remedy: &'static Remedy) -> Result<Self, BoxError> {
        Ok(Self { remedy, settings: testbed::settings(remedy.keys)? })
    }

    /// How old a version the proxy may serve. The replay's origin gives no lifetime of its own.
    pub fn refresh(&self) -> Duration {
        if self.settings.is_kept() { self.settings.refresh.unwrap_or(MINUTE) } else { Duration::ZERO }
    }
}

/// An operator's `proxy.toml`. A replay takes its feed settings and the size of its chain, and nothing else.
pub struct OperatorConfig {
    pub config: Config,
    /// The address that chooses the upstream and the rules, whatever the history.
    pub feed_url: Option<Url>,
}

impl OperatorConfig {
    /// `name` is the history's, which is its URL if it was downloaded.
    pub fn setup(&self, name: &str) -> Result<Setup, String> {
        let url = self.feed_url.clone().or_else(|| Url::parse(name).ok().filter(Url::has_host));
        let upstreams = &self.config.upstreams;
        let settings = match (&url, upstreams.as_slice()) {
            (Some(url), _) => {
                let host = url.host_str().unwrap_or_default();
                let upstream = self.config.route(host).and_then(|index| upstreams.get(index));
                let upstream = upstream.ok_or_else(|| {
                    format!(
                        "no upstream of the configuration serves {host:?}\nhelp: name one that does with --feed-url"
                    )
                })?;
                upstream.settings(host, url.path(), url.query())
            }
            (None, [only]) => only.settings("", PATH, None),
            (None, _) => {
                return Err("the configuration has several upstreams\n\
                            help: say which one serves the feed, as in --feed-url https://blog.example/feed.xml"
                    .to_owned());
            }
        };
        if settings.gone || settings.moved_to.is_some() {
            return Err(
                "the configuration says that the feed is gone or has moved, so it has no polls to replay".into()
            );
        }
        // These two would have the proxy call servers other than the replay's origin.
        let settings = Settings { hub: None, fill_archive: false, ..Settings::clone(&settings) };
        Ok(Setup { remedy: &CONFIGURED, settings })
    }

    /// The first certificate's chain counts, and its key is not read. Without one, `served` does, which is how the feed
    /// was downloaded.
    pub fn transport(&self, served: Option<Transport>) -> Result<Transport, String> {
        let Some(tls) = &self.config.tls else { return Ok(served.unwrap_or(Transport::USUAL)) };
        let Some(files) = tls.certificates.first() else {
            return Ok(served.filter(|&served| served != Transport::Http).unwrap_or(Transport::USUAL));
        };
        let chain = chain_size(&files.chain).map_err(|cause| format!("cannot use {:?}: {cause}", files.chain))?;
        Ok(Transport::Https { chain })
    }

    /// Behind another server, deltafeed's cheaper connections save nothing.
    pub fn server(&self) -> Server {
        let is_behind = self.config.tls.is_none() && !self.config.trusted_proxies.is_empty();
        if is_behind { Server::Nginx } else { Server::Deltafeed }
    }
}

fn chain_size(file: &Path) -> Result<u64, BoxError> {
    let mut size = 0;
    for certificate in CertificateDer::pem_slice_iter(&read_pem(file)?) {
        size += certificate.or(Err("it is not valid PEM"))?.len() as u64;
    }
    if size == 0 { Err("it has no certificate in PEM form".into()) } else { Ok(size) }
}
