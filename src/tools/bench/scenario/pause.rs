//! How late the first post after a pause reaches readers that obey hints.

use std::fmt;

use futures_util::future::try_join_all;
use serde::Serialize;

use super::subscriber::{Subscriber, next_due};
use super::{DEFAULT_INTERVAL, DORMANT, HINTS, LAST_POST, LONG_HINTS, MEDIA, NONE, Remedy, silent_blog, silent_feed};
use crate::core::http::date;
use crate::core::time::DAY;
use crate::net::body::BoxError;
use crate::tools::bench::kind::Strategy;
use crate::tools::bench::report::numbers::span;
use crate::tools::bench::report::{Table, table};

const SUBSCRIBERS: u32 = 20;
const PAUSES_IN_DAYS: [u32; 4] = [7, 30, 180, 730];
const NEW_POST: &str = "<guid>https://plot-nine.example/back</guid>";

#[derive(Serialize)]
pub struct Report {
    subscribers: u32,
    remedies: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    remedy: Remedy,
    pause_days: u32,
    mean_late_seconds: u64,
    most_late_seconds: u64,
    /// How long the first subscriber to get the post waits for its next poll.
    then_every_seconds: u64,
}

pub async fn run() -> Result<Report, BoxError> {
    let mut remedies = Vec::new();
    for remedy in [NONE, HINTS, LONG_HINTS, DORMANT] {
        remedies.extend(try_join_all(PAUSES_IN_DAYS.map(|days| comeback(remedy, days))).await?);
    }
    Ok(Report { subscribers: SUBSCRIBERS, remedies })
}

async fn comeback(remedy: Remedy, pause_days: u32) -> Result<Row, BoxError> {
    let subscriber = |number, first_poll| Subscriber::new(number, Strategy::Conditional, true, first_poll);
    let posted = LAST_POST + DAY * pause_days;
    let item = format!("<item>{NEW_POST}<pubDate>{}</pubDate></item><item>", date::header(posted).to_str()?);
    let mut news = Some(str::from_utf8(&silent_feed())?.replacen("<item>", &item, 1));

    // A first run finds the poll interval at the end of the pause. The subscribers' last polls are spread over that.
    let testbed = silent_blog(remedy, posted).await?;
    let mut first_run = subscriber(0, posted);
    first_run.poll(&testbed, posted).await?;
    let second = first_run.due.unwrap_or(posted);
    first_run.poll(&testbed, second).await?;
    let interval = first_run.due.map_or(DEFAULT_INTERVAL, |third| third.since(second));
    testbed.proxy.stop().await;

    let testbed = silent_blog(remedy, posted - interval).await?;
    let joins = |number: u32| posted - interval * (2 * number + 1) / (2 * SUBSCRIBERS);
    let mut subscribers: Vec<_> = (0..SUBSCRIBERS).map(|number| subscriber(number as usize, joins(number))).collect();
    let (mut late, mut then_every) = (Vec::new(), None);
    while let Some((now, at)) = next_due(&subscribers).filter(|&(now, _)| now < posted + 62 * DAY) {
        if let Some(news) = news.take_if(|_| now >= posted) {
            testbed.serve(MEDIA, news.into());
            testbed.clock.set(posted);
            testbed.proxy.tick().await?;
        }
        let subscriber = &mut subscribers[at];
        subscriber.poll(&testbed, now).await?;
        if subscriber.document.contains(NEW_POST) {
            late.push(now.since(posted).as_secs());
            then_every = then_every.or(subscriber.due.take().map(|due| due.since(now)));
        }
    }
    testbed.proxy.stop().await;
    if late.len() < subscribers.len() {
        return Err(format!("with the remedy {:?}, the post did not reach every subscriber", remedy.name).into());
    }
    Ok(Row {
        remedy,
        pause_days,
        mean_late_seconds: late.iter().sum::<u64>() / u64::from(SUBSCRIBERS),
        most_late_seconds: late.into_iter().max().unwrap_or_default(),
        then_every_seconds: then_every.unwrap_or_default().as_secs(),
    })
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cells = |row: &Row| {
            let spans = [row.mean_late_seconds, row.most_late_seconds, row.then_every_seconds];
            let spans = spans.map(|seconds| span(seconds as f64));
            [row.remedy.name.to_owned(), format!("{} d", row.pause_days)].into_iter().chain(spans).collect()
        };
        let rendered = table(&Table {
            title: "How late the first post arrives".to_owned(),
            note: format!("{SUBSCRIBERS} subscribers"),
            columns: vec!["remedy", "pause", "mean", "most", "then polls every"],
            rows: self.remedies.iter().map(cells).collect(),
            byte_delta_rows: Vec::new(),
        });
        write!(
            out,
            "A blog that posted every three days returns after a pause.\n\
             Its readers poll a dozen times a day, or less if they are told to.\n\n{rendered}"
        )
    }
}
