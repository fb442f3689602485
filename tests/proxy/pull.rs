//! `pull` against the proxy: by every means, the copy ends as the publisher's history says.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use deltafeed::internals::runtime::clock::Clock;
use deltafeed::internals::tools::pull::{Error, Options, Pull, Report, Via};
use tempfile::TempDir;

use crate::pull_stop::pull_with_stops;
use crate::rig::*;

const VIEWS: &str = "views = true\ntombstones = true\npage_items = 100\nretention = \"forever\"";

/// A folder, and how it is pulled.
pub struct Mirror {
    pub url: String,
    pub options: Options,
    clock: Clock,
    folder: TempDir,
}

impl Mirror {
    pub fn new(rig: &Rig, url: String, via: Via) -> Self {
        let options = Options { via, allow_private: false, max_requests: 2000, every: None };
        Self { url, options, clock: Clock::Manual(rig.clock.clone()), folder: tempfile::tempdir().unwrap() }
    }

    pub fn open(&self) -> Result<Pull, Error> {
        Pull::open(&self.url.parse().unwrap(), self.folder.path(), self.options.clone(), self.clock.clone())
    }

    pub async fn attempt(&self, force: bool) -> Report {
        with_timeout("a pull", self.open().unwrap().poll(force)).await.unwrap()
    }

    pub async fn pull(&self) -> Report {
        let report = self.attempt(false).await;
        assert!(report.error.is_none() && report.skipped.is_none(), "{:?}: {report:?}", self.options.via);
        report
    }

    pub async fn failure(&self) -> String {
        self.attempt(false).await.error.expect("it succeeded").to_string()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The merged feed's items, each of which must have its file.
    pub fn items(&self) -> Vec<Item> {
        let merged = fs::read(self.path("feed.xml")).or_else(|_| fs::read(self.path("feed.json"))).unwrap();
        let found = items(&merged).unwrap();
        assert_eq!(found.len(), fs::read_dir(self.path("items")).unwrap().count());
        found
    }

    pub fn posts(&self) -> Vec<u32> {
        self.items().iter().map(Item::number).collect()
    }
}

/// A blog behind the proxy, and which of its posts have not been withdrawn.
struct Site {
    rig: Rig,
    blog: Blog,
    living: Vec<u32>,
    published: u32,
}

impl Site {
    async fn start(format: Format, settings: &str) -> Self {
        let mut blog = Blog::new(format).with_posts(10);
        blog.window = 10;
        let rig = Rig::with(settings).start().await;
        let site = Self { rig, blog, living: (1..=10).rev().collect(), published: 10 };
        site.show(site.blog.page()).await;
        site
    }

    /// Under the host name by which `pull` knows the feed.
    async fn show(&self, page: Page) {
        self.rig.update(page);
        self.rig.get(FEED).header("host", &self.rig.address().to_string()).await;
        self.rig.advance(SECOND);
    }

    fn mirror(&self, via: Via) -> Mirror {
        Mirror::new(&self.rig, format!("http://{}{FEED}", self.rig.address()), via)
    }

    /// Five posts, and now and then an edit or a deletion.
    async fn step(&mut self) {
        let round = self.published / 5;
        if round % 3 == 2 {
            self.blog.delete(self.living.remove(round as usize % 7 + 1));
            self.show(self.blog.page()).await;
        }
        if round.is_multiple_of(2) {
            self.blog.edit(self.living[round as usize % 4]);
        }
        self.blog.publish(5);
        self.living.splice(..0, (self.published + 1..=self.published + 5).rev());
        self.published += 5;
        self.show(self.blog.page()).await;
    }

