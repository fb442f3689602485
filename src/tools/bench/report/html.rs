//! The report as one page, which loads and runs nothing.

use quick_xml::escape::escape;

use super::tables::{self, Table};
use super::text::printable;
use super::{Report, chart};

const START: &str = include_str!("start.html");

pub fn html(report: &Report) -> String {
    let mut page = format!("{START}<p><strong>{}</strong></p>\n", tables::verdict(report));
    page.extend(report.faults().iter().map(|fault| element("p", fault)));
    page += &chart::summary(report);
    page += "<ul>\n";
    page.extend(tables::introduction(report).iter().map(|line| element("li", line)));
    page += &format!("{}</ul>\n", element("li", tables::CAUSES_NOTE));
    page.extend(tables::totals(report).iter().map(table));
    page.extend(report.feeds.iter().map(|feed| table(&tables::feed(feed)) + &chart::feed(feed)));
    page + "</body>\n</html>\n"
}

fn element(name: &str, text: &str) -> String {
    format!("<{name}>{}</{name}>", escape(printable(text)))
}

fn row(cell: &str, cells: &[impl AsRef<str>]) -> String {
    format!("<tr>{}</tr>\n", cells.iter().map(|text| element(cell, text.as_ref())).collect::<String>())
}

fn table(table: &Table) -> String {
    let mut rows = row("th", &table.columns);
    rows.extend(table.rows.iter().map(|cells| row("td", cells)));
    if !table.byte_delta_rows.is_empty() {
        rows += &format!(
            "<tr><td colspan=\"{}\"><em>{}</em></td></tr>\n",
            table.columns.len(),
            tables::BYTE_DELTAS_HEADING
        );
    }
    rows.extend(table.byte_delta_rows.iter().map(|cells| row("td", cells)));
    format!("{}\n{}\n<div><table>\n{rows}</table></div>\n", element("h2", &table.title), element("p", &table.note))
}
