//! What operators have done to the hardware, so that none of it is taken for a fault.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;
use ibscope_common::mad::port_change::PortChange;
use ibscope_common::pma::Purpose;
use ibscope_common::wire::Access;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Action, Monitor};
use crate::counters::Applied;
use crate::model::{EventKind, LinkId, MonotonicTime, Now, counted, link_id};

/// Optical links take most of a minute to train.
const RETRAINING: Duration = Duration::from_secs(90);
const ENDS_OF_AN_EVENT: usize = 64;

/// A port that was disabled through us.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Hold)]
pub struct AdminDisable {
    pub user: String,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct LastReset {
    pub time: Timestamp,
    pub by_ibscope: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResetState {
    Ordered,
    /// For these counters.
    Sent(CounterSet),
    Done,
    Failed,
}

#[derive(Default)]
pub struct PortControl {
    pub holds: BTreeMap<PortId, AdminDisable>,
    /// When each port's error counters were last zeroed.
    pub resets: BTreeMap<PortId, LastReset>,
    /// Those that an operator is waiting for.
    pub resetting: HashMap<PortId, ResetState>,
    /// When each port was last told to change.
    changed: HashMap<PortId, MonotonicTime>,
}

impl PortControl {
    /// Whether it is our doing if the link is down, or has just been.
    pub fn account_for(&self, link: LinkId, now: MonotonicTime) -> bool {
        link.iter().any(|&end| self.holds.contains_key(&end) || self.changed_within(end, RETRAINING, now))
    }

    pub fn changed_within(&self, port: PortId, time: Duration, now: MonotonicTime) -> bool {
        self.changed.get(&port).is_some_and(|&at| now.since(at) < time)
    }

    pub(super) fn expire(&mut self, now: MonotonicTime) {
        self.changed.retain(|_, &mut at| now.since(at) < RETRAINING);
    }
}

impl Monitor {
    /// Call it before the Set, whose trap may come before its answer.
    pub fn expect_change(&mut self, port: PortId, now: Now) {
        self.interventions.changed.insert(port, now.monotonic);
    }

    /// `what` is the change in words.
    pub fn note_change_by(&mut self, user: &str, port: PortId, (change, what): (PortChange, &str), now: Now) {
        let ends: Vec<PortId> = [port].into_iter().chain(self.subnet.peer(port)).collect();
        match (change, self.subnet.peer(port)) {
            (PortChange::Disable, _) => {
                self.interventions.holds.insert(port, AdminDisable { user: user.to_owned(), since: now.time() });
                let closed = self
                    .problems
                    .close("its port was disabled", |problem| problem.ends.iter().any(|end| end.id() == port));
                self.record_changes(closed, now);
                ends.iter().for_each(|&end| self.evidence.forget(end, |_| true));
            }
            (PortChange::Enable, _) => drop(self.interventions.holds.remove(&port)),
            (PortChange::Speed(_), Some(peer)) => {
                self.subnet.forget_best_rate(link_id(port, peer));
                self.unsaved.links.insert(link_id(port, peer));
            }
            _ => {}
        }
        self.unsaved.holds.insert(port);
        let summary = format!("{user} {what} {}", self.named(&[port]));
        tracing::info!("{summary}");
        self.record_event(EventKind::PortChanged, &ends, summary, now);
        self.rescan_link(port, true);
        self.unsaved.is_urgent = true;
    }

    /// A link that is up again has been enabled by something else.
    pub(super) fn end_outdated_holds(&mut self, link: LinkId, now: Now) {
        for end in link {
            let is_recent = self.interventions.changed_within(end, self.rescan_lag(), now.monotonic);
            if !is_recent && self.interventions.holds.remove(&end).is_some() {
                self.unsaved.holds.insert(end);
            }
        }
    }

    /// What a reset of the port would clear. An agent that reads sysfs may see other traffic than the PMA does.
    pub fn resettable(&self, port: PortId, now: Now) -> CounterSet {
        match self.ledger.port_totals(port).and_then(|port_totals| port_totals.reader().access()) {
            _ if self.subnet.is_ambiguous(port) || !self.subnet.is_reachable(port) => CounterSet::NONE,
            Some(Access::Umad) if self.is_held_by_agent(port, now) => CounterSet::ALL,
            Some(_) => CounterSet::ALL - CounterSet::TRAFFIC,
            None => CounterSet::ALL,
        }
    }

    /// Each port's own reader does it, so that its totals lose nothing.
    pub fn order_resets(&mut self, user: &str, ports: &[PortId], now: Now) {
        for &port in ports {
            let counters = self.resettable(port, now);
            let agent = self.agents.owner(port.guid).and_then(|(name, _)| self.connections.get(name));
            match agent.filter(|_| counters == CounterSet::ALL && self.is_held_by_agent(port, now)) {
                Some(&connection) => self.actions.push(Action::Reset(connection, port)),
                None => self.schedule.reset(self.subnet.lid_port(port), port.port, counters),
            }
            self.interventions.resetting.insert(port, ResetState::Ordered);
        }
        let which = if ports.len() <= 2 { self.named(ports) } else { counted(ports.len(), "port") };
        let summary = format!("{user} reset the counters of {which}");
        tracing::info!("{summary}");
        self.record_event(EventKind::CountersReset, &ports[..ports.len().min(ENDS_OF_AN_EVENT)], summary, now);
    }

    pub(super) fn note_clear(&mut self, port: PortId, purpose: Purpose, applied: &Applied, time: Timestamp) {
        if purpose == Purpose::Sample && applied.outside_reset.is_empty() && applied.cleared.is_empty() {
            return;
        }
        let mut by_ibscope = !(applied.cleared & CounterSet::ERRORS).is_empty();
        if let Some(state) = self.interventions.resetting.get_mut(&port) {
            match (*state, purpose) {
                (ResetState::Ordered, Purpose::BeforeClear(counters)) => *state = ResetState::Sent(counters),
                (ResetState::Sent(counters), Purpose::AfterClear) => {
                    // A little traffic may be overtaken before it is read back, but errors are not.
                    let is_done = ((counters & CounterSet::ERRORS) - applied.cleared).is_empty()
                        && (counters.is_empty() || !applied.cleared.is_empty());
                    *state = if is_done { ResetState::Done } else { ResetState::Failed };
                    by_ibscope |= is_done;
                }
                _ => {}
            }
        }
        if by_ibscope || !applied.outside_reset.is_empty() {
            self.interventions.resets.insert(port, LastReset { time, by_ibscope });
            self.unsaved.resets.insert(port);
        }
    }
}
