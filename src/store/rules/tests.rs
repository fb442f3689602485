use super::*;
use crate::core::digest::Digest;
use crate::core::history::{ChangeRecord, ChangeSummary, DepartedRecord};
use crate::core::http::dictionary::Sha256;
use crate::core::http::tag::Tag;
use crate::store::{DepartedFilter, DepartedQuery};

/// Item `n` has 10 bytes, came with version `n`, and left with the next.
fn item(n: u64) -> DepartedRow {
    let change = ChangeRecord { changed: n, changed_on: Time(0), updates: 0, rank: 1, page: 0 };
    let former = DepartedRecord { id: ItemId(Digest(n.into())), change, withdrawn: false };
    let (left_seq, left_at) = (n + 1, Time(n.cast_signed()));
    DepartedRow { former, owed_until: n, resent_from: None, left_seq, left_at, size: 10, order: n, packed: None }
}

fn base(seq: Seq, replaced_at: Option<i64>) -> BaseDocument {
    BaseDocument { seq, tag: Tag(seq), sha256: Sha256([0; 32]), replaced_at: replaced_at.map(Time) }
}

/// Version 60 has a patch of 4 bytes.
fn append(max_patches: usize, max_bytes: usize) -> Append {
    let chain =
        PatchChain { sha256: Sha256([0; 32]), patch: Some(vec![0; 4]), max_patches, max_bytes, max_versions: 5 };
    let revision = Revision { seq: 60, date: Time(60), tag: Tag(60), summary: ChangeSummary::default() };
    let (record, departed, returned, retractions) = Default::default();
    Append { record, clears: false, revision, at: Time(60), departed, returned, retractions, resend_from: None, chain }
}

#[test]
fn a_validator_names_its_earliest_version_until_that_is_forgotten() {
    let ([tag, date], mut writes) = (append(0, 0).validators(), Vec::new());
    append(0, 0).index_version(&Rows { validators: vec![(tag, 55), (date, 56)], ..Rows::default() }, &mut writes);
    assert_eq!(writes[..3], [Write::DeleteValidator(tag, 55), Write::AddValidator(tag, 60), Write::DeleteRevision(10)]);
}

#[test]
fn the_chain_is_cut_by_number_and_by_size_but_keeps_its_latest_patch() {
    let documents = vec![base(57, Some(1)), base(58, Some(2)), base(59, None)];
    let rows = Rows { documents, patch_sizes: [(57, 4), (58, 4)].into(), ..Rows::default() };
    for (max_patches, max_bytes, deleted) in [(3, 12, 0), (2, 12, 1), (3, 11, 1), (3, 1, 2), (0, 12, 3)] {
        let writes = append(max_patches, max_bytes).writes(&rows);
        let is_deleted = |seq| writes.contains(&Write::DeleteDocument(seq));
        assert_eq!([57, 58, 59].map(is_deleted), [0, 1, 2].map(|position| position < deleted));
    }
}

#[test]
fn a_returned_item_is_deleted_and_a_resend_covers_what_has_left_since() {
    let (mut append, mut writes) = (append(0, 0), Vec::new());
    (append.returned, append.resend_from) = (vec![item(9).former.id], Some(8));
    append.move_items(&Rows { items: vec![item(6), item(7), item(9)], ..Rows::default() }, &mut writes);
    let new = DepartedRow { owed_until: 60, resent_from: Some(8), ..item(7) };
    assert_eq!(writes, [Write::UpdateItem { old: item(7), new }, Write::DeleteItem(item(9))]);
}

#[test]
fn a_retraction_drops_only_the_inferred_tombstones_of_its_version_and_ranks() {
    let withdrawn = |n, changed, rank| {
        let mut item = item(n);
        (item.former.withdrawn, item.former.change.changed, item.former.change.rank) = (true, changed, rank);
        item
    };
    let (mut append, mut writes) = (append(0, 0), Vec::new());
    append.retractions = vec![Retraction { version: 7, ranks: 0..=4, except: [item(5).former.id].into() }];
    let items =
        vec![withdrawn(1, 7, 1), withdrawn(2, 7, 3), withdrawn(3, 7, 5), withdrawn(4, 8, 3), withdrawn(5, 7, 2)];
    append.move_items(&Rows { items, ..Rows::default() }, &mut writes);
    let mut expected = withdrawn(2, 7, 3);
    expected.former.withdrawn = false;
    assert_eq!(writes, [Write::DropText(expected)]);
}

#[test]
fn a_fill_adds_only_unknown_items_oldest_first() {
    let writes = Change::Fill([3, 2, 1].map(item).into()).writes(&Rows { items: vec![item(2)], ..Rows::default() });
    assert_eq!(writes, [1, 3].map(item).map(Write::AddItem));
}

#[test]
fn expiry_leaves_no_gap_in_the_chain_and_an_erasure_leaves_only_the_current_document() {
    let documents = vec![base(1, Some(9)), base(2, Some(3)), base(3, Some(9)), base(4, None)];
    let mut rows = Rows { documents, ..Rows::default() };
    assert_eq!(Change::Expire(Time(5)).writes(&rows), [1, 2].map(Write::DeleteDocument));
    assert_eq!(Change::Erase(item(1).former.id).writes(&rows), []);
    rows.items.push(item(1));
    let writes = Change::Erase(item(1).former.id).writes(&rows);
    assert!(matches!(&writes[0], Write::DropText(item) if item.former.withdrawn && item.size == 0));
    assert_eq!(writes[1..], [1, 2, 3].map(Write::DeleteDocument));
}

#[test]
fn a_reader_is_owed_changed_and_resent_items_and_the_size_limit_cuts_the_oldest() {
    let filter = DepartedFilter { left_since: Time(1), scrolled_off: true, withdrawn: true };
    let resent = |n, from| DepartedRow { owed_until: 9, resent_from: Some(from), ..item(n) };
    let items = vec![resent(0, 1), resent(1, 2), resent(2, 4), item(4), item(5), item(10)];
    assert_eq!(select::owed_versions(&items, filter, 3, 9), [4, 5, 9, 10]);
    let query = DepartedQuery::Owed { base: 3, up_to: 9, max_bytes: 25 };
    assert_eq!(select::select(items, filter, query), (vec![item(5), item(4)], 1));
}
