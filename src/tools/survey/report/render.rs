//! The report for a terminal, and as one page that loads and runs nothing.

use quick_xml::escape::escape;

use super::{Report, Share};
use crate::tools::client::printable;

const EXAMPLES: &str = "Some pages on which the rules disagree";

fn percent(share: &Share) -> String {
    share.part.map_or_else(|| "-".to_owned(), |part| format!("{:.1}%", part * 100.0))
}

pub fn text(report: &Report) -> String {
    let mut lines = Vec::new();
    for section in &report.sections {
        let line = |share: &Share| format!("  {:<36}{:>11}{:>8}", share.label, share.amount, percent(share));
        lines.push(section.title.clone());
        lines.extend(section.shares.iter().map(line).chain([String::new()]));
    }
    lines.extend((!report.examples.is_empty()).then(|| format!("{EXAMPLES}:")));
    for (site, picks) in &report.examples {
        lines.push(format!("  {}", printable(site)));
        lines.extend(picks.iter().map(|(rule, pick)| format!("    {rule:<11}{}", printable(pick))));
    }
    lines.join("\n").trim_end().to_owned()
}

fn element(name: &str, text: &str) -> String {
    format!("<{name}>{}</{name}>", escape(printable(text)))
}

pub fn html(report: &Report) -> String {
    let mut page = include_str!("start.html").to_owned();
    page.extend(report.warnings.iter().map(|warning| element("p", &format!("Incomplete: {warning}"))));
    for section in &report.sections {
        page += &format!("{}\n<table>\n", element("h2", &section.title));
        for share in &section.shares {
            let cells = element("th", &share.label) + &element("td", &share.amount) + &element("td", &percent(share));
            let width = share.part.unwrap_or(0.0) * 100.0;
            page += &format!("<tr>{cells}<td><div><div style=\"width: {width:.1}%\"></div></div></td></tr>\n");
        }
        page += "</table>\n";
    }
    page.extend((!report.examples.is_empty()).then(|| element("h2", EXAMPLES)));
    for (site, picks) in &report.examples {
        let picks: String = picks.iter().map(|(rule, pick)| element("li", &format!("{rule}: {pick}"))).collect();
        page += &format!("{}<ul>{picks}</ul>\n", element("p", site));
    }
    page + "</body>\n</html>\n"
}
