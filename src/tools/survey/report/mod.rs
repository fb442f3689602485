//! `report`: the survey's findings, as shares.

mod render;

pub use render::{html, text};

use indicatif::DecimalBytes;

use super::{Database, Error, analyze};

/// The column of `page` for each rule, and its name.
const RULES: [(&str, &str); 4] =
    [("feed_ours", "ours"), ("feed_parrot", "Parrot's"), ("feed_first", "first"), ("feed_same_host", "same host")];

pub struct Report {
    pub warnings: Vec<String>,
    sections: Vec<Section>,
    /// Pages on which rules disagree, each with the pick of every rule.
    examples: Vec<Example>,
}

struct Section {
    title: String,
    shares: Vec<Share>,
}

/// One line of a section: a count or a number of bytes, and its part of the whole.
struct Share {
    label: String,
    amount: String,
    /// From 0 to 1; `None` where the whole is nothing.
    part: Option<f64>,
}

/// `whole` and each line's second half are SQL expressions, which are summed over `table`.
fn section(
    database: &Database,
    title: &str,
    (table, whole): (&str, &str),
    show: fn(f64) -> String,
    lines: &[(impl AsRef<str>, impl AsRef<str>)],
) -> Result<Section, Error> {
    let sum =
        |value: &str| database.sql.query_row(&format!("SELECT total({value}) FROM {table}"), [], |row| row.get(0));
    let (whole, mut shares): (f64, _) = (sum(whole)?, Vec::new());
    for (label, value) in lines {
        let amount = sum(value.as_ref())?;
        let part = (whole > 0.0).then(|| amount / whole);
        shares.push(Share { label: label.as_ref().to_owned(), amount: show(amount), part });
    }
    Ok(Section { title: format!("{title}: {}", show(whole)), shares })
}

const SITES: [(&str, &str); 5] = [
    ("gave 200", "status = 200 AND error IS NULL"),
    ("gave another status", "status != 200 AND error IS NULL"),
    ("forbidden by robots.txt", "error LIKE 'robots.txt forbids %'"),
    ("failed", "error NOT LIKE 'robots.txt forbids %'"),
    ("not fetched yet", "fetched_at IS NULL"),
];
const FEEDS: [(&str, &str); 7] = [
    ("compress", "coding IS NOT NULL"),
    ("answer 304", "answers_304"),
    ("do not answer 304", "NOT answers_304"),
    ("gave no second answer", "answers_304 IS NULL"),
    ("send or offer deltas", "deltas"),
    ("give hints in the feed", "hints"),
    ("give a max-age", "max_age > 0"),
];
const FIRST_POLL: [(&str, &str); 4] = [
    ("from feeds that do not compress", "wire_bytes * (coding IS NULL)"),
    ("that gzip would save", "gzip_saves"),
    ("from feeds without deltas", "wire_bytes * (NOT deltas)"),
    ("from feeds without hints or max-age", "wire_bytes * (NOT hints AND ifnull(max_age, 0) = 0)"),
];
const SECOND_POLL: [(&str, &str); 1] = [("from feeds that do not answer 304", "again_wire_bytes * (NOT answers_304)")];
const DISAGREE: &str = "feed_ours IS NOT feed_parrot OR feed_ours IS NOT feed_first OR feed_ours IS NOT feed_same_host";

pub fn run(database: &Database) -> Result<Report, Error> {
    // The transaction gives every query the same snapshot, though another step may be writing.
    let _snapshot = database.sql.unchecked_transaction()?;
    database.require("analyze")?;
    let (count, bytes) = (|count: f64| count.to_string(), |bytes: f64| DecimalBytes(bytes as u64).to_string());
    let found = RULES.map(|(column, name)| (format!("a feed is found by: {name}"), format!("{column} IS NOT NULL")));
    let mut pairs = vec![("any two disagree".to_owned(), DISAGREE.to_owned())];
    for (at, (column, name)) in RULES.iter().enumerate() {
        let pair = |(other, rival): &(_, _)| (format!("{name} and {rival}"), format!("{column} IS NOT {other}"));
        pairs.extend(RULES[at + 1..].iter().map(pair));
    }
    let with_feed = ("page", "coalesce(feed_ours, feed_parrot, feed_first, feed_same_host) IS NOT NULL");
    let picks = [("gave a feed", "final_url IN (SELECT final_url FROM feed)")];
    let titles = [("has the feed's title", "page_title = feed_title"), ("is one of its items", "page_is_item")];
    let sections = vec![
        section(database, "Sites sampled", ("sample LEFT JOIN fetch USING (site_url)", "1"), count, &SITES)?,
        section(database, "Pages read", ("page", "1"), count, &found)?,
        section(database, "Where rules disagree, of the pages on which any finds a feed", with_feed, count, &pairs)?,
        section(database, "Our picks that were fetched", ("feed_fetch", "1"), count, &picks)?,
        section(database, "Site URLs that end in /", ("meta", "1"), count, &titles)?,
        section(database, "Different feeds", ("feed", "1"), count, &FEEDS)?,
        section(database, "Bytes of a first poll of each", ("feed", "wire_bytes"), bytes, &FIRST_POLL)?,
        section(database, "Bytes of a second poll, seconds later", ("feed", "again_wire_bytes"), bytes, &SECOND_POLL)?,
    ];
    Ok(Report { warnings: analyze::gaps(database)?, sections, examples: examples(database)? })
}

type Example = (String, Vec<(&'static str, String)>);

fn examples(database: &Database) -> rusqlite::Result<Vec<Example>> {
    let query = format!("SELECT * FROM page JOIN sample USING (site_url) WHERE {DISAGREE} ORDER BY position LIMIT 3");
    let example = |row: &rusqlite::Row<'_>| {
        let pick = |(column, name)| Ok((name, row.get::<_, Option<String>>(column)?.unwrap_or_else(|| "none".into())));
        Ok((row.get("site_url")?, RULES.into_iter().map(pick).collect::<rusqlite::Result<_>>()?))
    };
    database.sql.prepare(&query)?.query_map([], example)?.collect()
}
