//! The kinds of reader, and mixes of them.

/// How a reader avoids downloading what it has already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// It doesn't: it sends no validators.
    Always,
    /// It sends `If-Modified-Since`. Those below send `If-None-Match`.
    Date,
    Conditional,
    Feed,
    Vcdiff,
    Dictionary,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ReaderKind {
    pub name: &'static str,
    pub strategy: Strategy,
    pub accept_encoding: Option<&'static str>,
    pub a_im: Option<&'static str>,
}

impl ReaderKind {
    pub const fn new(name: &'static str, strategy: Strategy, accept_encoding: Option<&'static str>) -> Self {
        Self {
            name,
            strategy,
            accept_encoding,
            a_im: if matches!(strategy, Strategy::Feed) { Some("feed") } else { None },
        }
    }

    pub fn takes_byte_deltas(&self) -> bool {
        matches!(self.strategy, Strategy::Vcdiff | Strategy::Dictionary)
    }
}

// Whoever takes a coding takes gzip too, as real clients do, so that the baselines can compress for them.
pub const GZIP: Option<&str> = Some("gzip");
pub const BROTLI: Option<&str> = Some("gzip, br");
const ZSTD: Option<&str> = Some("gzip, zstd");

pub static KINDS: [ReaderKind; 16] = [
    ReaderKind::new("always", Strategy::Always, None),
    ReaderKind::new("always-gzip", Strategy::Always, GZIP),
    ReaderKind::new("always-zstd", Strategy::Always, ZSTD),
    ReaderKind::new("always-br", Strategy::Always, BROTLI),
    ReaderKind::new("conditional", Strategy::Conditional, None),
    ReaderKind::new("conditional-gzip", Strategy::Conditional, GZIP),
    ReaderKind::new("conditional-zstd", Strategy::Conditional, ZSTD),
    ReaderKind::new("conditional-br", Strategy::Conditional, BROTLI),
    ReaderKind::new("feed", Strategy::Feed, None),
    ReaderKind::new("feed-gzip", Strategy::Feed, GZIP),
    ReaderKind::new("feed-zstd", Strategy::Feed, ZSTD),
    ReaderKind::new("feed-br", Strategy::Feed, BROTLI),
    ReaderKind { a_im: Some("vcdiff"), ..ReaderKind::new("vcdiff", Strategy::Vcdiff, GZIP) },
    ReaderKind { a_im: Some("vcdiff, gzip"), ..ReaderKind::new("vcdiff-gzip", Strategy::Vcdiff, GZIP) },
    ReaderKind::new("dcz", Strategy::Dictionary, Some("gzip, dcz")),
    ReaderKind::new("dcb", Strategy::Dictionary, Some("gzip, dcb")),
];

pub const USUAL: [&str; 7] =
    ["always-gzip", "conditional-gzip", "conditional-br", "feed-gzip", "feed-br", "vcdiff-gzip", "dcz"];

/// These weights are an assumption, and come from no survey.
pub const USUAL_MIX: [&str; 3] = ["always-gzip=30", "conditional-gzip=55", "feed-gzip=15"];

#[derive(Clone, Copy)]
pub struct MixShare {
    pub kind: &'static ReaderKind,
    pub weight: u32,
}

pub fn named(name: &str) -> Result<&'static ReaderKind, String> {
    let names = || KINDS.each_ref().map(|kind| kind.name).join(", ");
    let found = KINDS.iter().find(|kind| kind.name.eq_ignore_ascii_case(name.trim()));
    found.ok_or_else(|| format!("{name:?} is no kind of reader; the kinds are {}", names()))
}

pub fn share(text: &str) -> Result<MixShare, String> {
    let parts = text.split_once('=').and_then(|(name, weight)| Some((name, weight.trim().parse().ok()?)));
    let (name, weight) = parts.filter(|&(_, weight)| weight > 0).ok_or("write a kind and a weight: feed-gzip=15")?;
    Ok(MixShare { kind: named(name)?, weight })
}
