//! Promises 1 to 5, over random publishing, editing, deleting, restarts and polls: at the defaults, with catch-up
//! for all, and with a short window.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::rig::{Answer, Blog, FEED, Format, HOUR, Item, Mode, Reader, Rig, Validators, items};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Setting {
    Defaults,
    CatchUpForAll,
    Window,
}

impl Setting {
    fn keys(self) -> &'static str {
        match self {
            Self::Defaults => "",
            Self::CatchUpForAll => "catch_up = \"all\"",
            // Each other step than a pause takes a minute, so no case fills this time without one.
            Self::Window => "window = \"90m\"\nwindow_items = 2",
        }
    }
}

#[derive(Clone, Debug)]
enum Step {
    Publish(u32),
    Edit(Index),
    Delete(Index),
    Rebuild,
    Restart,
    /// More time passes than the window spans.
    Pause,
    /// A request with a tag that was never issued.
    Stranger,
    Poll(Index),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        5 => Just(Step::Publish(1)),
        2 => (2..9_u32).prop_map(Step::Publish),
        3 => any::<Index>().prop_map(Step::Edit),
        3 => any::<Index>().prop_map(Step::Delete),
        1 => Just(Step::Rebuild),
        1 => Just(Step::Restart),
        2 => Just(Step::Pause),
        4 => Just(Step::Stranger),
        8 => any::<Index>().prop_map(Step::Poll),
    ]
}

fn blog() -> impl Strategy<Value = Blog> {
    // Without dates the old end is taken to be the bottom, so an oldest-first feed needs them.
    let layouts = select(vec![(true, false), (true, true), (false, false)]);
    (select(Format::ALL.to_vec()), 2..7_usize, 1..9_u32, layouts).prop_map(|(format, window, posts, layout)| {
        let mut blog = Blog::new(format).with_posts(posts);
        (blog.window, (blog.dated, blog.oldest_first)) = (window, layout);
        blog
    })
}

struct Subscriber {
    reader: Reader,
    /// The posts of its first poll, and every one that has arrived since.
    owed: BTreeSet<u32>,
    /// The posts of its last 200, and those that an earlier one had and a later one lacked.
    present: Vec<u32>,
    absent: BTreeSet<u32>,
}

impl Subscriber {
    fn new(reader: Reader) -> Self {
        Self { reader, owed: BTreeSet::new(), present: Vec::new(), absent: BTreeSet::new() }
    }
}

/// How often the cases met what the promises are about.
#[derive(Debug, Default)]
struct Coverage {
    deltas: usize,
    caught_up: usize,
    withdrawn: usize,
    /// 200s with a post that the origin no longer had, and 200s without one that it had.
    supersets: usize,
    subsets: usize,
}

struct World {
    rig: Rig,
    setting: Setting,
    blog: Blog,
    validators: Validators,
    subscribers: Vec<Subscriber>,
    /// What the proxy has seen: every document, the latest one's posts, and each post's latest form.
    documents: BTreeSet<String>,
    shown: Vec<u32>,
    forms: BTreeMap<u32, Item>,
    deleted: BTreeSet<u32>,
    /// The deletions that it could tell from scrolling off.
    withdrawn: BTreeSet<u32>,
    /// The posts that have arrived since the last pause.
    recent: BTreeSet<u32>,
    /// The posts that a deletion has brought back, to the origin's feed or to a window that would be empty.
    refills: BTreeSet<u32>,
}

impl World {
    async fn new(setting: Setting, blog: Blog, validators: Validators, mode: Mode) -> Self {
        let zipping = Reader::by_tag().header("accept-encoding", "gzip");
        let plain = [Reader::by_tag().without_a_im(), Reader::by_date().without_a_im()];
        let readers = [Reader::by_tag(), zipping, Reader::by_date()].into_iter().chain(plain);
        Self {
            rig: Rig::with(setting.keys()).mode(mode).start().await,
            setting,
            blog,
            validators,
            subscribers: readers.map(Subscriber::new).collect(),
            documents: BTreeSet::new(),
            shown: Vec::new(),
            forms: BTreeMap::new(),
            deleted: BTreeSet::new(),
            withdrawn: BTreeSet::new(),
            recent: BTreeSet::new(),
            refills: BTreeSet::new(),
        }
    }

