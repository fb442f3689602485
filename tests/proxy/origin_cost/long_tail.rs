//! The benchmark of what a host's long tail of feeds costs the origin, with and without the proxy. It counts requests
//! on the manual clock, so its figures are the same on every machine.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use http::HeaderMap;
use parking_lot::Mutex;

use crate::rig::{MINUTE, Mode, Page, Rig, START, Time, Validators, http_date};

const DAYS: i64 = 14;
/// All times here are in minutes from the start.
const DAY: i64 = 24 * 60;
const STEP: i64 = 30;
const WINDOW: usize = 10;

const POSTING: [(&str, i64); 5] =
    [("never", 0), ("weekly", 7 * DAY), ("daily", DAY), ("3 a day", DAY / 3), ("12 a day", DAY / 12)];
/// Each reader's interval, and what it sends. One that has no interval asks once.
const AUDIENCES: [(&str, &[(i64, Sends)]); 6] = [
    ("one request", &[(0, Sends::Nothing)]),
    ("weekly", &[(7 * DAY, Sends::Tag)]),
    ("daily", &[(DAY, Sends::Delta)]),
    ("daily, no validator", &[(DAY, Sends::Nothing)]),
    ("hourly", &[(60, Sends::Tag)]),
    ("three readers", &[(120, Sends::Delta), (360, Sends::Tag), (720, Sends::Nothing)]),
];

#[derive(Clone, Copy, PartialEq)]
enum Sends {
    Nothing,
    Tag,
    Delta,
}

#[derive(Clone, Copy, Default)]
struct Work {
    requests: i64,
    whole: i64,
}

struct Feed {
    posts: Vec<i64>,
    validators: Validators,
    /// The origin's work through the proxy, and without it.
    work: Mutex<[Work; 2]>,
}

impl Feed {
    /// Posts come at random, on average `gap` apart. A feed without a gap had its last post a year ago.
    fn new(gap: i64, validators: Validators, seed: usize) -> Self {
        let mut random = blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof();
        let (gap, end) = if gap == 0 { (30 * DAY, -365 * DAY) } else { (gap, DAYS * DAY) };
        let earlier = |post: &i64| {
            let mut bytes = [0; 2];
            random.fill(&mut bytes);
            let uniform = (f64::from(u16::from_le_bytes(bytes)) + 1.0) / 65_536.0;
            Some(post - 1 - (-uniform.ln() * gap as f64) as i64).filter(|_| *post > end.min(0) - 40 * gap)
        };
        Self { posts: std::iter::successors(Some(end), earlier).skip(1).collect(), validators, work: Mutex::default() }
    }

    fn page(&self, now: i64) -> Page {
        let item = |post: &i64| {
            let date = http_date(Time::from_seconds(START.seconds() + 60 * post));
            format!("<item><title>At {post}</title><guid>{post}</guid><pubDate>{date}</pubDate></item>")
        };
        let items: String = self.posts.iter().filter(|post| **post <= now).take(WINDOW).map(item).collect();
        Page::from(format!("<rss><channel><title>Blog</title>{items}</channel></rss>")).validators(self.validators)
    }

    /// Counts a request at the origin, and returns the tag of its answer.
    fn count(&self, side: usize, now: i64, request: &HeaderMap) -> HeaderMap {
        let (answer, work) = (self.page(now).answer(request), &mut self.work.lock()[side]);
        (work.requests, work.whole) = (work.requests + 1, work.whole + i64::from(answer.status() == 200));
        answer.headers().get("etag").map(|tag| (http::header::IF_NONE_MATCH, tag.clone())).into_iter().collect()
    }
}

struct Subscriber {
    path: String,
    feed: Arc<Feed>,
    interval: i64,
    first_poll: i64,
    sends: Sends,
    tag: Option<String>,
    origins_tag: HeaderMap,
    posts: HashSet<String>,
}

impl Subscriber {
    fn is_due(&self, now: i64) -> bool {
        now == self.first_poll
            || (self.interval > 0 && now > self.first_poll && (now - self.first_poll) % self.interval == 0)
    }

    async fn poll(&mut self, rig: &Rig, now: i64) {
        let mut request = if self.sends == Sends::Delta { rig.get(&self.path).a_im() } else { rig.get(&self.path) };
        if let Some(tag) = &self.tag {
            request = request.having(tag);
        }
        let answer = request.await;
        if answer.status != 304 {
            self.posts.extend(answer.items().into_iter().map(|item| item.id));
        }
        let origins_tag = self.feed.count(1, now, &self.origins_tag);
        if self.sends != Sends::Nothing {
            (self.tag, self.origins_tag) = (Some(answer.tag().to_owned()), origins_tag);
        }
    }

