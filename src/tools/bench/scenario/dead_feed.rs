//! What a feed that has been dead for three years costs in a month, remedy by remedy.

use std::fmt;

use futures_util::future::try_join_all;
use serde::Serialize;

use super::subscriber::{Manners, Subscriber, next_up};
use super::{DORMANT, FEED_SIZE, HABIT, HINTS, LAST_POST, LONG_HINTS, MEDIA, NONE, Remedy, silent_feed};
use crate::core::time::DAY;
use crate::net::body::BoxError;
use crate::tools::bench::report::{Table, grouped, table};
use crate::tools::bench::stage::Stage;

const SUBSCRIBERS: u64 = 20;
const REMEDIES: [Remedy; 6] = [
    NONE,
    HINTS,
    LONG_HINTS,
    DORMANT,
    Remedy { name: "throttle", settings: "throttle = \"on\"" },
    Remedy { name: "gone", settings: "gone = true" },
];
const READERS: [(&str, Manners); 4] = [
    ("neither", Manners { sends_validators: false, obeys: false }),
    ("validators", Manners { sends_validators: true, obeys: false }),
    ("hints", Manners { sends_validators: false, obeys: true }),
    ("both", Manners { sends_validators: true, obeys: true }),
];

/// All figures are for the second month, and all subscribers.
#[derive(Serialize)]
pub struct Report {
    feed_bytes: usize,
    subscribers: u64,
    origin_alone_bytes: u64,
    remedies: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    remedy: &'static str,
    settings: &'static str,
    readers: [Bill; 4],
}

#[derive(Serialize)]
struct Bill {
    reader: &'static str,
    polls: u64,
    bytes: u64,
}

pub async fn run() -> Result<Report, BoxError> {
    let stage = Stage::start("", LAST_POST).await?;
    stage.serve(MEDIA, silent_feed());
    let direct = Subscriber::new(0, READERS[0].1, LAST_POST).ask(stage.origin.address).await?;
    stage.proxy.stop().await;
    Ok(Report {
        feed_bytes: direct.body.len(),
        subscribers: SUBSCRIBERS,
        origin_alone_bytes: direct.received as u64 * SUBSCRIBERS * ((30 * DAY).as_secs() / HABIT.as_secs()),
        remedies: try_join_all(REMEDIES.map(two_months)).await?,
    })
}

async fn two_months(Remedy { name, settings }: Remedy) -> Result<Row, BoxError> {
    let start = LAST_POST + 3 * 365 * DAY;
    let stage = Stage::start(settings, start).await?;
    stage.serve(MEDIA, silent_feed());
    let mut subscribers: Vec<_> =
        READERS.iter().enumerate().map(|(number, &(_, manners))| Subscriber::new(number, manners, start)).collect();
    let mut readers = READERS.map(|(reader, _)| Bill { reader, polls: 0, bytes: 0 });
    while let Some((now, at)) = next_up(&subscribers).filter(|&(now, _)| now < start + 60 * DAY) {
        let answer = subscribers[at].poll(&stage, now).await?;
        if now >= start + 30 * DAY {
            readers[at].polls += SUBSCRIBERS;
            readers[at].bytes += SUBSCRIBERS * answer.received as u64;
        }
    }
    stage.proxy.stop().await;
    Ok(Row { remedy: name, settings, readers })
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sheet = |title: &str, note: &str, cell: &dyn Fn(&Bill) -> String| {
            let cells = |row: &Row| [row.remedy.to_owned()].into_iter().chain(row.readers.iter().map(cell)).collect();
            table(&Table {
                title: title.to_owned(),
                note: note.to_owned(),
                columns: ["remedy"].into_iter().chain(READERS.map(|(name, _)| name)).collect(),
                rows: self.remedies.iter().map(cells).collect(),
                apart: Vec::new(),
            })
        };
        let times = |bill: &Bill| match self.origin_alone_bytes as f64 / bill.bytes as f64 {
            _ if bill.bytes == 0 => "-".to_owned(),
            times @ ..10.0 => format!("{times:.1}"),
            times => grouped(times as u64),
        };
        write!(
            out,
            "A feed of {} bytes has been dead for three years, and {SUBSCRIBERS} subscribers poll it a dozen times a day,\n\
             without compression. The origin alone sends them {} bytes a month.\n\
             Readers send validators, obey hints (and Retry-After and 410), do both, or neither.\n\n{}\n\n{}",
            grouped(FEED_SIZE as u64),
            grouped(self.origin_alone_bytes),
            sheet("Bytes in a month after the first", "headers included", &|bill| grouped(bill.bytes)),
            sheet("Times less", "than the origin alone", &times),
        )
    }
}
