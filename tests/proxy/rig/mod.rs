//! A scripted origin, the real proxy in front of it on a manual clock, and clients.
//!
//! The proxy runs as in production: it has two connection threads, a multi-threaded shared runtime, the real accept
//! path and the real background loop. The origin and the clients run on the test's own thread.
//!
//! Two things keep a scenario deterministic. The rig waits until the proxy's threads are idle before it makes a request
//! or moves the clock. And the background loop ticks only at [`Rig::tick`], unless the scenario asks for
//! [`Mode::Live`] or `DELTAFEED_TEST_LIVE` is set; it then also ticks whenever the clock has moved by a second.
//!
//! ```ignore
//! let mut blog = Blog::rss().with_posts(3);
//! let rig = Rig::serving(&blog).await;
//! let mut reader = rig.subscriber().await;
//! rig.update(blog.publish(1));
//! assert_eq!(reader.poll(&rig).await.delta(), [4]);
//! ```

mod blog;
mod client;
mod oracle;
mod origin;
mod reader;
mod threads;
pub mod valkey;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, UNIX_EPOCH};

use deltafeed::internals::config::Config;
pub use deltafeed::internals::core::time::{DAY, HOUR, MINUTE, SECOND, Time};
use deltafeed::internals::runtime::clock::{Clock, ManualClock};
pub use deltafeed::internals::server::Mode;
use deltafeed::internals::server::{Role, Running};
use tempfile::TempDir;

pub use blog::{Blog, Format};
pub use client::{Answer, RequestBuilder, encode};
pub use oracle::{Item, items, well_formed};
pub use origin::{Origin, Page, Validators};
pub use reader::Reader;
use threads::ProxyThreads;

/// Where [`Rig::serve`] puts the feed.
pub const FEED: &str = "/feed";
/// The `Host` of every request, unless it names another. It outlasts restarts, as the port doesn't.
pub const HOST: &str = "blog.example";
/// The default `refresh`.
pub const REFRESH: Duration = MINUTE;
/// The default `verify`.
pub const VERIFY: Duration = Duration::from_secs(600);
/// 2026-01-01, later than any post of a [`Blog`].
pub const START: Time = Time::from_seconds(1_767_225_600);

/// No wait in a test may take longer than this in real time.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Fails a test that would otherwise hang.
pub async fn with_timeout<T>(what: &str, work: impl Future<Output = T>) -> T {
    tokio::time::timeout(TIMEOUT, work).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

pub fn http_date(time: Time) -> String {
    httpdate::fmt_http_date(UNIX_EPOCH + time.since(Time(0)))
}

/// What to start a [`Rig`] with.
#[derive(Clone, Default)]
pub struct Setup {
    top: String,
    admin: String,
    upstream: String,
    start: Option<Time>,
    nodes: Option<usize>,
    mode: Option<Mode>,
}

impl Setup {
    /// Adds top-level keys to the configuration.
    pub fn top(mut self, toml: &str) -> Self {
        self.top += &format!("{toml}\n");
        self
    }

    /// Adds keys to the origin's `[[upstream]]`. It is the file's last table, so more tables may follow them.
    pub fn upstream(mut self, toml: &str) -> Self {
        self.upstream += &format!("{toml}\n");
        self
    }

    /// Opens an admin port, and so keeps statistics. `toml` adds keys to `[admin]`.
    pub fn admin(mut self, toml: &str) -> Self {
        self.admin = format!("[admin]\nlisten = \"127.0.0.1:0\"\n{toml}\n");
        self
    }

    /// Runs so many proxies on one Valkey. With `DELTAFEED_TEST_VALKEY` set, the default is one such.
    pub fn nodes(mut self, count: usize) -> Self {
        self.nodes = Some(count);
        self
    }

    /// Uses SQLite, whatever the environment says.
    pub fn on_a_file(self) -> Self {
        self.nodes(0)
    }

    /// Runs the proxy in this mode, whatever the environment says.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = Some(mode);
        self
    }

    /// Starts the clock elsewhere than at [`START`].
    pub fn at(mut self, time: Time) -> Self {
        self.start = Some(time);
        self
    }

    /// Starts an origin that answers 404 to everything, and the proxy.
    pub async fn start(self) -> Rig {
        let clock = ManualClock::new(self.start.unwrap_or(START));
        let folder = tempfile::tempdir().unwrap();
        let nodes = self.nodes.or(std::env::var_os("DELTAFEED_TEST_VALKEY").map(|_| 1)).filter(|&count| count > 0);
        let valkey = if nodes.is_some() { Some(valkey::Server::start().await) } else { None };
        let proxies = (0..nodes.unwrap_or(1)).map(|_| None).collect();
        let origin = Origin::start().await;
        let default = if std::env::var_os("DELTAFEED_TEST_LIVE").is_some() { Mode::Live } else { Mode::Stepped };
        let threads = ProxyThreads::new(self.mode.unwrap_or(default));
        let mut rig = Rig { origin, clock, setup: self, proxies, threads, node: AtomicUsize::new(0), valkey, folder };
        for node in (0..rig.proxies.len()).rev() {
            rig.on(node);
            rig.resume().await;
        }
        rig
    }

    /// Starts with `page` at [`FEED`].
    pub async fn serving(self, page: impl Into<Page>) -> Rig {
        let rig = self.start().await;
        rig.serve(page);
        rig
    }
}

