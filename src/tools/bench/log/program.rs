//! The programs that poll, and what each is known to do. `docs/saving-bandwidth.md` lists the same.

use std::time::Duration;

use ahash::{HashMap, RandomState};

use crate::core::policy::patterns::Agents;
use crate::core::policy::settings::Settings;
use crate::core::time::{DAY, HOUR};
use crate::stats::{ReaderName, UserAgent};

/// Past this many, programs that are on no list share one name.
pub const MAX_PROGRAMS: usize = 2000;
const MAX_CACHED_AGENTS: usize = 100_000;

const DELTA_READERS: &str = "feedparser,rss2email,NewsBlur,python-reader,Newsboat,Newsraft,Liferea,Vienna";
const OTHER_READERS: &str = "deltafeed,Miniflux,FreshRSS,SimplePie,NetNewsWire,Tiny Tiny RSS,CommaFeed,Nextcloud,\
    RSS Guard,Thunderbird,gPodder,AntennaPod,Elfeed,Yarr,Akregator,Reeder,ReadKit,NewsFlash,Selfoss,iTunes";
/// Whether these send validators is up to the program that calls them.
const LIBRARIES: &str = "feedparser,SimplePie";
/// These send no validator unless their caller sees to it.
const TOOLS: &str = "curl,Wget,Python-urllib,python-requests,python-httpx,aiohttp,Go-http-client,okhttp,node-fetch,\
    axios,Guzzle,Java,libwww-perl,(unnamed)";
const WITHOUT_GZIP: &str = "curl,Wget,Python-urllib,Java,libwww-perl,(unnamed)";
const BROWSERS: &str = "Edge,Opera,Firefox,Chrome,Safari";
const WITH_BROTLI: &str = "Miniflux,FreshRSS,Thunderbird,NetNewsWire,Googlebot,deltafeed";
const PODCAST_APPS: &str = "AntennaPod,gPodder,iTunes,Overcast,Pocket Casts,Podcast Addict,Spotify,Podcasts";
const OBEY_RETRY_AFTER: &str = "python-reader,Liferea,Miniflux,NetNewsWire,CommaFeed,RSS Guard,FreshRSS";
const STOP_AT_410: &str = "Liferea,Vienna,rss2email,FreshRSS,gPodder";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    FeedReader,
    Browser,
    Tool,
    /// A crawler, or a program that we don't know.
    Other,
}

/// How a program follows a hint.
#[derive(Clone, Copy, Debug)]
pub struct Obedience {
    pub longest: Duration,
    /// A 304 sets it back to its own pace.
    pub only_after_body: bool,
}

#[derive(Debug)]
pub struct Program {
    pub name: String,
    pub kind: Kind,
    pub always_revalidates: bool,
    pub asks_for_deltas: bool,
    pub accepts_gzip: bool,
    pub accepts_brotli: bool,
    pub plays_podcasts: bool,
    pub obeys_hints: Option<Obedience>,
    pub obeys_retry_after: bool,
    pub stops_at_410: bool,
}

fn is_listed(name: &str, list: &str) -> bool {
    list.split(',').any(|each| each.eq_ignore_ascii_case(name))
}

fn is_known_reader(name: &str) -> bool {
    is_listed(name, DELTA_READERS) || is_listed(name, OTHER_READERS)
}

impl Program {
    fn new(name: String, kind: Kind, may_get_deltas: bool) -> Self {
        let obeys = |longest, only_after_body| Some(Obedience { longest, only_after_body });
        let obeys_hints = match name.to_ascii_lowercase().as_str() {
            "python-reader" | "liferea" | "newsraft" => obeys(Duration::MAX, false),
            "freshrss" => obeys(DAY, false),
            "netnewswire" => obeys(5 * HOUR, false),
            "miniflux" | "commafeed" => obeys(DAY, true),
            _ => None,
        };
        Self {
            kind,
            always_revalidates: is_known_reader(&name) && !is_listed(&name, LIBRARIES),
            asks_for_deltas: may_get_deltas && is_listed(&name, DELTA_READERS),
            accepts_gzip: !is_listed(&name, WITHOUT_GZIP),
            accepts_brotli: kind == Kind::Browser || is_listed(&name, WITH_BROTLI),
            plays_podcasts: is_listed(&name, PODCAST_APPS),
            obeys_hints,
            obeys_retry_after: is_listed(&name, OBEY_RETRY_AFTER),
            stops_at_410: is_listed(&name, STOP_AT_410),
            name,
        }
    }
}

pub struct Programs {
    all: Vec<Program>,
    by_name: HashMap<(ReaderName, Kind, bool), u16>,
    /// Parsing a `User-Agent` takes longer than all the rest of a line.
    by_agent: HashMap<u64, u16>,
    hasher: RandomState,
    no_delta_agents: Agents,
    pub overflowed: bool,
}

impl Default for Programs {
    fn default() -> Self {
        Self {
            all: Vec::new(),
            by_name: HashMap::default(),
            by_agent: HashMap::default(),
            hasher: RandomState::new(),
            no_delta_agents: Settings::default().no_delta_agents,
            overflowed: false,
        }
    }
}

impl Programs {
    pub fn get(&self, index: u16) -> &Program {
        &self.all[usize::from(index)]
    }

    pub fn index(&mut self, agent: &str) -> u16 {
        let hash = self.hash_without_numbers(agent);
        if let Some(&index) = self.by_agent.get(&hash) {
            return index;
        }
        if self.by_agent.len() >= MAX_CACHED_AGENTS {
            self.by_agent.clear();
        }
        let index = self.identify(agent);
        self.by_agent.insert(hash, index);
        index
    }

    /// Versions, ids and counts of subscribers make many headers of one program.
    fn hash_without_numbers(&self, agent: &str) -> u64 {
        let (name, rest) = agent.split_once(['/', ' ']).unwrap_or((agent, ""));
        let mut rest = rest.as_bytes().to_vec();
        rest.retain(|byte| !byte.is_ascii_digit());
        self.hasher.hash_one((name, rest))
    }

    fn identify(&mut self, agent: &str) -> u16 {
        let parsed = UserAgent::of(agent.as_bytes());
        let kind = kind(&String::from(parsed.name), parsed.hosted.is_some(), agent);
        let mut key = (parsed.name, kind, !self.no_delta_agents.matches(agent.as_bytes()));
        // A name with a number in it may be a token or an address.
        let is_odd = || String::from(parsed.name).bytes().filter(u8::is_ascii_digit).count() > 2;
        if !parsed.name.is_known && is_odd() {
            key.0 = ReaderName::OTHERS;
        }
        if !key.0.is_known && self.all.len() >= MAX_PROGRAMS && !self.by_name.contains_key(&key) {
            (key.0, self.overflowed) = (ReaderName::OTHERS, true);
        }
        *self.by_name.entry(key).or_insert_with(|| {
            self.all.push(Program::new(key.0.into(), key.1, key.2));
            (self.all.len() - 1) as u16
        })
    }
}

fn kind(name: &str, is_hosted: bool, agent: &str) -> Kind {
    let says_so = || {
        let agent = agent.to_ascii_lowercase();
        ["feed", "rss", "podcast"].iter().any(|word| agent.contains(word))
    };
    if is_hosted || is_known_reader(name) || says_so() {
        Kind::FeedReader
    } else if is_listed(name, BROWSERS) {
        Kind::Browser
    } else if is_listed(name, TOOLS) {
        Kind::Tool
    } else {
        Kind::Other
    }
}
