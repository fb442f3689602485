//! The calls with many arguments, in the order in which the scripts take them.

use std::collections::HashMap;
use std::io;

use super::rows;
use super::script::{Call, version_name};
use crate::core::history::{Commit, Departed, LogHead, Seq, Validator, VersionId};
use crate::core::policy::key::Key;
use crate::core::time::Time;
use crate::store::encoding::{self, malformed};
use crate::store::{
    DepartedFilter, DepartedQuery, Departure, Export, FetchState, PatchChain, REVISIONS, Revision, StateUpdate,
};

/// What an append and an import have in common.
struct Version<'a> {
    key: &'a Key,
    clears: bool,
    sets_varies: bool,
    head: &'a LogHead,
    contents: &'a [u8],
    notes: &'a FetchState,
    next_fetch: Option<Time>,
    forget_up_to: Seq,
    names: &'a [(Validator, Seq)],
    revisions: &'a [Revision],
}

impl Call {
    fn version(self, version: &Version<'_>) -> io::Result<Self> {
        let Version { key, head, .. } = *version;
        Ok(self
            .with((version.clears, head.seq))
            .maybe(version.sets_varies.then(|| encoding::write_varies(key)))
            .with((version_name(head.version_id()), key.as_str(), serde_json::to_string(head)?, version.contents))
            .notes(version.notes, version.next_fetch)?
            .with(version.forget_up_to)
            .each(version.names, |call, &(named, seq)| call.with((rows::write_name(named), seq)))
            .each(version.revisions, |call, revision| call.with((revision.seq, rows::write_revision(revision)))))
    }

    pub fn notes(self, notes: &FetchState, next_fetch: Option<Time>) -> io::Result<Self> {
        Ok(self.with(encoding::write_notes(notes)?).maybe(next_fetch.map(|time| time.0)))
    }

    pub fn wanted(self, wanted: DepartedFilter) -> Self {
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

pub fn select(key: &Key, at: VersionId, wanted: DepartedFilter, select: DepartedQuery) -> Call {
    let call = |name| Call::at(name, key, at).wanted(wanted);
    match select {
        DepartedQuery::Owed { base, up_to, max_bytes } => call("owed").with((base, up_to, max_bytes)),
        DepartedQuery::After { place, limit } => {
            call("after").with((place.seq, place.rank, rows::write_id(place.id), limit))
        }
        DepartedQuery::Latest { limit } => call("latest").with(limit),
        DepartedQuery::Page(page) => call("page").with(page),
        DepartedQuery::OneBeforePage(page) => call("one_before_page").with(page),
        DepartedQuery::Item(short) => call("item").with(format!("{short:016x}")),
    }
}

pub fn append(key: &Key, commit: &Commit, patch_chain: &PatchChain, update: &StateUpdate) -> io::Result<Call> {
    let head = &commit.head;
    let version = Version {
        key,
        clears: commit.starts_over || commit.follows.is_none(),
        sets_varies: commit.follows.is_none(),
        head,
        contents: &encoding::write_contents(&commit.contents)?,
        notes: &update.notes,
        next_fetch: update.next_fetch,
        forget_up_to: head.seq.saturating_sub(patch_chain.most_versions as u64),
        names: &[(Validator::Tag(head.tag), head.seq), (Validator::Date(head.date), head.seq)],
        revisions: &[Revision::of(commit)],
    };
    Ok(Call::at("append", key, commit.follows)
        .version(&version)?
        .with(REVISIONS)
        .each(&commit.returned, |call, &id| call.with(rows::write_id(id)))
        .departed(&commit.departed, head.seq, commit.at)?
        .maybe(commit.resend_from)
        .with((head.tag.0, rows::write_sha256(patch_chain.sha256), commit.at.0, patch_chain.patch.is_some()))
        .maybe(patch_chain.patch.as_ref())
        .with((patch_chain.most_patches, patch_chain.most_bytes, update.expire_before.0)))
}

pub fn import(key: &Key, replaces: Option<VersionId>, export: &Export) -> io::Result<Call> {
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
    names.sort_by_key(|&(named, seq)| (seq, matches!(named, Validator::Tag(_))));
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
