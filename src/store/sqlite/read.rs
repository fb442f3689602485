//! The SQL for each `Read`.

use rusqlite::{Connection, OptionalExtension, Params, Result, Row, ToSql, params};

use crate::core::digest::Digest;
use crate::core::feed::ItemId;
use crate::core::history::{ChangeRecord, ChangeSummary, DepartedRecord, Seq, Validator, VersionId};
use crate::core::http::dictionary::Sha256;
use crate::core::http::tag::Tag;
use crate::core::policy::key::Key;
use crate::core::time::Time;
use crate::store::backend::{ItemRange, Read, Rows};
use crate::store::{BaseDocument, DepartedRow, Revision};

pub const ITEM: &str =
    "item, changed, changed_on, updates, rank, page, withdrawn, owed_until, resent_from, left_seq, left_at, size";

/// One feed's rows, inside a transaction.
pub struct Feed<'a> {
    pub sql: &'a Connection,
    pub key: &'a Key,
    /// The id of its row. If there is none, this is bound as NULL, which matches nothing.
    pub id: Option<i64>,
}

/// The id is big-endian, so that the blobs sort as the ids do.
pub fn item_key(id: ItemId) -> [u8; 16] {
    id.0.0.to_be_bytes()
}

pub fn kind_and_name(validator: Validator) -> (i64, i64) {
    match validator {
        Validator::Tag(tag) => (0, tag.0.cast_signed()),
        Validator::Date(date) => (1, date.0),
    }
}

impl<'a> Feed<'a> {
    /// Finds a feed's row, and its current version.
    pub fn find(sql: &'a Connection, key: &'a Key) -> Result<(Self, Option<VersionId>)> {
        let mut query = sql.prepare_cached("SELECT id, seq, date FROM feed WHERE key = ?")?;
        let read = |row: &Row<'_>| Ok((row.get(0)?, VersionId { seq: unsigned(row, 1)?, date: Time(row.get(2)?) }));
        let (id, version) = query.query_row([key.as_str()], read).optional()?.unzip();
        Ok((Self { sql, key, id }, version))
    }

    pub fn read(&self, reads: &[Read]) -> Result<Rows> {
        let mut rows = Rows::default();
        reads.iter().try_for_each(|read| self.read_into(&mut rows, read))?;
        Ok(rows)
    }

    fn read_into(&self, rows: &mut Rows, read: &Read) -> Result<()> {
        let feed = self.id;
        match *read {
            Read::Record => {
                let sql = "SELECT head, notes, next_fetch FROM feed WHERE id = ?";
                let found = self.query(sql, [feed], |row| Ok((row.get(0)?, row.get(1)?, time(row, 2)?)))?.pop();
                (rows.head, rows.state, rows.next_fetch) = found.unwrap_or_default();
            }
            Read::Varies => {
                let sql = "SELECT names FROM varies WHERE key = ?";
                rows.varies = self.query(sql, [self.key.unvaried().as_str()], |row| row.get(0))?.pop();
            }
            Read::Contents => {
                let sql = "SELECT packed FROM contents WHERE feed = ?";
                rows.contents = self.query(sql, [feed], |row| row.get(0))?.pop().unwrap_or_default();
            }
            Read::Validator(validator) => {
                let (kind, name) = kind_and_name(validator);
                self.validators(rows, "kind = ? AND name = ?", params![feed, kind, name])?;
            }
            Read::ValidatorsUpTo(seq) => self.validators(rows, "seq <= ?", params![feed, seq.cast_signed()])?,
            Read::FirstDateFrom(date) => {
                self.validators(rows, "kind = 1 AND name >= ? ORDER BY name LIMIT 1", params![feed, date.0])?;
            }
            Read::DateOf(seq) => {
                self.validators(rows, "kind = 1 AND seq = ? LIMIT 1", params![feed, seq.cast_signed()])?
            }
            Read::Revision(seq) => {
                let sql = "SELECT * FROM revision WHERE feed = ? AND seq = ?";
                rows.revisions.extend(self.query(sql, params![feed, seq.cast_signed()], revision)?);
            }
            Read::Item(id) => {
                rows.items.extend(self.items("WHERE feed = ? AND item = ?", params![feed, item_key(id)])?)
            }
            Read::Items(range, limit) => rows.items.extend(self.scan(range, limit)?),
            Read::Text(id) => {
                let sql = "SELECT packed FROM departed WHERE feed = ? AND item = ? AND packed IS NOT NULL";
                rows.texts.extend(self.query(sql, params![feed, item_key(id)], |row| Ok((id, row.get(0)?)))?);
            }
            Read::Documents => {
                let sql = "SELECT seq, tag, sha256, replaced_at FROM document WHERE feed = ? ORDER BY seq";
                rows.documents = self.query(sql, [feed], base)?;
            }
            Read::Patch(seq) => {
                let sql = "SELECT patch FROM document WHERE feed = ? AND seq = ? AND patch IS NOT NULL";
                rows.patches.extend(self.query(sql, params![feed, seq.cast_signed()], |row| Ok((seq, row.get(0)?)))?);
            }
            Read::PatchSize(seq) => {
                let sql = "SELECT ifnull(length(patch), 0) FROM document WHERE feed = ? AND seq = ?";
                let size = |row: &Row<'_>| Ok((seq, unsigned(row, 0)? as usize));
                rows.patch_sizes.extend(self.query(sql, params![feed, seq.cast_signed()], size)?);
            }
            Read::Everything => {
                rows.revisions = self.query("SELECT * FROM revision WHERE feed = ?", [feed], revision)?;
                rows.items = self.items("WHERE feed = ?", [feed])?;
                self.read_into(rows, &Read::Documents)?;
                let mut rest = vec![Read::Record, Read::Contents, Read::ValidatorsUpTo(Seq::MAX >> 1)];
                rest.extend(rows.items.iter().map(|item| Read::Text(item.former.id)));
                rest.extend(rows.documents.iter().map(|document| Read::Patch(document.seq)));
                rest.iter().try_for_each(|read| self.read_into(rows, read))?;
            }
        }
        Ok(())
    }

