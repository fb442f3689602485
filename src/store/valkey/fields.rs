//! The stored form of a feed: the fields of its hash, and the entries of its indexes.
//!
//! A row is a line of decimal numbers with commas between. The indexes share one sorted set, which is ordered as text.
//! Each entry begins with its index's letter, goes on with what that sorts by, and ends in what it points to.

use std::io;
use std::str::FromStr;

use crate::core::digest::Digest;
use crate::core::feed::ItemId;
use crate::core::history::{ChangePosition, ChangeRecord, ChangeSummary, DepartedRecord, Seq, Validator};
use crate::core::http::dictionary::Sha256;
use crate::core::http::tag::Tag;
use crate::core::time::Time;
use crate::store::backend::Rows;
use crate::store::encoding::malformed;
use crate::store::{BaseDocument, DepartedRow, Revision};

/// Writes a number as 16 digits that sort as the number does.
pub fn sortable(number: impl Into<i128>) -> String {
    format!("{:016}", (number.into() + (1 << 50)).clamp(0, 1 << 51))
}

/// Validators are indexed by version, and dates also by themselves.
pub fn validator_entries(validator: Validator, seq: Seq) -> Vec<String> {
    let by_version = format!("v{}{}", sortable(seq), write_validator(validator));
    match validator {
        Validator::Tag(_) => vec![by_version],
        Validator::Date(date) => vec![by_version, format!("d{}", sortable(date.0))],
    }
}

/// Items that have their text are indexed by id, order of changes, archive page, time of leaving, and withdrawal.
pub fn item_entries(item: &DepartedRow, as_withdrawn: bool) -> Vec<String> {
    let (DepartedRecord { id, change, .. }, order) = (item.former, sortable(item.order));
    let by_change = change_entry(ChangePosition { seq: item.owed_until, rank: change.rank, id });
    let (id, page, left_at) = (write_id(id), sortable(change.page), sortable(item.left_at.0));
    let mut entries = vec![format!("i{id}"), by_change, format!("p{page}{order}{id}"), format!("l{left_at}{id}")];
    entries.extend(as_withdrawn.then(|| format!("w{}{order}{id}", sortable(item.owed_until))));
    entries
}

pub fn change_entry(position: ChangePosition) -> String {
    format!("o{}{}{}", sortable(position.seq), sortable(position.rank), write_id(position.id))
}

/// Decodes the script's reply, which is pairs of a field's name and its value.
pub fn read_rows(fields: Vec<(String, Vec<u8>)>) -> io::Result<Rows> {
    let mut rows = Rows::default();
    for (name, value) in fields {
        let text = || str::from_utf8(&value).map_err(|_| malformed());
        match name.split_once(':').unwrap_or((&name, "")) {
            ("exists", _) => rows.exists = !value.is_empty(),
            ("head", _) => rows.head = text()?.to_owned(),
            ("notes", _) => rows.state = text()?.to_owned(),
            ("next_fetch", _) => rows.next_fetch = text()?.parse().ok().map(Time),
            ("varies", _) => rows.varies = Some(text()?.to_owned()),
            ("contents", _) => rows.contents = value,
            ("name", validator) => rows.validators.push((read_validator(validator)?, number(text()?)?)),
            ("revision", _) => rows.revisions.push(read_revision(text()?)?),
            ("item", id) => rows.items.push(read_departure(read_id(id)?, text()?)?),
            ("text", id) => rows.texts.extend([(read_id(id)?, value)]),
            ("documents", _) => rows.documents = text()?.lines().map(read_base).collect::<io::Result<_>>()?,
            ("patch", seq) => rows.patches.extend([(number::<Seq>(seq)?, value)]),
            ("size", field) => {
                rows.patch_sizes.insert(number(field.trim_start_matches("patch:"))?, number(text()?)?);
            }
            ("departures", _) => rows.last_order = number(text()?)?,
            ("digest", _) => rows.digest = text()?.to_owned(),
            _ => {}
        }
    }
    Ok(rows)
}

/// The columns of a line that have not been taken yet.
struct Columns<'a>(std::str::Split<'a, char>);

impl<'a> Columns<'a> {
    fn of(line: &'a str) -> Self {
        Self(line.split(','))
    }

    fn optional<T: FromStr>(&mut self) -> io::Result<Option<T>> {
        let column = self.0.next().ok_or_else(malformed)?;
        (!column.is_empty()).then(|| number(column)).transpose()
    }

