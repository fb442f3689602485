//! Lines on their way to a file. A slow or full disk costs lines, never a request's time.

use std::fs::OpenOptions;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

const MOST_WAITING: usize = 1 << 15;
/// Lines gather for this long, so that each does not cost a wake-up and a write.
const GATHER: Duration = Duration::from_millis(20);
/// A pipe that nobody reads must not keep the process from ending.
const PATIENCE: Duration = Duration::from_secs(2);

type Output = BufWriter<Box<dyn Write + Send>>;

enum Order {
    Line(String),
    Reopen(oneshot::Sender<()>),
}

pub struct Sink {
    orders: mpsc::Sender<Order>,
    dropped: Arc<AtomicU64>,
}

impl Sink {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (orders, inbox) = mpsc::channel(MOST_WAITING);
        let dropped = Arc::<AtomicU64>::default();
        let writer = Writer { output: open(path)?, path: path.to_owned(), dropped: Arc::clone(&dropped), fails: false };
        std::thread::Builder::new().name("access log".to_owned()).spawn(|| writer.run(inbox))?;
        Ok(Self { orders, dropped })
    }

    pub fn write(&self, line: String) {
        if self.orders.try_send(Order::Line(line)).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Writes out what waits, and goes on in whatever file has the name now.
    pub async fn reopen(&self) {
        let (done, reopened) = oneshot::channel();
        let reopen = async { self.orders.send(Order::Reopen(done)).await.is_ok() && reopened.await.is_ok() };
        if tokio::time::timeout(PATIENCE, reopen).await != Ok(true) {
            tracing::warn!("the access log takes no lines just now");
        }
    }
}

fn open(path: &Path) -> io::Result<Output> {
    let output: Box<dyn Write + Send> = if path == Path::new("-") {
        Box::new(io::stdout())
    } else {
        Box::new(OpenOptions::new().create(true).append(true).open(path)?)
    };
    Ok(BufWriter::with_capacity(64 << 10, output))
}

struct Writer {
    output: Output,
    path: PathBuf,
    dropped: Arc<AtomicU64>,
    fails: bool,
}

impl Writer {
    fn run(mut self, mut inbox: mpsc::Receiver<Order>) {
        let mut orders = Vec::new();
        while inbox.blocking_recv_many(&mut orders, MOST_WAITING) > 0 {
            let carried_out = orders.drain(..).map(|order| self.carry_out(order)).fold(Ok(()), Result::and);
            let outcome = carried_out.and(self.output.flush());
            self.report(outcome);
            std::thread::sleep(GATHER);
        }
    }

    fn carry_out(&mut self, order: Order) -> io::Result<()> {
        match order {
            Order::Line(line) => self.output.write_all(line.as_bytes()),
            Order::Reopen(done) => {
                let reopened = self.output.flush().and(open(&self.path).map(|output| self.output = output));
                done.send(()).unwrap_or_default();
                reopened
            }
        }
    }

    fn report(&mut self, outcome: io::Result<()>) {
        let (file, dropped) = (self.path.display(), self.dropped.swap(0, Ordering::Relaxed));
        match (&outcome, self.fails) {
            (Err(error), false) => tracing::error!("cannot write the access log {file}: {error}; lines are lost"),
            (Ok(()), true) => tracing::info!("the access log {file} is written again"),
            _ => {}
        }
        if dropped > 0 {
            tracing::warn!("the access log {file} fell behind, and lacks {dropped} lines");
        }
        self.fails = outcome.is_err();
    }
}
