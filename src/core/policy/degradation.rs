//! The ways in which a reader gets less than it could, because of a slow origin or a busy proxy.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Degradation {
    #[error("an older version was sent, because the origin or the queue of fetches was slower than stale_wait")]
    Slow,
    #[error("the last good version was sent, because the last fetch failed")]
    Failing,
    #[error("a 503 was sent, because other large feeds had used up `memory`; raise it if this goes on")]
    Refused,
    #[error("a 503 was sent, because the feed kept changing during the request")]
    Contended,
    #[error(
        "the origin's own answer was sent, because other large feeds had used up `memory`; raise it if this goes on"
    )]
    Passed,
}

impl Degradation {
    pub const ALL: [Self; 5] = [Self::Slow, Self::Failing, Self::Refused, Self::Contended, Self::Passed];

    /// The name in the statistics and the metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Slow => "slow",
            Self::Failing => "failing",
            Self::Refused => "refused",
            Self::Contended => "contended",
            Self::Passed => "passed",
        }
    }

    pub fn is_stale(self) -> bool {
        matches!(self, Self::Slow | Self::Failing)
    }
}
