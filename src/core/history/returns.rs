//! The items that scrolled off and came back, as an old post does when it fills the place of a deleted one.
//!
//! The log counts a return as a change. But a reader without deltas would take the post for a new one, so catch-up goes
//! by the change before.

use std::collections::HashSet;

use super::{Commit, Previous, Seq};
use crate::core::feed::ItemId;

const MAX_RETURNS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Return {
    /// The item's `ItemId::short`.
    pub id: u64,
    /// The last version that changed it before it scrolled off.
    pub changed: Seq,
}

/// Gives the new version's returns, the latest first. `commit` has its live items already.
pub(super) fn advance(commit: &Commit, previous: &Previous<'_>) -> Vec<Return> {
    // Readers may lack anything then.
    if commit.resend_from.is_some() {
        return Vec::new();
    }
    let returned: HashSet<ItemId> = commit.returned.iter().copied().collect();
    let scrolled_off = previous.former.iter().filter(|former| returned.contains(&former.id) && !former.withdrawn);
    let new = scrolled_off.take(MAX_RETURNS).map(|former| {
        let earlier = previous.returns.iter().find(|earlier| earlier.id == former.id.short());
        earlier.copied().unwrap_or(Return { id: former.id.short(), changed: former.change.changed })
    });
    let changed = commit.contents.live.iter().filter(|live| live.change.changed == commit.head.seq);
    let changed: HashSet<u64> = changed.map(|live| live.id.short()).collect();
    new.chain(previous.returns.iter().filter(|earlier| !changed.contains(&earlier.id)).copied())
        .take(MAX_RETURNS)
        .collect()
}
