//! The report as one page, which loads and runs nothing.

use quick_xml::escape::escape;

use super::tables::{self, Table};
use super::text::printable;
use super::{FeedReport, Report, chart, words};

const START: &str = include_str!("start.html");

pub fn html(report: &Report) -> String {
    let mut body = element("p", &words::assumptions(report));
    let faults = report.faults();
    body += &element("p", &words::verdict(report));
    body.extend(faults.iter().map(|fault| element("p", fault)));
    body += "<p><a href=\"#terms\">The terms</a> are explained at the end.</p>\n";
    body += &chart::summary(report);
    body.extend(tables::totals(report).iter().map(table));
    if report.feeds.len() > 1 {
        body += &table(&tables::feeds(report));
    }
    body += &element("h2", "Replayed");
    body.extend(report.feeds.iter().map(|feed| details(report, feed)));
    body += &terms(&words::terms(report));
    page(&words::saving(report), &body)
}

/// `lead` is the text of the heading, and `body` is markup.
pub fn page(lead: &str, body: &str) -> String {
    format!("{START}{}\n{body}</body>\n</html>\n", element("h1", lead))
}

pub fn element(name: &str, text: &str) -> String {
    format!("<{name}>{}</{name}>", escape(printable(text)))
}

pub fn terms(terms: &[(&str, String)]) -> String {
    let entries = terms.iter().map(|(term, meaning)| element("dt", term) + &element("dd", meaning) + "\n");
    format!("<h2 id=\"terms\">Terms</h2>\n<dl>\n{}</dl>\n", entries.collect::<String>())
}

/// With a single feed, the totals have said all but what was replayed.
fn details(report: &Report, feed: &FeedReport) -> String {
    let (name, history) = (&feed.summary.name, words::history(feed));
    if report.feeds.len() == 1 {
        return element("p", &format!("{name}: {history}"));
    }
    let summary = format!("<summary>{} {}</summary>", element("strong", name), element("span", &history));
    format!("<details>{summary}\n{}{}</details>\n", chart::feed(report, feed), table(&tables::feed(report, feed)))
}

/// On a phone each row becomes a card, whose cells show their `data-column`.
pub fn table(table: &Table) -> String {
    let row = |cells: &Vec<String>| {
        let cell = |(column, text): (&&str, &String)| {
            format!("<td data-column=\"{}\">{}</td>", escape(*column), escape(printable(text)))
        };
        format!("<tr>{}</tr>\n", table.columns.iter().zip(cells).map(cell).collect::<String>())
    };
    let heads: String = table.columns.iter().map(|column| element("th", column)).collect();
    let mut rows: String = table.rows.iter().map(row).collect();
    if !table.byte_delta_rows.is_empty() {
        let heading = element("em", tables::BYTE_DELTAS_HEADING);
        rows += &format!("<tr><td colspan=\"{}\">{heading}</td></tr>\n", table.columns.len());
    }
    rows.extend(table.byte_delta_rows.iter().map(row));
    format!(
        "{}\n{}\n<div><table>\n<thead><tr>{heads}</tr></thead>\n<tbody>\n{rows}</tbody></table></div>\n",
        element("h2", &table.title),
        element("small", &table.note)
    )
}
