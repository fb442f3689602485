//! The files of `pull`, `opml sync` and `survey`.

use std::fs;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::fixture::{self, Facts, assert_none_lost, digest, schema, shape, values};
use crate::origin::{LAST_DAY, Origin, document};
use crate::rig::{Folder, ORIGIN, PROXY, Site};
use crate::story;

/// The name of each copy, the feed that it follows, and its `--via`.
const COPIES: [(&str, &str, &str); 9] = [
    ("auto", "blog.rss", "auto"),
    ("delta", "blog.rdf", "delta"),
    ("since", "blog.json", "since"),
    ("archive", "blog.atom", "archive"),
    ("sync", "blog.rss", "sync"),
    ("index", "blog.rss", "index"),
    ("get", "flawed.rss", "get"),
    ("hinted", "hinted.rss", "auto"),
    ("moved", "moved.rss", "get"),
];

/// The text of each file under `folder`, by its path from `root`.
fn files(root: &Path, folder: &Path) -> Map<String, Value> {
    let mut found = Map::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            found.extend(files(root, &path));
        } else {
            let name = path.strip_prefix(root).unwrap().to_str().unwrap();
            found.insert(name.to_owned(), fs::read_to_string(&path).unwrap().into());
        }
    }
    found
}

/// Compares the files in a subfolder with the released ones: a state by its shape, and any other by its bytes.
fn assert_same_files(folder: &Folder, subfolder: &str, state_suffix: &str) {
    let current = Value::Object(files(folder.path(), &folder.path().join(subfolder)));
    let facts = |files: &Value| -> Facts {
        let of_file = |(name, text): (&String, &Value)| match name.ends_with(state_suffix) {
            true => shape(name, &serde_json::from_str(text.as_str().unwrap()).unwrap()),
            false => values(name, text),
        };
        files.as_object().unwrap().iter().flat_map(of_file).collect()
    };
    assert_none_lost(&facts(&fixture::json(&format!("{subfolder}.json"), &current)), &facts(&current));
}

fn restore_files(folder: &Folder, name: &str) {
    let files: Map<String, Value> = serde_json::from_str(&fixture::read(name)).unwrap();
    files.iter().for_each(|(name, text)| folder.write(name, text.as_str().unwrap()));
}

#[track_caller]
fn assert_same_json(name: &str, current: &Value) {
    assert_none_lost(&values("", &fixture::json(name, current)), &values("", current));
}

fn pull(folder: &Folder, (name, feed, via): (&str, &str, &str)) -> Value {
    let mut report = folder.json(&format!("pull http://{PROXY}/{feed} pull/{name} --via {via}"));
    // The count depends on the compressors' versions.
    report["bytes"] = report["bytes"].is_u64().into();
    report
}

#[test]
#[ignore = "needs libfaketime"]
fn writes_the_folder_of_pull_as_released() {
    let mut site = Site::with(&[]);
    story::play(&mut site, |site, day| {
        if day == 3 {
            COPIES.iter().for_each(|&copy| drop(pull(&site.folder, copy)));
        }
    });
    assert_same_files(&site.folder, "pull", "state.json");
}

#[test]
#[ignore = "needs libfaketime"]
fn pull_carries_on_from_its_released_folders() {
    let mut site = Site::with(&["store.db"]);
    restore_files(&site.folder, "pull.json");
    site.set_day(LAST_DAY + 1);
    site.start_proxy();
    let mut reports = Map::new();
    for copy @ (name, feed, _) in COPIES {
        let report = pull(&site.folder, copy);
        let merged =
            site.folder.read(&format!("pull/{name}/feed.{}", if feed.ends_with("json") { "json" } else { "xml" }));
        reports.insert(name.to_owned(), json!({ "report": report, "feed": digest(merged.as_bytes()) }));
    }
    assert_same_json("pull-next.json", &reports.into());
}

fn sync(site: &Site, day: usize) -> Value {
    site.origin.set_day(day);
    let report = site.folder.json(&format!("opml sync http://{ORIGIN}/list.opml opml/mine.opml"));
    json!({ "report": report, "file": site.folder.read("opml/mine.opml") })
}

#[test]
fn writes_the_state_of_opml_sync_as_released() {
    let site = Site::with(&[]);
    // The user has feed 4 before the list does, and later removes feed 5, which came from the list.
    site.folder.write("opml/mine.opml", &document("opml", "20 4", "en").0);
    sync(&site, 2);
    let mine = site.folder.read("opml/mine.opml");
    let kept: Vec<_> = mine.lines().filter(|line| !line.contains("Post 5")).collect();
    site.folder.write("opml/mine.opml", &kept.join("\n"));
    sync(&site, 3);
    assert_same_files(&site.folder, "opml", ".deltafeed");
}

#[test]
fn opml_sync_carries_on_from_its_released_state() {
    let site = Site::with(&[]);
    restore_files(&site.folder, "opml.json");
    let runs = json!({ "unchanged": sync(&site, 3), "then": sync(&site, LAST_DAY), "last": sync(&site, LAST_DAY + 1) });
    assert_same_json("opml-next.json", &runs);
}

#[test]
#[ignore = "sits out a survey's pauses"]
fn writes_a_survey_as_released() {
    const ADDRESS: &str = "127.0.0.1:31230";
    let (_origin, folder) = (Origin::start(ADDRESS), Folder::new());
    folder.write("sites.txt", &format!("http://{ADDRESS}/\nhttp://{ADDRESS}/about\nhttp://{ADDRESS}/missing\n"));
    for step in ["list --from sites.txt", "sample -n 3", "fetch --allow-private", "feeds --allow-private", "analyze"] {
        folder.run(&format!("survey {step} survey.db"));
    }
    fixture::record_file(folder.path(), "survey.db");
    let released = Folder::new();
    fixture::restore_file(released.path(), "survey.db");
    assert_none_lost(&schema(&released.database("survey.db")), &schema(&folder.database("survey.db")));
    let report = folder.run("survey report survey.db");
    assert_eq!(report, fixture::text("survey-report.txt", &report));
}

#[test]
fn the_released_survey_gives_the_same_report_also_when_analyzed_again() {
    let folder = Folder::new();
    fixture::restore_file(folder.path(), "survey.db");
    assert_eq!(folder.run("survey report survey.db"), fixture::read("survey-report.txt"));
    folder.run("survey analyze survey.db");
    assert_eq!(folder.run("survey report survey.db"), fixture::read("survey-report.txt"));
}
