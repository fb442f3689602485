//! The report for a terminal, for a reader who has never used deltafeed.

use std::fmt::{self, Display, Formatter};

use super::{Report, Saving};
use crate::core::time::{DAY, HOUR};
use crate::tools::bench::log::traffic::Counts;
use crate::tools::bench::report::{self, Table, grouped, size};

const WIDTH: usize = 100;
/// The text names fewer feeds and programs than the JSON.
const ROWS: usize = 10;
const MAX_NAME: usize = 40;

const DEFAULTS: &str = "compresses feeds, answers 304 (Not Modified) while no post has changed, and sends only the \
    new posts to readers that ask for that. No reader needs setting up.";
const THROTTLE: &str = "answers 429 to clients that download an unchanged feed again and again. Some show that as an \
    error.";
const HINTS: &str = "tells readers how often the feed is worth polling. Some obey, and get posts later.";
const WINDOW: &str = "sends only the last week's posts, and five at least. A new subscriber sees only those, and \
    few readers get an edit of an older post.";
const DORMANT: &str = "lets hints reach a week for a feed that has long been silent. Its next post may be that late.";
const GONE: &str = "answers 410 for a missing feed that has ended, at which some readers unsubscribe.";

/// A prediction is too rough for decimals.
fn percent(share: f64) -> String {
    // Adding zero turns -0 into 0.
    format!("{}%", (share * 100.0).round() + 0.0)
}

fn share(part: u64, whole: u64) -> String {
    percent(part as f64 / whole.max(1) as f64)
}