    /// The posts from between its first and its last poll that it never got.
    fn missed(&self) -> impl Iterator<Item = i64> {
        let last_poll = (0..DAYS * DAY).rfind(|now| self.is_due(*now)).unwrap();
        let due = self.feed.posts.iter().copied().filter(move |post| (self.first_poll..=last_poll).contains(post));
        due.filter(|post| !self.posts.contains(&post.to_string()))
    }
}

#[tokio::test]
#[ignore = "a benchmark"]
async fn a_long_tail_of_feeds_costs_the_origin_at_most_a_whole_feed_and_two_requests_a_day_more() {
    let rig = Rig::setup().mode(Mode::Stepped).start().await;
    let (now, mut feeds, mut subscribers) = (Arc::new(AtomicI64::new(0)), Vec::new(), Vec::new());
    for (posting, gap) in POSTING {
        for (audience, readers) in AUDIENCES {
            for validators in [Validators::Honest, Validators::None] {
                let (path, feed) =
                    (format!("/{}/feed", feeds.len()), Arc::new(Feed::new(gap, validators, feeds.len())));
                let (served, now) = (Arc::clone(&feed), Arc::clone(&now));
                rig.origin.choose(&path, move |request| {
                    served.count(0, now.load(Ordering::Relaxed), request.headers());
                    served.page(now.load(Ordering::Relaxed))
                });
                for &(interval, sends) in readers {
                    let (path, feed, first_poll) =
                        (path.clone(), Arc::clone(&feed), subscribers.len() as i64 % 8 * STEP);
                    let (tag, origins_tag, posts) = Default::default();
                    subscribers.push(Subscriber { path, feed, interval, first_poll, sends, tag, origins_tag, posts });
                }
                feeds.push((posting, gap, audience, feed));
            }
        }
    }
    for minute in (0..DAYS * DAY).step_by(STEP as usize) {
        now.store(minute, Ordering::Relaxed);
        rig.set_time(START + MINUTE * minute as u32);
        for subscriber in subscribers.iter_mut().filter(|subscriber| subscriber.is_due(minute)) {
            subscriber.poll(&rig, minute).await;
        }
        rig.tick().await;
    }

    let mut worst = BTreeMap::<_, (f64, f64)>::new();
    let mut total = [Work::default(); 2];
    for (posting, gap, audience, feed) in &feeds {
        let [with, without] = *feed.work.lock();
        let daily = |more: i64| more as f64 / DAYS as f64;
        let row = worst
            .entry((if *gap == 0 { 0 } else { 100 * DAY / gap }, *posting, *audience))
            .or_insert((f64::MIN, f64::MIN));
        *row = (row.0.max(daily(with.whole - without.whole)), row.1.max(daily(with.requests - without.requests)));
        for (sum, work) in total.iter_mut().zip([with, without]) {
            (sum.requests, sum.whole) = (sum.requests + work.requests, sum.whole + work.whole);
        }
    }
    println!("| Posts | Readers | More whole feeds a day | More requests a day |");
    for ((_, posting, audience), (whole, requests)) in &worst {
        println!("| {posting} | {audience} | {whole:.2} | {requests:.2} |");
    }
    let mean = |of: fn(&Work) -> i64| (of(&total[0]) - of(&total[1])) as f64 / (DAYS as usize * feeds.len()) as f64;
    let (whole, requests) = (mean(|work| work.whole), mean(|work| work.requests));
    println!("| All {} feeds | | {whole:.2} | {requests:.2} |", feeds.len());
    // Background fetches start with a feed's second request.
    let delta_readers = subscribers.iter().filter(|each| each.sends == Sends::Delta);
    let missed = delta_readers.flat_map(|each| each.missed().map(|post| post - each.first_poll - each.interval));
    let (early, late): (Vec<_>, Vec<_>) = missed.partition(|since_second_poll| *since_second_poll <= 0);
    println!("Posts that delta readers missed: {} before their second poll, {} after.", early.len(), late.len());

    assert!(whole <= 1.0 && requests <= 2.0 && late.is_empty());
    // A feed that turns over within days must be fetched more often than some readers ask, or items could be lost.
    for ((_, posting, audience), (whole, requests)) in worst.iter().filter(|(row, _)| !row.1.ends_with(" a day")) {
        assert!(*whole <= 1.0 && *requests <= 2.0, "{posting}, {audience}");
    }
}
