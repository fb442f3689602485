//! Recorded histories of real feeds, through the running proxy at their recorded times.
//!
//! `DELTAFEED_CORPUS` names a folder with a folder per history. Each has the versions' files, and a `times.tsv` of file
//! name and Unix time.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::rig::{Answer, DAY, FEED, HOUR, Item, Page, Reader, Rig, Time, items};

pub struct Version {
    name: String,
    pub time: Time,
    body: Bytes,
    /// This is `None` unless the version is a well-formed feed.
    pub items: Option<Vec<Item>>,
}

impl Version {
    /// A feed that is not well-formed counts too.
    fn is_feed(&self) -> bool {
        let head = String::from_utf8_lossy(&self.body[..self.body.len().min(2048)]);
        self.items.is_some() || ["<rss", "<feed", "<rdf:RDF"].iter().any(|root| head.contains(root))
    }

    pub fn page(&self) -> Page {
        Page::new(if self.name.ends_with(".json") { "application/json" } else { "application/xml" }, self.body.clone())
    }
}

pub fn histories() -> Vec<PathBuf> {
    let corpus = std::env::var_os("DELTAFEED_CORPUS").expect("DELTAFEED_CORPUS must name the folder of histories");
    let mut folders: Vec<_> = fs::read_dir(corpus).unwrap().map(|entry| entry.unwrap().path()).collect();
    folders.retain(|folder| folder.is_dir());
    folders.sort();
    assert!(!folders.is_empty(), "DELTAFEED_CORPUS holds no history");
    folders
}

pub fn read_history(folder: &Path) -> Vec<Version> {
    let version = |line: &str| {
        let mut fields = line.split('\t');
        let (path, seconds) = (folder.join(fields.next().unwrap()), fields.next().unwrap().parse().unwrap());
        let body = Bytes::from(fs::read(&path).unwrap());
        Version { name: path.display().to_string(), time: Time::from_seconds(seconds), items: items(&body).ok(), body }
    };
    fs::read_to_string(folder.join("times.tsv")).unwrap().lines().map(version).collect()
}

/// Checks a plain GET at the last of `so_far`, and gives the feed that is in service, if any.
fn in_service<'a>(so_far: &'a [Version], full: &Answer) -> Option<&'a Version> {
    let now = so_far.last().unwrap();
    let name = &now.name;
    assert_eq!(full.status, 200, "{name}");
    let served = so_far.iter().rfind(|version| version.body == full.body);
    let served = served.unwrap_or_else(|| panic!("{name}: the full feed is no document that the origin sent"));
    let good = so_far.iter().rposition(Version::is_feed)?;

    if let Some(first_bad) = so_far.get(good + 1) {
        // The grace starts somewhere between the last good fetch and the first bad one.
        let grace = if now.body.is_empty() { 7 * DAY } else { HOUR };
        if !served.is_feed() {
            assert!(now.time.since(so_far[good].time) >= grace, "{name}: the last good version was dropped early");
            assert!(full.body == now.body, "{name}: not the origin's page");
            return None;
        }
        assert!(now.time.since(first_bad.time) <= grace, "{name}: the last good version was kept too long");
    }
    // Earlier bytes stay in service if only stamps or the order of the items changed.
    let sorted = |version: &Version| {
        let mut items = version.items.clone()?;
        items.sort_by(|a, b| a.id.cmp(&b.id));
        Some(items)
    };
    assert!(served.is_feed() && sorted(served) == sorted(&so_far[good]), "{name}: {} is served", served.name);
    Some(&so_far[good])
}

fn check_delta(delta: &Answer, full: &Answer, context: &str) {
    let sent = items(&delta.body).unwrap_or_else(|why| panic!("{context}: the delta is not well-formed: {why}"));
    assert!(!sent.is_empty(), "{context}: the delta has no item");
    if let Ok(whole) = feed_rs::parser::parse(&full.body[..]) {
        let part = feed_rs::parser::parse(&delta.body[..]).unwrap_or_else(|why| panic!("{context}: feed-rs: {why}"));
        assert_eq!((part.entries.len(), part.title), (sent.len(), whole.title), "{context}");
    }
}

