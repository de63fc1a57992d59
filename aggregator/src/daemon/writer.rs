//! The thread that owns the store. It writes one commit at a time, so the engine never waits for the disk.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{io, thread};

use ibscope_core::format::Commit;
use ibscope_core::model::{MonotonicTime, Now};
use ibscope_core::monitor::Monitor;
use ibscope_store::{Position, Store, StoreError};
use jiff::Timestamp;

use super::message::Message;
use super::shared::Shared;

/// Batches from all agents share one sync in this time.
const COMMIT_EVERY: Duration = Duration::from_millis(500);
const RETRY_COMMIT_AFTER: Duration = Duration::from_secs(2);

struct Written {
    /// A commit that has failed comes back.
    result: Result<(), (Commit, StoreError)>,
    next: Position,
}

#[derive(Clone, Copy)]
enum Activity {
    Idle { since: MonotonicTime, next: Position },
    Writing,
}

/// The engine's side of the thread.
pub struct Writer {
    commits: mpsc::Sender<(Timestamp, Commit)>,
    written: mpsc::Receiver<Written>,
    thread: JoinHandle<Store>,
    activity: Activity,
    is_failing: bool,
}

impl Writer {
    pub fn start(mut store: Store, shared: Arc<Shared>) -> io::Result<Self> {
        let activity = Activity::Idle { since: MonotonicTime::default(), next: store.position() };
        let (commits, to_write) = mpsc::channel();
        let (reply, written) = mpsc::channel();
        let thread = thread::Builder::new().name("store".to_owned()).spawn(move || {
            for (time, commit) in to_write {
                let result = store.commit(time, &commit);
                if matches!(result, Ok(true)) {
                    shared.head_finished.notify_one();
                }
                let result = result.map(drop).map_err(|error| (commit, error));
                let _ = reply.send(Written { result, next: store.position() });
                // A full queue wakes the engine just as well.
                let _ = shared.engine.try_send(Message::Tick);
            }
            store
        })?;
        Ok(Self { commits, written, thread, activity, is_failing: false })
    }

    /// It ends early only by a panic.
    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    /// Tells the monitor how the commit that was under way has ended, if it has.
    pub fn take_result(&mut self, monitor: &mut Monitor, now: Now) {
        if let Ok(written) = self.written.try_recv() {
            self.report(written, monitor, now);
        }
    }

    pub fn commit_if_due(&mut self, monitor: &mut Monitor, now: Now) {
        let Activity::Idle { since, .. } = self.activity else { return };
        let waited = now.monotonic.since(since);
        let is_due = if self.is_failing {
            waited >= RETRY_COMMIT_AFTER
        } else {
            waited >= COMMIT_EVERY || monitor.should_save_now()
        };
        if is_due {
            self.commit(monitor, now);
        }
    }

    /// Waits for the commit that is under way, and makes a last one of what is left.
    pub fn finish(mut self, shared: &Shared) -> thread::Result<Store> {
        self.wait(shared);
        self.commit(&mut shared.change(), shared.clock.now());
        self.wait(shared);
        drop(self.commits);
        let store = self.thread.join()?;
        if !self.is_failing
            && let Err(error) = store.note_clean_stop()
        {
            tracing::warn!("the next start will pass over some event ids: {error}");
        }
        Ok(store)
    }

    fn commit(&mut self, monitor: &mut Monitor, now: Now) {
        let Activity::Idle { next, .. } = self.activity else { return };
        if monitor.has_unsaved() {
            let _ = self.commits.send((now.wall, monitor.begin_commit(next.wants_whole(now.wall), now)));
            self.activity = Activity::Writing;
        }
    }

    fn wait(&mut self, shared: &Shared) {
        if let Activity::Writing = self.activity
            && let Ok(written) = self.written.recv()
        {
            self.report(written, &mut shared.change(), shared.clock.now());
        }
    }

    fn report(&mut self, Written { result, next }: Written, monitor: &mut Monitor, now: Now) {
        match &result {
            Err((_, error)) if !self.is_failing => tracing::error!("nothing is being stored or acknowledged: {error}"),
            Ok(()) if self.is_failing => tracing::info!("the store can be written again"),
            _ => {}
        }
        self.is_failing = result.is_err();
        self.activity = Activity::Idle { since: now.monotonic, next };
        match result {
            Ok(()) => monitor.committed(now),
            Err((commit, error)) => monitor.commit_failed(commit, error.to_string()),
        }
    }
}
