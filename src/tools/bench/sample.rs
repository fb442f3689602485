//! The sample blog's texts, and the made-up histories that are built from them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use httpdate::fmt_http_date;

use super::history::{History, Source, Version};
use crate::core::time::{DAY, HOUR, MINUTE};

const FEED: &str = include_str!("../../../fixtures/demo/feed.xml");
const ITEM: &str = include_str!("../../../fixtures/demo/item.xml");
/// Posts are parted by an empty line; the first line of each is its title.
const POSTS: &str = include_str!("../../../fixtures/demo/posts.txt");

pub const POSTS_IN_FEED: usize = 10;

/// The sample blog's posts, numbered from 1. When the texts run out, they are published again under new numbers.
pub struct Posts {
    /// Each post's title and HTML.
    texts: Vec<(String, String)>,
    opened: SystemTime,
    apart: Duration,
}

impl Posts {
    pub fn new(opened: SystemTime, apart: Duration) -> Self {
        let lines: Vec<_> = POSTS.lines().collect();
        let posts = lines.split(|line| line.is_empty()).filter_map(<[_]>::split_first);
        let texts = posts.map(|(title, lines)| ((*title).to_owned(), format!("<p>{}</p>", lines.join("</p>\n<p>"))));
        Self { texts: texts.collect(), opened, apart }
    }

    pub fn title(&self, number: usize) -> String {
        format!("No. {number}: {}", self.texts[(number - 1) % self.texts.len()].0)
    }

    pub fn html(&self, number: usize) -> &str {
        &self.texts[(number - 1) % self.texts.len()].1
    }

    fn date(&self, number: usize) -> SystemTime {
        self.opened + self.apart * number as u32
    }

    /// `footer` ends each post's text.
    pub fn feed(&self, newest: usize, built: SystemTime, footer: impl Fn(usize) -> String) -> String {
        let item = |number: usize| {
            ITEM.replace("{number}", &number.to_string())
                .replace("{date}", &fmt_http_date(self.date(number)))
                .replace("{title}", &self.title(number))
                .replace("{html}", &(self.html(number).to_owned() + &footer(number)))
        };
        let items: String = (1..=newest).rev().take(POSTS_IN_FEED).map(item).collect();
        FEED.replace("{now}", &fmt_http_date(built)).replace("{items}", items.trim_end())
    }
}

pub fn histories() -> Vec<History> {
    let none = |_, _| String::new();
    let views = |number, build| format!("<p>{} views</p>", (build + 7) * (number * 37 % 101 + 3));
    vec![
        history("sample-blog", 3 * DAY, DAY, none),
        history("sample-news", 40 * MINUTE, 40 * MINUTE, none),
        history("sample-view-counts", 2 * DAY, 6 * HOUR, views),
    ]
}

fn history(name: &str, posts_apart: Duration, builds_apart: Duration, footer: fn(usize, usize) -> String) -> History {
    const BUILDS: u32 = 60;
    // The date is fixed, so that every run gives the same bytes.
    let posts = Posts::new(UNIX_EPOCH + Duration::from_secs(1_735_689_600), posts_apart);
    let version = |build: u32| {
        let since = builds_apart * build;
        let newest = POSTS_IN_FEED + (since.as_secs() / posts_apart.as_secs()) as usize;
        let built = posts.date(POSTS_IN_FEED) + since;
        let feed = posts.feed(newest, built, |number| footer(number, build as usize));
        Version::new(format!("build {build}"), built.into(), feed.into())
    };
    History { name: name.to_owned(), source: Source::Sample, versions: (0..=BUILDS).map(version).collect() }
}
