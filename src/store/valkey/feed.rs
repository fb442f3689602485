//! The script's steps for each `Read` and `Write`.

use std::collections::BTreeMap;

use redis::ToRedisArgs;

use super::fields::{self, item_entries, sortable, validator_entries, write_id};
use super::script::{Call, FORMAT, LOG, ORDER, VARIES, version_name};
use crate::core::history::Seq;
use crate::core::policy::key::Key;
use crate::store::backend::{Expect, ItemRange, Read, Rows, Transaction, Write};
use crate::store::{BaseDocument, DepartedRow};

impl Call {
    pub fn transaction(key: &Key, transaction: &Transaction) -> Self {
        let mut call = Self::feed(transaction.name, key, transaction.expect);
        if let Some((reads, rows)) = &transaction.unchanged {
            call.read_all(reads, true);
            call.push(("unchanged", &rows.digest));
        }
        let no_rows = Rows::default();
        call.write_all(key, &transaction.writes, transaction.unchanged.as_ref().map_or(&no_rows, |(_, rows)| rows));
        call.read_all(&transaction.reads, transaction.is_for_plan);
        if transaction.is_for_plan {
            call.push("digest");
        }
        if matches!(transaction.expect, Expect::Any) {
            call.push("exists");
        }
        call
    }

    fn read_all(&mut self, reads: &[Read], is_for_plan: bool) {
        if is_for_plan {
            self.push(("field", "departures"));
        }
        for read in reads {
            match *read {
                Read::Record => ["head", "notes", "next_fetch"].iter().for_each(|name| self.push(("field", name))),
                Read::Varies => self.push_on(VARIES, ("varies", VARIES)),
                Read::Contents => self.push(("field", "contents")),
                Read::Validator(validator) => self.push(("field", fields::validator_field(validator))),
                Read::ValidatorsUpTo(seq) => self.range("v", &format!("v{}~", sortable(seq)), usize::MAX),
                Read::FirstDateFrom(date) => self.range(&format!("d{}", sortable(i128::from(date.0) - 1)), "d~", 1),
                Read::DateOf(seq) => self.prefixed(&format!("v{}d", sortable(seq)), 1),
                Read::Revision(seq) => self.push(("field", format!("revision:{seq}"))),
                Read::Item(id) => self.push(("field", format!("item:{}", write_id(id)))),
                Read::Items(range, limit) => self.scan(range, limit),
                Read::Text(id) => self.push(("field", format!("text:{}", write_id(id)))),
                Read::Documents => self.push(("field", "documents")),
                Read::Patch(seq) => self.push(("field", format!("patch:{seq}"))),
                Read::PatchSize(seq) => self.push(("size", format!("patch:{seq}"))),
                Read::Everything => self.push("all_fields"),
            }
        }
    }

    fn scan(&mut self, range: ItemRange, limit: usize) {
        match range {
            ItemRange::All => self.prefixed("i", limit),
            ItemRange::After(position) => self.range(&fields::change_entry(position), "o~", limit),
            ItemRange::Withdrawn => self.push(("range", "(w~", "(w", "BYLEX", "REV", "LIMIT", 0, count(limit))),
            ItemRange::Page(page) => self.prefixed(&format!("p{}", sortable(page)), limit),
            ItemRange::BeforePage(page) => self.range("p", &format!("p{}", sortable(page)), limit),
            ItemRange::ShortId(short) => self.prefixed(&format!("i{short:016x}"), limit),
            ItemRange::LeftBefore(time) => self.range("l", &format!("l{}", sortable(time.0)), limit),
        }
    }

    /// Reads the fields of the index entries between two others, both left out.
    fn range(&mut self, low: &str, high: &str, limit: usize) {
        self.push(("range", format!("({low}"), format!("({high}"), "BYLEX", "LIMIT", 0, count(limit)));
    }

    fn prefixed(&mut self, prefix: &str, limit: usize) {
        self.range(prefix, &format!("{prefix}~"), limit);
    }

