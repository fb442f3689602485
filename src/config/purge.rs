//! `[purge]`: who may make a site's feeds stale.

use ipnet::IpNet;

use super::admin::Token;
use super::error::Problem;
use super::table::Table;
use super::units;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Purge {
    pub allow: Vec<IpNet>,
    pub token: Option<Token>,
}

impl Purge {
    pub(super) fn read(table: &Table<'_>) -> Result<Self, Problem> {
        let mut purge = Self::default();
        table.set("allow", &mut purge.allow, |value| value.list(units::network))?;
        table.set("token", &mut purge.token, |value| value.parsed(Token::parse).map(Some))?;
        Ok(purge)
    }
}
