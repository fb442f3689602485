//! Real Valkey servers on loopback, which end with the test.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use deltafeed::internals::config::ServerUrl;
use deltafeed::internals::store::Valkey;
use redis::FromRedisValue;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::with_timeout;

/// This password has characters that a URL must escape.
pub const PASSWORD: &str = "s3cret/p@ss";

/// Waits for something that another process does in its own time.
pub async fn eventually(what: &str, mut is_so: impl AsyncFnMut() -> bool) {
    with_timeout(what, async {
        while !is_so().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

/// Gives a port below the ephemeral range, so that no connection takes it before or between a server's runs.
fn free_port() -> u16 {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || (10_000 + (std::process::id() % 40 * 500 + TAKEN.fetch_add(1, Ordering::Relaxed)) % 20_000) as u16;
    std::iter::repeat_with(next).find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

pub struct Server {
    pub port: u16,
    settings: String,
    process: Option<Child>,
    folder: TempDir,
}

impl Server {
    pub async fn start() -> Self {
        Self::with("").await
    }

    /// `settings` are lines of `valkey.conf`.
    pub async fn with(settings: &str) -> Self {
        Self::in_folder(tempfile::tempdir().unwrap(), settings).await
    }

    /// It asks for [`PASSWORD`], and shows a certificate that [`Server::ca`] vouches for.
    pub async fn with_tls() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        fs::write(folder.path().join("cert.pem"), made.cert.pem()).unwrap();
        fs::write(folder.path().join("key.pem"), made.signing_key.serialize_pem()).unwrap();
        let tls = "tls-cert-file cert.pem\ntls-key-file key.pem\ntls-auth-clients no";
        Self::in_folder(folder, &format!("{tls}\nrequirepass {PASSWORD}")).await
    }

    async fn in_folder(folder: TempDir, settings: &str) -> Self {
        let mut server = Self { port: free_port(), settings: settings.to_owned(), process: None, folder };
        server.resume().await;
        server
    }

    fn has_tls(&self) -> bool {
        self.settings.contains("tls-")
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn ca(&self) -> Option<PathBuf> {
        self.has_tls().then(|| self.file("cert.pem"))
    }

    pub fn url(&self) -> String {
        let start = if self.has_tls() { "rediss://:s3cret%2Fp%40ss@" } else { "redis://" };
        format!("{start}127.0.0.1:{}", self.port)
    }

    /// Gives a client with a long timeout, since the machine may be busy. It repairs nothing unasked.
    pub async fn store(&self) -> Valkey {
        let store = self.store_within(Duration::from_secs(20));
        store.connect().await.unwrap();
        store
    }

    pub fn store_within(&self, limit: Duration) -> Valkey {
        Valkey::at(&[ServerUrl::parse(&self.url()).unwrap()], self.ca().as_deref(), limit).unwrap()
    }

    /// Starts it at the same port, with what it last saved.
    pub async fn resume(&mut self) {
        let ports = if self.has_tls() { "port 0\ntls-port" } else { "port" };
        let common = "bind 127.0.0.1\nunixsocket control\nsave \"\"\nrepl-diskless-sync-delay 0";
        // The test and the replicas have a user of their own, so that the default one can be restricted.
        let user = "user rig on nopass ~* &* +@all\nmasteruser rig\nmasterauth any";
        let settings = format!("{common}\n{user}\n{ports} {}\n{}\n", self.port, self.settings);
        fs::write(self.file("valkey.conf"), settings).unwrap();
        let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/conda/bin/valkey-server");
        let started = [Path::new("valkey-server"), &installed].into_iter().find_map(|program| {
            Command::new(program).arg("valkey.conf").current_dir(self.folder.path()).stdout(Stdio::null()).spawn().ok()
        });
        self.process = Some(started.expect("valkey-server is neither on PATH nor in target/conda/bin"));
        // This avoids `eventually`, whose async closure would keep a rig from being spawned.
        let started = async {
            while self.try_ask::<()>(&["PING"]).is_err() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        with_timeout("Valkey to start", started).await;
    }

    pub fn process_id(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    /// A frozen server keeps its connections, but answers nothing.
    pub fn freeze(&self) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), Signal::STOP).unwrap();
    }

    pub fn thaw(&self) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), Signal::CONT).unwrap();
    }

    fn try_ask<T: FromRedisValue>(&self, words: &[&str]) -> redis::RedisResult<T> {
        let url = format!("unix://{}?user=rig&pass=any", self.file("control").display());
        let mut connection = redis::Client::open(url)?.get_connection()?;
        redis::Cmd::new().arg(words).query(&mut connection)
    }

    pub fn ask<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.try_ask(words).unwrap()
    }

    pub fn tell(&self, words: &[&str]) {
        self.ask(words)
    }

    /// Leaves deltafeed only the keys and commands of these ACL rules.
    pub fn restrict(&self, rules: &str) {
        let start = ["ACL", "SETUSER", "default", "resetkeys", "resetchannels", "-@all"];
        self.tell(&Vec::from_iter(start.into_iter().chain(rules.split_whitespace())));
    }

    pub fn keys(&self, pattern: &str) -> Vec<String> {
        self.ask(&["KEYS", pattern])
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

async fn cluster_node(bus_port: &str) -> Server {
    let settings = "cluster-enabled yes\ncluster-node-timeout 1000\ncluster-require-full-coverage no";
    Server::with(&format!("{settings}\ncluster-port {bus_port}")).await
}

/// Adds a primary that has no slots.
pub async fn join(cluster: &[Server]) -> Server {
    let bus = free_port().to_string();
    let new = cluster_node(&bus).await;
    cluster[0].tell(&["CLUSTER", "MEET", "127.0.0.1", &new.port.to_string(), &bus]);
    let knows_all = |server: &Server| {
        let nodes: String = server.ask(&["CLUSTER", "NODES"]);
        nodes.lines().filter(|node| !node.contains("handshake")).count() > cluster.len()
            && server.ask::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
    };
    eventually("the new primary to join", async || cluster.iter().chain([&new]).all(knows_all)).await;
    new
}

/// Three primaries, then a replica of the first.
pub async fn cluster() -> Vec<Server> {
    let (mut servers, bus) = (Vec::new(), [(); 4].map(|()| free_port().to_string()));
    for port in &bus {
        servers.push(cluster_node(port).await);
    }
    for (server, [first, last]) in servers.iter().zip([["0", "5460"], ["5461", "10922"], ["10923", "16383"]]) {
        server.tell(&["CLUSTER", "ADDSLOTSRANGE", first, last]);
    }
    for server in &servers[1..] {
        server.tell(&["CLUSTER", "MEET", "127.0.0.1", &servers[0].port.to_string(), &bus[0]]);
    }
    let first: String = servers[0].ask(&["CLUSTER", "MYID"]);
    eventually("a replica", async || servers[3].try_ask::<()>(&["CLUSTER", "REPLICATE", &first]).is_ok()).await;
    let is_ready = |server: &Server| {
        let state: String = server.ask(&["CLUSTER", "INFO"]);
        ["cluster_state:ok", "cluster_slots_ok:16384"].iter().all(|line| state.contains(line))
            && server.ask::<String>(&["CLUSTER", "NODES"]).contains("slave")
    };
    eventually("the cluster to form", async || servers.iter().all(is_ready)).await;
    eventually("replication", async || servers[3].ask::<String>(&["INFO"]).contains("master_link_status:up")).await;
    servers
}
