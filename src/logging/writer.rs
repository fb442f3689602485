//! Writes log lines on a thread of its own. A slow or full disk loses lines, and never delays a request.

use std::fs::OpenOptions;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

const QUEUE_LENGTH: usize = 1 << 15;
/// The thread sleeps this long between batches, so that not every line costs a wake-up and a write.
const BATCH_DELAY: Duration = Duration::from_millis(20);
/// A pipe that nobody reads must not keep the process from ending.
const REOPEN_TIMEOUT: Duration = Duration::from_secs(2);

type Output = BufWriter<Box<dyn Write + Send>>;

enum Message {
    Line(String),
    Reopen(oneshot::Sender<()>),
}

pub struct LogWriter {
    messages: mpsc::Sender<Message>,
    dropped: Arc<AtomicU64>,
}

impl LogWriter {
    pub fn open(path: &Path) -> io::Result<Self> {
        let (messages, queue) = mpsc::channel(QUEUE_LENGTH);
        let dropped = Arc::<AtomicU64>::default();
        let writer = WriterThread {
            output: open(path)?,
            path: path.to_owned(),
            dropped: Arc::clone(&dropped),
            is_failing: false,
        };
        std::thread::Builder::new().name("access log".to_owned()).spawn(|| writer.run(queue))?;
        Ok(Self { messages, dropped })
    }

    pub fn write(&self, line: String) {
        if self.messages.try_send(Message::Line(line)).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Writes out the queued lines and opens the path again, as log rotation needs.
    pub async fn reopen(&self) {
        let (done, reopened) = oneshot::channel();
        let reopen = async { self.messages.send(Message::Reopen(done)).await.is_ok() && reopened.await.is_ok() };
        if tokio::time::timeout(REOPEN_TIMEOUT, reopen).await != Ok(true) {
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

struct WriterThread {
    output: Output,
    path: PathBuf,
    dropped: Arc<AtomicU64>,
    is_failing: bool,
}

impl WriterThread {
    fn run(mut self, mut queue: mpsc::Receiver<Message>) {
        let mut messages = Vec::new();
        while queue.blocking_recv_many(&mut messages, QUEUE_LENGTH) > 0 {
            let handled = messages.drain(..).map(|message| self.handle(message)).fold(Ok(()), Result::and);
            let outcome = handled.and(self.output.flush());
            self.report(outcome);
            std::thread::sleep(BATCH_DELAY);
        }
    }

    fn handle(&mut self, message: Message) -> io::Result<()> {
        match message {
            Message::Line(line) => self.output.write_all(line.as_bytes()),
            Message::Reopen(done) => {
                let reopened = self.output.flush().and(open(&self.path).map(|output| self.output = output));
                done.send(()).unwrap_or_default();
                reopened
            }
        }
    }

    fn report(&mut self, outcome: io::Result<()>) {
        let (file, dropped) = (self.path.display(), self.dropped.swap(0, Ordering::Relaxed));
        match (&outcome, self.is_failing) {
            (Err(error), false) => tracing::error!("cannot write the access log {file}: {error}; lines are lost"),
            (Ok(()), true) => tracing::info!("the access log {file} is written again"),
            _ => {}
        }
        if dropped > 0 {
            tracing::warn!("the access log {file} fell behind, and lacks {dropped} lines");
        }
        self.is_failing = outcome.is_err();
    }
}
