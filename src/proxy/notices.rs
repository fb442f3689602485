//! Heeding what other processes have announced through the store.

use super::Proxy;
use crate::store::{Event, Notice};

impl Proxy {
    /// Called at the start, and then every second.
    pub(super) async fn heed_notices(&self) {
        let Ok(mut noticed) = self.noticed.try_lock() else { return };
        // A store that is down is reported by each fetch that it fails.
        let Ok(notices) = self.store.notices(noticed.unwrap_or(0)).await else { return };
        for Notice { stamp, event } in &notices {
            if let Event::Purged(site) = event {
                self.purges.heed(*site, *stamp);
            }
        }
        *noticed = notices.last().map(|notice| notice.stamp).or(*noticed).or(Some(0));
    }
}