pub struct Rig {
    pub origin: Origin,
    pub clock: ManualClock,
    /// Read again at each [`Rig::resume`].
    pub setup: Setup,
    proxies: Vec<Option<Running>>,
    threads: ProxyThreads,
    node: AtomicUsize,
    valkey: Option<valkey::Server>,
    folder: TempDir,
}

impl Rig {
    pub fn setup() -> Setup {
        Setup::default()
    }

    /// Short for `Rig::setup().upstream(toml)`.
    pub fn with(toml: &str) -> Setup {
        Self::setup().upstream(toml)
    }

    /// Default settings, and `page` at [`FEED`].
    pub async fn serving(page: impl Into<Page>) -> Self {
        Self::setup().serving(page).await
    }

    /// Directs all later calls to this node.
    pub fn on(&self, node: usize) -> &Self {
        self.node.store(node, Ordering::Relaxed);
        self
    }

    pub fn valkey(&self) -> &valkey::Server {
        self.valkey.as_ref().expect("the store is a file")
    }

    pub fn valkey_mut(&mut self) -> &mut valkey::Server {
        self.valkey.as_mut().expect("the store is a file")
    }

    /// The origin now has `page` at [`FEED`]. No time passes.
    pub fn serve(&self, page: impl Into<Page>) {
        self.origin.serve(FEED, page);
    }

    /// The origin now has `page` at [`FEED`], and the stored feed goes stale, so the next request fetches it.
    pub fn update(&self, page: impl Into<Page>) {
        self.serve(page);
        self.advance(REFRESH);
    }

    /// [`Rig::update`], and some other reader's request makes the proxy see it.
    pub async fn show(&self, page: impl Into<Page>) -> Answer {
        self.update(page);
        self.get(FEED).await
    }

    /// A delta reader of [`FEED`] that has polled once.
    pub async fn subscriber(&self) -> Reader {
        Reader::by_tag().subscribed(self).await
    }

    /// A GET with no header but `Host`. Add to it, then `.await` it.
    pub fn get(&self, target: &str) -> RequestBuilder {
        self.request("GET", target)
    }

    pub fn request(&self, method: &str, target: &str) -> RequestBuilder {
        self.wait_until_idle();
        RequestBuilder::new(self.address(), method, target)
    }

    /// A GET to the admin port, which [`Setup::admin`] opens.
    pub fn admin(&self, target: &str) -> RequestBuilder {
        self.wait_until_idle();
        RequestBuilder::new(self.admin_address(), "GET", target).header("host", &self.admin_address().to_string())
    }

    /// Requires a 200 from the admin port, and gives its JSON.
    pub async fn api(&self, target: &str) -> serde_json::Value {
        let answer = self.admin(target).await;
        assert_eq!(answer.status, 200, "{target}: {}", answer.text());
        answer.json()
    }