    async fn take(&mut self, step: Step, coverage: &mut Coverage) {
        let shown = self.blog.shown();
        match step {
            Step::Publish(count) => _ = self.blog.publish(count),
            Step::Edit(which) => _ = self.blog.edit(*which.get(&shown)),
            // An empty feed has rules and tests of its own.
            Step::Delete(_) if shown.len() == 1 => {}
            Step::Delete(which) => {
                self.blog.delete(*which.get(&shown));
                self.deleted.insert(*which.get(&shown));
            }
            Step::Rebuild => _ = self.blog.rebuild(),
            Step::Restart => self.rig.restart().await,
            Step::Pause => {
                self.rig.advance(2 * HOUR);
                // A background fetch would time out at the next step.
                self.rig.run_until_idle().await;
                self.rig.settle().await;
                self.recent.clear();
            }
            Step::Stranger => {
                self.reveal();
                let answer = self.rig.get(FEED).a_im().having("\"0123456789A\"").await;
                self.check_plain(&answer).await;
            }
            Step::Poll(who) => self.poll(who.index(self.subscribers.len()), coverage).await,
        }
    }

    /// Makes the next request fetch the blog as it now is, and notes what the proxy can learn from that.
    fn reveal(&mut self) {
        self.rig.update(self.blog.page().validators(self.validators));
        let (document, shown) = (self.blog.render(), self.blog.shown());
        let known_older = |other: &u32, post: u32| *other < post && (self.blog.dated || self.forms.contains_key(other));
        let left = self.shown.iter().filter(|post| !shown.contains(post));
        self.withdrawn.extend(left.filter(|&&post| shown.iter().any(|other| known_older(other, post))));

        // A window owes nobody the posts from before it began, though the origin fills a gap with one.
        let oldest = self.forms.keys().next();
        let is_new = |post: &&u32| !self.forms.contains_key(post) && oldest.is_some_and(|oldest| *post > oldest);
        let arrived: Vec<u32> = shown.iter().filter(is_new).copied().collect();
        self.refills.extend(shown.iter().filter(|post| self.forms.contains_key(post) && !self.shown.contains(post)));
        self.recent.extend(&arrived);
        self.forms.extend(items(document.as_bytes()).unwrap().into_iter().map(|item| (item.number(), item)));
        for subscriber in self.subscribers.iter_mut().filter(|subscriber| !subscriber.owed.is_empty()) {
            let gets_refills = self.setting != Setting::Window && subscriber.reader.wants_deltas();
            subscriber.owed.extend(if gets_refills { &shown } else { &arrived });
        }
        self.documents.insert(document);
        self.shown = shown;
    }

    async fn poll(&mut self, who: usize, coverage: &mut Coverage) {
        self.reveal();
        let named_a_version = !self.subscribers[who].owed.is_empty();
        let answer = self.subscribers[who].reader.poll(&self.rig).await;
        let plain = self.rig.get(FEED).await;
        let current = self.check_plain(&plain).await;
        if !named_a_version {
            self.subscribers[who].owed.extend(&current);
        }

        let Subscriber { reader, owed, .. } = &self.subscribers[who];
        match answer.status {
            304 => assert!(named_a_version),
            226 => {
                assert!(reader.wants_deltas() && named_a_version, "promise 5: an unasked delta");
                self.check_assembled(&answer).await;
                coverage.deltas += 1;
                coverage.caught_up += answer.posts().iter().filter(|post| !self.shown.contains(post)).count();
                coverage.withdrawn += owed.intersection(&self.withdrawn).count();
            }
            _ if self.setting == Setting::Defaults || !named_a_version => assert_eq!(answer.text(), plain.text()),
            _ => {
                self.check_assembled(&answer).await;
                let posts = answer.full();
                assert!(posts.starts_with(&current), "{posts:?} doesn't begin with {current:?}");
                coverage.supersets += usize::from(posts.iter().any(|post| !self.shown.contains(post)));
                coverage.subsets += usize::from(self.shown.iter().any(|post| !posts.contains(post)));
            }
        }
        // Under a window, a delta brings no old post until it changes.
        for post in current.iter().filter(|post| owed.contains(post) || !reader.wants_deltas()) {
            assert!(reader.has(&self.forms[post]), "promise 1: reader {who} lacks post {post} after {answer:?}");
        }
        for post in owed.difference(&self.deleted) {
            let has_it = match (reader.wants_deltas(), self.setting) {
                (false, Setting::Defaults) => continue,
                // An edit outside the window reaches only delta readers.
                (false, Setting::Window) => reader.posts().contains(post),
                (false, _) if self.refills.contains(post) => reader.posts().contains(post),
                _ => reader.has(&self.forms[post]),
            };
            assert!(has_it, "promise 2: reader {who} missed post {post} after {answer:?}");
        }
        if answer.status == 200 && !reader.wants_deltas() {
            self.check_none_returns(who, answer.posts());
        }
    }

