//! The layout that `lib.rs` describes: a folder uses only those above it, and `core` has no I/O and no clock.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};

/// The folders of `src`, in the order of the table in `lib.rs`.
fn layers() -> Vec<&'static str> {
    include_str!("../src/lib.rs").lines().filter_map(|line| line.strip_prefix("//! | `")?.split('`').next()).collect()
}

/// Each Rust file under a folder of `src`, without its comments.
fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    let (mut pending, mut found) = (vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(folder)], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            found.push((path, text.lines().filter(|line| !line.trim_start().starts_with("//")).collect()));
        }
    }
    assert!(!found.is_empty(), "src/{folder} has no source");
    found
}

#[test]
fn the_table_names_every_folder() {
    let modules = include_str!("../src/lib.rs").lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    let mut layers = layers();
    layers.sort_unstable();
    assert_eq!(modules.collect::<Vec<_>>(), layers);
}

#[test]
fn a_folder_uses_only_those_above_it() {
    let layers = layers();
    for (rank, folder) in layers.iter().enumerate() {
        for (file, code) in sources(folder) {
            for path in code.split("crate::").skip(1) {
                let used = path.split(|c: char| !c.is_ascii_lowercase()).next().unwrap();
                assert!(layers[..=rank].contains(&used), "{} uses crate::{used}", file.display());
            }
        }
    }
}

#[test]
fn the_core_has_no_io_and_no_clock() {
    for (file, code) in sources("core") {
        for name in ["tokio", "hyper::", "std::fs", "TcpStream", "SystemTime::now", "Instant::now", "Timestamp::now"] {
            assert!(!code.contains(name), "{} uses {name}", file.display());
        }
    }
}

#[test]
fn only_the_coordinator_asks_whether_there_is_a_fleet() {
    for (file, code) in ["engine", "jobs", "proxy", "app", "admin", "server"].into_iter().flat_map(sources) {
        let asks = ["is_shared()", "Coordinator::Fleet", "Coordinator::Local"].iter().any(|name| code.contains(name));
        assert!(!asks || file.parent().unwrap().ends_with("coordinator"), "{}", file.display());
    }
}
