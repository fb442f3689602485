//! Promises 1 to 5, over random publishing, editing, deleting, restarts and polls.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::rig::{Answer, Blog, FEED, Format, Item, Mode, Reader, Rig, Validators, items};

#[derive(Clone, Debug)]
enum Step {
    Publish(u32),
    Edit(Index),
    Delete(Index),
    Rebuild,
    Restart,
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
    /// Every post shown since its first poll.
    owed: BTreeSet<u32>,
}

/// How often the cases met what the promises are about.
#[derive(Debug, Default)]
struct Coverage {
    deltas: usize,
    caught_up: usize,
    withdrawn: usize,
}

struct World {
    rig: Rig,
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
}

impl World {
    async fn new(blog: Blog, validators: Validators, mode: Mode) -> Self {
        let zipping = Reader::by_tag().header("accept-encoding", "gzip");
        let plain = [Reader::by_tag().without_a_im(), Reader::by_date().without_a_im()];
        let readers = [Reader::by_tag(), zipping, Reader::by_date()].into_iter().chain(plain);
        Self {
            rig: Rig::setup().mode(mode).start().await,
            blog,
            validators,
            subscribers: readers.map(|reader| Subscriber { reader, owed: BTreeSet::new() }).collect(),
            documents: BTreeSet::new(),
            shown: Vec::new(),
            forms: BTreeMap::new(),
            deleted: BTreeSet::new(),
            withdrawn: BTreeSet::new(),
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
            Step::Stranger => {
                self.reveal();
                let answer = self.rig.get(FEED).a_im().having("\"0123456789A\"").await;
                self.check_full(&answer);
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

        self.forms.extend(items(document.as_bytes()).unwrap().into_iter().map(|item| (item.number(), item)));
        for subscriber in self.subscribers.iter_mut().filter(|subscriber| !subscriber.owed.is_empty()) {
            subscriber.owed.extend(&shown);
        }
        self.documents.insert(document);
        self.shown = shown;
    }

    async fn poll(&mut self, who: usize, coverage: &mut Coverage) {
        self.reveal();
        let subscriber = &mut self.subscribers[who];
        let named_a_version = !subscriber.owed.is_empty();
        subscriber.owed.extend(&self.shown);
        let answer = subscriber.reader.poll(&self.rig).await;

        let Subscriber { reader, owed } = &self.subscribers[who];
        match answer.status {
            304 => assert!(named_a_version),
            226 => {
                assert!(reader.wants_deltas() && named_a_version, "promise 5: an unasked delta");
                self.check_delta(&answer).await;
                coverage.deltas += 1;
                coverage.caught_up += answer.posts().iter().filter(|post| !self.shown.contains(post)).count();
                coverage.withdrawn += owed.intersection(&self.withdrawn).count();
            }
            _ => self.check_full(&answer),
        }
        for post in &self.shown {
            assert!(reader.has(&self.forms[post]), "promise 1: reader {who} lacks post {post} after {answer:?}");
        }
        for post in owed.difference(&self.deleted).filter(|_| reader.wants_deltas()) {
            assert!(reader.has(&self.forms[post]), "promise 2: reader {who} missed post {post} after {answer:?}");
        }
    }

    fn check_full(&self, answer: &Answer) {
        assert_eq!(answer.full(), self.shown, "promise 5: not the whole feed");
        assert!(self.documents.contains(answer.text()), "promise 4: not the origin's document: {answer:?}");
    }

    async fn check_delta(&self, delta: &Answer) {
        let mut posts = delta.posts();
        assert!(!posts.iter().any(|post| self.withdrawn.contains(post)), "promise 3: {posts:?} {:?}", self.withdrawn);
        for item in delta.items() {
            assert_eq!(item, self.forms[&item.number()], "promise 4: not the origin's item");
        }
        let full = self.rig.get(FEED).await;
        self.check_full(&full);
        assert_eq!(frame(delta), frame(&full), "promise 4: not the origin's frame");

        assert!(!posts.is_empty(), "a delta with no item");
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
    let config = Config { cases: 96, failure_persistence: None, max_shrink_time: 20_000, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let validators = select(vec![Validators::None, Validators::Honest]);
    let cases = (blog(), validators, any::<bool>(), prop::collection::vec(step(), 1..90));
    let coverage = RefCell::new(Coverage::default());

    let outcome = runner.run(&cases, |(blog, validators, is_live, steps)| {
        let mut coverage = coverage.borrow_mut();
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let mut world = World::new(blog, validators, if is_live { Mode::Live } else { Mode::Stepped }).await;
            for step in steps {
                world.take(step, &mut coverage).await;
            }
            world.rig.stop().await;
        });
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));

    let coverage = coverage.into_inner();
    assert!(coverage.deltas.min(coverage.caught_up).min(coverage.withdrawn) >= 50, "too tame: {coverage:?}");
}
