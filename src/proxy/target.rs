//! A feed, and where and how to get it.

use std::sync::Arc;

use super::sites::Origin;
use crate::config::Settings;
use crate::core::history::{Polling, Rules};
use crate::core::policy::hints;
use crate::core::policy::key::Key;
use crate::core::view::Address;
use crate::store::FetchState;

#[derive(Clone)]
pub struct Target {
    pub key: Key,
    pub origin: Arc<Origin>,
    pub settings: Arc<Settings>,
}

impl Target {
    pub fn rules(&self, notes: &FetchState) -> Rules {
        let Settings { ranked, verify, tombstones, views, .. } = *self.settings;
        let archive = views.then(|| Address::new(self.key.public_url()).with("df-archive="));
        Rules {
            ranked,
            verify,
            tombstones,
            archive,
            filled: notes.status.filled.filter(|_| views),
            polling: self.polling(notes),
        }
    }

    pub fn polling(&self, notes: &FetchState) -> Option<Polling> {
        hints::polling(&self.key, &self.settings, &notes.headers)
    }
}
