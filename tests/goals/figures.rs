//! The floors, and what `deltafeed bench` measures on their histories.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use serde_json::Value;

pub struct Floors {
    pub history: String,
    columns: HashMap<String, u64>,
}

impl Floors {
    pub fn of(&self, column: &str) -> u64 {
        self.columns[column]
    }

    pub fn is_podcast(&self) -> bool {
        self.history.starts_with("podcast-")
    }
}

fn path(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("{variable} must be set")).into()
}

pub static FLOORS: LazyLock<Vec<Floors>> = LazyLock::new(|| {
    let text = fs::read_to_string(path("DELTAFEED_FLOORS")).unwrap();
    let mut rows = text.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    let names = rows.next().unwrap();
    let floors = rows.map(|row| {
        let columns = names.iter().zip(&row).skip(1).map(|(name, value)| (name.to_string(), value.parse().unwrap()));
        Floors { history: row[0].to_owned(), columns: columns.collect() }
    });
    let floors: Vec<_> = floors.collect();
    assert!(!floors.is_empty());
    floors
});

/// The reports on all histories.
pub struct Run(Vec<Value>);

/// The smallest audience, for the runs that are about single kinds of reader.
const NO_AUDIENCE: &str = "--remedies defaults --mix feed-gzip=1 --obeying 0";

pub static AT_EVERY_CHANGE: LazyLock<Run> = LazyLock::new(|| {
    Run::new(|_| format!("--every change --readers conditional-br,feed-gzip,feed-br,dcz,dcb {NO_AUDIENCE}"))
});
/// Podcasts run without the remedies, since a short window never cuts them.
pub static HOURLY: LazyLock<Run> = LazyLock::new(|| {
    Run::new(|floors| {
        let audience = if floors.is_podcast() { NO_AUDIENCE } else { "--remedies window,all" };
        format!("--readers feed-gzip,feed-br {audience}")
    })
});

impl Run {
    /// Fails if any reader was worse off.
    fn new(options: fn(&Floors) -> String) -> Self {
        let mut histories = BTreeMap::<_, Vec<_>>::new();
        for floors in FLOORS.iter() {
            histories.entry(options(floors)).or_default().push(path("DELTAFEED_CORPUS").join(&floors.history));
        }
        let mut feeds = Vec::new();
        for (options, histories) in histories {
            let mut bench = Command::new(env!("CARGO_BIN_EXE_deltafeed"));
            let output = bench.args(["bench", "--json"]).args(options.split(' ')).args(histories).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let mut report: Value = serde_json::from_slice(&output.stdout).unwrap();
            feeds.append(report["feeds"].as_array_mut().unwrap());
        }
        Self(feeds)
    }

    fn feed(&self, floors: &Floors) -> &Value {
        self.0.iter().find(|feed| feed["name"] == floors.history).unwrap()
    }

    /// `figure` is a JSON pointer into the reader's counts.
    pub fn count(&self, floors: &Floors, reader: &str, figure: &str) -> u64 {
        let feed = self.feed(floors);
        let line = feed["readers"].as_array().unwrap().iter().find(|line| line["reader"] == reader).unwrap();
        line["counted"].pointer(figure).and_then(Value::as_u64).unwrap()
    }

    /// Returns the figures of a history's whole audience under a remedy.
    pub fn bill(&self, floors: &Floors, remedy: &str) -> &Value {
        self.feed(floors)["remedies"].as_array().unwrap().iter().find(|bill| bill["remedy"] == remedy).unwrap()
    }
}

/// Returns the part of an audience that is of one kind and ignores hints.
pub fn group<'a>(bill: &'a Value, reader: &str) -> &'a Value {
    bill["groups"].as_array().unwrap().iter().find(|it| it["reader"] == reader && it["hints"] == "ignored").unwrap()
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
