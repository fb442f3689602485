//! What a feed that has been dead for three years costs in a month, remedy by remedy.

use std::fmt;

use futures_util::future::try_join_all;
use http::StatusCode;
use serde::Serialize;

use super::subscriber::{Subscriber, next_due};
use super::{
    DEFAULT_INTERVAL, DORMANT, FEED_SIZE, HINTS, LAST_POST, LONG_HINTS, MEDIA, NONE, Remedy, silent_blog, silent_feed,
};
use crate::core::time::DAY;
use crate::net::body::BoxError;
use crate::tools::bench::kind::Strategy;
use crate::tools::bench::origin::Origin;
use crate::tools::bench::poller::CountingClient;
use crate::tools::bench::report::{Table, grouped, table};

const SUBSCRIBERS: u64 = 20;
const REMEDIES: [Remedy; 6] = [
    NONE,
    HINTS,
    LONG_HINTS,
    DORMANT,
    Remedy { name: "throttle", settings: "throttle = \"on\"" },
    Remedy { name: "gone", settings: "gone = true" },
];
/// Each reader's name, its strategy, and whether it obeys hints.
const READERS: [(&str, Strategy, bool); 4] = [
    ("neither", Strategy::Always, false),
    ("validators", Strategy::Conditional, false),
    ("hints", Strategy::Always, true),
    ("both", Strategy::Conditional, true),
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
    #[serde(flatten)]
    remedy: Remedy,
    readers: [MonthlyCost; 4],
}

#[derive(Serialize)]
struct MonthlyCost {
    reader: &'static str,
    polls: u64,
    bytes: u64,
}

pub async fn run() -> Result<Report, BoxError> {
    let origin = Origin::start(|_| (StatusCode::OK, MEDIA, silent_feed())).await?;
    let subscriber = Subscriber::new(0, Strategy::Always, false, LAST_POST);
    let direct = subscriber.poller.poll(&mut CountingClient::new(origin.address)).await?;
    Ok(Report {
        feed_bytes: direct.body.len(),
        subscribers: SUBSCRIBERS,
        origin_alone_bytes: direct.received as u64 * SUBSCRIBERS * ((30 * DAY).as_secs() / DEFAULT_INTERVAL.as_secs()),
        remedies: try_join_all(REMEDIES.map(two_months)).await?,
    })
}

async fn two_months(remedy: Remedy) -> Result<Row, BoxError> {
    let start = LAST_POST + 3 * 365 * DAY;
    let testbed = silent_blog(remedy, start).await?;
    let subscribe = |(number, (_, strategy, obeys_hints))| Subscriber::new(number, strategy, obeys_hints, start);
    let mut subscribers: Vec<_> = (0..).zip(READERS).map(subscribe).collect();
    let mut readers = READERS.map(|(reader, ..)| MonthlyCost { reader, polls: 0, bytes: 0 });
    while let Some((now, at)) = next_due(&subscribers).filter(|&(now, _)| now < start + 60 * DAY) {
        let answer = subscribers[at].poll(&testbed, now).await?;
        if now >= start + 30 * DAY {
            readers[at].polls += SUBSCRIBERS;
            readers[at].bytes += SUBSCRIBERS * answer.received as u64;
        }
    }
    testbed.proxy.stop().await;
    Ok(Row { remedy, readers })
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let render = |title: &str, note: &str, cell: &dyn Fn(&MonthlyCost) -> String| {
            let cells =
                |row: &Row| [row.remedy.name.to_owned()].into_iter().chain(row.readers.iter().map(cell)).collect();
            table(&Table {
                title: title.to_owned(),
                note: note.to_owned(),
                columns: ["remedy"].into_iter().chain(READERS.map(|(name, ..)| name)).collect(),
                rows: self.remedies.iter().map(cells).collect(),
                byte_delta_rows: Vec::new(),
            })
        };
        let times = |cost: &MonthlyCost| match self.origin_alone_bytes as f64 / cost.bytes as f64 {
            _ if cost.bytes == 0 => "-".to_owned(),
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
            render("Bytes in a month after the first", "headers included", &|cost| grouped(cost.bytes)),
            render("Times less", "than the origin alone", &times),
        )
    }
}
