//! The thread that owns the monitor: it feeds it, saves it, and carries out its actions.

use std::sync::Arc;
use std::time::Duration;

use ibscope_common::supervisor::Heartbeat;
use ibscope_core::alerts::Group;
use ibscope_core::model::{Job, MonotonicTime, Now};
use ibscope_core::monitor::{Action, Input, Monitor};
use ibscope_store::Store;
use tokio::sync::mpsc;

use super::message::Message;
use super::notify::deliver;
use super::peers::Peers;
use super::shared::Shared;

/// Batches from all agents share one sync in this time.
const COMMIT_EVERY: Duration = Duration::from_millis(500);
const RETRY_COMMIT_AFTER: Duration = Duration::from_secs(2);
/// Queries wait while these are taken in.
const MESSAGES_AT_ONCE: usize = 64;

pub struct Engine {
    shared: Arc<Shared>,
    store: Store,
    jobs: mpsc::Sender<Job>,
    peers: Peers,
    last_commit: MonotonicTime,
    commit_failed: bool,
}

impl Engine {
    pub fn new(shared: Arc<Shared>, store: Store, jobs: mpsc::Sender<Job>) -> Self {
        Self {
            shared,
            store,
            jobs,
            peers: Peers::default(),
            last_commit: MonotonicTime::default(),
            commit_failed: false,
        }
    }

    /// Returns the store, so that its lock outlasts whoever still reads the archive.
    pub fn run(mut self, mut messages: mpsc::Receiver<Message>, heartbeat: &Heartbeat) -> Store {
        let (mut received, mut stopping) = (Vec::new(), false);
        while !stopping && messages.blocking_recv_many(&mut received, MESSAGES_AT_ONCE) > 0 {
            heartbeat.beat();
            stopping = received.iter().any(|message| matches!(message, Message::Stop));
            let (peers, messages) = (&mut self.peers, received.drain(..));
            let actions = step(&self.shared, |monitor, now| {
                for input in messages.filter_map(|message| peers.input_of(message)) {
                    monitor.handle(input, now);
                }
                if stopping {
                    monitor.wind_up(now);
                }
            });
            // A delivery that is cut off by the exit would be made twice.
            let wanted = actions.into_iter().filter(|action| !(stopping && matches!(action, Action::Notify(_))));
            wanted.for_each(|action| self.perform(action));
            if self.is_commit_due(stopping) {
                self.commit();
            }
        }
        self.store
    }

    fn perform(&mut self, action: Action) {
        match action {
            // The poller takes jobs as fast as they come, and is gone only when we are stopping.
            Action::Poll(job) => drop(self.jobs.blocking_send(job)),
            Action::Notify(group) => drop(tokio::spawn(notify(group, self.shared.clone()))),
            Action::Replace(connection) => self.peers.disconnect(connection),
            Action::Reply(request, reply) => self.peers.reply(request, reply),
            Action::Order(connection, order) => {
                if self.peers.order(connection, order).is_err() {
                    self.shared.health().dropped_orders += 1;
                }
            }
        }
    }

    fn is_commit_due(&self, stopping: bool) -> bool {
        let monitor = self.shared.monitor();
        let waited = self.shared.clock.now().monotonic.since(self.last_commit);
        let is_time = if self.commit_failed {
            waited >= RETRY_COMMIT_AFTER
        } else {
            waited >= COMMIT_EVERY || monitor.should_save_now()
        };
        monitor.has_unsaved() && (is_time || stopping)
    }

    fn commit(&mut self) {
        let now = self.shared.clock.now();
        let commit = self.shared.change().begin_commit(self.store.wants_whole(now.wall), now);
        let result = self.store.commit(now.wall, &commit);
        self.last_commit = self.shared.clock.now().monotonic;
        match (&result, std::mem::replace(&mut self.commit_failed, result.is_err())) {
            (Err(error), false) => tracing::error!("nothing is being stored or acknowledged: {error}"),
            (Ok(_), true) => tracing::info!("the store can be written again"),
            _ => {}
        }
        if let Err(error) = &result {
            self.shared.change().commit_failed(commit, error.to_string());
        }
        if let Ok(finished_a_head) = result {
            if finished_a_head {
                self.shared.head_finished.notify_one();
            }
            step(&self.shared, Monitor::committed).into_iter().for_each(|action| self.perform(action));
        }
    }
}

fn step(shared: &Shared, change: impl FnOnce(&mut Monitor, Now)) -> Vec<Action> {
    let mut monitor = shared.change();
    let (now, fabric_error) = (shared.clock.now(), monitor.discovery().status().fabric_error.clone());
    change(&mut monitor, now);
    let actions = monitor.act(now);
    match &monitor.discovery().status().fabric_error {
        Some(error) if fabric_error.is_none() => tracing::error!("cannot reach the fabric: {error}"),
        None if fabric_error.is_some() => tracing::info!("the fabric can be reached again"),
        _ => {}
    }
    let last_event = monitor.event_log().last_id();
    drop(monitor);
    shared.last_event.send_if_modified(|last| std::mem::replace(last, last_event) != last_event);
    actions
}

async fn notify(group: Group, shared: Arc<Shared>) {
    let notifiers = shared.notifiers.borrow().clone();
    let result = match notifiers.named(&group.notifier) {
        Some(notifier) => deliver(notifier, &group.events).await,
        None => Err("it has been removed from the settings".into()),
    };
    let _ = shared.tell(Input::Notified(group.notifier, result)).await;
}
