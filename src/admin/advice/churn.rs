//! Finds feeds that change without saying anything new, such as by a counter or timestamp in each item.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use quick_xml::events::Event;
use serde_json::Value;

use super::context::{BODILESS_BYTES, FeedContext};
use super::{Finding, words};
use crate::config::quote;
use crate::core::digest::{Digest, Hasher};
use crate::core::feed::Document;
use crate::core::history::HOLD_BACK;
use crate::core::http::media::MediaType;
use crate::store::Revision;

/// How many steps from one version to the next are looked at.
pub const STEPS: usize = 5;
/// A single change is an ordinary edit, so churn takes at least this many.
pub(super) const MIN_STEPS: usize = 2;
const MAX_NAMES: usize = 8;
/// These elements hold a post's content or identity, so a change in them is an edit however often it comes.
const CONTENT_NAMES: &str = "title link guid id url description summary content content:encoded content_html \
    content_text enclosure item entry items channel feed rss";

#[derive(Clone, Debug, PartialEq)]
pub struct Churn {
    /// The elements or JSON members to ignore.
    names: Vec<String>,
    /// How many of the `steps` from one version to the next changed nothing but `names`.
    idle: usize,
    steps: usize,
    /// How many new versions those steps would still have made, since ignored changes are published once a day.
    renewals: f64,
    /// The most items that one idle step changed, out of `items`.
    edited: usize,
    items: usize,
}

/// Returns whether enough versions brought no new item that their documents are worth comparing.
pub fn is_suspected(versions: &[Revision]) -> bool {
    let steps = versions.windows(2).take(STEPS);
    steps.filter(|step| step[0].summary.arrived == 0).count() >= MIN_STEPS
}

/// Finds the names to ignore. `documents` and `versions` both start at the current version and go back in time.
/// If the feed `is_unstable`, changing at every fetch, one step is enough where there are no more documents.
pub fn find(
    documents: &[Bytes],
    versions: &[Revision],
    media: &MediaType,
    ignored: &[String],
    is_unstable: bool,
) -> Option<Churn> {
    let steps = documents.len().min(versions.len()).checked_sub(1)?;
    let min_steps = if is_unstable && steps == 1 { 1 } else { MIN_STEPS };
    // This uses the same fingerprint that decides whether a fetched document is a new version.
    let idle_steps = |names: &[String]| -> Vec<usize> {
        let ignore = [ignored, names].concat();
        let mark = |bytes: &Bytes| Some(Document::split(bytes.clone(), media.clone(), &ignore).ok()?.fingerprints());
        let fingerprints: Vec<_> = documents.iter().map(mark).collect();
        (0..steps)
            .filter(|&at| fingerprints[at].zip(fingerprints[at + 1]).is_some_and(|(a, b)| a.has_content_of(&b)))
            .collect()
    };
    let mut names = suspects(&documents[..=steps], versions, min_steps);
    let explained = idle_steps(&names).len();
    for name in names.clone() {
        let others: Vec<_> = names.iter().filter(|other| **other != name).cloned().collect();
        if idle_steps(&others).len() == explained {
            names = others;
        }
    }
    let idle_already = idle_steps(&[]);
    let idle: Vec<_> = idle_steps(&names).into_iter().filter(|at| !idle_already.contains(at)).collect();
    (idle.len() >= min_steps).then(|| Churn {
        names,
        idle: idle.len(),
        steps,
        renewals: versions[0].date.since(versions[steps].date).div_duration_f64(HOLD_BACK),
        edited: idle.iter().map(|&at| versions[at].summary.edited).max().unwrap_or_default(),
        items: versions[0].summary.items,
    })
}

/// Lists the names whose values changed again and again while no item arrived.
fn suspects(documents: &[Bytes], versions: &[Revision], min_steps: usize) -> Vec<String> {
    let values: Vec<_> = documents.iter().map(|document| values(document)).collect();
    let changes = |name: &String| {
        let steps = values.windows(2).zip(versions).filter(|(_, version)| version.summary.arrived == 0);
        steps.filter(|(pair, _)| pair[0].get(name) != pair[1].get(name)).count()
    };
    let names: BTreeSet<_> = values.iter().flat_map(BTreeMap::keys).filter(|name| may_be_ignored(name)).collect();
    names.into_iter().filter(|name| changes(name) >= min_steps).take(MAX_NAMES).cloned().collect()
}