    #[track_caller]
    fn assert_copied(&self, mirror: &Mirror, posts: &[u32]) {
        assert_eq!(mirror.posts(), posts, "{:?} {:?}", mirror.options.via, self.blog.format);
        let expected = items(self.blog.render_posts(posts).as_bytes()).unwrap();
        for (found, expected) in mirror.items().iter().zip(&expected) {
            assert_eq!(found, expected, "{:?}", mirror.options.via);
        }
    }
}

#[tokio::test]
async fn a_thousand_items_pass_while_readers_sleep() {
    let mut site = Site::start(Format::Rss, VIEWS).await;
    let means = [
        (Via::Delta, "delta"),
        (Via::Since, "since"),
        (Via::Archive, "archive"),
        (Via::Sync, "sync"),
        (Via::Index, "index"),
        (Via::Auto, "delta"),
    ];
    let sleepers = means.map(|(via, name)| (site.mirror(via), name));
    for (mirror, _) in &sleepers {
        assert_eq!(mirror.pull().await.new.len(), 10);
    }
    while site.published < 1000 {
        site.step().await;
    }
    for (mirror, name) in &sleepers {
        let report = mirror.pull().await;
        assert!(report.means.contains(name) && report.requests > 9, "{:?} in {}", report.means, report.requests);
        assert!(!report.deleted.is_empty(), "{name}");
        site.assert_copied(mirror, if *name == "index" { &site.living[..10] } else { &site.living });
        let idle = mirror.pull().await;
        assert_eq!((idle.new.len(), idle.changed.len(), idle.deleted.len(), idle.requests), (0, 0, 0, 1), "{name}");
    }
    let newcomer = site.mirror(Via::Auto);
    assert_eq!(newcomer.pull().await.means, ["get", "since"]);
    site.assert_copied(&newcomer, &site.living);
}

#[tokio::test]
async fn folders_on_different_schedules_converge() {
    let every_means = [Via::Auto, Via::Delta, Via::Since, Via::Archive, Via::Sync];
    // RSS 1.0 has no tombstones.
    for (format, means) in [(Format::Atom, &every_means[..]), (Format::Rdf, &every_means[3..])] {
        let mut site = Site::start(format, VIEWS).await;
        let mirrors: Vec<_> = means.iter().flat_map(|&via| [1, 7].map(|pace| (site.mirror(via), pace))).collect();
        for round in 0..=21 {
            for (mirror, _) in mirrors.iter().filter(|(_, pace)| round % pace == 0) {
                mirror.pull().await;
                site.assert_copied(mirror, &site.living);
            }
            site.step().await;
        }
        let merged = |mirror: &Mirror| fs::read_to_string(mirror.path("feed.xml")).unwrap();
        for pair in mirrors.chunks(2) {
            assert_eq!(merged(&pair[0].0), merged(&pair[1].0));
        }
    }
}

#[tokio::test]
async fn a_json_feed_is_copied_whole_and_says_what_it_lacks() {
    let mut site = Site::start(Format::Json, VIEWS).await;
    while site.published < 150 {
        site.step().await;
    }
    let mirror = site.mirror(Via::Auto);
    mirror.pull().await;
    site.assert_copied(&mirror, &site.living);
    assert!(site.mirror(Via::Sync).failure().await.contains("does not offer FeedSync"));
}

#[tokio::test]
async fn a_walk_that_is_cut_short_goes_on_at_the_next_pull() {
    let mut site = Site::start(Format::Atom, VIEWS).await;
    while site.published < 700 {
        site.step().await;
    }
    for via in [Via::Auto, Via::Sync] {
        let mut mirror = site.mirror(via);
        mirror.options.max_requests = 5;
        assert!(mirror.failure().await.contains("the next pull goes on"));
        site.step().await;
        mirror.pull().await;
        site.assert_copied(&mirror, &site.living);
    }
}

#[tokio::test]
async fn by_every_means_a_pull_that_is_stopped_again_and_again_gets_each_item_once() {
    let mut site = Site::start(Format::Atom, VIEWS).await;
    while site.published < 250 {
        site.step().await;
    }
    for via in [Via::Auto, Via::Since, Via::Sync, Via::Archive] {
        let mirror = site.mirror(via);
        let (reported, stops) = pull_with_stops(&mirror, 60).await;
        assert!(stops >= 2, "{via:?}");
        assert_eq!(reported.len(), site.living.len(), "{via:?}");
        site.assert_copied(&mirror, &site.living);
    }
}

#[tokio::test]
async fn what_the_server_forgets_stays_in_the_copy() {
    let mut site = Site::start(Format::Rss, "views = true\nretention = \"1h\"").await;
    let mirror = site.mirror(Via::Archive);
    for _ in 0..8 {
        mirror.pull().await;
        site.rig.advance(40 * MINUTE);
        site.step().await;
    }
    mirror.pull().await;
    assert_eq!(mirror.posts().last(), Some(&1));
    assert!(site.living.iter().all(|post| mirror.posts().contains(post)));
}

#[tokio::test]
async fn items_in_doubt_are_asked_for_again() {
    let mut site = Site::start(Format::Rss, "views = true\nverify = \"1h\"").await;
    site.step().await;
    let mirror = site.mirror(Via::Archive);
    mirror.pull().await;
    site.show(site.blog.render_posts(&[]).into()).await;
    assert!(mirror.failure().await.contains("503"));
    site.rig.advance(HOUR);
    assert_eq!(mirror.pull().await.deleted.len(), 10);
}

#[tokio::test]
async fn where_every_item_changes_a_byte_delta_comes() {
    let site = Site::start(Format::Rss, "").await;
    let (mirror, mut sizes) = (site.mirror(Via::Auto), BTreeMap::new());
    for views in 1..=3 {
        let counted = site.blog.render().replace("at all.", &format!("at all, {views} times."));
        site.show(counted.clone().into()).await;
        let report = mirror.pull().await;
        assert_eq!(mirror.items(), items(counted.as_bytes()).unwrap());
        sizes.insert(views, (report.means[0], report.changed.len()));
    }
    assert_eq!(sizes[&1], ("get", 0));
    assert!(matches!(sizes[&3], ("dcz" | "vcdiff", 10)), "{sizes:?}");
}

#[tokio::test]
async fn a_byte_delta_hides_no_withdrawal() {
    let mut site = Site::start(Format::Rss, VIEWS).await;
    let mirror = site.mirror(Via::Auto);
    mirror.pull().await;
    site.blog.delete(site.living.remove(3));
    for &post in &site.living {
        site.blog.edit(post);
    }
    site.show(site.blog.page()).await;
    mirror.pull().await;
    site.assert_copied(&mirror, &site.living);
}

#[tokio::test]
async fn by_archive_a_deletion_is_seen_before_there_is_an_archive() {
    let mut blog = Blog::rss().with_posts(4);
    let rig = Rig::with(VIEWS).serving(&blog).await;
    let mirror = Mirror::new(&rig, format!("http://{}{FEED}", rig.address()), Via::Archive);
    mirror.pull().await;
    rig.update(blog.delete(3));
    mirror.pull().await;
    assert_eq!(mirror.posts(), [4, 2, 1]);
}
