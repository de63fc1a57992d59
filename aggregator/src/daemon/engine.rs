//! The thread that runs the monitor: it feeds it, and carries out its actions. It waits for nothing else.

use std::sync::Arc;
use std::{io, mem};

use anyhow::anyhow;
use ibscope_common::supervisor::Heartbeat;
use ibscope_core::alerts::Group;
use ibscope_core::model::Job;
use ibscope_core::monitor::{Action, Input};
use ibscope_store::Store;
use tokio::sync::{mpsc, watch};

use super::message::Message;
use super::notify::deliver;
use super::peers::Peers;
use super::shared::Shared;
use super::slurm;
use super::writer::Writer;

/// Queries wait while these are taken in.
const MESSAGES_AT_ONCE: usize = 64;

pub struct Engine {
    shared: Arc<Shared>,
    writer: Writer,
    jobs: mpsc::Sender<Job>,
    peers: Peers,
}

impl Engine {
    pub fn new(shared: Arc<Shared>, store: Store, jobs: mpsc::Sender<Job>) -> io::Result<Self> {
        Ok(Self { writer: Writer::start(store, shared.clone())?, shared, jobs, peers: Peers::default() })
    }

    /// Returns the store, so that its lock outlasts whoever still reads the archive.
    pub fn run(mut self, mut messages: mpsc::Receiver<Message>, heartbeat: &Heartbeat) -> anyhow::Result<Store> {
        let mut received = Vec::new();
        while !self.writer.has_ended() && messages.blocking_recv_many(&mut received, MESSAGES_AT_ONCE) > 0 {
            heartbeat.beat();
            let is_stopping = received.iter().any(|message| matches!(message, Message::Stop));
            for action in self.step(&mut received) {
                // A notification that the exit cuts off would be sent twice, and a job would not be heard of.
                if !is_stopping || matches!(action, Action::Reply(..)) {
                    self.perform(action);
                }
            }
            if is_stopping {
                break;
            }
        }
        drop((messages, self.jobs));
        self.shared.change().wind_up(self.shared.clock.now());
        self.writer.finish(&self.shared).map_err(|_| anyhow!("the thread that writes the store has panicked"))
    }

    fn step(&mut self, messages: &mut Vec<Message>) -> Vec<Action> {
        let mut monitor = self.shared.change();
        let now = self.shared.clock.now();
        let saw_fabric = monitor.blindness().is_none();
        for message in messages.drain(..) {
            if let Some(input) = self.peers.input_of(message) {
                monitor.handle(input, now);
            }
        }
        self.writer.take_result(&mut monitor, now);
        let actions = monitor.act(now);
        self.writer.commit_if_due(&mut monitor, now);
        match monitor.blindness() {
            Some(error) if saw_fabric => tracing::error!("cannot reach the fabric: {error}"),
            None if !saw_fabric => tracing::info!("the fabric can be reached again"),
            _ => {}
        }
        publish(&self.shared.last_event, monitor.event_log().last_id());
        publish(&self.shared.takes_batches, monitor.takes_batches());
        actions
    }

    fn perform(&mut self, action: Action) {
        match action {
            // The poller takes jobs as fast as they come, and is gone only when we are stopping.
            Action::Poll(job) => drop(self.jobs.blocking_send(job)),
            Action::Notify(group) => drop(tokio::spawn(notify(group, self.shared.clone()))),
            Action::AskSlurmForNodes => self.shared.host_went_down.notify_one(),
            Action::OrderSlurm(order) => drop(tokio::spawn(slurm::order(order, self.shared.clone()))),
            Action::Replace(connection) => self.peers.disconnect(connection),
            Action::Reply(request, reply) => self.peers.reply(request, reply),
            Action::Order(connection, order) => {
                if self.peers.order(connection, order).is_err() {
                    self.shared.health().dropped_orders += 1;
                }
            }
        }
    }
}

/// Wakes those who watch the value only if it is new.
fn publish<T: Copy + PartialEq>(watched: &watch::Sender<T>, value: T) {
    watched.send_if_modified(|last| mem::replace(last, value) != value);
}

async fn notify(group: Group, shared: Arc<Shared>) {
    let notifiers = shared.notifiers.borrow().clone();
    let result = match notifiers.named(&group.notifier) {
        Some(notifier) => deliver(notifier, &shared.sender(), &group.events).await.map(drop),
        None => Err("it has been removed from the settings".into()),
    };
    let _ = shared.tell(Input::Notified(group.notifier, result)).await;
}
