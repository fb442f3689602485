//! The kinds of reader, and mixes of them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asks {
    /// It sends no validators.
    Always,
    Conditional,
    Feed,
    Vcdiff,
    Dictionary,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Kind {
    pub name: &'static str,
    pub asks: Asks,
    pub accept_encoding: Option<&'static str>,
    pub a_im: Option<&'static str>,
}

impl Kind {
    const fn new(name: &'static str, asks: Asks, accept_encoding: Option<&'static str>) -> Self {
        Self { name, asks, accept_encoding, a_im: if matches!(asks, Asks::Feed) { Some("feed") } else { None } }
    }

    pub fn takes_byte_deltas(&self) -> bool {
        matches!(self.asks, Asks::Vcdiff | Asks::Dictionary)
    }
}

// Whoever takes a coding takes gzip too, as real clients do, so that the baselines can compress for them.
const GZIP: Option<&str> = Some("gzip");
const BROTLI: Option<&str> = Some("gzip, br");
const ZSTD: Option<&str> = Some("gzip, zstd");

pub static KINDS: [Kind; 16] = [
    Kind::new("always", Asks::Always, None),
    Kind::new("always-gzip", Asks::Always, GZIP),
    Kind::new("always-zstd", Asks::Always, ZSTD),
    Kind::new("always-br", Asks::Always, BROTLI),
    Kind::new("conditional", Asks::Conditional, None),
    Kind::new("conditional-gzip", Asks::Conditional, GZIP),
    Kind::new("conditional-zstd", Asks::Conditional, ZSTD),
    Kind::new("conditional-br", Asks::Conditional, BROTLI),
    Kind::new("feed", Asks::Feed, None),
    Kind::new("feed-gzip", Asks::Feed, GZIP),
    Kind::new("feed-zstd", Asks::Feed, ZSTD),
    Kind::new("feed-br", Asks::Feed, BROTLI),
    Kind { a_im: Some("vcdiff"), ..Kind::new("vcdiff", Asks::Vcdiff, GZIP) },
    Kind { a_im: Some("vcdiff, gzip"), ..Kind::new("vcdiff-gzip", Asks::Vcdiff, GZIP) },
    Kind::new("dcz", Asks::Dictionary, Some("gzip, dcz")),
    Kind::new("dcb", Asks::Dictionary, Some("gzip, dcb")),
];

pub const USUAL: [&str; 7] =
    ["always-gzip", "conditional-gzip", "conditional-br", "feed-gzip", "feed-br", "vcdiff-gzip", "dcz"];

/// An illustration, not a survey.
pub const USUAL_MIX: [&str; 4] = ["always-gzip=10", "conditional-gzip=50", "conditional-br=25", "feed-gzip=15"];

#[derive(Clone, Copy)]
pub struct Share {
    pub kind: &'static Kind,
    pub weight: u32,
}

pub fn named(name: &str) -> Result<&'static Kind, String> {
    let names = || KINDS.each_ref().map(|kind| kind.name).join(", ");
    let found = KINDS.iter().find(|kind| kind.name.eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| format!("{name:?} is no kind of reader; the kinds are {}", names()))
}

pub fn share(text: &str) -> Result<Share, String> {
    let parts = text.split_once('=').and_then(|(name, weight)| Some((name, weight.trim().parse().ok()?)));
    let (name, weight) = parts.filter(|&(_, weight)| weight > 0).ok_or("write a kind and a weight: feed-gzip=15")?;
    Ok(Share { kind: named(name)?, weight })
}
