//! The SQL for each `Write`.

use rusqlite::{Params, Result, params};

use super::read::{Feed, ITEM, item_key, kind_and_name};
use crate::core::history::{ChangeRecord, ChangeSummary, DepartedRecord};
use crate::store::backend::Write;
use crate::store::{DepartedRow, Revision};

impl Feed<'_> {
    pub fn write(&mut self, write: &Write) -> Result<()> {
        let feed = self.id;
        match write {
            Write::Clear => ["contents", "version_name", "revision", "departed", "document"]
                .iter()
                .try_for_each(|table| self.execute(&format!("DELETE FROM {table} WHERE feed = ?"), [feed])),
            Write::Remove => {
                self.write(&Write::Clear)?;
                self.execute("DELETE FROM varies WHERE key = ?", [self.key.unvaried().as_str()])?;
                self.execute("DELETE FROM feed WHERE id = ?", [feed])
            }
            Write::PutVersion { id, head, contents } => {
                let sql = "INSERT INTO feed (key, seq, head, date, site, notes) VALUES (?1, ?2, ?3, ?4, ?5, '')
                           ON CONFLICT (key) DO UPDATE SET seq = ?2, head = ?3, date = ?4 RETURNING id";
                let values =
                    (self.key.as_str(), id.seq.cast_signed(), head, id.date.0, self.key.site().0.cast_signed());
                self.id = self.sql.prepare_cached(sql)?.query_row(values, |row| row.get(0))?;
                self.execute("INSERT OR REPLACE INTO contents VALUES (?, ?)", (self.id, &contents[..]))
            }
            Write::PutState { state, next_fetch } => {
                let next_fetch = next_fetch.map(|time| time.0);
                self.execute("UPDATE feed SET notes = ?, next_fetch = ? WHERE id = ?", (state, next_fetch, feed))
            }
            Write::PutVaries(names) => {
                self.execute("INSERT OR REPLACE INTO varies VALUES (?, ?)", [self.key.unvaried().as_str(), names])
            }
            Write::AddValidator(validator, seq) => {
                let (kind, name) = kind_and_name(*validator);
                self.execute("INSERT INTO version_name VALUES (?, ?, ?, ?)", (feed, kind, name, seq.cast_signed()))
            }
            Write::DeleteValidator(validator, _) => {
                let (kind, name) = kind_and_name(*validator);
                self.execute("DELETE FROM version_name WHERE feed = ? AND kind = ? AND name = ?", (feed, kind, name))
            }
            Write::AddRevision(revision) => self.add_revision(revision),
            Write::DeleteRevision(seq) => {
                self.execute("DELETE FROM revision WHERE feed = ? AND seq = ?", (feed, seq.cast_signed()))
            }
            Write::AddItem(item) => self.add_item(item),
            Write::DeleteItem(item) => self.execute("DELETE FROM departed WHERE id = ?", [item.order.cast_signed()]),
            Write::UpdateItem { new, .. } => self.execute(
                "UPDATE departed SET owed_until = ?, resent_from = ? WHERE id = ?",
                (new.owed_until.cast_signed(), new.resent_from.map(u64::cast_signed), new.order.cast_signed()),
            ),
            Write::DropText(item) => self.execute(
                "UPDATE departed SET withdrawn = ?, size = ?, packed = NULL WHERE id = ?",
                (item.former.withdrawn, item.size.cast_signed(), item.order.cast_signed()),
            ),
            Write::PutDocument(base, patch) => {
                let (seq, tag, at) =
                    (base.seq.cast_signed(), base.tag.0.cast_signed(), base.replaced_at.map(|at| at.0));
                let sql = "INSERT OR REPLACE INTO document VALUES (?, ?, ?, ?, ?, ?)";
                self.execute(sql, (feed, seq, tag, base.sha256.0, at, patch))
            }
            Write::DeleteDocument(seq) => {
                self.execute("DELETE FROM document WHERE feed = ? AND seq = ?", (feed, seq.cast_signed()))
            }
        }
    }

    fn execute(&self, sql: &str, values: impl Params) -> Result<()> {
        self.sql.prepare_cached(sql)?.execute(values).map(drop)
    }

    fn add_revision(&self, revision: &Revision) -> Result<()> {
        let ChangeSummary { items, arrived, edited, scrolled_off, withdrawn, gap, oldest } = revision.summary;
        let [items, arrived, edited, scrolled_off, withdrawn] =
            [items, arrived, edited, scrolled_off, withdrawn].map(|count| count as i64);
        let (seq, date, tag) = (revision.seq.cast_signed(), revision.date.0, revision.tag.0.cast_signed());
        let oldest = oldest.map(|time| time.0);
        let values = params![self.id, seq, date, tag, items, arrived, edited, scrolled_off, withdrawn, gap, oldest];
        self.execute("INSERT INTO revision VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
    }

    fn add_item(&self, item: &DepartedRow) -> Result<()> {
        let DepartedRecord { id, change: ChangeRecord { changed, changed_on, updates, rank, page }, withdrawn } =
            item.former;
        let sql =
            format!("INSERT INTO departed (feed, {ITEM}, packed) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
        let values = params![
            self.id,
            item_key(id),
            changed.cast_signed(),
            changed_on.0,
            updates,
            rank,
            page,
            withdrawn,
            item.owed_until.cast_signed(),
            item.resent_from.map(u64::cast_signed),
            item.left_seq.cast_signed(),
            item.left_at.0,
            item.size.cast_signed(),
            item.packed
        ];
        self.execute(&sql, values)
    }
}
