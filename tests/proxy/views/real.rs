//! Every view of recorded histories. They are saved in `DELTAFEED_VIEWS`, if that is set, for feedparser.

use std::fs;

use super::*;
use crate::replay::{histories, read_history};
use crate::rig::{FEED, items};

async fn every_view(rig: &Rig) -> Vec<Answer> {
    let mut views = follow(rig, "/feed?df-since=0", "next").await;
    if views[0].text().starts_with('{') {
        return views;
    }
    views.extend(follow(rig, "/feed?df-sync&df-since=0", "next").await);
    views.extend(follow(rig, FEED, "prev-archive").await);
    let index = rig.get("/feed?df-index").await;
    for reference in elements(&index, "item", &["ref"]).concat().iter().filter(|url| !url.is_empty()).take(5) {
        views.push(rig.get(&on_this_site(reference)).await);
    }
    views.extend([index, rig.get("/feed?df-sync").await]);
    views
}

#[tokio::test]
#[ignore = "needs recorded feeds, in the folder that DELTAFEED_CORPUS names"]
async fn every_view_of_a_real_feed_parses() {
    let saved = std::env::var_os("DELTAFEED_VIEWS").map(std::path::PathBuf::from);
    for folder in histories() {
        let (name, history) = (folder.file_name().unwrap().to_str().unwrap(), read_history(&folder));
        let rig = Rig::with(&format!("{ALL_ON}\nrefresh = \"1s\"")).at(history[0].time).start().await;
        let last_good = history.iter().rposition(|version| version.items.is_some()).unwrap();
        for version in &history[..=last_good] {
            rig.set_time(version.time);
            rig.serve(version.page());
            rig.get(FEED).await;
        }
        let views = every_view(&rig).await;
        for (at, view) in views.iter().enumerate() {
            let strict = items(&view.body).unwrap_or_else(|why| panic!("{name}, view {at}: {why}"));
            let parsed =
                feed_rs::parser::parse(&view.body[..]).unwrap_or_else(|why| panic!("{name}, view {at}: {why}"));
            assert_eq!((view.status, parsed.entries.len()), (200, strict.len()), "{name}, view {at}");
            if let Some(saved) = saved.as_ref().filter(|_| !view.text().starts_with('{')) {
                fs::create_dir_all(saved).unwrap();
                fs::write(saved.join(format!("{name}-{at}.{}.xml", strict.len())), &view.body).unwrap();
            }
        }
        let since = follow(&rig, "/feed?df-since=0", "next").await;
        let since: Vec<_> = since.iter().flat_map(Answer::items).collect();
        assert!(history[last_good].items.iter().flatten().all(|item| since.contains(item)), "{name}");
        println!("{name}: {} views", views.len());
    }
}
