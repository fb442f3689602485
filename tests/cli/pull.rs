//! `deltafeed pull`: what it prints, and how it ends.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::sync::mpsc;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{Folder, Process};

const FEED: &str = r#"{"version": "https://jsonfeed.org/version/1.1", "items": [
    {"id": "../../up\n", "title": "red\u001b[31m\u009b"}]}"#;

fn serve(body: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/feed", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
            let _ =
                write!(socket, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len());
        }
    });
    url
}

#[test]
fn a_feeds_text_stays_text_and_names_no_file() {
    let (folder, url) = (Folder::new(), serve(FEED));
    let text = folder.run(&format!("pull {url} a"));
    assert_eq!((text.status, &*text.stderr), (Some(0), ""));
    assert!(
        text.stdout
            .starts_with("new      red\\u{1b}[31m\\u{9b}  ../../up\n1 new, 0 changed, 0 deleted; 1 in the copy; ")
    );

    let json = folder.run(&format!("pull {url} b --json")).stdout;
    assert!(!json.trim_end().contains(char::is_control));
    let new = &serde_json::from_str::<Value>(&json).unwrap()["new"][0];
    assert_eq!(new["title"], "red\x1b[31m\u{9b}");
    let file = new["file"].as_str().unwrap();
    assert!(file["items/".len()..].trim_end_matches(".json").bytes().all(|byte| byte.is_ascii_hexdigit()));
    assert!(fs::read_to_string(folder.0.path().join("b").join(file)).unwrap().starts_with("{\"id\""));
}

#[test]
fn a_skipped_poll_says_why() {
    let (folder, url) = (Folder::new(), serve("<rss><channel><ttl>60</ttl></channel></rss>"));
    folder.run(&format!("pull {url} a"));
    let skipped = folder.run(&format!("pull {url} a"));
    assert_eq!(skipped.status, Some(0));
    assert!(skipped.stdout.starts_with("skipped: ttl says to wait until "), "{}", skipped.stdout);
    assert!(folder.run(&format!("pull {url} a --force")).stdout.starts_with("0 new"));
}

#[test]
fn wrong_calls_and_failed_work_are_told_apart() {
    let (folder, url) = (Folder::with_config(""), serve("<html></html>"));
    for (args, status, words) in [
        ("blog.example/feed a".to_owned(), 2, "not a URL"),
        (format!("{url} ."), 2, "has other files"),
        (format!("{url} proxy.toml"), 2, "not a folder"),
        (format!("{url} a --every 1h"), 2, "--watch"),
        (format!("{url} a --watch --every 0"), 2, "the least is 1s"),
        (format!("{url} a"), 1, "not a feed"),
    ] {
        folder.run(&format!("pull {args}")).assert_fails(status, words);
    }
}

#[test]
fn a_watcher_holds_its_folder_until_it_is_killed() {
    let (folder, url) = (Folder::new(), serve(FEED));
    let mut watcher = Process(folder.command(&format!("pull {url} a --watch")).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(watcher.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.starts_with("next poll at ")));
    folder.run(&format!("pull {url} a")).assert_fails(1, "another pull is working in a");
    drop(watcher);
    assert!(folder.run(&format!("pull {url} a")).stdout.starts_with("0 new, 0 changed, 0 deleted; 1 in the copy"));
}

/// Serves posts 3 and 2, and post 1 on a second page. The first request for that is reported, and never answered.
fn serve_stalling() -> (String, mpsc::Receiver<TcpStream>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (stall, stalled)) = (format!("http://{}/feed", listener.local_addr().unwrap()), mpsc::channel());
    std::thread::spawn(move || {
        let mut stall = Some(stall);
        for mut socket in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&socket).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let is_older = head[0].contains("/older");
            if let Some(stall) = stall.take_if(|_| is_older) {
                stall.send(socket).unwrap();
                continue;
            }
            let rest = match is_older {
                true => r#""items": [{"id": "1"}]"#,
                false => r#""next_url": "/older", "items": [{"id": "3"}, {"id": "2"}]"#,
            };
            let body = format!(r#"{{"version": "https://jsonfeed.org/version/1.1", {rest}}}"#);
            let _ =
                write!(socket, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len());
        }
    });
    (url, stalled)
}

#[test]
fn a_signal_ends_a_pull_which_reports_and_keeps_what_it_got() {
    for (signal, options, status, words) in [
        (Signal::TERM, "", 1, "2 new, 0 changed, 0 deleted; 2 in the copy"),
        (Signal::INT, "--json", 1, r#""error":"interrupted"#),
        (Signal::INT, "--watch", 0, "2 new, 0 changed, 0 deleted; 2 in the copy"),
        (Signal::TERM, "--watch --json", 0, r#""items":2"#),
    ] {
        let (folder, (url, stalled)) = (Folder::new(), serve_stalling());
        let mut command = folder.command(&format!("pull {url} a {options}"));
        let mut pull = Process(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let _open = stalled.recv().unwrap();
        kill_process(Pid::from_child(&pull.0), signal).unwrap();
        let output = std::io::read_to_string(pull.0.stdout.take().unwrap()).unwrap();
        assert_eq!(pull.0.wait().unwrap().code(), Some(status), "{options}");
        assert!(output.contains(words) && !output.contains("next poll"), "{output}");
        assert_eq!(fs::read_dir(folder.0.path().join("a/items")).unwrap().count(), 2);
        assert!(folder.run(&format!("pull {url} a")).stdout.contains("1 new, 0 changed, 0 deleted; 3 in the copy"));
    }
}
