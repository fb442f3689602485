//! A feed, and where and how to get it.

use std::sync::Arc;

use crate::config::Settings;
use crate::history::Rules;
use crate::policy::key::Key;
use crate::policy::status::Status;
use crate::view::Address;

#[derive(Clone)]
pub struct Target {
    pub key: Key,
    pub upstream: usize,
    pub settings: Arc<Settings>,
}

impl Target {
    pub fn rules(&self, status: &Status) -> Rules {
        let Settings { ranked, verify, tombstones, views, .. } = *self.settings;
        let archive = views.then(|| Address::new(self.key.public_url()).with("df-archive="));
        Rules { ranked, verify, tombstones, archive, filled: status.filled.filter(|_| views) }
    }
}
