//! `deltafeed demo`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::Value;

use super::{Folder, Outcome, Process};

#[test]
fn the_demo_shows_a_delta_with_just_the_new_post_and_leaves_nothing_behind() {
    let folder = Folder::new();
    let Outcome { status, stdout, stderr } = folder.run("demo --seconds 4 --listen 127.0.0.1:0");
    assert_eq!((status, stderr.as_str()), (Some(0), ""));
    let words = stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        "-H 'A-IM: feed' -H 'If-None-Match: \"",
        "2s delta 226 delta, gzip 1 ",
        "2s classic 200 whole feed, gzip 10 ",
        "4s delta 304",
        "4s classic 304",
        "Saved: ",
    ] {
        assert!(words.contains(expected), "no {expected:?} in:\n{stdout}");
    }
    assert!(folder.files().is_empty());
}

#[test]
fn the_dashboard_whose_address_is_printed_holds_the_simulated_week() {
    let folder = Folder::new();
    let mut demo = Process(folder.command("demo --listen 127.0.0.1:0").stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(demo.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.next().unwrap().contains("simulated week"));
    let polls: u64 = lines.next().unwrap().replace(|c: char| !c.is_ascii_digit(), "").parse().unwrap();
    let address = lines.find_map(|line| Some(line.strip_prefix("The dashboard is at http://")?.replace('/', "")));
    let address = address.unwrap();
    let api = |path: &str| -> Value {
        let (mut socket, mut answer) = (TcpStream::connect(&address).unwrap(), String::new());
        write!(socket, "GET /api/{path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").unwrap();
        socket.read_to_string(&mut answer).unwrap();
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
    };

    let total = &api("summary?period=30d")["total"];
    assert!(total["requests"].as_u64().unwrap() >= polls, "{total}");
    for cause in ["not_modified", "delta", "compression"] {
        assert!(total["saved"][cause].as_i64().unwrap() > 0, "{total}");
    }
    let readers = api("readers");
    let lantern = readers["readers"].as_array().unwrap().iter().find(|row| row["reader"] == "Lantern").unwrap();
    assert_eq!((lantern["interval"].as_u64(), lantern["obeys_hints"].as_f64()), (Some(4 * 3600), Some(1.0)));
    assert_eq!(api("origins")["origins"][0]["examples"][0]["title"], "The Attic Server");
    assert_eq!(api("feeds?search=harbour")["feeds"][0]["reported"][0]["subscribers"], 412);
}

#[test]
fn the_demo_keeps_its_dashboard_on_loopback() {
    Folder::new().run("demo --admin 0.0.0.0:0").assert_fails(2, "loopback");
}
