//! Reading the fixtures, comparing with them, and writing them when `fixtures/released/make` asks for it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use rusqlite::Connection;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// Facts of one line each, such as "this member is a number". A later version may add facts, but not lose one.
pub type Facts = BTreeSet<String>;

pub fn is_recording() -> bool {
    env::var_os("DELTAFEED_RECORD").is_some()
}

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/released").join(name)
}

pub fn read(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap()
}

/// The text that the release gave where this run gives `current`.
pub fn text(name: &str, current: &str) -> String {
    if is_recording() {
        fs::write(path(name), current).unwrap();
    }
    read(name)
}

pub fn json(name: &str, current: &Value) -> Value {
    let members = current.as_object().unwrap().iter().map(|(name, value)| format!("{}: {value}", Value::from(&**name)));
    serde_json::from_str(&text(name, &format!("{{\n{}\n}}\n", members.collect::<Vec<_>>().join(",\n")))).unwrap()
}

/// When recording, keeps a binary file from `folder` as a fixture.
pub fn record_file(folder: &Path, name: &str) {
    if is_recording() {
        assert!(!folder.join(format!("{name}-wal")).exists(), "{name} was not closed");
        let compressed = zstd::encode_all(&*fs::read(folder.join(name)).unwrap(), 19).unwrap();
        fs::write(path(&format!("{name}.zst")), compressed).unwrap();
    }
}

pub fn restore_file(folder: &Path, name: &str) {
    let compressed = fs::read(path(&format!("{name}.zst"))).unwrap();
    fs::write(folder.join(name), zstd::decode_all(&*compressed).unwrap()).unwrap();
}

pub fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Each member's path and type. A string of one word may be an enum's variant, so its spelling counts too.
pub fn shape(path: &str, value: &Value) -> Facts {
    let kind = match value {
        Value::Object(members) if !members.is_empty() => {
            return members.iter().flat_map(|(name, member)| shape(&format!("{path}.{name}"), member)).collect();
        }
        Value::Array(items) if !items.is_empty() => {
            return items.iter().flat_map(|item| shape(&format!("{path}[]"), item)).collect();
        }
        Value::String(word) if word.chars().all(|letter| letter.is_ascii_alphabetic() || letter == '_') => {
            &value.to_string()
        }
        Value::String(_) => "string",
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        _ => "any",
    };
    [format!("{path}: {kind}")].into()
}

/// Each member's path and exact value.
pub fn values(path: &str, value: &Value) -> Facts {
    match value {
        Value::Object(members) => {
            members.iter().flat_map(|(name, member)| values(&format!("{path}.{name}"), member)).collect()
        }
        Value::Array(items) => {
            let inner = items.iter().enumerate().flat_map(|(index, item)| values(&format!("{path}[{index}]"), item));
            inner.chain([format!("{path} has {}", items.len())]).collect()
        }
        _ => [format!("{path} = {value}")].into(),
    }
}

/// Runs a query for one column.
pub fn column<T: rusqlite::types::FromSql>(database: &Connection, query: &str) -> Vec<T> {
    database.prepare(query).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// What marks an SQLite file as ours, and its tables, columns, indexes and triggers.
pub fn schema(database: &Connection) -> Facts {
    let query = "SELECT 'application_id ' || application_id FROM pragma_application_id
        UNION SELECT 'user_version ' || user_version FROM pragma_user_version
        UNION SELECT type || ' ' || name FROM sqlite_schema
        UNION SELECT t.name || '.' || c.name || ' ' || c.type FROM sqlite_schema t, pragma_table_info(t.name) c";
    column(database, query).into_iter().collect()
}

#[track_caller]
pub fn assert_none_lost(released: &Facts, current: &Facts) {
    assert!(!released.is_empty(), "the fixture has nothing to compare");
    let has_member = |path: &str| {
        current.iter().any(|fact| fact.strip_prefix(path).is_some_and(|rest| rest.starts_with([':', '.', '['])))
    };
    let is_lost = |fact: &&String| !fact.strip_suffix(": any").is_some_and(has_member);
    let lost: Vec<_> = released.difference(current).filter(is_lost).collect();
    let new: Vec<_> = current.difference(released).take(50).collect();
    assert!(lost.is_empty(), "the release had these, which are gone: {lost:#?}\nThese are new: {new:#?}");
}

/// Compares with the list of facts in the fixture `name`.
#[track_caller]
pub fn assert_keeps(name: &str, current: &Facts) {
    let released = text(name, &current.iter().map(|fact| format!("{fact}\n")).collect::<String>());
    assert_none_lost(&released.lines().map(str::to_owned).collect(), current);
}
