//! The readers of the simulated week. The programs are made up, and their habits are common ones.

use super::sites::{CHURNING, DEAD, FAILING, HINTING, LIVELY, Site};
use crate::cli::demo::reader::{BY_DATE, BY_TAG, Habits};
use crate::core::time::HOUR;
use crate::net::body::BoxError;
use crate::tools::bench::wire::CountingClient;

const GZIP: (&str, &str) = ("Accept-Encoding", "gzip");
const DELTAS: (&str, &str) = ("A-IM", "feed");
/// A program on somebody's own computer polls for this many hours of the day.
const WAKING_HOURS: u32 = 14;

struct Program {
    /// `{n}` stands for a number of subscribers.
    agent: &'static str,
    habits: Habits,
    hours_apart: u32,
    sleeps: bool,
    obeys_hints: bool,
    /// A site that is named twice has two such readers.
    reads: &'static [&'static Site],
}

static PROGRAMS: [Program; 6] = [
    Program {
        agent: "Feedbarn/2.1 (+https://feedbarn.example; {n} subscribers)",
        habits: Habits { headers: &[DELTAS, GZIP], validator: BY_TAG },
        hours_apart: 1,
        sleeps: false,
        obeys_hints: true,
        reads: &[&LIVELY, &HINTING, &FAILING],
    },
    Program {
        agent: "Lantern/5.0",
        habits: Habits { headers: &[DELTAS, GZIP], validator: BY_TAG },
        hours_apart: 4,
        sleeps: true,
        obeys_hints: true,
        reads: &[&LIVELY, &LIVELY, &LIVELY, &LIVELY, &CHURNING, &HINTING],
    },
    Program {
        agent: "Paperboy/1.8",
        habits: Habits { headers: &[GZIP], validator: BY_DATE },
        hours_apart: 2,
        sleeps: true,
        obeys_hints: false,
        reads: &[&LIVELY, &LIVELY, &DEAD, &FAILING, &HINTING],
    },
    Program {
        agent: "Scrapbook/0.3",
        habits: Habits { headers: &[GZIP], validator: None },
        hours_apart: 2,
        sleeps: false,
        obeys_hints: false,
        reads: &[&DEAD, &DEAD, &HINTING],
    },
    Program {
        agent: "cronfetch/1.0",
        habits: Habits { headers: &[], validator: None },
        hours_apart: 4,
        sleeps: false,
        obeys_hints: false,
        reads: &[&DEAD],
    },
    Program {
        agent: "OfficeNews/3.2",
        habits: Habits { headers: &[DELTAS, GZIP, ("Via", "1.1 office-cache")], validator: BY_TAG },
        hours_apart: 4,
        sleeps: true,
        obeys_hints: false,
        reads: &[&LIVELY, &LIVELY, &CHURNING],
    },
];

pub struct Subscription {
    program: &'static Program,
    site: &'static Site,
    agent: String,
    address: String,
    kept: Option<String>,
    hinted_hours: u32,
    next_hour: u32,
}

pub fn subscriptions() -> Vec<Subscription> {
    let pairs = PROGRAMS.iter().flat_map(|program| program.reads.iter().map(move |site| (program, *site)));
    let subscribe = |((program, site), number): ((&'static Program, _), u32)| Subscription {
        program,
        site,
        agent: program.agent.replace("{n}", &(412 / (number * number)).to_string()),
        address: format!("198.51.100.{number}"),
        kept: None,
        hinted_hours: 0,
        next_hour: 0,
    };
    pairs.zip(1..).map(subscribe).collect()
}

impl Subscription {
    pub fn is_due(&self, hour: u32) -> bool {
        hour >= self.next_hour && (!self.program.sleeps || hour % 24 < WAKING_HOURS)
    }

    pub async fn poll(&mut self, hour: u32, proxy: &mut CountingClient) -> Result<(), BoxError> {
        let Program { habits, hours_apart, obeys_hints, .. } = self.program;
        let identity = [("User-Agent", self.agent.as_str()), ("X-Forwarded-For", &self.address)];
        let answer = habits.ask(proxy, self.site.host, &identity, &mut self.kept).await?;
        let max_age = answer.header("Cache-Control").and_then(|value| {
            value.split(',').find_map(|directive| directive.trim().strip_prefix("max-age=")?.parse::<u32>().ok())
        });
        // A delta has no `max-age`, so the last one stands.
        if let Some(seconds) = max_age.filter(|_| *obeys_hints) {
            self.hinted_hours = seconds.div_ceil(HOUR.as_secs() as u32);
        }
        self.next_hour = hour + self.hinted_hours.max(*hours_apart);
        Ok(())
    }
}