fn may_be_ignored(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(|c| c.is_alphanumeric() || ":_-.".contains(c))
        && !CONTENT_NAMES.split(' ').any(|each| each.eq_ignore_ascii_case(name))
}

/// Hashes, for each name, the direct content of all elements or JSON members of that name.
fn values(document: &[u8]) -> BTreeMap<String, Digest> {
    let mut values = BTreeMap::<String, Digest>::new();
    let mut note = |name: &str, value: &[u8]| {
        let so_far = values.entry(name.to_owned()).or_default();
        *so_far = Hasher::default().digest(*so_far).bytes(value.trim_ascii()).finish();
    };
    let text = String::from_utf8_lossy(document);
    let text = text.trim_start_matches('\u{feff}');
    match serde_json::from_str::<Value>(text) {
        Ok(feed) => {
            let objects = feed["items"].as_array().into_iter().flatten().chain([&feed]).filter_map(Value::as_object);
            objects.flatten().for_each(|(name, value)| note(name, value.to_string().as_bytes()));
        }
        Err(_) => read_elements(text, note),
    }
    values
}

fn read_elements(text: &str, mut note: impl FnMut(&str, &[u8])) {
    let mut reader = quick_xml::Reader::from_str(text);
    reader.config_mut().allow_dangling_amp = true;
    let mut open: Vec<String> = Vec::new();
    loop {
        let start = reader.buffer_position() as usize;
        let Ok(event) = reader.read_event() else { return };
        let written = text.as_bytes().get(start..reader.buffer_position() as usize).unwrap_or_default();
        match &event {
            Event::Eof => return,
            Event::Start(tag) | Event::Empty(tag) => open.push(tag.name().into_inner().to_owned()),
            _ => {}
        }
        if let Some(name) = open.last() {
            note(name, written);
        }
        if matches!(event, Event::End(_) | Event::Empty(_)) {
            open.pop();
        }
    }
}

/// The key that ignores `names` too. A rule's list replaces the one in force.
pub(super) fn ignoring(feed: &FeedContext<'_>, names: &[String]) -> String {
    let listed: Vec<_> = feed.settings.ignore.iter().chain(names).map(|name| quote(name)).collect();
    format!("ignore = [{}]", listed.join(", "))
}

/// The bytes that readers with validators download in a month, beyond what 304s would take.
pub(super) fn monthly_downloads(feed: &FeedContext<'_>) -> f64 {
    let row = feed.row;
    let conditional = row.traffic.requests.saturating_sub(row.unconditional) as f64;
    feed.monthly(row.traffic.sent.saturating_sub(row.unconditional_sent) as f64 - conditional * BODILESS_BYTES)
}

pub(super) fn advise(feed: &FeedContext<'_>) -> Option<Finding> {
    let churn = feed.churn.as_ref()?;
    let what = match churn.edited {
        0 => "The feed's head changes",
        edited if edited >= churn.items => "Every item changes",
        _ => "Some items change",
    };
    let when = if churn.idle == churn.steps { "on each fetch" } else { "on many fetches" };
    let shown: Vec<_> = churn.names.iter().map(|name| format!("`{name}`")).collect();
    let spared = (churn.idle as f64 - churn.renewals).max(0.0) / churn.steps as f64;
    Some(Finding {
        kind: "churn",
        finding: format!("{what} {when}: ignore {}", shown.join(", ")),
        remedy: format!(
            "{} of the last {} versions differ in nothing else. Once it is ignored, readers get such changes once a day.",
            churn.idle, churn.steps
        ),
        keys: ignoring(feed, &churn.names),
        saving: feed.saving(0.0, monthly_downloads(feed) * spared),
        assumes: format!("{} of the changes that readers with validators download become 304s", words::percent(spared)),
    })
}
