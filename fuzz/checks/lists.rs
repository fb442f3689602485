//! Reading and merging OPML lists.

use std::collections::HashSet;

use super::opml::{Diff, List, MergeBase, looks_like, merge, write};

/// Returns whether the input was a list.
pub fn lists(input: &[u8]) -> bool {
    let Ok(list) = List::read(input, None) else { return false };
    assert!(looks_like(input));
    assert!(Diff::between(&list.subscriptions, &list.subscriptions).is_empty());

    let Ok(copy) = merge(write("", &[]).as_bytes(), list.clone(), MergeBase::default(), &HashSet::new()) else {
        return true;
    };
    let is_sound = |text| roxmltree::Document::parse(text).is_ok();
    assert!(str::from_utf8(&copy.file).is_ok_and(is_sound), "what we write is not XML");
    if let Ok(itself) = merge(input, list, MergeBase::default(), &HashSet::new()) {
        assert_eq!(itself.file, input, "a list changes a copy of itself");
    }
    true
}
