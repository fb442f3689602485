//! The one view of an OPML list.

use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE, LINK};
use http::{HeaderMap, HeaderValue};

use super::Proxy;
use super::kept::Feed;
use super::views::{Rendered, Rendering};
use crate::config::Settings;
use crate::core::digest::Digest;
use crate::core::history::LogHead;
use crate::core::time::Time;
use crate::core::view::{self, Absent, Address, CHANGES_TYPE};

impl Proxy {
    pub(super) async fn render_changes(&self, feed: &Feed, head: LogHead, settings: &Settings) -> Rendering {
        let contents = self.store.contents(&feed.key, head.version_id()).await?;
        let (address, retention, now) = (Address::new(feed.key.public_url()), settings.retention, self.clock.now());
        let render = move || {
            let mut journal = contents.journal?;
            journal.events.retain(|event| event.when >= now - retention);
            let bytes = view::changes(&journal, &address, head.born);
            let rendered = Rendered {
                body: Digest::of(&bytes),
                links: Vec::new(),
                notice: None,
                expires: journal.events.last().map_or(Time(i64::MAX), |oldest| oldest.when + retention),
                date: Some(journal.changed),
            };
            Some((rendered.into(), bytes.into()))
        };
        Ok(self.workers.urgently(render).await.flatten().ok_or(Absent::Unread))
    }
}

/// Turns the list's headers into those of a feed.
pub(super) fn relabel(headers: &mut HeaderMap) {
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(CHANGES_TYPE));
    headers.remove(CONTENT_DISPOSITION);
    headers.remove(LINK);
}