    /// `rows` are those that the writes were planned on. A full server refuses a script's first write only, and never a
    /// deletion, so a new version begins with a write that it refuses.
    fn write_all(&mut self, key: &Key, writes: &[Write], rows: &Rows) {
        let has_version = writes.iter().any(|write| matches!(write, Write::PutVersion { .. }));
        if has_version {
            self.put(("format", FORMAT));
        }
        let mut documents: BTreeMap<Seq, BaseDocument> = rows.documents.iter().map(|base| (base.seq, *base)).collect();
        let mut order = rows.last_order;
        for write in writes {
            match write {
                Write::Clear => self.unlink(&[LOG, ORDER]),
                Write::Remove => self.unlink(&[LOG, ORDER, VARIES]),
                Write::PutVersion { id, head, contents } => {
                    self.put(("format", FORMAT, "seq", id.seq, "at", version_name(*id), "key", key.as_str()));
                    self.put(("head", head, "contents", &contents[..]));
                }
                Write::PutState { state, next_fetch } => {
                    self.put(("notes", state, "next_fetch", fields::or_empty(next_fetch.map(|time| time.0))));
                }
                Write::PutVaries(names) => self.push_on(VARIES, ("write", "SET", VARIES, names)),
                Write::AddValidator(validator, seq) => {
                    self.put((fields::validator_field(*validator), seq));
                    self.add_entries(validator_entries(*validator, *seq));
                }
                Write::DeleteValidator(validator, seq) => {
                    self.delete(fields::validator_field(*validator));
                    self.push(("write", "ZREM", ORDER, validator_entries(*validator, *seq)));
                }
                Write::AddRevision(new) => self.put((format!("revision:{}", new.seq), fields::write_revision(new))),
                Write::DeleteRevision(seq) => self.delete(format!("revision:{seq}")),
                Write::AddItem(item) => {
                    order += 1;
                    let row = DepartedRow { order, packed: None, ..*item };
                    self.put_item(&row);
                    if let Some(packed) = &item.packed {
                        self.put((format!("text:{}", write_id(item.former.id)), packed));
                        self.add_entries(item_entries(&row, row.former.withdrawn));
                    }
                }
                Write::DeleteItem(item) => {
                    self.delete_text(item);
                    self.delete(format!("item:{}", write_id(item.former.id)));
                }
                Write::UpdateItem { old, new } => {
                    self.push(("write", "ZREM", ORDER, item_entries(old, true)));
                    self.put_item(new);
                    self.add_entries(item_entries(new, new.former.withdrawn));
                }
                Write::DropText(item) => {
                    self.delete_text(item);
                    self.put_item(item);
                }
                Write::PutDocument(base, patch) => {
                    documents.insert(base.seq, *base);
                    patch.iter().for_each(|patch| self.put((format!("patch:{}", base.seq), patch)));
                }
                Write::DeleteDocument(seq) => {
                    documents.remove(seq);
                    self.delete(format!("patch:{seq}"));
                }
            }
        }
        if order != rows.last_order {
            self.put(("departures", order));
        }
        if has_version || !documents.values().eq(&rows.documents) {
            self.put(("documents", documents.values().map(fields::write_base).collect::<Vec<_>>().join("\n")));
        }
    }

    fn put(&mut self, fields_and_values: impl ToRedisArgs) {
        self.push(("write", "HSET", LOG, fields_and_values));
    }

    fn delete(&mut self, field: String) {
        self.push(("write", "HDEL", LOG, field));
    }

    pub fn unlink(&mut self, keys: &[u32]) {
        keys.iter().for_each(|key| self.push_on(*key, ("write", "UNLINK", key)));
    }

    fn add_entries(&mut self, entries: Vec<String>) {
        self.push(("write", "ZADD", ORDER, entries.into_iter().map(|entry| (0, entry)).collect::<Vec<_>>()));
    }

    fn put_item(&mut self, item: &DepartedRow) {
        self.put((format!("item:{}", write_id(item.former.id)), fields::write_departure(item)));
    }

    fn delete_text(&mut self, item: &DepartedRow) {
        self.push(("write", "ZREM", ORDER, item_entries(item, true)));
        self.delete(format!("text:{}", write_id(item.former.id)));
    }
}

/// To Valkey, a count of -1 means no limit.
fn count(limit: usize) -> i64 {
    i64::try_from(limit).unwrap_or(-1)
}
