//! The report for a terminal.

use super::tables::{self, Table};
use super::{Report, words};

const WIDTH: usize = 100;

pub fn text(report: &Report) -> String {
    let mut parts = vec![wrap(&words::saving(report), 0), wrap(&words::assumptions(report), 0)];
    parts.extend(tables::totals(report).iter().map(table));
    if report.feeds.len() > 1 {
        parts.push(table(&tables::feeds(report)));
    }
    let histories = report.feeds.iter().map(|feed| (printable(&feed.summary.name), words::history(feed)));
    parts.push(list("Replayed", histories.collect()));
    parts.push(list("Terms", words::terms(report).into_iter().map(|(term, text)| (term.to_owned(), text)).collect()));
    parts.push(words::verdict(report));
    parts.join("\n\n")
}

/// A file's name must not be able to steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// Breaks a text that starts at the column `indent` into lines that do too.
fn wrap(text: &str, indent: usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if indent + line.len() + 1 + word.len() <= WIDTH.max(indent + WIDTH / 2) => {
                line.extend([" ", word])
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines.join(&format!("\n{:indent$}", ""))
}

fn list(title: &str, entries: Vec<(String, String)>) -> String {
    let width = entries.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    let lines = entries.iter().map(|(name, text)| format!("\n  {name:<width$}  {}", wrap(text, width + 4)));
    [title.to_owned()].into_iter().chain(lines).collect()
}

pub fn table(table: &Table) -> String {
    let columns: Vec<_> = table.columns.iter().map(|&name| name.to_owned()).collect();
    let all = || [&columns].into_iter().chain(&table.rows).chain(&table.byte_delta_rows);
    let width = |at: usize| all().map(|row| row[at].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..columns.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cell =
            |(at, (cell, &width))| if at == 0 { format!("  {cell:<width$}") } else { format!("  {cell:>width$}") };
        printable(&row.iter().zip(&widths).enumerate().map(cell).collect::<String>())
    };
    let mut lines = vec![format!("{} ({})", printable(&table.title), table.note), line(&columns)];
    lines.extend(table.rows.iter().map(line));
    lines.extend((!table.byte_delta_rows.is_empty()).then(|| format!("  {}", tables::BYTE_DELTAS_HEADING)));
    lines.extend(table.byte_delta_rows.iter().map(line));
    lines.join("\n")
}
