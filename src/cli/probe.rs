//! `deltafeed probe`: says what a feed costs its subscribers, and what to fix first.

use std::sync::Arc;
use std::time::Duration;

use indicatif::ProgressBar;
use url::Url;

use super::failure::{CommandError, say};
use crate::net::client::{Destination, Resolve, ResolveEntry};
use crate::net::tls::Chain;
use crate::runtime::clock::Clock;
use crate::tools::bench::report::grouped;
use crate::tools::client::{AddressGuard, Client, RateLimit, inert_json, printable, web_address};
use crate::tools::probe::{self, Churn, Measured, Report, Revalidation, Support, Validators};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  deltafeed probe https://blog.example/\n  \
    deltafeed probe --json https://blog.example/feed.xml\n  \
    deltafeed probe --resolve blog.example:443:192.0.2.1 https://blog.example/")]
pub struct Args {
    /// A feed, or a page that names one
    #[arg(value_parser = |text: &str| web_address(text, None))]
    url: Url,
    /// Print the report as one line of JSON
    #[arg(long)]
    json: bool,
    /// Follow links and redirects to private, loopback and link-local addresses
    #[arg(long)]
    allow_private: bool,
    /// Connect to ADDRESS for this host (or * for any) and port, whatever DNS says, as curl does; can be repeated
    #[arg(long, value_name = "HOST:PORT:ADDRESS")]
    resolve: Vec<ResolveEntry>,
}

pub fn run(args: &Args) -> Result<(), CommandError> {
    super::block_on(async {
        let guard = AddressGuard::new([&args.url], args.allow_private);
        let resolve = Arc::new(Resolve::new(&args.resolve));
        let client = Client::resolving(Some(&resolve), guard, RateLimit::POLITE, Clock::System);
        let client = client.map_err(CommandError::work)?;
        let spinner = ProgressBar::new_spinner();
        spinner.enable_steady_tick(Duration::from_millis(120));
        let progress = |step: &str| spinner.set_message(format!("request {}: {step}", client.used().0 + 1));
        let outcome = probe::probe(&client, &resolve, &args.url, Clock::System.now(), &progress).await;
        spinner.finish_and_clear();
        let report = outcome.map_err(|error| CommandError::Work(printable(&failure(&error, &resolve))))?;
        if args.json {
            return say(inert_json(&serde_json::to_value(&report).map_err(CommandError::work)?));
        }
        lines(&report, !args.resolve.is_empty()).iter().try_for_each(|line| say(printable(line)))
    })
}

/// With `--resolve`, it also says which server the error is about.
fn failure(error: &probe::Error, resolve: &Resolve) -> String {
    let mut parts = vec![error.to_string()];
    if resolve.entries().next().is_some() {
        parts.extend(resolve.destinations().iter().map(|to| format!("connected to {}", destination(to))));
        let used = resolve.entries().filter(|(_, is_used)| *is_used);
        parts.extend(used.map(|(entry, _)| format!("--resolve {entry} was used")));
        parts.extend(probe::unused(resolve));
    }
    parts.join("; ")
}

fn destination(Destination { host, port, address, by_resolve }: &Destination) -> String {
    format!("{address} for {host}:{port}, {}", if *by_resolve { "by --resolve" } else { "which no --resolve covers" })
}

fn row(label: &str, text: impl AsRef<str>) -> String {
    format!("  {label:<15}{}", text.as_ref())
}

fn bytes(count: usize) -> String {
    format!("{} bytes", grouped(count as u64))
}

fn kilobytes(count: u64) -> String {
    if count < 1000 { format!("{count} bytes") } else { format!("{} kB", grouped((count + 500) / 1000)) }
}

fn lines(report: &Report, has_resolve: bool) -> Vec<String> {
    let mut lines = vec![report.feed.clone()];
    lines.extend(report.page.iter().map(|page| row("Named by", page)));
    lines.extend(report.redirected_from.iter().map(|url| row("Reached from", url)));
    if has_resolve {
        lines.extend(report.connections.iter().map(|to| row("Connected to", destination(to))));
    }
    lines.extend([String::new(), format!("Measured, in {} requests", report.requests)]);
    lines.extend(measured(&report.measured));
    lines.extend(report.notes.iter().map(|note| row("Note", note)));
    lines.extend([String::new(), "Assumed".to_owned()]);
    lines.extend(assumed(report));

    lines.push(String::new());
    lines.extend(month(report));
    lines.extend([
        String::new(),
        if report.fixes.is_empty() { "Nothing to fix was found" } else { "To fix, in this order" }.to_owned(),
    ]);
    for (number, fix) in (1..).zip(&report.fixes) {
        let saves = fix.saves.map(|saves| format!(" Saves {} a month.", kilobytes(saves))).unwrap_or_default();
        lines.push(format!("  {number}. {}{saves}", fix.advice));
    }
    lines
}

