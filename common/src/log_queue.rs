//! Standard error behind a queue, so that a reader that stalls holds up nothing but the log.

use std::io::{self, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

const MAX_WAITING_LINES: usize = 10_000;
/// How long an exit waits for the lines that are left.
const FLUSH_WITHIN: Duration = Duration::from_secs(1);

enum Entry {
    Line(Vec<u8>),
    Flush(mpsc::Sender<()>),
}

static QUEUE: OnceLock<mpsc::SyncSender<Entry>> = OnceLock::new();
static DROPPED_LINES: AtomicU64 = AtomicU64::new(0);

pub fn start() {
    let (queue, entries) = mpsc::sync_channel(MAX_WAITING_LINES);
    if std::thread::Builder::new().name("log".to_owned()).spawn(|| write_out(entries)).is_ok() {
        QUEUE.get_or_init(|| queue);
        crate::sys::at_exit(flush);
    }
}

fn write_out(entries: mpsc::Receiver<Entry>) {
    for entry in entries {
        match entry {
            Entry::Line(line) => drop(io::stderr().write_all(&line)),
            Entry::Flush(done) => drop(done.send(())),
        }
        if let dropped @ 1.. = DROPPED_LINES.swap(0, Relaxed) {
            let _ = writeln!(io::stderr(), "{dropped} lines of the log were dropped, because nothing read them");
        }
    }
}

extern "C" fn flush() {
    let (done, flushed) = mpsc::channel();
    if QUEUE.get().is_some_and(|queue| queue.try_send(Entry::Flush(done)).is_ok()) {
        let _ = flushed.recv_timeout(FLUSH_WITHIN);
    }
}

/// Each write is one whole line. In a program that has started no log, it is written at once.
pub struct QueuedStderr;

impl Write for QueuedStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let Some(queue) = QUEUE.get() else { return io::stderr().write(line) };
        if queue.try_send(Entry::Line(line.to_vec())).is_err() {
            DROPPED_LINES.fetch_add(1, Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
