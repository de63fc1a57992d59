//! Changes of ports and resets of counters that are made through ibscope, and are therefore no fault.
//!
//! A change is checked for safety, stored as an intent, and only then sent. If its outcome is unknown,
//! or the aggregator stops before it has one, the next PortInfo of the port settles it.

mod queue;
mod resets;
mod safety;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use ibscope_common::mad::port_change::PortChange;
use ibscope_common::topology::{Port, PortState};
use ibscope_common::{Guid, PortId};
pub use queue::Step;

use self::queue::ChangeQueue;
use self::resets::PendingResets;
use super::request::RequestId;
use crate::diagnose::{PortChanges, RETRAINING};
use crate::format::RecordWriter;
use crate::model::{AdminDisable, ChangeOutcome, LastReset, MonotonicTime, Now, PortIntent, Source};
use crate::topology::Subnet;

#[derive(Clone)]
struct Unconfirmed {
    intent: PortIntent,
    /// When its Set can last have been made. `None` for one from the store, until the first discovery.
    ended: Option<MonotonicTime>,
}

#[derive(Clone, Default)]
pub struct PortControl {
    queue: ChangeQueue,
    unconfirmed: BTreeMap<PortId, Unconfirmed>,
    disabled: BTreeMap<PortId, AdminDisable>,
    /// When each port was last seen to have been changed.
    changed: HashMap<PortId, MonotonicTime>,
    /// When each port's error counters were last zeroed.
    last_resets: BTreeMap<PortId, LastReset>,
    pending_resets: BTreeMap<RequestId, PendingResets>,
    unsaved_intents: BTreeSet<PortId>,
    unsaved_disabled: BTreeSet<PortId>,
    unsaved_resets: BTreeSet<PortId>,
}

impl PortControl {
    pub fn new(
        disabled: BTreeMap<PortId, AdminDisable>,
        intents: BTreeMap<PortId, PortIntent>,
        last_resets: BTreeMap<PortId, LastReset>,
    ) -> Self {
        // 0.1.0 does not see an intent, and may have disabled its port since.
        let is_latest = |(port, intent): &(PortId, PortIntent)| {
            disabled.get(port).is_none_or(|disable| disable.since <= intent.since)
        };
        let unconfirmed = intents
            .into_iter()
            .filter(is_latest)
            .map(|(port, intent)| (port, Unconfirmed { intent, ended: None }))
            .collect();
        Self { disabled, unconfirmed, last_resets, ..Self::default() }
    }

    /// The ports that were disabled through ibscope.
    pub fn disabled(&self) -> &BTreeMap<PortId, AdminDisable> {
        &self.disabled
    }

    /// The ports of which it is not known whether a change was made.
    pub fn unconfirmed(&self) -> impl Iterator<Item = PortId> {
        self.unconfirmed.keys().copied()
    }

    /// Those, and the disabled ones whose link seems to be up. Only another PortInfo can tell.
    pub fn ports_in_doubt(&self, subnet: &Subnet) -> impl Iterator<Item = PortId> {
        self.unconfirmed().chain(self.disabled.keys().copied().filter(|&port| subnet.is_up(port)))
    }

