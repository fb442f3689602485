//! Bar charts in SVG. They hold only our own words, never a feed's.
//!
//! Widths are percentages and there is no `viewBox`, so on a narrow page the bars shrink and the text does not.

use super::numbers::percent;
use super::tables::BYTE_DELTAS_HEADING;
use super::{FeedReport, Report, median, words};
use crate::core::cost::WireBytes;
use crate::tools::bench::counts::Comparison;

/// Where the bars start and the most that they take, in percent.
const LEFT: f64 = 33.0;
const LONGEST: f64 = 51.0;
const ROW: usize = 24;
const PARTS: [(&str, &str); 3] = [("connections", "#9aa4af"), ("heads", "#d4800f"), ("bodies", "#1f6fc5")];

/// Connections, heads and bodies, as shares of nginx's total.
type Parts = [f64; 3];

enum Line {
    Heading(String),
    Bar(&'static str, Parts),
}

/// Charts the median feed: its whole audience under each setup, and then each kind of reader.
pub fn summary(report: &Report) -> String {
    chart(report, &report.feeds.iter().collect::<Vec<_>>())
}

pub fn feed(report: &Report, feed: &FeedReport) -> String {
    chart(report, &[feed])
}

fn parts(wire: WireBytes, nginx: WireBytes) -> Parts {
    [wire.connections, wire.heads, wire.bodies].map(|bytes| bytes as f64 / nginx.total() as f64)
}

/// Returns the median total, divided in proportion to the median of each part.
fn median_parts(feeds: impl Iterator<Item = Parts>) -> Parts {
    let feeds: Vec<_> = feeds.collect();
    let parts: Parts = std::array::from_fn(|at| median(feeds.iter().map(|parts| parts[at])));
    let scale = median(feeds.iter().map(total)) / total(&parts);
    parts.map(|part| part * scale)
}

fn total(parts: &Parts) -> f64 {
    parts.iter().sum()
}

fn chart(report: &Report, feeds: &[&FeedReport]) -> String {
    let ours = |of: &dyn Fn(&FeedReport) -> Comparison<WireBytes>| {
        median_parts(feeds.iter().map(|feed| of(feed)).map(|wire| parts(wire.deltafeed, wire.nginx)))
    };
    let nginx = feeds.iter().map(|feed| feed.remedies[0].figures.wire_per_month.nginx).map(|wire| parts(wire, wire));
    let mut lines = vec![Line::Heading("The whole audience:".to_owned())];
    lines.push(Line::Bar("nginx", median_parts(nginx)));
    for (at, bill) in report.remedies.iter().enumerate() {
        lines.push(Line::Bar(bill.remedy.name, ours(&|feed| feed.remedies[at].figures.wire_per_month)));
    }
    lines.push(Line::Heading(format!("Each kind of reader, {}:", words::setup_of_kinds(report))));
    let first_byte_delta = report.total.iter().position(|total| total.line.byte_deltas);
    for (at, total) in report.total.iter().enumerate() {
        if Some(at) == first_byte_delta {
            lines.push(Line::Heading(BYTE_DELTAS_HEADING.to_owned()));
        }
        lines.push(Line::Bar(total.line.reader, ours(&|feed| feed.readers[at].wire_per_month)));
    }
    let scheme = if report.connections.https { "HTTPS" } else { "HTTP" };
    let which = if feeds.len() == 1 { "One feed".to_owned() } else { format!("Median of {} feeds", feeds.len()) };
    draw(&format!("{which}, polled every {} over {scheme}", report.every), &lines)
}

fn draw(subtitle: &str, lines: &[Line]) -> String {
    const TITLE: &str = "Bytes on the wire, as a share of nginx's";
    let mut shapes = format!(
        "<text x=\"4\" y=\"20\" font-size=\"14\" font-weight=\"600\">{TITLE}</text>\n<text x=\"4\" y=\"40\">{subtitle}</text>\n"
    );
    for ((name, colour), x) in PARTS.into_iter().zip([4, 114, 189]) {
        shapes += &format!("<rect x=\"{x}\" y=\"51\" width=\"12\" height=\"12\" fill=\"{colour}\"/>");
        shapes += &format!("<text x=\"{}\" y=\"61\">{name}</text>\n", x + 17);
    }
    let totals = lines.iter().filter_map(|line| if let Line::Bar(_, parts) = line { Some(total(parts)) } else { None });
    let (scale, mut y) = (LONGEST / totals.fold(1.0, f64::max), 70);
    for line in lines {
        shapes += &match line {
            Line::Heading(text) => format!("<text x=\"4\" y=\"{}\" fill=\"#57606a\">{text}</text>\n", y + 17),
            Line::Bar(name, parts) => bar(y, name, parts, scale),
        };
        y += ROW;
    }
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"640\" height=\"{}\" role=\"img\" \
         font-family=\"system-ui, sans-serif\" font-size=\"12.5\" fill=\"#1f2328\">\n<title>{TITLE}. {subtitle}</title>\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{shapes}</svg>\n",
        y + 4
    )
}

fn bar(y: usize, name: &str, parts: &Parts, scale: f64) -> String {
    let (mut x, base) = (LEFT, y + 14);
    let mut shapes = format!("<text x=\"{LEFT}%\" dx=\"-6\" y=\"{base}\" text-anchor=\"end\">{name}</text>");
    for (part, (_, colour)) in parts.iter().zip(PARTS) {
        let width = part * scale;
        shapes += &format!("<rect x=\"{x:.2}%\" y=\"{y}\" width=\"{width:.2}%\" height=\"19\" fill=\"{colour}\"/>");
        x += width;
    }
    shapes + &format!("<text x=\"{x:.2}%\" dx=\"5\" y=\"{base}\">{}</text>\n", percent(total(parts)))
}
