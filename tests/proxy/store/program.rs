//! The real binary, for what only a process can show: its log, its exit status, and being killed.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::{fs, thread};

use tempfile::TempDir;
use tokio::sync::watch;

use crate::rig::{RequestBuilder, with_timeout};

/// A folder with a configuration, and the store once there is one.
pub struct Site(TempDir);

impl Site {
    /// Every request fetches, since a process's clock can't be moved.
    pub fn new(origin: &str) -> Self {
        let site = Self(tempfile::tempdir().unwrap());
        let upstream = format!("[[upstream]]\nurl = \"{origin}\"\nrefresh = \"0s\"\nstale_wait = \"30s\"\n");
        let toml = format!("listen = \"127.0.0.1:0\"\n[store]\npath = \"deltafeed.db\"\n{upstream}");
        fs::write(site.file("proxy.toml"), toml).unwrap();
        site
    }

    /// Adds a key to the upstream.
    pub fn set(&self, toml: &str) {
        let file = self.file("proxy.toml");
        fs::write(&file, fs::read_to_string(&file).unwrap() + toml + "\n").unwrap();
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn store(&self) -> PathBuf {
        self.file("deltafeed.db")
    }

    pub fn run(&self) -> Program {
        self.run_after(":")
    }

    /// `prelude` is a shell command, run in the site's folder, that sets limits or variables.
    pub fn run_after(&self, prelude: &str) -> Program {
        let mut child = Command::new("sh")
            .args(["-c", &format!("{prelude} && exec \"$0\" serve --config proxy.toml")])
            .arg(env!("CARGO_BIN_EXE_deltafeed"))
            .current_dir(self.0.path())
            .env_remove("RUST_LOG")
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (writer, log) = watch::channel(Vec::new());
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        thread::spawn(move || lines.map_while(Result::ok).for_each(|line| writer.send_modify(|log| log.push(line))));
        Program { child, log }
    }
}

/// Dropping it is `kill -9`.
pub struct Program {
    child: Child,
    log: watch::Receiver<Vec<String>>,
}

impl Program {
    /// Waits for a line of the log with all of these words.
    pub async fn logged(&self, words: &[&str]) -> String {
        let is_wanted = |line: &&String| words.iter().all(|word| line.contains(word));
        let mut log = self.log.clone();
        let found = log.wait_for(|log| log.iter().any(|line| is_wanted(&line)));
        drop(with_timeout(&format!("{words:?} in the log, after {}", self.log()), found).await);
        let line = self.log.borrow().iter().find(is_wanted).cloned();
        line.unwrap_or_else(|| panic!("it ended without logging {words:?}: {}", self.log()))
    }

    pub fn log(&self) -> String {
        self.log.borrow().join("\n")
    }

    pub async fn address(&self) -> SocketAddr {
        let line = self.logged(&["listening on http://"]).await;
        let (_, rest) = line.split_once("listening on http://").unwrap();
        rest.split(|c: char| !c.is_ascii_digit() && c != '.' && c != ':').next().unwrap().parse().unwrap()
    }

    /// Waits until it listens, and gives a way to begin GETs of `target`.
    pub async fn asker(&self, target: &'static str) -> impl Fn() -> RequestBuilder + use<> {
        let address = self.address().await;
        move || RequestBuilder::new(address, "GET", target)
    }

    pub async fn exit_code(&mut self) -> Option<i32> {
        with_timeout("the program to end", async { while self.log.changed().await.is_ok() {} }).await;
        self.child.wait().unwrap().code()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
