//! `deltafeed store copy` and `deltafeed store backup`.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::rig::valkey::Server;
use crate::rig::{Answer, Blog, FEED, Rig};

/// The exit status, and all that it printed.
pub fn deltafeed(folder: &Path, arguments: &[&str]) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_deltafeed"));
    let output = command.args(arguments).current_dir(folder).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn store(folder: &Path, arguments: &[&str]) -> (i32, String) {
    deltafeed(folder, &[&["store"], arguments].concat())
}

/// Six versions, from which posts have scrolled off. The store's folder has a `proxy.toml`.
async fn history() -> (Blog, Rig, Vec<Answer>) {
    let mut blog = Blog::rss();
    blog.window = 2;
    let rig = Rig::setup().on_a_file().serving(&blog).await;
    let mut versions = Vec::new();
    for _ in 0..6 {
        versions.push(rig.show(blog.publish(1)).await);
    }
    configure(&rig, "path = \"deltafeed.db\"");
    (blog, rig, versions)
}

fn configure(rig: &Rig, store: &str) {
    let toml = format!("[store]\n{store}\n[[upstream]]\nurl = \"{}\"\n", rig.origin.url());
    fs::write(rig.store_path().with_file_name("proxy.toml"), toml).unwrap();
}

async fn deltas(rig: &Rig, versions: &[Answer]) -> Vec<(u16, String)> {
    let mut answers = Vec::new();
    for version in versions {
        for ask in [rig.get(FEED).having(version.tag()), rig.get(FEED).since(version.date())] {
            let answer = ask.a_im().await;
            answers.push((answer.status, answer.text().to_owned()));
        }
    }
    assert_eq!([answers[0].0, answers[1].0], [226, 226]);
    answers
}

async fn lose_store(rig: &mut Rig) {
    rig.stop().await;
    for name in ["deltafeed.db", "deltafeed.db-wal", "deltafeed.db-shm"] {
        fs::remove_file(rig.store_path().with_file_name(name)).ok();
    }
}

#[tokio::test]
async fn a_backup_of_a_running_store_is_restored_by_a_copy_or_by_putting_it_back() {
    let (mut blog, mut rig, versions) = history().await;
    let (before, folder) = (deltas(&rig, &versions).await, rig.store_path().with_file_name(""));
    assert_eq!(store(&folder, &["backup", "backup.db"]).0, 0);
    let (status, said) = store(&folder, &["backup", "backup.db"]);
    assert!(status == 1 && said.contains("exists already"), "{said}");

    lose_store(&mut rig).await;
    assert_eq!(
        store(&folder, &["copy", "backup.db", "deltafeed.db"]),
        (0, "Feeds copied: 1. Already there: 0.\n".into())
    );
    rig.resume().await;
    assert_eq!(deltas(&rig, &versions).await, before);

    lose_store(&mut rig).await;
    fs::copy(folder.join("backup.db"), rig.store_path()).unwrap();
    rig.resume().await;
    assert_eq!(deltas(&rig, &versions).await, before);
    assert!(folder.join("deltafeed.db-wal").exists(), "readers and the writer would block each other");

    let later = rig.show(blog.publish(1)).await;
    let (status, said) = store(&folder, &["copy", "backup.db", "deltafeed.db"]);
    assert!(status == 1 && said.contains("has a later version: 1"), "{said}");
    rig.restart().await;
    assert_eq!(rig.get(FEED).await.tag(), later.tag());
}

#[test]
fn a_copy_from_nowhere_makes_nothing_and_repeats_no_password() {
    let folder = tempfile::tempdir().unwrap();
    for (from, expected) in [("missing.db", 1), ("redis://:hunter2/x@127.0.0.1", 2)] {
        let (status, said) = store(folder.path(), &["copy", from, "new.db"]);
        assert!(status == expected && !said.contains("hunter2"), "{said}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[tokio::test]
#[ignore = "needs valkey-server"]
async fn a_history_gives_the_same_deltas_after_a_trip_through_valkey() {
    let (blog, mut rig, versions) = history().await;
    let (before, folder) = (deltas(&rig, &versions).await, rig.store_path().with_file_name(""));
    let fleet = Rig::setup().nodes(1).at(rig.now()).serving(&blog).await;
    let tls = Server::with_tls().await;
    let ca = tls.ca().unwrap().display().to_string();
    assert_eq!(store(&folder, &["copy", "deltafeed.db", &tls.url(), "--ca", &ca]).0, 0);
    assert_eq!(store(&folder, &["copy", &tls.url(), &fleet.valkey().url(), "--ca", &ca]).0, 0);
    assert_eq!(deltas(&fleet, &versions).await, before);

    lose_store(&mut rig).await;
    configure(&rig, &format!("url = \"{}\"", fleet.valkey().url()));
    assert_eq!(store(&folder, &["backup", "deltafeed.db"]).0, 0);
    rig.resume().await;
    assert_eq!(deltas(&rig, &versions).await, before);
}
