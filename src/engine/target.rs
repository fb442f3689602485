//! A feed's cache key, with the origin and the settings that apply to it.

use std::sync::Arc;

use super::origin::Origin;
use crate::config::Settings;
use crate::core::history::{Polling, Rules, WindowSize};
use crate::core::http::caching;
use crate::core::policy::hints;
use crate::core::policy::key::Key;
use crate::core::policy::settings::DEFAULT_VERIFY;
use crate::core::time::Time;
use crate::core::view::FeedUrl;
use crate::store::{FetchState, StateUpdate};

#[derive(Clone)]
pub struct Target {
    pub key: Key,
    pub origin: Arc<Origin>,
    pub settings: Arc<Settings>,
}

impl Target {
    pub(super) fn rules(&self, state: &FetchState) -> Rules {
        let Settings { ranked, verify, tombstones, views, window, window_items, .. } = *self.settings;
        let archive = views.then(|| FeedUrl::new(self.key.public_url()).with("df-archive="));
        let filled = state.status.filled.filter(|_| views);
        let window = window.filter(|_| !caching::has(&state.headers, "no-transform"));
        Rules {
            ranked,
            verify: verify.unwrap_or(DEFAULT_VERIFY),
            tombstones,
            archive,
            filled,
            polling: self.polling(state),
            window: window.map(|span| WindowSize { span, items: window_items }),
        }
    }

    pub fn polling(&self, state: &FetchState) -> Option<Polling> {
        hints::polling(&self.key, &self.settings, &state.headers)
    }

    /// The write that saves `state`, schedules the next background fetch, and expires old text.
    pub fn state_update(&self, state: FetchState, now: Time) -> StateUpdate {
        let next_fetch = state.status.next_fetch(&self.settings);
        StateUpdate { state, next_fetch, expire_before: now - self.settings.retention }
    }
}
