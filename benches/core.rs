//! Splitting, comparing and assembling, beside a bare quick-xml scan of the same bytes.

#![allow(clippy::unwrap_used)]

use std::fmt::Write;
use std::hint::black_box;

use bytes::Bytes;
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use deltafeed::internals::core::feed::Document;
use deltafeed::internals::core::history::{self, Commit, DeltaRange, Previous, Rules};
use deltafeed::internals::core::http::date;
use deltafeed::internals::core::http::media::MediaType;
use deltafeed::internals::core::time::{HOUR, Time};

const NOW: Time = Time::from_seconds(1_800_000_000);

/// Name, items, and paragraphs in each.
const SHAPES: [(&str, usize, usize); 5] =
    [("100KB", 10, 50), ("1MB", 100, 50), ("10MB", 1000, 50), ("30MB", 3000, 50), ("100000-tiny-items", 100_000, 0)];

/// Half the posts have their HTML in CDATA and half have it escaped, as generators differ.
fn feed(newest: usize, items: usize, paragraphs: usize) -> Bytes {
    let mut feed = String::from("<?xml version=\"1.0\"?>\n<rss version=\"2.0\"><channel><title>Bench</title>\n");
    for post in (newest + 1 - items..=newest).rev() {
        let date = date::header(Time::from_seconds(1_000_000_000 + 3600 * post as i64));
        let date = date.to_str().unwrap();
        write!(feed, "<item><title>Post {post}</title><guid>urn:post:{post}</guid><pubDate>{date}</pubDate>").unwrap();
        let prose = "The tide was out, and the café by the slipway had not yet opened its shutters. ".repeat(2);
        let html: String =
            (0..paragraphs).map(|at| format!("<p>{prose}<a href=\"/{post}/{at}\">More</a></p>")).collect();
        let text = if post % 2 == 0 {
            format!("<![CDATA[{html}]]>")
        } else {
            quick_xml::escape::partial_escape(&html).into_owned()
        };
        writeln!(feed, "<description>{text}</description></item>").unwrap();
    }
    (feed + "</channel></rss>\n").into()
}

fn split(bytes: &Bytes) -> Document {
    Document::split(bytes.clone(), MediaType::parse("application/rss+xml"), &[]).unwrap()
}

fn bare_scan(bytes: &[u8]) -> usize {
    let mut reader = quick_xml::Reader::from_str(str::from_utf8(bytes).unwrap());
    std::iter::from_fn(|| reader.read_event().ok().filter(|event| *event != quick_xml::events::Event::Eof)).count()
}

fn compare(first: &Commit, before: &Document, after: &Document) -> Commit {
    let previous = Previous {
        window: &[],
        returns: &[],
        head: &first.head,
        live: &first.contents.live,
        anchor: Some(before),
        former: &[],
        was_suspended: false,
        was_bypassed: false,
    };
    history::advance(Some(previous), after, after.fingerprints(), &Rules::default(), NOW + HOUR)
}

fn core(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("core");
    group.sample_size(10);
    for (shape, items, paragraphs) in SHAPES {
        let bytes = feed(items + 1, items, paragraphs);
        let (before, after) = (split(&feed(items, items, paragraphs)), split(&bytes));
        let first = history::advance(None, &before, before.fingerprints(), &Rules::default(), NOW);
        let second = compare(&first, &before, &after);
        assert_eq!((second.summary.arrived, second.summary.scrolled_off), (1, 1));

        group.throughput(Throughput::Bytes(bytes.len() as u64));
        group.bench_function(BenchmarkId::new("bare-scan", shape), |run| run.iter(|| bare_scan(black_box(&bytes))));
        group.bench_function(BenchmarkId::new("split", shape), |run| run.iter(|| split(black_box(&bytes))));
        group.bench_function(BenchmarkId::new("compare", shape), |run| run.iter(|| compare(&first, &before, &after)));
        group.bench_function(BenchmarkId::new("assemble", shape), |run| {
            run.iter(|| {
                history::delta(
                    &after,
                    &second.contents.live,
                    DeltaRange { base: 1, stop: None, next: None, max_size: 4 << 20 },
                    &[],
                )
            });
        });
    }
    group.finish();
}

criterion_group!(benches, core);
criterion_main!(benches);
