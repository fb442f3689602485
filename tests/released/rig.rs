//! The binary in a temporary folder, with the origin behind it and, if asked, a clock that stands still.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use crate::fixture;
use crate::origin::Origin;

// The ports are fixed because the fixtures hold URLs and hashes of URLs. Tests take turns by binding the origin's.
pub const ORIGIN: &str = "127.0.0.1:31226";
pub const PROXY: &str = "127.0.0.1:31227";
pub const ADMIN: &str = "127.0.0.1:31228";
const VALKEY_PORT: &str = "31229";
pub const VALKEY_URL: &str = "redis://127.0.0.1:31229";

pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(600), "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// A working directory for the binary, which is the one in `DELTAFEED_BINARY` if that is set.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap()
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn database(&self, name: &str) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path().join(name)).unwrap()
    }

    fn command(&self, args: &str) -> Command {
        let mut command =
            Command::new(env::var_os("DELTAFEED_BINARY").unwrap_or(env!("CARGO_BIN_EXE_deltafeed").into()));
        command.args(args.split_whitespace()).current_dir(self.path()).env_remove("DELTAFEED_LOG");
        if self.path().join("clock").exists() {
            command.env("LD_PRELOAD", libfaketime()).env("FAKETIME_TIMESTAMP_FILE", self.path().join("clock"));
            command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1").env("TZ", "UTC");
        }
        command
    }

    /// Runs a command that must succeed, and returns what it printed.
    #[track_caller]
    pub fn run(&self, args: &str) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "deltafeed {args}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, args: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{args} --json"))).unwrap()
    }

    /// Starts a server, and waits for `ready` in the file that it logs to.
    fn start(&self, mut command: Command, log: &str, ready: &str) -> Server {
        let file = fs::File::create(self.path().join(log)).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        let mut server = Server(command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")));
        wait_for(ready, || {
            assert!(server.0.try_wait().unwrap().is_none(), "{}", self.read(log));
            self.read(log).contains(ready).then_some(())
        });
        server
    }
}

fn libfaketime() -> PathBuf {
    let folders = fs::read_dir("/usr/lib").unwrap().map(|entry| entry.unwrap().path());
    let mut candidates = folders.chain(["/usr/lib".into()]).map(|folder| folder.join("faketime/libfaketimeMT.so.1"));
    candidates.find(|path| path.exists()).expect("libfaketime is missing; tests/real/install installs it")
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The fields are dropped in this order, so the other ports are free by the time that the origin's is.
pub struct Site {
    proxy: Option<Server>,
    valkey: Option<Server>,
    pub origin: Origin,
    pub folder: Folder,
}

impl Site {
    /// A site whose folder has copies of these fixtures.
    pub fn with(files: &[&str]) -> Self {
        let folder = Folder::new();
        files.iter().for_each(|name| fixture::restore_file(folder.path(), name));
        Self { proxy: None, valkey: None, origin: Origin::start(ORIGIN), folder }
    }

    /// Moves the origin to a day of the story, and stops the binary's clock at that day's noon.
    pub fn set_day(&self, day: usize) {
        self.origin.set_day(day);
        self.folder.write("clock.next", &format!("2026-01-{:02} 12:00:00\n", day + 1));
        fs::rename(self.folder.path().join("clock.next"), self.folder.path().join("clock")).unwrap();
    }

    /// Starts Valkey on the folder's `dump.rdb`, as the store of the proxy that is started next.
    pub fn start_valkey(&mut self) -> redis::Connection {
        let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/conda/bin/valkey-server");
        let mut command = Command::new(if installed.exists() { installed } else { "valkey-server".into() });
        command.args(["--bind", "127.0.0.1", "--port", VALKEY_PORT, "--save", ""]).current_dir(self.folder.path());
        self.valkey = Some(self.folder.start(command, "valkey.log", "Ready to accept connections"));
        redis::Client::open(VALKEY_URL).unwrap().get_connection().unwrap()
    }

    pub fn stop_valkey(&mut self) {
        self.valkey = None;
    }

    pub fn start_proxy(&mut self) {
        let store = match self.valkey {
            Some(_) => format!("url = '{VALKEY_URL}'"),
            None => "path = 'store.db'".to_owned(),
        };
        self.folder.write("proxy.toml", &format!("{}\n[store]\n{store}\n", fixture::read("proxy.toml")));
        self.proxy = Some(self.folder.start(self.folder.command("serve"), "proxy.log", "listening on http://"));
    }

    pub fn stop_proxy(&mut self) {
        let mut proxy = self.proxy.take().unwrap();
        kill_process(Pid::from_child(&proxy.0), Signal::TERM).unwrap();
        assert!(proxy.0.wait().unwrap().success(), "{}", self.folder.read("proxy.log"));
    }
}

pub struct Response {
    pub status: u16,
    /// The names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("{}: {}", self.status, self.text()))
    }
}

/// Sends a request such as `GET /feed | A-IM: feed`, in which each header follows a bar.
pub fn send(address: &str, request: &str) -> Response {
    let mut parts = request.split('|').map(str::trim).filter(|part| !part.is_empty());
    let mut head = format!("{} HTTP/1.1\r\nConnection: close\r\n", parts.next().unwrap());
    let host = (!request.contains("Host: ")).then(|| format!("Host: {address}"));
    head.extend(parts.chain(host.as_deref()).chain([""]).map(|line| format!("{line}\r\n")));

    let (mut socket, mut bytes) = (TcpStream::connect(address).unwrap(), Vec::new());
    socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    socket.write_all(head.as_bytes()).unwrap();
    socket.read_to_end(&mut bytes).unwrap();
    let body = bytes.split_off(bytes.windows(4).position(|four| four == b"\r\n\r\n").unwrap() + 4);
    let head = String::from_utf8(bytes).unwrap();
    let fields = head.lines().skip(1).filter_map(|line| line.split_once(": "));
    let headers = fields.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    Response { status: head[9..12].parse().unwrap(), headers, body }
}
