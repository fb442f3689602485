//! When certificates are ordered, against a scripted authority. `tests/real/test_tls.py` has a real one.

mod authority;
mod failures;
mod polling;
mod renewal;

use std::time::Duration;

use serde_json::Value;

use crate::https::site::Site;
use crate::rig::*;
use authority::Authority;

/// A proxy and its authority.
struct Scene {
    rig: Rig,
    ca: Authority,
}

impl Scene {
    async fn new(hosts: &[&str]) -> Self {
        Self::in_mode(Mode::Stepped, hosts).await
    }

    /// Nothing is ordered before the first tick.
    async fn in_mode(mode: Mode, hosts: &[&str]) -> Self {
        let ca = Authority::start().await;
        let rig = Self::setup(&ca, hosts).mode(mode).start().await;
        ca.follow(&rig.clock);
        Self { rig, ca }
    }

    fn setup(ca: &Authority, hosts: &[&str]) -> Setup {
        Rig::setup().on_a_file().top(&ca.config(hosts)).admin("")
    }

    async fn reload(&mut self, hosts: &[&str]) {
        self.rig.setup = Self::setup(&self.ca, hosts);
        self.rig.reload().await;
    }

    /// Ticks after each step of the clock.
    async fn steps(&self, count: u32, step: Duration) {
        for _ in 0..count {
            self.rig.advance(step);
            self.rig.tick().await;
        }
    }

    async fn run(&self, seconds: u32) {
        self.steps(seconds, SECOND).await;
    }

    /// Ticks at `time`, and for three seconds more.
    async fn skip_to(&self, time: Time) {
        self.steps(1, time.since(self.rig.now())).await;
        self.run(3).await;
    }

    async fn shown(&self, host: &str) -> Value {
        self.rig.api(&format!("/api/certificates?host={host}")).await["certificates"][0].clone()
    }

    async fn time(&self, host: &str, member: &str) -> Time {
        Time::from_seconds(self.shown(host).await[member].as_i64().unwrap())
    }

    fn orders(&self) -> usize {
        self.ca.calls("new-order").len()
    }
}

#[tokio::test]
async fn a_removed_host_leaves_the_list_and_is_not_renewed_but_finds_its_certificate_when_it_returns() {
    let mut scene = Scene::new(&[HOST, "ann.example", "ann.example"]).await;
    scene.run(4).await;
    assert_eq!((scene.ca.issued().len(), scene.ca.calls("account").len()), (2, 1));
    scene.reload(&[HOST]).await;
    assert_eq!(scene.shown("ann.example").await, Value::Null);
    scene.skip_to(START + 31 * DAY).await;
    assert_eq!(scene.ca.issued()[2..], [HOST]);
    scene.reload(&[HOST, "ann.example"]).await;
    assert_eq!(scene.shown("ann.example").await["state"], "valid");
}

#[tokio::test]
async fn a_host_is_redirected_to_https_once_it_has_a_certificate_which_a_reload_does_not_read_again() {
    let mut scene = Scene::new(&[HOST]).await;
    assert_eq!(scene.rig.get("/").await.status, 404);
    scene.run(2).await;
    assert_eq!(scene.rig.get("/").await.status, 301);
    std::fs::remove_dir_all(scene.rig.store_path().with_file_name("acme")).unwrap();
    scene.reload(&["ann.example", HOST]).await;
    assert_eq!(scene.rig.get("/").await.status, 301);
}

#[tokio::test]
async fn a_reload_takes_a_newer_file_for_a_certificate_that_is_due() {
    let (scene, other) = (Scene::new(&[HOST]).await, Scene::new(&[HOST]).await);
    scene.run(2).await;
    other.skip_to(START + 31 * DAY).await;
    scene.ca.state().failing.insert(HOST.into(), "NXDOMAIN".into());
    scene.skip_to(START + 32 * DAY).await;
    let file = |scene: &Scene| {
        let mut folders = std::fs::read_dir(scene.rig.store_path().with_file_name("acme")).unwrap();
        folders.next().unwrap().unwrap().path().join(format!("{HOST}.pem"))
    };
    std::fs::copy(file(&other), file(&scene)).unwrap();
    scene.rig.reload().await;
    assert_eq!(scene.shown(HOST).await, other.shown(HOST).await);
}

#[tokio::test]
async fn with_hundreds_of_files_each_name_gets_its_own_and_a_renewal_is_seen_in_turn() {
    let (mut site, names) = (Site::new(), (0..150).map(|number| format!("{number}.example")).collect::<Vec<_>>());
    let mut issued: Vec<_> = names.iter().map(|name| site.issue(name, &[name])).collect();
    let rig = site.setup("", &names.iter().map(String::as_str).collect::<Vec<_>>()).start().await;
    for place in [0, 149] {
        issued[place] = site.issue(&names[place], &[&names[place]]);
    }
    rig.tick().await;
    rig.tick().await;
    for place in [0, 1, 70, 100, 149] {
        assert_eq!(site.shown(&rig, &names[place]).await.as_ref(), Some(&issued[place]));
    }
}

#[tokio::test]
async fn the_list_has_each_name_of_a_file_and_those_in_trouble_first() {
    let mut site = Site::new();
    site.issue("wild", &["*.blogs.example", "blogs.example"]);
    site.issue("twin", &[HOST]);
    let rig = site.setup("", &["blog", "twin", "wild"]).admin("").start().await;
    let hosts = async |query: &str| {
        let list = rig.api(&format!("/api/certificates{query}")).await["certificates"].take();
        list.as_array().unwrap().iter().map(|each| each["host"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(hosts("").await, ["*.blogs.example", HOST, "blogs.example"]);
    assert_eq!(hosts("?host=Ann.blogs.example:443").await, ["*.blogs.example"]);
    assert!(hosts("?host=www.ann.blogs.example").await.is_empty());
    site.write("twin.key", "");
    rig.tick().await;
    let first = rig.api("/api/certificates").await["certificates"][0].take();
    assert_eq!([&first["host"], &first["source"], &first["state"]], [HOST, "file", "valid"]);
    assert!(first["error"].as_str().unwrap().contains("twin.key"));
}

#[tokio::test]
async fn without_tls_the_list_is_empty() {
    let rig = Rig::setup().admin("").start().await;
    assert_eq!(rig.api("/api/certificates").await, serde_json::json!({"certificates": []}));
}
