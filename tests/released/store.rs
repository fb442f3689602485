//! The history of feeds, in SQLite and in Valkey.

use std::collections::BTreeMap;

use redis::{Commands, Connection};
use serde_json::Value;

use crate::fixture::{self, Facts, assert_none_lost, column, digest, schema, shape};
use crate::origin::LAST_DAY;
use crate::rig::{Folder, PROXY, Response, Site, VALKEY_URL, send};
use crate::{statistics, story};

/// The headers whose values come from the store.
const HEADERS: &str =
    "etag last-modified content-type cache-control vary link im delta-base deltafeed-notice x-harbour";

/// The status, a hash of the headers and the body, and for a human the posts that the body has.
fn summarize(response: &Response) -> String {
    // A compressor's output may change with its version. That the dictionary was found is what counts.
    if let Some(coding) = response.headers.get("content-encoding") {
        return format!("{} {coding}", response.status);
    }
    let headers: String =
        HEADERS.split(' ').map(|name| format!("{}\n", response.headers.get(name).map_or("", String::as_str))).collect();
    let mut summary = format!("{} {}", response.status, digest(&[headers.as_bytes(), &response.body].concat()));
    if response.headers.get("im").is_none_or(|manipulation| manipulation == "feed") {
        for rest in response.text().split("Post ").skip(1) {
            summary.push(' ');
            summary.extend(rest.chars().take_while(|letter| letter.is_ascii_digit() || *letter == '+'));
        }
    }
    summary
}

/// Starts the proxy, repeats the requests that the release was sent, and compares the answers with the fixture `name`.
fn assert_answers(site: &mut Site, name: &str) {
    site.start_proxy();
    let requests = fixture::read("requests.txt");
    let responses: Vec<_> = requests.lines().map(|request| (request, send(PROXY, request))).collect();
    site.stop_proxy();

    let current: String = responses.iter().map(|(_, response)| summarize(response) + "\n").collect();
    let released = fixture::text(name, &current);
    assert_eq!(released.lines().count(), responses.len());
    let mut differing = responses.iter().zip(released.lines()).filter(|((_, now), then)| summarize(now) != *then);
    if let Some(((request, response), then)) = differing.next() {
        let (now, others, log) = (summarize(response), differing.count(), site.folder.read("proxy.log"));
        panic!(
            "{log}\n{request}\nreleased: {then}\n current: {now}\n{:#?}\n{}\n{others} more answers differ",
            response.headers,
            response.text()
        );
    }
}

fn json_shape(name: &str, json: &[u8]) -> Facts {
    shape(name, &serde_json::from_slice(json).unwrap())
}

/// The JSON in a packed value, which is a zstd frame of parts that each follow their length.
fn packed_shape(name: &str, packed: &[u8]) -> Facts {
    let (plain, mut facts) = (zstd::decode_all(packed).unwrap(), Facts::new());
    let mut rest = plain.as_slice();
    while let Some((length, after)) = rest.split_first_chunk() {
        let part;
        (part, rest) = after.split_at(u64::from_le_bytes(*length) as usize);
        facts.extend(serde_json::from_slice::<Value>(part).iter().flat_map(|json| shape(name, json)));
    }
    facts
}

/// A feed's contents are a gzip's length and hash, that gzip, and a packed value.
fn contents_shape(contents: &[u8]) -> Facts {
    let gzip_length = u64::from_le_bytes(*contents.first_chunk().unwrap()) as usize;
    packed_shape("contents", &contents[16 + gzip_length..])
}

/// The schema, the shape of each kind of JSON, and the rows without their compressed parts.
fn sqlite_facts(folder: &Folder) -> Facts {
    let store = folder.database("store.db");
    let mut facts = schema(&store);
    let blobs = |query: &str| column::<Vec<u8>>(&store, query);
    for name in ["head", "notes"] {
        facts.extend(
            blobs(&format!("SELECT CAST({name} AS BLOB) FROM feed")).iter().flat_map(|json| json_shape(name, json)),
        );
    }
    facts.extend(blobs("SELECT packed FROM contents").iter().flat_map(|contents| contents_shape(contents)));
    let departed = blobs("SELECT packed FROM departed WHERE packed IS NOT NULL");
    facts.extend(departed.iter().flat_map(|packed| packed_shape("departed", packed)));
    let rows = "SELECT 'feed ' || key || ' of site ' || site FROM feed
        UNION SELECT key || ' varies by ' || names FROM varies
        UNION SELECT 'notice ' || kind || ' for ' || subject FROM notice
        UNION SELECT 'site ' || site || ' has ' || feeds FROM census
        UNION SELECT concat_ws(' ', key, 'name', kind, name, n.seq) FROM version_name n JOIN feed f ON f.id = feed
        UNION SELECT concat_ws(' ', key, 'document', d.seq, tag, hex(sha256), replaced_at, patch IS NULL)
            FROM document d JOIN feed f ON f.id = feed
        UNION SELECT concat_ws(' ', key, 'revision', r.seq, r.date, tag, items, arrived, edited, scrolled_off,
            withdrawn) FROM revision r JOIN feed f ON f.id = feed
        UNION SELECT concat_ws(' ', key, 'departed', hex(item), changed, changed_on, updates, rank, page, withdrawn,
            owed_until, resent_from, left_seq, left_at, size) FROM departed JOIN feed f ON f.id = feed";
    facts.extend(column::<String>(&store, rows));
    facts
}