fn month(report: &Report) -> Vec<String> {
    let line = |label: &str, now: &str, behind: &str| format!("{label:<44}{now:>12}{behind:>20}");
    let cost = |label: &str, now: u64, behind: u64| line(label, &kilobytes(now), &kilobytes(behind));
    let (now, behind) = (&report.wire.now, &report.wire.behind_deltafeed);
    let mut lines = vec![line("A subscriber's month on the wire, estimated", "now", "behind deltafeed")];
    for (reader, now, behind) in [
        ("  An ordinary reader", now.ordinary_reader, behind.ordinary_reader),
        ("  One that asks for deltas", now.delta_reader, behind.delta_reader),
    ] {
        lines.extend([
            cost(reader, now.total(), behind.total()),
            cost("    connections", now.connections, behind.connections),
            cost("    heads", now.heads, behind.heads),
            cost("    bodies", now.bodies, behind.bodies),
        ]);
    }
    if let Some(share) = report.chain_share {
        lines.push(format!("  The certificate chain is {:.0}% of what an ordinary reader costs now.", share * 100.0));
    }
    lines
}

fn measured(measured: &Measured) -> Vec<String> {
    let Measured { format, title, items, deltas, hints, .. } = measured;
    let feed = match (format, title, items) {
        (Some(format), Some(title), Some(items)) => {
            let (plural, complete) =
                (if *items == 1 { "" } else { "s" }, if measured.complete { ", fh:complete" } else { "" });
            format!("{format}, {items} item{plural}{complete}, \"{title}\"")
        }
        _ => format!("cannot be cut into items: {}", measured.opaque.as_deref().unwrap_or_default()),
    };
    let codings = measured.codings.iter().map(|size| format!("{} {}", size.coding, bytes(size.bytes)));
    let mut stamps = match measured.churn {
        Churn::None => "none changed between requests",
        Churn::Stamps => "a build date or a comment changes between requests",
        Churn::Order => "the items change places between requests",
        Churn::Content => "the content itself changes at each request",
        Churn::Unknown => "cannot tell",
    }
    .to_owned();
    if let Some(days @ 2..) = measured.days_modified_after_items.filter(|_| !deltas.deltafeed) {
        stamps += &format!("; Last-Modified is {days} days after the newest item, so an edit or a rebuild moved it");
    }
    let support = match deltas.support {
        Support::Yes => "yes",
        Support::No => "no",
        Support::Unknown => "cannot tell",
    };
    let in_feed =
        [(hints.ttl, "ttl"), (hints.update_period, "sy:updatePeriod"), (hints.skips, "skipHours or skipDays")];
    let in_feed = in_feed.into_iter().filter(|(has, _)| *has).map(|(_, name)| name.to_owned());
    let older = [("prev-archive", &measured.archive), ("next", &measured.next_page)];
    let mut rows = vec![
        row("Feed", feed),
        row("Size", bytes(measured.bytes)),
        row("Codings", listed(codings)),
        row("ETag", validator(measured, |both| both.etag)),
        row("Last-Modified", validator(measured, |both| both.last_modified)),
        row("Stamps", stamps),
        row("A-IM: feed", format!("{support}: {}", deltas.evidence)),
        row("Hints", listed(hints.max_age.map(|seconds| format!("fresh for {seconds} s")).into_iter().chain(in_feed))),
        row("Hub", listed(measured.hub.iter().cloned())),
        row("Archives", listed(older.into_iter().filter_map(|(name, url)| Some(format!("{name} {}", url.as_ref()?))))),
    ];
    rows.extend(
        measured.difference.iter().map(|difference| row("Differs", format!("{}: {difference}", difference.part))),
    );
    if let Some(Chain { certificates, bytes, root, .. }) = &measured.chain {
        rows.push(row("Certificates", format!("{certificates}, of {} bytes, from \"{root}\"", grouped(*bytes))));
    }
    if !deltas.cache_headers.is_empty() {
        rows.push(row("In front", deltas.cache_headers.join("; ")));
    }
    rows
}

fn listed(parts: impl Iterator<Item = String>) -> String {
    Some(parts.collect::<Vec<_>>().join(", ")).filter(|list| !list.is_empty()).unwrap_or_else(|| "none".to_owned())
}

fn validator(measured: &Measured, which: fn(Validators) -> Revalidation) -> String {
    let words = |both| match which(both) {
        Revalidation::Works => "gives a 304",
        Revalidation::Absent => "not sent",
        Revalidation::Ignored => "sent, but gives no 304",
        Revalidation::Unstable => "changes with no new item, so gives no 304",
        Revalidation::Untested => "not tested",
    };
    match (measured.plain.map(words), measured.compressed.map(words)) {
        (Some(plain), Some(compressed)) if plain == compressed => format!("{plain}, plain or compressed"),
        (Some(plain), Some(compressed)) => format!("plain: {plain}; compressed: {compressed}"),
        (None, Some(compressed)) => format!("compressed: {compressed}"),
        (plain, None) => plain.unwrap_or("not tested").to_owned(),
    }
}

fn assumed(report: &Report) -> [String; 3] {
    let assumed = &report.assumed;
    let source = match assumed.changes_from {
        "dates" => "going by the items' dates",
        "churn" => "as each request did",
        _ => "a guess, since the items' dates tell no rate",
    };
    let sizes = [assumed.whole_bytes, assumed.delta_bytes, assumed.not_modified_bytes].map(grouped);
    [
        row(
            "Polls",
            format!("{} a month, each on a new connection, with validators, taking the smallest coding", assumed.polls),
        ),
        row("Changes", format!("{} of them find one, {source}", assumed.changes)),
        row(
            "From deltafeed",
            format!("{} bytes for the feed, {} for a delta, {} for a 304", sizes[0], sizes[1], sizes[2]),
        ),
    ]
}
