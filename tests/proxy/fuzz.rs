//! The fuzz targets' checks, on seeded mutations.

#[path = "../../fuzz/checks/mod.rs"]
mod checks;

use deltafeed::internals::core::policy::key;
use deltafeed::internals::core::{digest, feed, http, opml, time};

use crate::rig::{Blog, FEED, Rig};

/// Xorshift, so that every run makes the same inputs.
struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 % limit as u64) as usize
    }

    fn mutate(&mut self, seed: &[u8], words: &[&str]) -> Vec<u8> {
        let mut input = seed.to_vec();
        for _ in 0..=self.below(3) {
            let at = self.below(input.len() + 1);
            let end = input.len().min(at + self.below(40));
            let (replaced, by) = match self.below(4) {
                0 => (at..end, Vec::new()),
                1 => (at..at, input[at..end].to_vec()),
                2 => (at..end.min(at + 1), vec![self.below(256) as u8]),
                _ => (at..at, words[self.below(words.len())].into()),
            };
            input.splice(replaced, by);
        }
        input
    }
}

#[test]
fn mutated_feeds_are_cut_soundly() {
    let words: Vec<_> = include_str!("../../fuzz/split.dict").lines().map(|line| line.trim_matches('"')).collect();
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/formats")).unwrap() {
        let (seed, mut dice) = (std::fs::read(file.unwrap().path()).unwrap(), Dice(1));
        let cut = (0..3000).filter(|_| checks::split(&dice.mutate(&seed, &words))).count();
        assert!(cut > 300, "only {cut} inputs got as far as the checks");
    }
}

#[test]
fn mutated_headers_are_read_soundly() {
    let (seed, mut dice) = (include_bytes!("../../fuzz/seeds/headers.txt"), Dice(1));
    let words = ["\"", ",", ";", "=", "-", "%", ":", "\n", "W/", "é", "99999999999999999999"];
    let keyed = (0..10_000).filter(|_| checks::headers(&dice.mutate(seed, &words))).count();
    assert!(keyed > 1000, "only {keyed} inputs got as far as a key");
}

#[test]
fn mutated_lists_are_read_and_merged_soundly() {
    let (seed, mut dice) = (include_bytes!("../../fuzz/seeds/list.opml"), Dice(1));
    let words = ["\"", "'", "<", ">", "/", "&", "&#0;", "%", "é", "“", "<outline>", "</outline>", "<body/>", "<!--"];
    let read = (0..5000).filter(|_| checks::lists(&dice.mutate(seed, &words))).count();
    assert!(read > 1000, "only {read} inputs were lists");
}

#[tokio::test]
async fn a_mutated_host_is_refused_or_reaches_the_origin_as_it_is() {
    let (rig, mut dice, mut statuses) = (Rig::serving(&Blog::rss().with_posts(1)).await, Dice(1), Vec::new());
    for seed in ["Blog.example:8080", "[2001:db8::1]:80"].repeat(150) {
        let host = dice.mutate(seed.as_bytes(), &["/", "@", ":", "?", "#", "%2f", "\\", ",", ".", "]"]);
        let Some(host) = str::from_utf8(&host).ok().filter(|host| host.bytes().all(|b| b.is_ascii_graphic())) else {
            continue;
        };
        let status = rig.get(FEED).header("host", host).await.status;
        assert!(status == 400 || (status == 200 && !host.contains(['/', '@', '?', '#', '%', '\\', ','])), "{host}");
        for seen in rig.origin.take_requests() {
            assert!(status == 200 && seen.target == FEED, "{host}");
            assert!(seen.header("host").unwrap().eq_ignore_ascii_case(host), "{host}");
        }
        statuses.push(status);
    }
    assert!(statuses.contains(&200) && statuses.contains(&400));
}
