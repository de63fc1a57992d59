//! The queue of port changes. One request is active at a time, and one of its ports: two disables
//! that are each safe need not be so together.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use ibscope_common::PortId;

use super::PortControl;
use super::safety::{self, Orders};
use crate::model::AUTOMATIC_USER;
use crate::model::{ChangeOutcome, MonotonicTime, Now, PortIntent, PortOrder};
use crate::monitor::request::{Impact, PortRequest, PortsChanged, Refusal, Reply, RequestId, Requester};
use crate::topology::Subnet;

const MAX_WAITING: usize = 256;
/// How long a change waits for its intent to be stored.
const STORE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Storing {
        since: MonotonicTime,
    },
    Ready,
    /// The poller has this port's order.
    Sent(PortId),
}

#[derive(Clone)]
struct Active {
    id: RequestId,
    /// `None` in a dry run.
    intent: Option<PortIntent>,
    is_automatic: bool,
    stage: Stage,
    orders: Orders,
    impact: Impact,
    outcomes: BTreeMap<PortId, ChangeOutcome>,
    skipped_store: bool,
}

#[derive(Clone, Default)]
pub struct ChangeQueue {
    waiting: VecDeque<(RequestId, PortRequest)>,
    active: Option<Active>,
}

impl ChangeQueue {
    /// The active request's intent, if the port is still to be changed by it.
    pub fn intent(&self, port: PortId) -> Option<&PortIntent> {
        self.unfinished().find(|&unfinished| unfinished == port)?;
        self.active.as_ref()?.intent.as_ref()
    }

    pub fn unfinished(&self) -> impl Iterator<Item = PortId> {
        self.active.iter().flat_map(|active| active.orders.iter().map(|&(port, _)| port))
    }
}

/// What the monitor is to do for the queue.
#[derive(Debug)]
pub enum Step {
    /// Commit soon, and then call `intents_stored`.
    Store(RequestId),
    Send(PortOrder),
    /// Call `change_ended`: no order can be sent for this port.
    Unreachable(PortId),
    Reply(RequestId, Result<Reply, Refusal>),
}

impl PortControl {
    pub fn has_requests(&self) -> bool {
        self.queue.active.is_some() || !self.queue.waiting.is_empty()
    }

    pub fn enqueue(&mut self, id: RequestId, request: PortRequest) -> Result<(), Refusal> {
        if self.queue.waiting.len() == MAX_WAITING {
            return Err(Refusal::Busy);
        }
        self.queue.waiting.push_back((id, request));
        Ok(())
    }

    /// `None` while it waits for the store, the poller or a request.
    pub fn next_step(
        &mut self,
        subnet: &Subnet,
        masters: Option<&[PortId]>,
        store_fails: bool,
        now: Now,
    ) -> Option<Step> {
        while self.queue.active.is_none() {
            let (id, request) = self.queue.waiting.pop_front()?;
            if let Err(refusal) = self.activate(id, &request, subnet, masters, now) {
                return Some(Step::Reply(id, Err(refusal)));
            }
            if !request.dry_run {
                return Some(Step::Store(id));
            }
        }
        let active = self.queue.active.as_mut()?;
        match active.stage {
            Stage::Sent(_) => return None,
            Stage::Storing { since } if !store_fails && now.monotonic.since(since) < STORE_TIMEOUT => return None,
            Stage::Storing { .. } if active.is_automatic => return self.finish(|_| Err(Refusal::NotStored)),
            // An operator must be able to take a bad link out while the disk is full.
            Stage::Storing { .. } => active.skipped_store = true,
            Stage::Ready => {}
        }
        let Some((port, order)) = active.orders.front().cloned() else {
            return self.finish(|changed| Ok(Reply::PortsChanged(changed)));
        };
        active.stage = Stage::Sent(port);
        Some(order.map_or(Step::Unreachable(port), Step::Send))
    }

    pub fn intents_stored(&mut self, request: RequestId) {
        if let Some(active) = &mut self.queue.active
            && active.id == request
            && let Stage::Storing { .. } = active.stage
        {
            active.stage = Stage::Ready;
        }
    }

    /// Returns the intent that this was the outcome of, unless it was a dry run.
    pub fn change_ended(&mut self, port: PortId, outcome: &ChangeOutcome, now: Now) -> Option<PortIntent> {
        let active = self.queue.active.as_mut().filter(|active| active.stage == Stage::Sent(port))?;
        active.stage = Stage::Ready;
        active.orders.pop_front();
        active.outcomes.insert(port, outcome.clone());
        let intent = active.intent.clone()?;
        self.take_outcome(port, &intent, outcome, now.monotonic);
        Some(intent)
    }

    /// The port whose Set may be on its way.
    pub(super) fn being_changed(&self) -> Option<PortId> {
        match self.queue.active.as_ref()? {
            Active { stage: Stage::Sent(port), intent: Some(_), .. } => Some(*port),
            _ => None,
        }
    }

    /// Safety is checked only now, when all earlier changes have been made.
    fn activate(
        &mut self,
        id: RequestId,
        request: &PortRequest,
        subnet: &Subnet,
        masters: Option<&[PortId]>,
        now: Now,
    ) -> Result<(), Refusal> {
        let (impact, orders) = safety::plan(request, self.possibly_disabled(), subnet, masters)?;
        let (user, is_automatic) = match &request.requester {
            Requester::Operator { user, .. } => (user.clone(), false),
            Requester::Automatic => (AUTOMATIC_USER.to_owned(), true),
        };
        let intent = PortIntent { change: request.change, user, reason: request.reason.clone(), since: now.time() };
        let (intent, stage) = if request.dry_run {
            (None, Stage::Ready)
        } else {
            (Some(intent), Stage::Storing { since: now.monotonic })
        };
        if intent.is_some() {
            self.unsaved_intents.extend(&request.ports);
        }
        let outcomes = BTreeMap::new();
        self.queue.active =
            Some(Active { id, intent, is_automatic, stage, orders, impact, outcomes, skipped_store: false });
        Ok(())
    }

    fn finish(&mut self, reply: impl FnOnce(PortsChanged) -> Result<Reply, Refusal>) -> Option<Step> {
        self.unsaved_intents.extend(self.queue.unfinished());
        let Active { id, impact, outcomes, skipped_store, .. } = self.queue.active.take()?;
        Some(Step::Reply(id, reply(PortsChanged { impact, outcomes, skipped_store })))
    }
}
