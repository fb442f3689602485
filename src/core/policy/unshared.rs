//! Why a feed passes through instead of being shared, and what the operator can do about it.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unshared {
    Setting,
    Authorization,
    Cookie,
    PrivateHeader,
    PrivateParam,
    SetCookie,
    Private,
    NoStore,
    Vary,
    /// The origin sends this client another document than it sends us.
    Variant,
    /// Our own fetch got this status, a redirect or a 4xx.
    FetchRefused(u16),
    FetchNotFeed,
    FetchFailed,
    TooLarge,
    NotAdmitted,
}

/// What would have a feed shared.
pub struct Cure {
    pub advice: &'static str,
    /// The line of configuration that does it, if one does.
    pub keys: Option<&'static str>,
}

const NAMES: [(Unshared, &str); 14] = [
    (Unshared::Setting, "private_setting"),
    (Unshared::Authorization, "authorization"),
    (Unshared::Cookie, "cookie"),
    (Unshared::PrivateHeader, "private_headers"),
    (Unshared::PrivateParam, "private_params"),
    (Unshared::SetCookie, "set_cookie"),
    (Unshared::Private, "private"),
    (Unshared::NoStore, "no_store"),
    (Unshared::Vary, "vary"),
    (Unshared::Variant, "variant"),
    (Unshared::FetchNotFeed, "fetch_not_feed"),
    (Unshared::FetchFailed, "fetch_failed"),
    (Unshared::TooLarge, "too_large"),
    (Unshared::NotAdmitted, "not_admitted"),
];
const REFUSED: &str = "fetch_";

/// Whether a status says that the origin withholds a feed. With a 410 it has ended the feed on purpose.
pub fn is_refusal(status: u16) -> bool {
    (400..500).contains(&status) && status != 410
}

impl Unshared {
    /// Its name in the answer to a probe.
    pub fn name(self) -> String {
        match self {
            Self::FetchRefused(status) => format!("{REFUSED}{status}"),
            _ => NAMES.iter().filter(|(cause, _)| *cause == self).map(|(_, name)| *name).collect(),
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        let listed = NAMES.iter().find(|(_, each)| *each == name).map(|(cause, _)| *cause);
        listed.or_else(|| name.strip_prefix(REFUSED)?.parse().ok().map(Self::FetchRefused))
    }

    /// Whether it lies in the request, so that other requests for the same URL may get a shared feed.
    pub fn is_of_request(self) -> bool {
        matches!(
            self,
            Self::Setting
                | Self::Authorization
                | Self::Cookie
                | Self::PrivateHeader
                | Self::PrivateParam
                | Self::Variant
        )
    }

    /// Whether it lies in the headers of a response that held a feed.
    pub fn is_of_response(self) -> bool {
        matches!(self, Self::SetCookie | Self::Private | Self::NoStore | Self::Vary)
    }

    pub fn cure(self) -> Cure {
        let (advice, keys) = match self {
            Self::Setting => ("If the feed is the same for everyone, remove `private = true`.", None),
            Self::Authorization | Self::PrivateHeader | Self::PrivateParam => (
                "That is right for a feed that needs a credential. If this one doesn't, have readers subscribe without it.",
                None,
            ),
            Self::Cookie => (
                "That is right if members get another feed. If cookies make no difference, set `ignore_cookies = true`.",
                Some("ignore_cookies = true"),
            ),
            Self::SetCookie | Self::Private | Self::NoStore | Self::Vary => (
                "If the feed is the same for everyone, as it is under most PHP and Rails sessions, set `public = true`.",
                Some("public = true"),
            ),
            Self::Variant => (
                "If any variant will do for every reader, set `ignore_vary = [\"user-agent\"]`. To share each with a \
                 history of its own, set `ignore_vary = []`.",
                None,
            ),
            Self::FetchRefused(_) | Self::FetchNotFeed | Self::FetchFailed => (
                "Have the origin and any firewall before it give the feed to the User-Agent `deltafeed/`, with \
                 `Accept: */*` and no cookie. Then reload deltafeed, or wait a day.",
                None,
            ),
            Self::TooLarge => ("Raise `max_feed_size`.", None),
            Self::NotAdmitted => ("Raise the limit that the log names.", None),
        };
        Cure { advice, keys }
    }
}

impl fmt::Display for Unshared {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Setting => "`private = true` applies",
            Self::Authorization => "the request has `Authorization`",
            Self::Cookie => "the request has `Cookie`",
            Self::PrivateHeader => "the request has one of `private_headers`",
            Self::PrivateParam => "the URL has one of `private_params`",
            Self::SetCookie => "the origin sends `Set-Cookie`",
            Self::Private => "the origin sends `Cache-Control: private`",
            Self::NoStore => "the origin sends `Cache-Control: no-store`",
            Self::Vary => "the origin's `Vary` names `*` or the client's address",
            Self::Variant => "the origin sends another document for the request's `User-Agent` or `Origin`",
            Self::FetchRefused(status) => return write!(out, "the origin answers {status} to deltafeed's own fetch"),
            Self::FetchNotFeed => "the origin answers deltafeed's own fetch with something other than a feed",
            Self::FetchFailed => "deltafeed's own fetch times out, or gets a 429 or a 5xx",
            Self::TooLarge => "the feed is over `max_feed_size`",
            Self::NotAdmitted => "a limit on feeds is reached",
        })
    }
}
