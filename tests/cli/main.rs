//! The real binary, used as an operator uses it.
#![cfg(test)]

mod bench;
mod bench_log;
mod demo;
mod manual;
mod pull;
mod purge;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// An empty working directory, which is also the one for temporary files.
struct Folder(TempDir);

struct Outcome {
    status: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with_config(text: &str) -> Self {
        let folder = Self::new();
        fs::write(folder.0.path().join("proxy.toml"), text).unwrap();
        folder
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_deltafeed"));
        command.args(args.split_whitespace()).current_dir(self.0.path());
        command.env("TMPDIR", self.0.path()).env_remove("DELTAFEED_LOG");
        command
    }

    fn run(&self, args: &str) -> Outcome {
        let output = self.command(args).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { status: output.status.code(), stdout, stderr }
    }

    fn files(&self) -> Vec<String> {
        fs::read_dir(self.0.path()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }
}

impl Outcome {
    #[track_caller]
    fn assert_fails(&self, status: i32, words: &str) {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(self.stderr.contains(words), "{}", self.stderr);
        assert_eq!(self.stdout, "");
    }
}

/// Ends the process when a test fails.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn taken_port() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

#[test]
fn check_accepts_the_sample_and_creates_nothing() {
    let folder = Folder::with_config(include_str!("../../proxy.toml"));
    let outcome = folder.run("check");
    assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""));
    assert!(outcome.stdout.starts_with("proxy.toml is valid") && outcome.stdout.contains("http://127.0.0.1:9000"));
    assert_eq!(folder.files(), ["proxy.toml"]);
}

#[test]
fn check_warns_that_a_purge_from_loopback_may_be_anyones() {
    let outcome =
        Folder::with_config("[purge]\nallow = ['127.0.0.1']\n[[upstream]]\nurl = 'http://a.example'").run("check");
    assert_eq!(outcome.status, Some(0));
    assert!(outcome.stdout.contains("warning   [purge] allow has 127.0.0.1") && outcome.stdout.contains("`token`"));
}

#[test]
fn check_names_file_line_cause_and_the_key_that_was_meant() {
    let folder = Folder::with_config("\u{feff}[[upstream]]\r\nurl = \"http://127.0.0.1:9000\"\r\nrefersh = \"5m\"\r\n");
    folder.run("check --config proxy.toml").assert_fails(
        2,
        "error: proxy.toml:3: unknown key `refersh` in [[upstream]]\n    3 | refersh = \"5m\"\n\
         help: did you mean `refresh`?\n",
    );
}

#[test]
fn a_bad_config_is_refused_before_anything_is_bound_or_created() {
    // Binding first would fail on this port, with status 1.
    let (_listener, address) = taken_port();
    let folder = Folder::with_config(&format!("listen = '{address}'\n[[upstream]]\nurl = 'blog.example'"));
    folder.run("serve").assert_fails(2, "proxy.toml:3: ");
    assert_eq!(folder.files(), ["proxy.toml"]);
}

#[test]
fn wrong_calls_say_what_to_do_instead() {
    let folder = Folder::new();
    for (args, words) in [
        ("", "deltafeed demo"),
        ("serve", "serve --upstream"),
        ("check --config other.toml", "cannot read other.toml"),
        ("serve --upstream localhost:9000", "did you mean \"http://localhost:9000\"?"),
        ("serve --upstream http://127.0.0.1:9000 --listen 81", "\"0.0.0.0:81\""),
        ("serve --upstream http://127.0.0.1:9000 --listen 127.0.0.1:9000", "own address"),
        ("serve --upstream http://127.0.0.1:9000 --config proxy.toml", "cannot be used with"),
    ] {
        folder.run(args).assert_fails(2, words);
    }
    assert!(folder.files().is_empty());
}

#[test]
fn a_port_that_is_taken_is_named() {
    let ((_listener, address), (_origin, origin)) = (taken_port(), taken_port());
    for ports in [format!("--listen {address}"), format!("--listen 127.0.0.1:0 --admin {address}")] {
        Folder::new().run(&format!("serve --upstream http://{origin} {ports}")).assert_fails(1, &address);
    }
}

#[test]
fn serve_logs_the_dashboards_address_before_its_own_and_answers_there() {
    let (folder, (_listener, origin)) = (Folder::new(), taken_port());
    let mut command =
        folder.command(&format!("serve --upstream http://{origin} --listen 127.0.0.1:0 --admin 127.0.0.1:0"));
    let mut proxy = Process(command.stderr(Stdio::piped()).spawn().unwrap());
    let log = BufReader::new(proxy.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let mut before = log.take_while(|line| !line.contains("listening on"));
    let address = before.find_map(|line| Some(line.split_once("dashboard at http://")?.1.to_owned())).unwrap();

    let (mut socket, mut answer) = (TcpStream::connect(address.trim_end_matches('/')).unwrap(), String::new());
    socket.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").unwrap();
    socket.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200") && answer.contains("text/html"), "{answer}");
}

#[cfg(unix)]
#[test]
fn serve_logs_its_real_port_answers_there_and_stops_on_sigterm() {
    let (folder, (listener, origin)) = (Folder::new(), taken_port());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
            let _ = socket.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello");
        }
    });
    let mut command = folder.command(&format!("serve --upstream http://{origin} --listen 127.0.0.1:0 --store my.db"));
    let mut proxy = Process(command.env("DELTAFEED_LOG", "verbose").stderr(Stdio::piped()).spawn().unwrap());
    let mut log = BufReader::new(proxy.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(log.next().unwrap().contains(" WARN DELTAFEED_LOG=\"verbose\" is ignored"));
    let address = log.find_map(|line| Some(line.split_once("listening on http://")?.1.to_owned())).unwrap();
    // Nobody reads the log from here on, which must not bring the proxy down.
    drop(log);

    let (mut socket, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    socket.write_all(b"GET / HTTP/1.1\r\nHost: blog.example\r\nConnection: close\r\n\r\n").unwrap();
    socket.read_to_string(&mut answer).unwrap();
    assert!(answer.starts_with("HTTP/1.1 200") && answer.ends_with("hello"), "{answer}");

    assert!(Command::new("sh").args(["-c", &format!("kill -TERM {}", proxy.0.id())]).status().unwrap().success());
    assert_eq!(proxy.0.wait().unwrap().code(), Some(0));
    assert!(folder.files().contains(&"my.db".to_owned()));
}

#[test]
fn a_closed_standard_output_ends_a_command_quietly() {
    let folder = Folder::with_config(include_str!("../../proxy.toml"));
    for args in ["check", "demo --listen 127.0.0.1:0", "--help"] {
        let (_, closed) = std::io::pipe().unwrap();
        let output = folder.command(args).stdout(closed).output().unwrap();
        assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr).as_ref()), (Some(0), ""), "{args}");
    }
}
