//! Bar charts in SVG. They hold only our own words, never a feed's.

use super::tables::{BYTE_DELTAS_HEADING, percent};
use super::{FeedReport, ReaderRow, Report};

const LEFT: f64 = 150.0;
const LONGEST: f64 = 490.0;
const ROW: usize = 26;

/// Charts the median feed, for each kind of reader.
pub fn summary(report: &Report) -> String {
    let feeds = match report.feeds.len() {
        1 => "one feed".to_owned(),
        count => format!("median of {count} feeds"),
    };
    let title = format!("Bytes sent, against nginx with gzip and ETags ({feeds}, polled every {})", report.every);
    bars(&title, &report.total.iter().map(|total| (&total.line, total.median_share_of_nginx)).collect::<Vec<_>>())
}

pub fn feed(feed: &FeedReport) -> String {
    let shares: Vec<_> = feed.readers.iter().map(|line| (line, line.share_of_nginx)).collect();
    bars("Bytes sent, against nginx with gzip and ETags", &shares)
}

fn bars(title: &str, shares: &[(&ReaderRow, f64)]) -> String {
    let most = shares.iter().map(|(_, share)| *share).fold(1.0, f64::max);
    let bar = |y: usize, name: &str, share: f64, colour: &str| {
        let (width, base) = ((share / most * LONGEST).max(1.0), y + 14);
        format!(
            "<text x=\"{}\" y=\"{base}\" text-anchor=\"end\">{name}</text>\
             <rect x=\"{LEFT}\" y=\"{y}\" width=\"{width:.1}\" height=\"19\" rx=\"2\" fill=\"{colour}\"/>\
             <text x=\"{:.1}\" y=\"{base}\">{}</text>\n",
            LEFT - 10.0,
            LEFT + width + 6.0,
            percent(share)
        )
    };
    let (mut y, mut has_heading) = (44, false);
    let mut shapes = bar(y, "nginx", 1.0, "#9aa4af");
    for (line, share) in shares {
        y += ROW;
        if line.byte_deltas && !std::mem::replace(&mut has_heading, true) {
            shapes += &format!("<text x=\"{LEFT}\" y=\"{}\" fill=\"#57606a\">{BYTE_DELTAS_HEADING}</text>\n", y + 18);
            y += ROW;
        }
        shapes += &bar(y, line.reader, *share, if line.byte_deltas { "#a5c8ee" } else { "#1f6fc5" });
    }
    let height = y + ROW + 8;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 720 {height}\" width=\"720\" role=\"img\" \
         font-family=\"system-ui, sans-serif\" font-size=\"13\" fill=\"#1f2328\">\n<title>{title}</title>\n\
         <rect width=\"720\" height=\"{height}\" fill=\"#fff\"/>\n\
         <text x=\"12\" y=\"26\" font-weight=\"600\">{title}</text>\n{shapes}</svg>\n"
    )
}
