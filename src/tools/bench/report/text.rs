//! The report for a terminal.

use super::Report;
use super::tables::{self, Table};

pub fn text(report: &Report) -> String {
    let introduction = format!("{}\n{}", tables::introduction(report).join("\n"), tables::CAUSES_NOTE);
    let tables = report.feeds.iter().map(tables::feed).chain(tables::totals(report)).map(|it| table(&it));
    [introduction].into_iter().chain(tables).chain([tables::verdict(report)]).collect::<Vec<_>>().join("\n\n")
}

/// A file's name must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

pub fn table(table: &Table) -> String {
    let columns: Vec<_> = table.columns.iter().map(|&name| name.to_owned()).collect();
    let all = || [&columns].into_iter().chain(&table.rows).chain(&table.byte_delta_rows);
    let widths: Vec<_> = (0..columns.len()).map(|at| all().map(|row| row[at].len()).max().unwrap_or(0)).collect();
    let line = |row: &Vec<String>| {
        let cell =
            |(at, (cell, &width))| if at == 0 { format!("  {cell:<width$}") } else { format!("  {cell:>width$}") };
        row.iter().zip(&widths).enumerate().map(cell).collect::<String>()
    };
    let mut lines = vec![format!("{} ({})", printable(&table.title), table.note), line(&columns)];
    lines.extend(table.rows.iter().map(line));
    lines.extend((!table.byte_delta_rows.is_empty()).then(|| format!("  {}", tables::BYTE_DELTAS_HEADING)));
    lines.extend(table.byte_delta_rows.iter().map(line));
    lines.join("\n")
}
