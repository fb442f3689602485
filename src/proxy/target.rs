//! A feed, and where and how to get it.

use std::sync::Arc;

use super::sites::Origin;
use crate::config::Settings;
use crate::history::{Polling, Rules};
use crate::policy::hints;
use crate::policy::key::Key;
use crate::store::Notes;
use crate::view::Address;

#[derive(Clone)]
pub struct Target {
    pub key: Key,
    pub origin: Arc<Origin>,
    pub settings: Arc<Settings>,
}

impl Target {
    pub fn rules(&self, notes: &Notes) -> Rules {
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

    pub fn polling(&self, notes: &Notes) -> Option<Polling> {
        hints::polling(&self.key, &self.settings, &notes.headers)
    }
}