fn span(seconds: u64) -> String {
    if seconds < 90 { format!("{seconds} s") } else { report::numbers::span(seconds as f64) }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

fn paragraph(out: &mut Formatter<'_>, first: &str, text: &str) -> fmt::Result {
    let indent = " ".repeat(first.len());
    let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(&indent);
    writeln!(out, "{}", textwrap::fill(text, options.word_splitter(textwrap::WordSplitter::NoHyphenation)))
}

fn table<const N: usize>(
    out: &mut Formatter<'_>,
    (title, note): (&str, String),
    columns: [&'static str; N],
    rows: Vec<[String; N]>,
) -> fmt::Result {
    let (title, rows) = (title.to_owned(), rows.into_iter().map(Vec::from).collect());
    let table = Table { title, note, columns: columns.into(), rows, byte_delta_rows: Vec::new() };
    report::table(&table).lines().try_for_each(|line| writeln!(out, "{}", line.trim_end()))
}

fn costliest(all: u64) -> String {
    if all > ROWS as u64 {
        format!("the costliest {ROWS} of {}", grouped(all))
    } else {
        "the costliest first".to_owned()
    }
}

/// A URL's end says more than its middle.
fn shortened(url: &str) -> String {
    if url.len() <= MAX_NAME {
        return url.to_owned();
    }
    format!("{}...{}", &url[..MAX_NAME / 2 - 3], &url[url.len() - MAX_NAME / 2..])
}

impl Report {
    /// A log of under a day says too little about a month. Its last polls stand for some minutes more.
    fn is_monthly(&self) -> bool {
        self.period.seconds >= (DAY - 2 * HOUR).as_secs()
    }

    fn per(&self) -> &'static str {
        if self.is_monthly() { "a month" } else { "in the log" }
    }

    fn bytes(&self, bytes: u64) -> String {
        let times = if self.is_monthly() { (30 * DAY).as_secs_f64() / self.period.seconds as f64 } else { 1.0 };
        size(bytes as f64 * times)
    }

    pub(super) fn summary(&self) -> String {
        if self.feed_count == 0 {
            let requests = counted(self.lines.read, "request");
            return format!(
                "deltafeed would save nothing on feeds here: the log has {requests}, and none is for a feed."
            );
        }
        let (defaults, recommended) = (&self.savings.defaults, &self.savings.recommended);
        let today = format!("the {} that your feeds cost {}", self.bytes(self.today.counts.wire_bytes), self.per());
        let (saving, more) = (percent(defaults.saving), percent(recommended.saving));
        match (self.behind_deltafeed, recommended.wire_bytes < defaults.wire_bytes) {
            (false, false) => format!("deltafeed would save about {saving} of {today}."),
            (false, true) => {
                format!("deltafeed would save about {saving} of {today}, and {more} with the settings below.")
            }
            (true, false) => {
                format!("This traffic has been through deltafeed, and no remedy would save much of {today}.")
            }
            (true, true) => {
                format!(
                    "This traffic has been through deltafeed; the settings below would save about {more} of {today}."
                )
            }
        }
    }

    fn write_savings(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let savings = &self.savings;
        let mut rows = vec![["Today".into(), self.bytes(self.today.counts.wire_bytes), String::new(), String::new()]];
        let row = |name: &str, it: &Saving| {
            let range = it.saving_range.map(percent).join(" to ");
            [name.to_owned(), self.bytes(it.wire_bytes), percent(it.saving), range]
        };
        let mut terms = Vec::new();
        if !self.behind_deltafeed {
            rows.push(row("deltafeed at its defaults", &savings.defaults));
            terms.push(format!("At its defaults, deltafeed {DEFAULTS}"));
        }
        let remedies = [
            ("throttle", THROTTLE, &savings.throttle, true),
            ("hints", HINTS, &savings.hints, true),
            ("window", WINDOW, &savings.window, true),
            ("dormant", DORMANT, &savings.dormant, savings.dormant.wire_bytes < savings.hints.wire_bytes),
            ("gone", GONE, &savings.gone, savings.gone.wire_bytes < savings.defaults.wire_bytes),
        ];
        for (name, meaning, saving, _) in remedies.into_iter().filter(|(.., applies)| *applies) {
            rows.push(row(&format!("  with {name}"), saving));
            terms.push(format!("\"{name}\" {meaning}"));
        }
        rows.push(row("  with the settings below", &savings.recommended));
        table(
            out,
            ("The bill", "bytes that the server sends, with TCP and TLS".to_owned()),
            ["", self.per(), "saving", "range"],
            rows,
        )?;
        writeln!(out)?;
        terms.iter().try_for_each(|term| paragraph(out, "  - ", term))
    }

    fn write_traffic(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let (Counts { requests, repeats, wire_bytes, wasted_bytes, .. }, wire) = (self.today.counts, self.today.wire);
        writeln!(out, "\nWhere the bytes go today")?;
        let split = format!(
            "{} got {}. Bodies are {} of the bytes, connections {} and headers {}. Of the bytes, {} are waste: {} of \
             a feed that the client had already.",
            counted(self.feed_count, "feed"),
            counted(requests, "request"),
            share(wire.bodies, wire_bytes),
            share(wire.connections, wire_bytes),
            share(wire.heads, wire_bytes),
            share(wasted_bytes, wire_bytes),
            counted(repeats, "download"),
        );
        paragraph(out, "  ", &split)?;

        let cells = |name: String, it: &Counts, own: [String; 2]| {
            let ([first, second], waste) = (own, share(it.wasted_bytes, it.wire_bytes));
            [name, grouped(it.clients), grouped(it.requests), first, second, self.bytes(it.wire_bytes), waste]
        };
        let feeds = self.feeds.iter().take(ROWS).map(|row| {
            let size = if row.missing { "404".to_owned() } else { size(row.size.into()) };
            cells(shortened(&row.url), &row.counts, [size, grouped(row.changes as u64)])
        });
        writeln!(out)?;
        table(
            out,
            ("Feeds", costliest(self.feed_count)),
            ["feed", "clients", "requests", "size", "changes", self.per(), "waste"],
            feeds.collect(),
        )?;

        let readers = self.readers.iter().take(ROWS).map(|row| {
            let pace = row.seconds_between_polls.map_or("-".to_owned(), |seconds| span(seconds.into()));
            cells(row.name.clone(), &row.counts, [pace, share(row.counts.not_modified, row.counts.requests)])
        });
        writeln!(out)?;
        table(
            out,
            ("Readers", costliest(self.reader_count as u64)),
            ["reader", "clients", "requests", "polls every", "304s", self.per(), "waste"],
            readers.collect(),
        )
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        writeln!(out, "{}\n", self.summary)?;
        if self.feed_count > 0 {
            self.write_savings(out)?;
            self.write_traffic(out)?;
            writeln!(out, "\nSettings for proxy.toml\n\n{}\nWhat the figures assume", self.config)?;
            self.assumptions.iter().try_for_each(|note| paragraph(out, "  - ", note))?;
            writeln!(out)?;
        }
        let (lines, files) = (counted(self.lines.read, "request"), counted(self.lines.files, "file"));
        let period = &self.period;
        writeln!(out, "Read {lines} in {files}: {}, from {} to {}.", span(period.seconds), period.from, period.to)?;
        self.warnings.iter().try_for_each(|note| paragraph(out, "  - ", note))
    }
}