    pub fn admin_address(&self) -> SocketAddr {
        self.proxy().admin_address().expect("there is no admin port")
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn advance(&self, span: Duration) {
        self.set_time(self.now() + span);
    }

    /// Moves the clock once the proxy has set its timers, and returns once it has acted on those that expired.
    pub fn set_time(&self, time: Time) {
        self.wait_until_idle();
        self.clock.set(time);
        self.wait_until_idle();
    }

    /// Has the background loop tick, and so do every background fetch that is due.
    pub async fn tick(&self) {
        if self.threads.mode == Mode::Live {
            // A tick that the clock caused may have taken the work, and must end first.
            self.run_until_idle().await;
        }
        with_timeout("a background tick", self.proxy().tick()).await.unwrap();
    }

    /// Returns when no fetch is in flight.
    pub async fn settle(&self) {
        self.wait_until_idle();
        with_timeout("fetches to end", self.proxy().settle()).await;
    }

    /// Lets the proxy, the origin and spawned requests run until none of them can go on without the test.
    pub async fn run_until_idle(&self) {
        with_timeout("the proxy and its peers to be idle", async {
            loop {
                let before = self.wait_until_idle();
                // Each yield lets this thread's tasks take a step, and none needs so many to reach a socket.
                for _ in 0..32 {
                    tokio::task::yield_now().await;
                }
                if self.wait_until_idle() == before {
                    return;
                }
            }
        })
        .await;
    }

    /// Blocks until the proxy and its store have nothing to do. The origin and the clients stand still meanwhile.
    fn wait_until_idle(&self) -> u64 {
        self.threads.wait_until_idle(self.valkey.as_ref().and_then(valkey::Server::process_id))
    }

    pub fn address(&self) -> SocketAddr {
        self.proxy().address()
    }

    /// The SQLite file, in a temporary folder.
    pub fn store_path(&self) -> PathBuf {
        self.folder.path().join("deltafeed.db")
    }

    /// The configuration, for a test that starts a proxy itself.
    pub fn config(&self) -> Config {
        let (Setup { top, admin, upstream, .. }, url) = (&self.setup, self.origin.url());
        let store = match &self.valkey {
            Some(server) => format!("url = \"{}\"", server.url()),
            None => "path = \"deltafeed.db\"".to_owned(),
        };
        let toml = format!(
            "listen = \"127.0.0.1:0\"\n{top}\n{admin}[store]\n{store}\n\n[[upstream]]\nurl = \"{url}\"\n{upstream}"
        );
        let parsed = Config::parse(toml.as_bytes(), &self.folder.path().join("proxy.toml"));
        let mut config = parsed.unwrap_or_else(|error| panic!("{error}"));
        // The default depends on the machine, and may be one.
        config.threads.get_or_insert(2);
        config
    }

    pub async fn stop(&mut self) {
        let proxy = self.proxies[*self.node.get_mut()].take().expect("the proxy is stopped");
        with_timeout("the proxy to stop", self.threads.enter(proxy.stop())).await;
    }

    /// Starts a proxy that the test itself keeps, on the rig's clock and shared runtime.
    pub async fn start_proxy(&self, config: Config) -> Running {
        self.threads.start(config, Clock::Manual(self.clock.clone())).await
    }

    /// Starts a stopped proxy on the same store, at a new port.
    pub async fn resume(&mut self) {
        self.proxies[*self.node.get_mut()] = Some(self.start_proxy(self.config()).await);
    }

    /// Puts [`Rig::setup`] in force, as SIGHUP does.
    pub async fn reload(&self) {
        self.wait_until_idle();
        self.threads.enter(self.proxy().reload(self.config())).await.unwrap();
    }

    /// Requires that a reload is refused, and gives the reason.
    pub async fn refused_reload(&self) -> String {
        self.threads.enter(self.proxy().reload(self.config())).await.unwrap_err().to_string()
    }

    pub fn tls_address(&self) -> SocketAddr {
        self.proxy().addresses(Role::Secure).next().expect("there is no [tls]")
    }

    pub async fn restart(&mut self) {
        self.stop().await;
        self.resume().await;
    }

    fn proxy(&self) -> &Running {
        self.proxies[self.node.load(Ordering::Relaxed)].as_ref().expect("the proxy is stopped")
    }
}
