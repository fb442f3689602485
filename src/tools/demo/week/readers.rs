//! The readers of the simulated week. The programs are made up, and they behave as real ones commonly do.

use super::sites::{CHURNING, DEAD, FAILING, HINTING, LIVELY, Site};
use crate::core::time::HOUR;
use crate::net::body::BoxError;
use crate::tools::bench::kind::{GZIP, ReaderKind, Strategy};
use crate::tools::bench::poller::{CountingClient, SimulatedReader};
use crate::tools::demo::FEED_PATH;

/// A program on somebody's own computer polls for this many hours of the day.
const WAKING_HOURS: u32 = 14;

struct Program {
    /// The name is the `User-Agent`, in which `{n}` stands for a number of subscribers.
    kind: ReaderKind,
    via: Option<&'static str>,
    hours_apart: u32,
    sleeps: bool,
    obeys_hints: bool,
    /// A site that is named twice has two such readers.
    reads: &'static [&'static Site],
}

impl Program {
    const fn new(kind: ReaderKind, hours_apart: u32, reads: &'static [&'static Site]) -> Self {
        Self { kind, via: None, hours_apart, sleeps: false, obeys_hints: false, reads }
    }
}

const FEEDBARN: ReaderKind =
    ReaderKind::new("Feedbarn/2.1 (+https://feedbarn.example; {n} subscribers)", Strategy::Feed, GZIP);
const LANTERN: ReaderKind = ReaderKind::new("Lantern/5.0", Strategy::Feed, GZIP);
const PAPERBOY: ReaderKind = ReaderKind::new("Paperboy/1.8", Strategy::Date, GZIP);
const SCRAPBOOK: ReaderKind = ReaderKind::new("Scrapbook/0.3", Strategy::Always, GZIP);
const CRONFETCH: ReaderKind = ReaderKind::new("cronfetch/1.0", Strategy::Always, None);
const OFFICE: ReaderKind = ReaderKind::new("OfficeNews/3.2", Strategy::Feed, GZIP);

static PROGRAMS: [Program; 6] = [
    Program { obeys_hints: true, ..Program::new(FEEDBARN, 1, &[&LIVELY, &HINTING, &FAILING]) },
    Program {
        sleeps: true,
        obeys_hints: true,
        ..Program::new(LANTERN, 4, &[&LIVELY, &LIVELY, &LIVELY, &LIVELY, &CHURNING, &HINTING])
    },
    Program { sleeps: true, ..Program::new(PAPERBOY, 2, &[&LIVELY, &LIVELY, &DEAD, &FAILING, &HINTING]) },
    Program::new(SCRAPBOOK, 2, &[&DEAD, &DEAD, &HINTING]),
    Program::new(CRONFETCH, 4, &[&DEAD]),
    Program { sleeps: true, via: Some("1.1 office-cache"), ..Program::new(OFFICE, 4, &[&LIVELY, &LIVELY, &CHURNING]) },
];

/// One program's subscription to one site.
pub struct Subscription {
    program: &'static Program,
    poller: SimulatedReader,
    hinted_hours: u32,
    next_hour: u32,
}

pub fn subscriptions() -> Vec<Subscription> {
    let pairs = PROGRAMS.iter().flat_map(|program| program.reads.iter().map(move |site| (program, *site)));
    let subscribe = |((program, site), number): ((&'static Program, &Site), u32)| {
        let poller = SimulatedReader::new(&program.kind, site.host, FEED_PATH)
            .with("user-agent", program.kind.name.replace("{n}", &(412 / (number * number)).to_string()))
            .with("x-forwarded-for", format!("198.51.100.{number}"))
            .with("via", program.via.map(str::to_owned));
        Subscription { program, poller, hinted_hours: 0, next_hour: 0 }
    };
    pairs.zip(1..).map(subscribe).collect()
}

impl Subscription {
    pub fn is_due(&self, hour: u32) -> bool {
        hour >= self.next_hour && (!self.program.sleeps || hour % 24 < WAKING_HOURS)
    }

    pub async fn poll(&mut self, hour: u32, proxy: &mut CountingClient) -> Result<(), BoxError> {
        let answer = self.poller.poll(proxy).await?;
        self.poller.update_validator(&answer);
        let max_age = answer.header("Cache-Control").and_then(|value| {
            value.split(',').find_map(|directive| directive.trim().strip_prefix("max-age=")?.parse::<u32>().ok())
        });
        // A delta has no `max-age`, so the last one stands.
        if let Some(seconds) = max_age.filter(|_| self.program.obeys_hints) {
            self.hinted_hours = seconds.div_ceil(HOUR.as_secs() as u32);
        }
        self.next_hour = hour + self.hinted_hours.max(self.program.hours_apart);
        Ok(())
    }
}