    pub fn changes(&self) -> PortChanges<'_> {
        PortChanges { disabled: &self.disabled, changed: &self.changed, being_changed: self.being_changed() }
    }

    /// Takes in a discovery or a rescan that began at `started`. Returns the changes that it settles.
    pub fn settle(
        &mut self,
        subnet: &Subnet,
        source: Source,
        started: MonotonicTime,
    ) -> Vec<(PortId, PortIntent, ChangeOutcome)> {
        let (lag, read_now) = (source.lag(), self.ports_read_at(subnet, started));
        let mut settled = Vec::new();
        for (&port, Unconfirmed { intent, ended }) in &mut self.unconfirmed {
            let ended = *ended.get_or_insert(started);
            // An outdated record may show a port as it was, but not as disabled when it was not.
            let is_certain = |found: &&Port| {
                started >= ended + lag || (intent.change == PortChange::Disable && found.state == PortState::Disabled)
            };
            if let Some(found) = read_now(port).filter(is_certain) {
                settled.push((port, intent.clone(), outcome_shown(intent.change, found)));
            }
        }
        for (port, intent, outcome) in &settled {
            self.unconfirmed.remove(port);
            self.take_outcome(*port, intent, outcome, started);
        }
        settled
    }

    /// Takes in the same. Returns the ports that were disabled, and that something else has enabled.
    pub fn take_enabled(
        &mut self,
        subnet: &Subnet,
        source: Source,
        started: MonotonicTime,
        now: Now,
    ) -> Vec<(PortId, AdminDisable)> {
        let (lag, read_now) = (source.lag(), self.ports_read_at(subnet, started));
        let is_enabled = |port: &PortId, disable: &mut AdminDisable| {
            // After a restart only the wall clock knows when it was disabled.
            let is_later = match self.changed.get(port) {
                Some(&changed) => started >= changed + lag,
                None => now.wall.duration_since(disable.since).unsigned_abs() >= lag,
            };
            let may_be_ours = self.unconfirmed.get(port).is_some_and(|own| own.intent.change == PortChange::Enable);
            is_later && !may_be_ours && read_now(*port).is_some_and(|found| found.state != PortState::Disabled)
        };
        let enabled: Vec<_> = self.disabled.extract_if(.., is_enabled).collect();
        self.unsaved_disabled.extend(enabled.iter().map(|&(port, _)| port));
        enabled
    }

    /// Looks up the ports that the discovery or rescan of that time has read, but for one that is being changed.
    fn ports_read_at<'a>(
        &self,
        subnet: &'a Subnet,
        started: MonotonicTime,
    ) -> impl Fn(PortId) -> Option<&'a Port> + use<'a> {
        let being_changed = self.being_changed();
        move |port| subnet.port(port).filter(|_| subnet.read_at(port) == Some(started) && being_changed != Some(port))
    }

    /// Takes the primary's disabled ports in place of ours, but for those that are `kept`.
    pub fn follow(&mut self, primarys: Vec<(PortId, AdminDisable)>, kept: &BTreeSet<PortId>) {
        let own = self.disabled.clone().into_iter().filter(|(port, _)| kept.contains(port));
        let all: BTreeMap<PortId, AdminDisable> = own.chain(primarys).collect();
        let since =
            |disabled: &BTreeMap<PortId, AdminDisable>, port: &PortId| disabled.get(port).map(|disable| disable.since);
        self.unsaved_disabled.extend(
            self.disabled.keys().chain(all.keys()).filter(|port| since(&all, port) != since(&self.disabled, port)),
        );
        self.disabled = all;
    }

    pub fn expire(&mut self, now: MonotonicTime) {
        self.changed.retain(|_, &mut at| now.since(at) < RETRAINING);
    }

    pub fn remove_node(&mut self, node: Guid) {
        let ports = PortId::new(node, 0)..=PortId::new(node, u8::MAX);
        for (port, _) in self.unconfirmed.extract_if(ports.clone(), |_, _| true) {
            self.unsaved_intents.insert(port);
        }
        for (port, _) in self.disabled.extract_if(ports.clone(), |_, _| true) {
            self.unsaved_disabled.insert(port);
        }
        for (port, _) in self.last_resets.extract_if(ports, |_, _| true) {
            self.unsaved_resets.insert(port);
        }
    }

    pub fn has_unsaved(&self) -> bool {
        !self.unsaved_intents.is_empty() || !self.unsaved_disabled.is_empty() || !self.unsaved_resets.is_empty()
    }

    pub fn save(&mut self, records: &mut RecordWriter) {
        let with_intents = self.queue.unfinished().chain(self.unconfirmed.keys().copied());
        for port in records.wanted(with_intents, &mut self.unsaved_intents) {
            let earlier = self.unconfirmed.get(&port).map(|unconfirmed| &unconfirmed.intent);
            records.port_intent(port, self.queue.intent(port).or(earlier));
        }
        for port in records.wanted(self.disabled.keys().copied(), &mut self.unsaved_disabled) {
            records.disabled(port, self.disabled.get(&port));
        }
        for port in records.wanted(self.last_resets.keys().copied(), &mut self.unsaved_resets) {
            records.last_reset(port, self.last_resets.get(&port));
        }
    }

    /// For safety, these count as down before any rescan has shown it.
    pub fn possibly_disabled(&self) -> impl Iterator<Item = PortId> {
        let disabling =
            self.unconfirmed.iter().filter(|(_, unconfirmed)| unconfirmed.intent.change == PortChange::Disable);
        self.disabled.keys().chain(disabling.map(|(port, _)| port)).copied()
    }

    /// Only a change that is known to have been made accounts for what its link does.
    fn take_outcome(&mut self, port: PortId, intent: &PortIntent, outcome: &ChangeOutcome, now: MonotonicTime) {
        self.unsaved_intents.insert(port);
        match outcome {
            ChangeOutcome::Failed(_) => return,
            ChangeOutcome::Unknown(_) => {
                if shows_in_port_info(intent.change) {
                    self.unconfirmed.insert(port, Unconfirmed { intent: intent.clone(), ended: Some(now) });
                }
                return;
            }
            ChangeOutcome::Unchanged if intent.change == PortChange::Enable => {}
            ChangeOutcome::Applied | ChangeOutcome::Unchanged => drop(self.changed.insert(port, now)),
        }
        let PortIntent { change, user, reason, since } = intent.clone();
        match change {
            PortChange::Disable => self.disabled.insert(port, AdminDisable { user, since, reason }),
            PortChange::Enable => self.disabled.remove(&port),
            PortChange::Reset | PortChange::Speed(_) => return,
        };
        self.unconfirmed.remove(&port);
        self.unsaved_disabled.insert(port);
    }
}