    /// Readers take a post that was absent and is back for a new one.
    fn check_none_returns(&mut self, who: usize, posts: Vec<u32>) {
        let Subscriber { present, absent, .. } = &mut self.subscribers[who];
        // Catch-up brings a refill again only if it was edited. A window holds one for as long as it holds any arrival.
        let may_return = |post: &u32| {
            self.refills.contains(post)
                && (self.shown.contains(post)
                    || self.forms[post].title.contains("edit")
                    || self.setting == Setting::Window)
        };
        let returned: Vec<_> = posts.iter().filter(|post| absent.contains(post) && !may_return(post)).collect();
        assert!(returned.is_empty(), "reader {who} is sent {returned:?} again");
        absent.extend(present.iter().filter(|post| !posts.contains(post)));
        *present = posts;
    }

    /// Checks the answer to a request that names no version, and gives those of its posts that the origin has.
    async fn check_plain(&mut self, answer: &Answer) -> Vec<u32> {
        if self.setting != Setting::Window {
            self.check_full(answer);
            return answer.posts();
        }
        self.check_assembled(answer).await;
        let current: Vec<u32> = answer.full().into_iter().filter(|post| self.shown.contains(post)).collect();
        for post in self.shown.iter().filter(|post| self.recent.contains(post)) {
            assert!(current.contains(post), "post {post} has left the window early: {answer:?}");
        }
        self.refills.extend(current.iter().filter(|_| current.len() == 1));
        current
    }

    fn check_full(&self, answer: &Answer) {
        assert_eq!(answer.full(), self.shown, "promise 5: not the whole feed");
        assert!(self.documents.contains(answer.text()), "promise 4: not the origin's document: {answer:?}");
    }

    /// Checks a document that has items left out or put in.
    async fn check_assembled(&self, answer: &Answer) {
        let mut posts = answer.posts();
        assert!(!posts.iter().any(|post| self.withdrawn.contains(post)), "promise 3: {posts:?} {:?}", self.withdrawn);
        for item in answer.items() {
            assert_eq!(item, self.forms[&item.number()], "promise 4: not the origin's item");
        }
        let full = self.rig.get(if self.setting == Setting::Window { "/feed?df-full" } else { FEED }).await;
        self.check_full(&full);
        assert_eq!(frame(answer), frame(&full), "promise 4: not the origin's frame");

        assert!(!posts.is_empty(), "a document with no item");
        posts.sort_unstable();
        assert!(posts.windows(2).all(|pair| pair[0] != pair[1]), "a post was sent twice: {posts:?}");
    }
}

/// The document less its items, their `rdf:Seq` entries, and what separates them.
fn frame(answer: &Answer) -> String {
    let mut text = answer.text().to_owned();
    for item in answer.items() {
        text = text.replace(&item.source, "").replace(&format!("<rdf:li rdf:resource=\"{}\"/>", item.id), "");
    }
    text.replace([' ', '\n', ','], "")
}

#[test]
fn the_promises_hold_whatever_the_blog_and_its_readers_do() {
    let coverage = run(Setting::Defaults, 96);
    assert!(coverage.deltas.min(coverage.caught_up).min(coverage.withdrawn) >= 50, "too tame: {coverage:?}");
}

#[test]
fn with_catch_up_for_all_no_reader_misses_a_post_or_is_sent_one_again() {
    let coverage = run(Setting::CatchUpForAll, 48);
    assert!(coverage.supersets >= 20, "too tame: {coverage:?}");
}

#[test]
fn with_a_short_window_no_reader_misses_a_post_or_is_sent_one_again() {
    let coverage = run(Setting::Window, 64);
    assert!(coverage.supersets.min(coverage.subsets) >= 20, "too tame: {coverage:?}");
}

fn run(setting: Setting, cases: u32) -> Coverage {
    let config = Config { cases, failure_persistence: None, max_shrink_time: 20_000, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let validators = select(vec![Validators::None, Validators::Honest]);
    let cases = (blog(), validators, any::<bool>(), prop::collection::vec(step(), 1..90));
    let coverage = RefCell::new(Coverage::default());

    let outcome = runner.run(&cases, |(blog, validators, is_live, steps)| {
        let mut coverage = coverage.borrow_mut();
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let mut world =
                World::new(setting, blog, validators, if is_live { Mode::Live } else { Mode::Stepped }).await;
            for step in steps {
                world.take(step, &mut coverage).await;
            }
            world.rig.stop().await;
        });
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    coverage.into_inner()
}
