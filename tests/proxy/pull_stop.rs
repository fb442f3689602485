//! `pull` when it is told to stop: it keeps what it got, and later runs bring the rest.

use std::fs;
use std::future::poll_fn;
use std::pin::pin;

use deltafeed::internals::tools::pull::{Error, Report};

use crate::pull::Mirror;
use crate::pull_others::{direct, link, rss};
use crate::rig::*;

/// Pulls until the copy is whole. Each run is stopped at its first wait after it has staged `items` items. Gives the
/// files that were reported as new, and the number of stops.
pub async fn pull_with_stops(mirror: &Mirror, items: usize) -> (Vec<String>, usize) {
    let mut reported = Vec::new();
    for stops in 0..100 {
        let mut pull = mirror.open().unwrap();
        let (stop, mut polling) = (pull.stop(), pin!(pull.poll(false)));
        let is_item = |file: &fs::DirEntry| file.file_name().to_string_lossy().contains('-');
        let report = poll_fn(|context| {
            if fs::read_dir(mirror.path(".deltafeed/store")).unwrap().flatten().filter(is_item).count() >= items {
                stop.request();
            }
            polling.as_mut().poll(context)
        });
        let report = with_timeout("a pull", report).await.unwrap();
        reported.extend(report.new.iter().map(|change| change.file.clone()));
        assert_eq!(mirror.items().len(), reported.len(), "the folder shows what was reported");
        match report.error {
            None => return (reported, stops),
            Some(error) => assert!(matches!(error, Error::Interrupted), "{error}"),
        }
    }
    panic!("the pulls get nowhere");
}

/// Polls once, and is stopped when it asks for `path`.
async fn stopped_at(rig: &Rig, mirror: &Mirror, path: &str) -> Report {
    let mut pull = mirror.open().unwrap();
    let stop = pull.stop();
    rig.origin.handle(path, move |_| {
        stop.request();
        std::future::pending::<http::Response<String>>()
    });
    let report = with_timeout("a pull", pull.poll(false)).await.unwrap();
    assert!(matches!(report.error, Some(Error::Interrupted)) && !pull.wait(&report).await);
    report
}

#[tokio::test]
async fn other_servers_pages_and_archives_are_read_to_their_end() {
    for relation in ["next", "prev-archive"] {
        let page = |number: u32| {
            let older = if number > 0 { link(relation, &format!("/{}", number - 1)) } else { String::new() };
            rss(&older, &Vec::from_iter((1..=150).rev().map(|post| 150 * number + post)))
        };
        let (rig, mirror) = direct(Page::from(page(3)).validators(Validators::Honest)).await;
        (0..3).for_each(|number| rig.origin.serve(&format!("/{number}"), page(number)));
        let (reported, stops) = pull_with_stops(&mirror, 1).await;
        assert_eq!((reported.len(), stops), (600, 3), "{relation}");
        assert_eq!(mirror.posts(), Vec::from_iter((1..=600).rev()));
    }
}

#[tokio::test]
async fn a_gap_is_not_forgotten_while_an_earlier_walk_is_unfinished() {
    let (rig, mirror) = direct(rss(&link("next", "/old"), &[2])).await;
    stopped_at(&rig, &mirror, "/old").await;
    rig.serve(rss(&link("next", "/gap"), &[4]));
    rig.origin.serve("/gap", rss(&link("next", "/old"), &[3, 2]));
    stopped_at(&rig, &mirror, "/old").await;
    assert_eq!(mirror.posts(), [4, 2]);
    rig.origin.serve("/old", rss("", &[1]));
    mirror.pull().await;
    assert_eq!(mirror.posts(), [4, 3, 2, 1]);
}

#[tokio::test]
async fn the_feed_that_a_page_named_is_remembered() {
    let (rig, mut mirror) = direct(rss(&link("next", "/old"), &[2])).await;
    rig.origin.serve("/", Page::new("text/html", "<link rel=alternate type=application/rss+xml href=/feed>"));
    mirror.url = format!("{}/", rig.origin.url());
    assert_eq!(stopped_at(&rig, &mirror, "/old").await.new.len(), 1);
    rig.origin.serve("/old", rss("", &[1]));
    assert_eq!((mirror.pull().await.new.len(), mirror.posts()), (1, vec![2, 1]));
}

#[tokio::test]
async fn a_half_written_file_of_a_killed_run_replaces_no_item() {
    let (rig, mirror) = direct(rss("", &[1])).await;
    mirror.pull().await;
    let state: serde_json::Value =
        serde_json::from_slice(&fs::read(mirror.path(".deltafeed/state.json")).unwrap()).unwrap();
    let (key, entry) = state["items"].as_object().unwrap().iter().next().unwrap();
    fs::write(mirror.path(&format!(".deltafeed/store/{key}-{}", entry["content"].as_str().unwrap())), "<it").unwrap();
    rig.serve(rss("", &[2]));
    mirror.pull().await;
    assert_eq!(mirror.posts(), [2, 1]);
}