    fn query<T>(&self, sql: &str, values: impl Params, read: impl FnMut(&Row<'_>) -> Result<T>) -> Result<Vec<T>> {
        self.sql.prepare_cached(sql)?.query_map(values, read)?.collect()
    }

    fn validators(&self, rows: &mut Rows, condition: &str, values: impl Params) -> Result<()> {
        let sql = format!("SELECT kind, name, seq FROM version_name WHERE feed = ? AND {condition}");
        rows.validators.extend(self.query(&sql, values, |row| {
            let (is_date, seq) = (row.get(0)?, unsigned(row, 2)?);
            Ok((if is_date { Validator::Date(Time(row.get(1)?)) } else { Validator::Tag(Tag(unsigned(row, 1)?)) }, seq))
        })?);
        Ok(())
    }

    fn items(&self, clauses: &str, values: impl Params) -> Result<Vec<DepartedRow>> {
        self.query(&format!("SELECT {ITEM}, id FROM departed {clauses}"), values, departure)
    }

    /// Each range names its index, so that its cost cannot come to depend on how many items the feed has.
    fn scan(&self, range: ItemRange, limit: usize) -> Result<Vec<DepartedRow>> {
        let limit = i64::try_from(limit).unwrap_or(i64::MAX);
        let scan = |index: &str, condition: &str, own: &[&dyn ToSql]| {
            // The cast keeps SQLite from preparing the statement again whenever the limit is bound.
            let clauses = format!(
                "INDEXED BY departed_{index} WHERE feed = ? AND packed IS NOT NULL {condition} LIMIT CAST(? AS INTEGER)"
            );
            self.items(&clauses, [params![self.id], own, params![limit]].concat().as_slice())
        };
        match range {
            ItemRange::All => scan("owed", "", &[]),
            ItemRange::After(position) => {
                let condition = "AND (owed_until, rank, item) > (?, ?, ?) ORDER BY owed_until, rank, item";
                scan("owed", condition, params![position.seq.cast_signed(), position.rank, item_key(position.id)])
            }
            ItemRange::Withdrawn => scan("withdrawn", "AND withdrawn ORDER BY owed_until DESC", &[]),
            ItemRange::Page(page) => scan("page", "AND page = ?", params![page]),
            ItemRange::BeforePage(page) => scan("page", "AND page < ?", params![page]),
            ItemRange::ShortId(short) => {
                let [first, last] = [0, u64::MAX].map(|low| (u128::from(short) << 64 | u128::from(low)).to_be_bytes());
                scan("item", "AND item BETWEEN ? AND ?", params![first, last])
            }
            ItemRange::LeftBefore(time) => scan("left", "AND left_at < ?", params![time.0]),
        }
    }
}

fn unsigned(row: &Row<'_>, column: usize) -> Result<u64> {
    row.get(column).map(i64::cast_unsigned)
}

fn time(row: &Row<'_>, column: usize) -> Result<Option<Time>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(Time))
}

fn departure(row: &Row<'_>) -> Result<DepartedRow> {
    let (id, changed) = (ItemId(Digest(u128::from_be_bytes(row.get(0)?))), unsigned(row, 1)?);
    let change = ChangeRecord {
        changed,
        changed_on: Time(row.get(2)?),
        updates: row.get(3)?,
        rank: row.get(4)?,
        page: row.get(5)?,
    };
    Ok(DepartedRow {
        former: DepartedRecord { id, change, withdrawn: row.get(6)? },
        owed_until: unsigned(row, 7)?,
        resent_from: row.get::<_, Option<i64>>(8)?.map(i64::cast_unsigned),
        left_seq: unsigned(row, 9)?,
        left_at: Time(row.get(10)?),
        size: unsigned(row, 11)?,
        order: unsigned(row, 12)?,
        packed: None,
    })
}

fn revision(row: &Row<'_>) -> Result<Revision> {
    let count = |column| row.get(column).map(|count: i64| count as usize);
    let summary = ChangeSummary {
        items: count("items")?,
        arrived: count("arrived")?,
        edited: count("edited")?,
        scrolled_off: count("scrolled_off")?,
        withdrawn: count("withdrawn")?,
        gap: row.get("gap")?,
        oldest: row.get::<_, Option<i64>>("oldest")?.map(Time),
    };
    Ok(Revision { seq: unsigned(row, 1)?, date: Time(row.get(2)?), tag: Tag(unsigned(row, 3)?), summary })
}

fn base(row: &Row<'_>) -> Result<BaseDocument> {
    let (seq, tag) = (unsigned(row, 0)?, Tag(unsigned(row, 1)?));
    Ok(BaseDocument { seq, tag, sha256: Sha256(row.get(2)?), replaced_at: time(row, 3)? })
}