/// Each key's name and type, the names of its fields or members, and the JSON in it.
fn valkey_facts(valkey: &mut Connection) -> Facts {
    let mut facts = Facts::new();
    for key in valkey.keys::<_, Vec<String>>("*").unwrap().iter().filter(|key| !key.ends_with(":lease")) {
        let kind: String = redis::cmd("TYPE").arg(key).query(valkey).unwrap();
        let names: Vec<Vec<u8>> = match kind.as_str() {
            "hash" => {
                let fields: BTreeMap<Vec<u8>, Vec<u8>> = valkey.hgetall(key).unwrap();
                facts.extend(["head", "notes"].iter().flat_map(|name| json_shape(name, &fields[name.as_bytes()])));
                facts.extend(contents_shape(&fields[&b"contents"[..]]));
                fields.into_keys().collect()
            }
            "zset" => valkey.zrange(key, 0, -1).unwrap(),
            _ => vec![valkey.get(key).unwrap()],
        };
        facts.extend(names.iter().map(|name| format!("{kind} {key} has {}", name.escape_ascii())));
    }
    facts
}

#[test]
fn old_tags_and_dates_get_the_same_answers_from_the_released_sqlite_store_today() {
    assert_answers(&mut Site::with(&["store.db"]), "answers.txt");
}

#[test]
#[ignore = "needs libfaketime"]
fn new_versions_are_committed_on_top_of_the_released_sqlite_store() {
    let mut site = Site::with(&["store.db"]);
    site.set_day(LAST_DAY + 1);
    assert_answers(&mut site, "answers-next-day.txt");
}

#[test]
#[ignore = "needs Valkey"]
fn valkey_old_tags_and_dates_get_the_same_answers_from_the_released_dump_today() {
    let mut site = Site::with(&["dump.rdb"]);
    site.start_valkey();
    assert_answers(&mut site, "answers.txt");
}

#[test]
#[ignore = "needs Valkey and libfaketime"]
fn valkey_new_versions_are_committed_on_top_of_the_released_dump() {
    let mut site = Site::with(&["dump.rdb"]);
    site.start_valkey();
    site.set_day(LAST_DAY + 1);
    assert_answers(&mut site, "answers-next-day.txt");
}

#[test]
#[ignore = "needs Valkey"]
fn valkey_and_sqlite_stores_of_the_release_can_be_copied_into_each_other() {
    let mut site = Site::with(&["store.db"]);
    site.start_valkey();
    site.folder.run(&format!("store copy store.db {VALKEY_URL}"));
    assert_answers(&mut site, "answers.txt");
    drop(site);

    let mut site = Site::with(&["dump.rdb"]);
    site.start_valkey();
    site.folder.run(&format!("store copy {VALKEY_URL} store.db"));
    site.stop_valkey();
    assert_answers(&mut site, "answers.txt");
}

#[test]
#[ignore = "needs libfaketime"]
fn writes_the_sqlite_store_the_statistics_and_the_access_log_as_released() {
    let mut site = Site::with(&[]);
    let requests: String = story::play(&mut site, |_, _| {}).into_iter().map(|request| request + "\n").collect();
    assert_eq!(requests, fixture::text("requests.txt", &requests), "other tags or dates were issued");

    let released = Folder::new();
    for name in ["store.db", "statistics.db"] {
        fixture::record_file(site.folder.path(), name);
        fixture::restore_file(released.path(), name);
    }
    assert_none_lost(&sqlite_facts(&released), &sqlite_facts(&site.folder));
    assert_none_lost(&statistics::file_facts(&released), &statistics::file_facts(&site.folder));
    let log = site.folder.read("access.log");
    fixture::assert_keeps("access-log.txt", &log.lines().flat_map(|line| json_shape("", line.as_bytes())).collect());
    assert_answers(&mut site, "answers.txt");
}

#[test]
#[ignore = "needs Valkey and libfaketime"]
fn writes_the_valkey_store_as_released() {
    let mut site = Site::with(&[]);
    let mut valkey = site.start_valkey();
    story::play(&mut site, |_, _| {});
    redis::cmd("SAVE").exec(&mut valkey).unwrap();
    fixture::record_file(site.folder.path(), "dump.rdb");
    let current = valkey_facts(&mut valkey);
    assert_answers(&mut site, "answers.txt");
    drop(site);

    let mut released = Site::with(&["dump.rdb"]);
    assert_none_lost(&valkey_facts(&mut released.start_valkey()), &current);
}
