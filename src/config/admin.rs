//! `[admin]` and `[log]`: what the operator gets to see.

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use super::error::{Invalid, Problem};
use super::table::Table;
use super::units;
use crate::core::digest::Digest;

const SHORTEST_TOKEN: usize = 16;

/// Only its hash is kept, so that neither a log nor the time that a comparison takes gives it away.
#[derive(Clone, PartialEq, Eq)]
pub struct Token(Digest);

impl Token {
    pub fn matches(&self, offered: &[u8]) -> bool {
        Digest::of(offered) == self.0
    }

    pub(super) fn parse(text: &str) -> Result<Self, Invalid> {
        if text.len() < SHORTEST_TOKEN || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Invalid::new(format!("a token needs {SHORTEST_TOKEN} or more ASCII characters, and no space"))
                .help("`openssl rand -hex 16` makes one"));
        }
        Ok(Self(Digest::of(text.as_bytes())))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Token")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Admin {
    /// Unset, there is no admin port and no statistics are kept.
    pub listen: Option<SocketAddr>,
    pub token: Option<Token>,
    /// This machine's own file, even where the history is shared. Unset, it lies beside the store.
    pub statistics: Option<PathBuf>,
}

impl Admin {
    pub(super) fn read(table: &Table<'_>, folder: &Path) -> Result<Self, Problem> {
        let mut admin = Self::default();
        let listen = table.require("listen", "127.0.0.1:8081")?;
        admin.listen = Some(listen.parsed(units::listen_address)?);
        table.set("token", &mut admin.token, |value| value.parsed(Token::parse).map(Some))?;
        table.set("statistics", &mut admin.statistics, |value| value.file_in(folder).map(Some))?;
        admin.check().map_err(|invalid| listen.refuse(invalid))?;
        Ok(admin)
    }

    pub fn check(&self) -> Result<(), Invalid> {
        match self.listen {
            Some(listen) if !listen.ip().to_canonical().is_loopback() && self.token.is_none() => {
                Err(Invalid::new(format!("other machines can reach an admin port at {listen}, so it needs a token"))
                    .help("set `token` under [admin]; `openssl rand -hex 16` makes one"))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    #[default]
    Combined,
    Json,
}

/// How much of a client's address the access log gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Addresses {
    #[default]
    None,
    Network,
    Full,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Log {
    /// `-` is standard output.
    pub access: Option<PathBuf>,
    pub format: LogFormat,
    pub addresses: Addresses,
}

impl Log {
    pub(super) fn read(table: &Table<'_>, folder: &Path) -> Result<Self, Problem> {
        let mut log = Self::default();
        let formats = [("combined", LogFormat::Combined), ("json", LogFormat::Json)];
        let addresses = [("none", Addresses::None), ("network", Addresses::Network), ("full", Addresses::Full)];
        table.set("access", &mut log.access, |value| value.parsed(units::file_path).map(Some))?;
        table.set("format", &mut log.format, |value| value.parsed(|text| units::choice(text, &formats)))?;
        table.set("addresses", &mut log.addresses, |value| value.parsed(|text| units::choice(text, &addresses)))?;
        log.access = log.access.map(|path| if path == Path::new("-") { path } else { folder.join(path) });
        Ok(log)
    }
}