    fn take<T: FromStr>(&mut self) -> io::Result<T> {
        self.optional()?.ok_or_else(malformed)
    }
}

fn number<T: FromStr>(text: &str) -> io::Result<T> {
    text.parse().map_err(|_| malformed())
}

pub fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn write_id(id: ItemId) -> String {
    format!("{:032x}", id.0.0)
}

fn read_id(text: &str) -> io::Result<ItemId> {
    u128::from_str_radix(text, 16).map(|id| ItemId(Digest(id))).map_err(|_| malformed())
}

pub fn validator_field(validator: Validator) -> String {
    format!("name:{}", write_validator(validator))
}

fn write_validator(validator: Validator) -> String {
    match validator {
        Validator::Tag(tag) => format!("t{}", tag.0),
        Validator::Date(date) => format!("d{}", date.0),
    }
}

fn read_validator(text: &str) -> io::Result<Validator> {
    match text.split_at_checked(1) {
        Some(("t", tag)) => number(tag).map(Tag).map(Validator::Tag),
        Some(("d", date)) => number(date).map(Time).map(Validator::Date),
        _ => Err(malformed()),
    }
}

pub fn write_departure(departure: &DepartedRow) -> String {
    let DepartedRow { former, owed_until, resent_from, left_seq, left_at: Time(left_at), size, order, .. } = *departure;
    let ChangeRecord { changed, changed_on: Time(changed_on), updates, rank, page } = former.change;
    let (withdrawn, resent_from) = (u8::from(former.withdrawn), or_empty(resent_from));
    format!(
        "{changed},{changed_on},{updates},{rank},{page},{withdrawn},{owed_until},{resent_from},{left_seq},{left_at},{size},{order}"
    )
}

fn read_departure(id: ItemId, line: &str) -> io::Result<DepartedRow> {
    let mut columns = Columns::of(line);
    let change = ChangeRecord {
        changed: columns.take()?,
        changed_on: Time(columns.take()?),
        updates: columns.take()?,
        rank: columns.take()?,
        page: columns.take()?,
    };
    Ok(DepartedRow {
        former: DepartedRecord { id, change, withdrawn: columns.take::<u8>()? == 1 },
        owed_until: columns.take()?,
        resent_from: columns.optional()?,
        left_seq: columns.take()?,
        left_at: Time(columns.take()?),
        size: columns.take()?,
        order: columns.take()?,
        packed: None,
    })
}

pub fn write_revision(revision: &Revision) -> String {
    let Revision { seq, date: Time(date), tag: Tag(tag), summary } = *revision;
    let ChangeSummary { items, arrived, edited, scrolled_off, withdrawn, gap, oldest } = summary;
    let (gap, oldest) = (u8::from(gap), or_empty(oldest.map(|time| time.0)));
    format!("{seq},{date},{tag},{items},{arrived},{edited},{scrolled_off},{withdrawn},{gap},{oldest}")
}

fn read_revision(line: &str) -> io::Result<Revision> {
    let mut columns = Columns::of(line);
    Ok(Revision {
        seq: columns.take()?,
        date: Time(columns.take()?),
        tag: Tag(columns.take()?),
        summary: ChangeSummary {
            items: columns.take()?,
            arrived: columns.take()?,
            edited: columns.take()?,
            scrolled_off: columns.take()?,
            withdrawn: columns.take()?,
            gap: columns.take::<u8>()? == 1,
            oldest: columns.optional()?.map(Time),
        },
    })
}

pub fn write_base(base: &BaseDocument) -> String {
    let sha256 = base.sha256.0.map(|byte| format!("{byte:02x}")).concat();
    format!("{},{},{sha256},{}", base.seq, base.tag.0, or_empty(base.replaced_at.map(|at| at.0)))
}

fn read_base(line: &str) -> io::Result<BaseDocument> {
    let mut columns = Columns::of(line);
    let (seq, tag, hex): (_, _, String) = (columns.take()?, Tag(columns.take()?), columns.take()?);
    let mut sha256 = Sha256([0; 32]);
    for (at, byte) in sha256.0.iter_mut().enumerate() {
        *byte = hex.get(2 * at..2 * at + 2).and_then(|pair| u8::from_str_radix(pair, 16).ok()).ok_or_else(malformed)?;
    }
    Ok(BaseDocument { seq, tag, sha256, replaced_at: columns.optional()?.map(Time) })
}
