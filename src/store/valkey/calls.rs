//! The calls with many arguments, in the order in which the scripts take them.

use std::collections::HashMap;
use std::io;

use super::rows;
use super::script::{Call, version_name};
use crate::history::{At, Commit, Departed, Head, Named, Seq};
use crate::policy::key::Key;
use crate::store::encoding::{self, malformed};
use crate::store::{Departure, Export, Lineage, Notes, REVISIONS, Revision, Select, Update, Wanted};
use crate::time::Time;

/// What an append and an import have in common.
struct Version<'a> {
    key: &'a Key,
    clears: bool,
    sets_varies: bool,
    head: &'a Head,
    contents: &'a [u8],
    notes: &'a Notes,
    next_fetch: Option<Time>,
    forget_up_to: Seq,
    names: &'a [(Named, Seq)],
    revisions: &'a [Revision],
}

impl Call {
    fn version(self, version: &Version<'_>) -> io::Result<Self> {
        let Version { key, head, .. } = *version;
        Ok(self
            .with((version.clears, head.seq))
            .maybe(version.sets_varies.then(|| encoding::write_varies(key)))
            .with((version_name(head.at()), key.as_str(), serde_json::to_string(head)?, version.contents))
            .notes(version.notes, version.next_fetch)?
            .with(version.forget_up_to)
            .each(version.names, |call, &(named, seq)| call.with((rows::write_name(named), seq)))
            .each(version.revisions, |call, revision| call.with((revision.seq, rows::write_revision(revision)))))
    }

    pub fn notes(self, notes: &Notes, next_fetch: Option<Time>) -> io::Result<Self> {
        Ok(self.with(encoding::write_notes(notes)?).maybe(next_fetch.map(|time| time.0)))
    }

    pub fn wanted(self, wanted: Wanted) -> Self {
        self.with((wanted.left_since.0, wanted.scrolled_off, wanted.withdrawn))
    }

    /// `departed` is newest first.
    pub fn departed(self, departed: &[Departed], seq: Seq, at: Time) -> io::Result<Self> {
        let departures = departed.iter().rev().map(|each| Departure::of(each, seq, at));
        Ok(self.departures(&departures.collect::<io::Result<Vec<_>>>()?))
    }

    fn departures(self, departures: &[Departure]) -> Self {
        self.each(departures, |call, each| {
            call.with((rows::write_id(each.former.id), rows::write_departure(each))).maybe(each.packed.as_ref())
        })
    }
}

pub fn select(key: &Key, at: At, wanted: Wanted, select: Select) -> Call {
    let call = |name| Call::at(name, key, at).wanted(wanted);
    match select {
        Select::Owed { base, up_to, max_bytes } => call("owed").with((base, up_to, max_bytes)),
        Select::After { place, limit } => call("after").with((place.seq, place.rank, rows::write_id(place.id), limit)),
        Select::Latest { limit } => call("latest").with(limit),
        Select::Page(page) => call("page").with(page),
        Select::OneBeforePage(page) => call("one_before_page").with(page),
        Select::Item(short) => call("item").with(format!("{short:016x}")),
    }
}

pub fn append(key: &Key, commit: &Commit, lineage: &Lineage, update: &Update) -> io::Result<Call> {
    let head = &commit.head;
    let version = Version {
        key,
        clears: commit.starts_over || commit.follows.is_none(),
        sets_varies: commit.follows.is_none(),
        head,
        contents: &encoding::write_contents(&commit.contents)?,
        notes: &update.notes,
        next_fetch: update.next_fetch,
        forget_up_to: head.seq.saturating_sub(lineage.most_versions as u64),
        names: &[(Named::Tag(head.tag), head.seq), (Named::Date(head.date), head.seq)],
        revisions: &[Revision::of(commit)],
    };
    Ok(Call::at("append", key, commit.follows)
        .version(&version)?
        .with(REVISIONS)
        .each(&commit.returned, |call, &id| call.with(rows::write_id(id)))
        .departed(&commit.departed, head.seq, commit.at)?
        .maybe(commit.resend_from)
        .with((head.tag.0, rows::write_sha256(lineage.sha256), commit.at.0, lineage.patch.is_some()))
        .maybe(lineage.patch.as_ref())
        .with((lineage.most_patches, lineage.most_bytes, update.expire_before.0)))
}

pub fn import(key: &Key, replaces: Option<At>, export: &Export) -> io::Result<Call> {
    let version = Version {
        key,
        clears: true,
        sets_varies: export.sets_varies,
        head: &export.record.head,
        contents: &export.contents,
        notes: &export.record.notes,
        next_fetch: export.next_fetch,
        forget_up_to: 0,
        names: &export.names,
        revisions: &export.revisions,
    };
    let patches = export.documents.iter().filter_map(|base| Some((base.seq, &base.replaced.as_ref()?.1)));
    Ok(Call::at("import", key, replaces)
        .version(&version)?
        .departures(&export.departures)
        .each(patches, Call::with)
        .with(export.documents.iter().map(rows::write_base).collect::<Vec<_>>().join("\n")))
}

/// From the fields of a feed's hash.
pub fn read_export(key: &Key, varies: Option<String>, fields: &HashMap<String, Vec<u8>>) -> io::Result<Export> {
    let bytes = |field: &str| fields.get(field).ok_or_else(malformed);
    let text = |field: &str| std::str::from_utf8(bytes(field)?).map_err(|_| malformed());
    let (mut names, mut revisions, mut departures) = (Vec::new(), Vec::new(), Vec::new());
    for field in fields.keys() {
        match field.split_once(':') {
            Some(("name", name)) => names.push((rows::read_name(name)?, rows::number(text(field)?)?)),
            Some(("revision", _)) => revisions.push(rows::read_revision(text(field)?)?),
            Some(("item", id)) => {
                let packed = fields.get(&format!("text:{id}")).cloned();
                departures.push(rows::read_departure((id.to_owned(), text(field)?.to_owned(), packed))?);
            }
            _ => {}
        }
    }
    names.sort_by_key(|&(named, seq)| (seq, matches!(named, Named::Tag(_))));
    revisions.sort_by_key(|revision| revision.seq);
    departures.sort_by_key(|(order, _)| *order);
    let patch_of = |seq| fields.get(&format!("patch:{seq}")).cloned();
    Ok(Export {
        record: encoding::read_record(text("head")?, text("notes")?)?,
        next_fetch: text("next_fetch")?.parse().ok().map(Time),
        sets_varies: varies == Some(encoding::write_varies(key)),
        contents: bytes("contents")?.clone(),
        names,
        revisions,
        departures: departures.into_iter().map(|(_, departure)| departure).collect(),
        documents: text("documents")?.lines().map(|line| rows::read_base(line, patch_of)).collect::<io::Result<_>>()?,
    })
}