fn shows_in_port_info(change: PortChange) -> bool {
    !matches!(change, PortChange::Reset | PortChange::Speed(None))
}

fn outcome_shown(change: PortChange, found: &Port) -> ChangeOutcome {
    let is_made = match change {
        PortChange::Disable => found.state == PortState::Disabled,
        PortChange::Enable => found.state != PortState::Disabled,
        PortChange::Speed(Some(speed)) => found.ability.best().is_some_and(|best| best.speed == speed),
        PortChange::Reset | PortChange::Speed(None) => {
            return ChangeOutcome::Unknown("the aggregator stopped meanwhile".to_owned());
        }
    };
    if is_made {
        ChangeOutcome::Applied
    } else {
        ChangeOutcome::Failed("a later PortInfo shows the port as before".to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::super::request::{PortRequest, Refusal, Requester};
    use super::*;
    use crate::fixtures::{at, host, leaf, port_down, subnet};

    fn disable(port: PortId, requester: Requester) -> PortRequest {
        PortRequest { ports: vec![port], change: PortChange::Disable, requester, reason: None, dry_run: false }
    }

    fn operator() -> Requester {
        Requester::Operator { user: "root".to_owned(), force: false }
    }

    fn step(control: &mut PortControl, store_fails: bool, second: u64) -> Option<Step> {
        control.next_step(&subnet(), Some(&[host(2)]), store_fails, at(second))
    }

    #[test]
    fn a_set_waits_for_its_intent_and_one_of_unknown_outcome_counts_as_down_until_a_later_port_info() {
        let (mut control, mut subnet) = (PortControl::default(), subnet());
        control.enqueue(RequestId(1), disable(leaf(2, 3), operator())).unwrap();
        control.enqueue(RequestId(2), disable(leaf(2, 4), operator())).unwrap();
        assert!(matches!(step(&mut control, false, 1), Some(Step::Store(RequestId(1)))));
        assert!(step(&mut control, false, 2).is_none());
        control.intents_stored(RequestId(1));
        assert!(matches!(step(&mut control, false, 2), Some(Step::Send(order)) if order.port == leaf(2, 3)));
        control.change_ended(leaf(2, 3), &ChangeOutcome::Unknown(String::new()), at(4));
        assert!(matches!(step(&mut control, false, 4), Some(Step::Reply(RequestId(1), Ok(_)))));
        assert!(matches!(step(&mut control, false, 4), Some(Step::Reply(RequestId(2), Err(Refusal::Harmful(_))))));

        for (second, state, expected) in
            [(3, PortState::Active, (0, 0)), (5, PortState::Disabled, (1, 1)), (6, PortState::Down, (0, 0))]
        {
            subnet.merge(port_down(leaf(2, 3), state, at(second)), at(9));
            let settled = control.settle(&subnet, Source::Smp, at(second).monotonic);
            control.take_enabled(&subnet, Source::Smp, at(second).monotonic, at(9));
            assert_eq!((settled.len(), control.disabled().len()), expected, "{second}");
        }
    }

    fn intent_to_disable(second: u64) -> BTreeMap<PortId, PortIntent> {
        let intent =
            PortIntent { change: PortChange::Disable, user: "root".to_owned(), reason: None, since: at(second).wall };
        [(leaf(2, 1), intent)].into()
    }

    #[test]
    fn the_sa_is_believed_at_once_about_a_disabled_port_and_only_later_about_an_active_one() {
        for (state, expected) in [(PortState::Disabled, [1, 0]), (PortState::Active, [0, 1])] {
            let (mut control, mut subnet) =
                (PortControl::new(BTreeMap::new(), intent_to_disable(1), BTreeMap::new()), subnet());
            let settled = [5, 65].map(|second| {
                subnet.merge(port_down(leaf(2, 1), state, at(second)), at(second));
                control.settle(&subnet, Source::SaAndSmp, at(second).monotonic).len()
            });
            assert_eq!(settled, expected);
        }
    }

    #[test]
    fn an_intent_from_before_a_rollback_does_not_replace_a_later_disable() {
        let disabled = [(leaf(2, 1), AdminDisable { user: "other".to_owned(), since: at(5).wall, reason: None })];
        let unconfirmed = |second| {
            PortControl::new(disabled.clone().into(), intent_to_disable(second), BTreeMap::new()).unconfirmed().count()
        };
        assert_eq!([1, 9].map(unconfirmed), [0, 1]);
    }

    #[test]
    fn without_a_store_or_a_master_only_an_operators_change_is_made() {
        for (store_fails, second) in [(true, 1), (false, 11)] {
            let after_storing = |requester| {
                let mut control = PortControl::default();
                control.enqueue(RequestId(1), disable(leaf(2, 3), requester)).unwrap();
                step(&mut control, false, 1);
                step(&mut control, store_fails, second)
            };
            assert!(matches!(after_storing(operator()), Some(Step::Send(_))));
            assert!(matches!(after_storing(Requester::Automatic), Some(Step::Reply(_, Err(Refusal::NotStored)))));
        }
        let mut control = PortControl::default();
        control.enqueue(RequestId(1), disable(leaf(2, 1), Requester::Automatic)).unwrap();
        assert!(matches!(
            control.next_step(&subnet(), None, false, at(1)),
            Some(Step::Reply(_, Err(Refusal::NoMaster)))
        ));
    }

    #[test]
    fn a_hosts_only_link_is_never_disabled_automatically() {
        let mut control = PortControl::default();
        control.enqueue(RequestId(1), disable(leaf(2, 1), Requester::Automatic)).unwrap();
        assert!(matches!(step(&mut control, false, 1), Some(Step::Reply(_, Err(Refusal::Harmful(_))))));
    }
}
