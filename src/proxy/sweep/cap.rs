//! Making room in a store that has reached `max_size`.

use std::time::Duration;

use crate::core::policy::key::Key;
use crate::core::policy::status::FetchStatus;
use crate::core::time::{DAY, HOUR, Time};
use crate::proxy::Proxy;
use crate::store::{StoreError, Stored};

const CHECK_EVERY: Duration = Duration::from_secs(10);
/// The size is looked at after each batch.
const BATCH: usize = 100;
const BATCHES_PER_TURN: usize = 20;
/// Each is a walk over all feeds, which drops the text that left them more than this many hours ago. One more walk
/// drops the feeds that are no longer followed.
const AGES: [u32; 12] = [365 * 24, 180 * 24, 90 * 24, 60 * 24, 30 * 24, 14 * 24, 7 * 24, 3 * 24, 24, 6, 1, 0];

#[derive(Default)]
pub struct Cap {
    /// When the size was last looked at, and for how long that will do.
    checked: (Time, Duration),
    /// While room is being made: which of `AGES`, and where its walk goes on.
    walk: Option<(usize, Option<String>)>,
}

impl Proxy {
    pub(super) async fn hold_to_cap(&self, cap: &mut Cap, now: Time) -> Result<(), StoreError> {
        let max_size = self.config().store.max_size;
        if cap.walk.is_none() {
            if now.is_within(cap.checked.1, cap.checked.0) {
                return Ok(());
            }
            cap.checked = (now, CHECK_EVERY);
            let bytes = self.usage().await?.bytes;
            if bytes < max_size {
                return Ok(());
            }
            tracing::error!(bytes, max_size, "the store has reached `max_size`; its oldest history is being dropped");
            cap.walk = Some((0, None));
        }
        for _ in 0..BATCHES_PER_TURN {
            let Some((stage, from)) = cap.walk.clone() else { break };
            let age = AGES.get(stage).map(|hours| *hours * HOUR);
            let batch = self.store.keys(None, from, BATCH).await?;
            let is_last = age.is_none() && batch.next.is_none();
            cap.walk = (!is_last).then(|| (stage + usize::from(batch.next.is_none()), batch.next));
            for key in &batch.keys {
                self.shed(key, age, now).await?;
            }
            let bytes = self.usage().await?.bytes;
            // With a tenth to spare, so that this doesn't start again at once.
            if bytes <= max_size - max_size / 10 || (is_last && bytes < max_size) {
                let days = age.unwrap_or_default().as_secs() / DAY.as_secs();
                tracing::warn!(
                    bytes,
                    "the store is below `max_size` again; catch-up may now reach back only {days} days"
                );
                cap.walk = None;
            } else if is_last {
                tracing::error!(bytes, max_size, "the feeds in use alone exceed `max_size`, and they stay; raise it");
                cap.checked = (now, HOUR);
            }
        }
        self.give_room_back().await
    }

    async fn shed(&self, key: &Key, age: Option<Duration>, now: Time) -> Result<(), StoreError> {
        let Stored::Feed(record) = self.store.load(key).await? else { return Ok(()) };
        if let Some(age) = age {
            return self.expire(key, &record, now - age).await;
        }
        let last_read = self.last_read(key, &record) + self.target_of(key.clone()).settings.refresh.unwrap_or_default();
        if !(FetchStatus { last_read, ..record.notes.status }).is_followed(now) {
            self.remove_feed(key).await?;
        }
        Ok(())
    }
}