/// Gives the number of deltas that were sent.
async fn replay(folder: PathBuf) -> usize {
    let history = read_history(&folder);
    // Some versions are only seconds apart.
    let mut rig = Rig::with("refresh = \"1s\"").at(history[0].time).start().await;
    let kinds =
        [Reader::by_tag(), Reader::by_date(), Reader::by_tag().without_a_im(), Reader::by_date().without_a_im()];
    let mut readers: Vec<_> = [1, 3, 10].into_iter().flat_map(|pace| kinds.clone().map(|kind| (pace, kind))).collect();
    let mut deltas = 0;

    for (index, version) in history.iter().enumerate() {
        if index == history.len() / 2 {
            rig.restart().await;
        }
        rig.set_time(version.time);
        rig.serve(version.page());
        let full = rig.get(FEED).await;
        let current = in_service(&history[..=index], &full).and_then(|version| version.items.as_ref());

        let due =
            readers.iter_mut().enumerate().filter(|(_, (pace, _))| index % *pace == 0 || index + 1 == history.len());
        for (number, (pace, reader)) in due {
            let context = format!("{}, reader {number}, polling every {pace}", version.name);
            let answer = reader.poll(&rig).await;
            match answer.status {
                304 => {}
                200 => assert!(answer.body == full.body, "{context}: a 200 that is not the full feed"),
                226 if reader.wants_deltas() => deltas += 1,
                status => panic!("{context}: {status}"),
            }
            let Some(current) = current else { continue };
            if answer.status == 226 {
                check_delta(&answer, &full, &context);
            }
            for item in current {
                assert!(reader.has(item), "{context}: lacks {} after a {}", item.id, answer.status);
            }
        }
    }
    rig.stop().await;

    let well_formed = history.iter().filter(|version| version.items.is_some()).count();
    println!("{}: {} versions, {well_formed} well-formed, {deltas} deltas", folder.display(), history.len());
    assert!(well_formed > 0, "{}: no version could be checked", folder.display());
    deltas
}

#[tokio::test]
#[ignore = "needs recorded feeds, in the folder that DELTAFEED_CORPUS names"]
async fn no_reader_of_a_real_feed_ever_lacks_an_item() {
    let folders = histories();
    let (mut with_deltas, mut failed) = (0, Vec::new());
    for folder in &folders {
        // Each history has its own task, so that one failure doesn't hide the others.
        match tokio::spawn(replay(folder.clone())).await {
            Ok(deltas) => with_deltas += usize::from(deltas > 0),
            Err(_) => failed.push(folder),
        }
    }
    assert!(failed.is_empty(), "failed: {failed:?}");
    assert!(with_deltas * 2 > folders.len(), "only {with_deltas} of {} histories had a delta", folders.len());
}

fn ids(document: &[u8]) -> HashSet<String> {
    items(document).into_iter().flatten().map(|item| item.id).collect()
}

/// Follows a history under a short window, with a delta reader and a plain one that poll together. Gives whether
/// anything was cut.
async fn replay_short(folder: &Path, pace: usize) -> bool {
    let history = read_history(folder);
    let mut rig = Rig::with("refresh = \"1s\"\nwindow = \"7d\"").at(history[0].time).start().await;
    let (mut with_deltas, mut plain) = (Reader::by_tag(), Reader::by_date().without_a_im());
    // What the origin has had from the start, or has dropped and brought back itself, is not the window's doing.
    let (old, mut in_feed, mut dropped) = (ids(&history[0].body), HashSet::new(), HashSet::new());
    let (mut ever_sent, mut last_sent, mut was_cut) = (HashSet::new(), HashSet::new(), false);
    for (index, version) in history.iter().enumerate() {
        rig.set_time(version.time);
        rig.serve(version.page());
        let now_in_feed = ids(&rig.get("/feed?df-full").await.body);
        dropped.extend(in_feed.difference(&now_in_feed).cloned());
        in_feed = now_in_feed;
        if index % pace != 0 {
            continue;
        }
        let (delta, answer) = (with_deltas.poll(&rig).await, plain.poll(&rig).await);
        if answer.status == 200 {
            let sent = ids(&answer.body);
            let mut returned =
                sent.difference(&last_sent).filter(|id| ever_sent.contains(*id) && !dropped.contains(*id));
            assert_eq!(returned.next(), None, "{}: an item has come back", version.name);
            was_cut |= !sent.is_superset(&in_feed);
            ever_sent.extend(sent.clone());
            last_sent = sent;
        }
        let missed: Vec<_> =
            ids(&delta.body).into_iter().filter(|id| !old.contains(id) && !ever_sent.contains(id)).collect();
        assert!(missed.is_empty(), "{}: the plain reader lacks {missed:?}", version.name);
    }
    rig.stop().await;
    was_cut
}

#[tokio::test]
#[ignore = "needs recorded feeds, in the folder that DELTAFEED_CORPUS names"]
async fn under_a_short_window_a_plain_reader_of_a_real_feed_gets_every_new_item_once() {
    let mut cut = 0;
    for folder in histories() {
        cut += usize::from(replay_short(&folder, 7).await);
    }
    assert!(cut > 0, "the window cut no feed");
}
