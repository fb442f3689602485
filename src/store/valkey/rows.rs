//! Values as the scripts take and give them: lines of decimal numbers with commas between.

use std::fmt::Write;
use std::io;
use std::str::FromStr;

use crate::core::digest::Digest;
use crate::core::feed::ItemId;
use crate::core::history::{ChangeSummary, Departed, Former, Trail, Validator};
use crate::core::http::dictionary::Sha256;
use crate::core::http::tag::Tag;
use crate::core::time::Time;
use crate::store::encoding::{self, malformed};
use crate::store::{Base, DepartedItems, Departure, Revision};

/// An item's id, its line, and its text.
pub type Row = (String, String, Option<Vec<u8>>);

struct Fields<'a>(std::str::Split<'a, char>);

impl<'a> Fields<'a> {
    fn of(line: &'a str) -> Self {
        Self(line.split(','))
    }

    fn optional<T: FromStr>(&mut self) -> io::Result<Option<T>> {
        let field = self.0.next().ok_or_else(malformed)?;
        (!field.is_empty()).then(|| number(field)).transpose()
    }

    fn take<T: FromStr>(&mut self) -> io::Result<T> {
        self.optional()?.ok_or_else(malformed)
    }
}

pub fn number<T: FromStr>(text: &str) -> io::Result<T> {
    text.parse().map_err(|_| malformed())
}

fn or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

pub fn write_id(id: ItemId) -> String {
    format!("{:032x}", id.0.0)
}

pub fn write_sha256(hash: Sha256) -> String {
    hash.0.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

fn read_sha256(text: &str) -> Option<Sha256> {
    let bytes = (0..32).map(|at| u8::from_str_radix(text.get(2 * at..2 * at + 2)?, 16).ok());
    bytes.collect::<Option<Vec<u8>>>()?.try_into().ok().map(Sha256)
}

pub fn write_name(named: Validator) -> String {
    match named {
        Validator::Tag(tag) => format!("t{}", tag.0),
        Validator::Date(date) => format!("d{}", date.0),
    }
}

pub fn read_name(text: &str) -> io::Result<Validator> {
    match text.split_at_checked(1) {
        Some(("t", tag)) => number(tag).map(Tag).map(Validator::Tag),
        Some(("d", date)) => number(date).map(Time).map(Validator::Date),
        _ => Err(malformed()),
    }
}

pub fn write_departure(departure: &Departure) -> String {
    let Departure { former, owed_until, resent_from, left_seq, left_at: Time(left_at), size, .. } = *departure;
    let Trail { changed, changed_on: Time(changed_on), updates, rank, page } = former.trail;
    let (withdrawn, resent_from) = (u8::from(former.withdrawn), or_empty(resent_from));
    format!(
        "{changed},{changed_on},{updates},{rank},{page},{withdrawn},{owed_until},{resent_from},{left_seq},{left_at},{size}"
    )
}

/// With its place in the order of leaving, which the script adds.
pub fn read_departure((id, line, packed): Row) -> io::Result<(u64, Departure)> {
    let id = ItemId(Digest(u128::from_str_radix(&id, 16).map_err(|_| malformed())?));
    let mut fields = Fields::of(&line);
    let trail = Trail {
        changed: fields.take()?,
        changed_on: Time(fields.take()?),
        updates: fields.take()?,
        rank: fields.take()?,
        page: fields.take()?,
    };
    let departure = Departure {
        former: Former { id, trail, withdrawn: fields.take::<u8>()? == 1 },
        owed_until: fields.take()?,
        resent_from: fields.optional()?,
        left_seq: fields.take()?,
        left_at: Time(fields.take()?),
        size: fields.take()?,
        packed,
    };
    Ok((fields.take()?, departure))
}

pub fn read_selection((rows, left_out): (Vec<Row>, usize)) -> io::Result<DepartedItems> {
    let mut selection = DepartedItems { left_out, ..DepartedItems::default() };
    for row in rows {
        let Departure { former, owed_until, left_at, packed, .. } = read_departure(row)?.1;
        let removal = encoding::read_fate(&packed.ok_or_else(malformed)?, former.withdrawn)?;
        selection.earliest = Some(selection.earliest.map_or(left_at, |earliest| earliest.min(left_at)));
        selection.departed.push(Departed { id: former.id, trail: former.trail, owed_until, removal });
    }
    Ok(selection)
}

pub fn write_revision(revision: &Revision) -> String {
    let Revision { seq, date: Time(date), tag: Tag(tag), summary } = *revision;
    let ChangeSummary { items, arrived, edited, scrolled_off, withdrawn, gap, oldest } = summary;
    let (gap, oldest) = (u8::from(gap), or_empty(oldest.map(|time| time.0)));
    format!("{seq},{date},{tag},{items},{arrived},{edited},{scrolled_off},{withdrawn},{gap},{oldest}")
}

pub fn read_revision(line: &str) -> io::Result<Revision> {
    let mut fields = Fields::of(line);
    Ok(Revision {
        seq: fields.take()?,
        date: Time(fields.take()?),
        tag: Tag(fields.take()?),
        summary: ChangeSummary {
            items: fields.take()?,
            arrived: fields.take()?,
            edited: fields.take()?,
            scrolled_off: fields.take()?,
            withdrawn: fields.take()?,
            gap: fields.take::<u8>()? == 1,
            oldest: fields.optional()?.map(Time),
        },
    })
}

pub fn write_base(base: &Base) -> String {
    let replaced_at = or_empty(base.replaced.as_ref().map(|(at, _)| at.0));
    format!("{},{},{},{replaced_at}", base.seq, base.tag.0, write_sha256(base.sha256))
}

pub fn read_base(line: &str, patch_of: impl FnOnce(u64) -> Option<Vec<u8>>) -> io::Result<Base> {
    let mut fields = Fields::of(line);
    let (seq, tag) = (fields.take()?, Tag(fields.take()?));
    let sha256 = read_sha256(&fields.take::<String>()?).ok_or_else(malformed)?;
    Ok(Base { seq, tag, sha256, replaced: fields.optional()?.map(Time).zip(patch_of(seq)) })
}
