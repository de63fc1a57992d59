//! Changes of ports, and what is made of each outcome.

use std::cell::Cell;
use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_common::mad::port_change::PortChange;
use ibscope_common::mad::{
    Address, Class, LocalPortInfo, Mad, Membership, Received, Transport, TransportError, method,
};
use ibscope_common::supervisor::Heartbeat;
use ibscope_common::topology::PortState;
use ibscope_common::{Guid, PortId, Speed};
use ibscope_core::model::{ChangeOutcome, EventKind, Job, PortOrder, ProblemKind};
use ibscope_core::monitor::Reply;
use ibscope_fabric::query;
use ibscope_fabric::query::OnDemandQuery;
use ibscope_sim::{Fabric, FatTree, SimPort, Time};
use tokio::sync::{mpsc, oneshot};

use super::rig::{HEAD, Rig, TREE, host, leaf, policy, seconds, spine};
use crate::app::settings::Settings;

#[track_caller]
fn change(rig: &mut Rig, port: PortId, change: PortChange) {
    rig.change_port(port, change);
    rig.run(seconds(5));
    assert_eq!(rig.outcome(), &ChangeOutcome::Applied);
}

fn summaries(rig: &Rig) -> Vec<&str> {
    rig.events.iter().map(|event| event.summary.as_str()).filter(|summary| summary.starts_with("root")).collect()
}

#[test]
fn what_an_operator_does_to_a_port_is_no_fault_but_a_later_fault_is() {
    let mut rig = Rig::listening();
    rig.fabric.count(leaf(2, 1), Counter::SymbolErrors, 500);
    rig.run(seconds(20));
    change(&mut rig, leaf(2, 1), PortChange::Disable);
    for _ in 0..4 {
        change(&mut rig, leaf(2, 5), PortChange::Reset);
        rig.run(seconds(100));
    }
    let mut rig = rig.restarted();
    rig.run(seconds(2_000));
    change(&mut rig, leaf(2, 1), PortChange::Enable);
    change(&mut rig, leaf(3, 5), PortChange::Speed(Some(Speed::Edr)));
    rig.run(seconds(200));
    assert_eq!(rig.monitor.subnet().link_at(leaf(3, 5)).unwrap().rate.unwrap().speed, Speed::Edr);
    assert_eq!((rig.opened(), rig.problems()), (vec![ProblemKind::BitErrors], vec![]));
    assert_eq!(rig.happened(EventKind::PortChanged).len(), 7);
    rig.fabric.set_link(leaf(2, 1), PortState::Down);
    rig.run(seconds(20));
    assert_eq!(rig.opened()[1..], [ProblemKind::LinkDown]);
}

#[test]
fn a_change_that_fails_mutes_nothing() {
    let mut rig = Rig::listening();
    rig.fabric.set_silent(FatTree::leaf(2), true);
    rig.change_port(leaf(2, 1), PortChange::Disable);
    rig.run(seconds(5));
    assert!(matches!(rig.outcome(), ChangeOutcome::Failed(_)));
    rig.fabric.set_silent(FatTree::leaf(2), false);
    rig.fabric.set_link(leaf(2, 1), PortState::Down);
    rig.run(seconds(5));
    assert_eq!(rig.problems(), [(ProblemKind::LinkDown, vec![leaf(2, 1), host(5)])]);
    assert_eq!(rig.happened(EventKind::PortChangeFailed), [[leaf(2, 1), host(5)]]);
}

/// A port from which a switch falls silent at the first Set, and does not answer that even if it obeys.
struct SilentAtSet {
    port: SimPort,
    fabric: Fabric,
    switch: Guid,
    obeys: bool,
    set: Option<Mad>,
}

impl Transport for SilentAtSet {
    fn send(&mut self, to: &Address, mad: &Mad, timeout: Duration) -> Result<(), TransportError> {
        if mad.method != method::SET || self.set.is_some() || !mad.class().is_some_and(Class::is_smp) {
            return self.port.send(to, mad, timeout);
        }
        self.set = Some(mad.clone());
        self.fabric.set_silent(self.switch, !self.obeys);
        let sent = self.port.send(to, mad, timeout);
        self.fabric.set_silent(self.switch, true);
        sent
    }

    fn receive(&mut self, wait: Duration) -> Result<Option<Received>, TransportError> {
        Ok(match (self.port.receive(wait)?, &self.set) {
            (Some(Received::Mad(answer)), Some(set)) if answer.transaction() == set.transaction() => {
                Some(Received::Unanswered(set.clone()))
            }
            (other, _) => other,
        })
    }

    fn listen(&mut self) -> Result<(), TransportError> {
        self.port.listen()
    }

    fn reopen(&mut self) -> Result<(), TransportError> {
        self.port.reopen()
    }

    fn membership(&self, pkey: u16) -> Option<Membership> {
        self.port.membership(pkey)
    }

    fn standing(&self) -> Option<LocalPortInfo> {
        self.port.standing()
    }

    fn now(&self) -> Duration {
        self.port.now()
    }
}

fn silent_at_set(switch: Guid, obeys: bool) -> Rig {
    let fabric = Fabric::new(TREE.topology(), host(2), Time::Virtual, 1);
    let port = SilentAtSet { port: fabric.attach(host(HEAD)), fabric: fabric.clone(), switch, obeys, set: None };
    let mut rig = Rig::through(Box::new(port), &Settings::default(), fabric, policy());
    rig.run(seconds(1));
    rig
}

#[test]
fn a_set_that_is_lost_with_its_read_back_is_unknown_until_the_switch_answers_again() {
    for obeys in [false, true] {
        let mut rig = silent_at_set(FatTree::leaf(2), obeys);
        rig.change_port(leaf(2, 1), PortChange::Disable);
        rig.run(seconds(5));
        assert!(matches!(rig.outcome(), ChangeOutcome::Unknown(_)));
        assert_eq!(rig.monitor.port_control().disabled().len(), 0);

        rig.fabric.set_silent(FatTree::leaf(2), false);
        rig.run(seconds(15));
        rig.fabric.count(leaf(2, 1), Counter::SymbolErrors, 500);
        rig.run(seconds(200));
        let (summary, opened) = match obeys {
            true => ("root disabled leaf02/1: a test", vec![]),
            false => (
                "root could not disable leaf02/1: a later PortInfo shows the port as before",
                vec![ProblemKind::BitErrors],
            ),
        };
        assert_eq!((&summaries(&rig)[1..], rig.opened()), (&[summary][..], opened));
    }
}

#[test]
fn an_intent_that_is_found_at_a_start_is_settled_by_reading_the_port() {
    for was_sent in [false, true] {
        let mut rig = Rig::started();
        rig.change_port(leaf(2, 1), PortChange::Disable);
        assert!(rig.monitor.act(rig.now()).is_empty(), "nothing is sent before the intent is stored");
        rig.save();
        if was_sent {
            rig.fabric.set_link(leaf(2, 1), PortState::Disabled);
        }
        let mut rig = rig.restarted();
        rig.run(seconds(200));
        let rig = rig.restarted();
        let disabled = rig.monitor.port_control().disabled().get(&leaf(2, 1));
        assert_eq!(disabled.map(|disable| disable.reason.as_deref()), was_sent.then_some(Some("a test")));
        assert_eq!(
            (rig.opened(), summaries(&rig).len(), rig.monitor.port_control().unconfirmed().count()),
            (vec![], 1, 0)
        );
    }
}

#[test]
fn a_port_that_something_else_enables_is_watched_again_though_its_link_stays_down() {
    let mut rig = Rig::started();
    change(&mut rig, leaf(2, 1), PortChange::Disable);
    rig.run(seconds(200));
    rig.fabric.set_link(leaf(2, 1), PortState::Down);
    rig.run(seconds(20));
    assert_eq!((rig.monitor.port_control().disabled().len(), rig.opened()), (0, vec![ProblemKind::LinkDown]));
    let changes = rig.events.iter().filter(|event| event.kind == EventKind::PortChanged);
    assert_eq!(
        Vec::from_iter(changes.map(|event| &event.summary)),
        ["root disabled leaf02/1: a test", "Something else enabled leaf02/1, which root had disabled"]
    );
}

#[test]
fn a_change_that_cuts_off_its_own_answer_is_confirmed_at_the_near_end() {
    for (before, obeys) in
        [PortState::Active, PortState::Init].into_iter().flat_map(|state| [(state, false), (state, true)])
    {
        let mut rig = silent_at_set(FatTree::leaf(1), obeys);
        rig.fabric.set_link(leaf(1, 1), before);
        rig.change_port(leaf(1, 1), PortChange::Disable);
        rig.run(seconds(5));
        assert_eq!(rig.outcome() == &ChangeOutcome::Applied, obeys, "{:?}", rig.outcome());
        assert_eq!(rig.monitor.port_control().disabled().len(), usize::from(obeys));
    }
}

#[test]
fn an_operator_can_change_a_port_while_the_disk_is_full_and_is_told_that_it_was_not_stored() {
    let mut rig = Rig::started();
    let commit = rig.monitor.begin_commit(false, rig.now());
    rig.monitor.commit_failed(commit, "No space left on device".to_owned());
    rig.store_works = false;
    change(&mut rig, leaf(2, 1), PortChange::Disable);
    assert!(matches!(rig.reply(), Ok(Reply::PortsChanged(changed)) if changed.skipped_store));
}

#[test]
fn a_change_of_a_port_does_not_wait_for_the_route_queries_before_it() {
    let rig = Rig::started();
    rig.fabric.set_silent(FatTree::spine(2), true);
    let address = |port| rig.monitor.subnet().address(port).unwrap();
    let (to_poller, queries) = mpsc::channel(99);

    let mut answers = Vec::new();
    for _ in 0..20 {
        let (answer, answered) = oneshot::channel();
        assert!(to_poller.try_send(OnDemandQuery::Tables { switch: address(spine(2, 0)), answer }).is_ok());
        answers.push(answered);
    }
    let (to_run, jobs) = mpsc::channel(1);
    let (switch, port) = (address(leaf(1, 0)), leaf(1, 3));
    to_run
        .try_send(Job::ChangePort(PortOrder {
            switch,
            port,
            change: PortChange::Disable,
            dry_run: false,
            upstream: None,
        }))
        .unwrap();
    // The poller ends at its first report, when the channel of its jobs closes.
    let (to_run, poller) = (Cell::new(Some(to_run)), rig.poller());
    poller.serve(jobs, query::answer_all(poller, queries), false, &Heartbeat::default(), async |_| drop(to_run.take()));
    assert_eq!(rig.fabric.port(leaf(1, 3)).unwrap().state, PortState::Disabled);
    assert!(answers.iter().all(oneshot::Receiver::is_empty));
}

#[test]
fn a_dead_link_that_is_retrained_keeps_its_problem() {
    for port in [leaf(2, 5), leaf(2, 1)] {
        let mut rig = Rig::listening();
        rig.fabric.set_link(port, PortState::Down);
        rig.run(seconds(60));
        let since = rig.worst().since;
        rig.change_port(port, PortChange::Reset);
        for _ in 0..1_500 {
            rig.fabric.set_link(port, PortState::Down);
            rig.run(seconds(1) / 10);
        }
        assert_eq!((rig.worst().since, rig.opened()), (since, vec![ProblemKind::LinkDown]));
    }
}

#[test]
fn a_link_that_goes_on_flapping_after_it_was_retrained_is_flapping() {
    let mut rig = Rig::listening();
    rig.change_port(leaf(2, 5), PortChange::Reset);
    rig.run(seconds(40));
    for _ in 0..3 {
        rig.fabric.flap(leaf(2, 5), 1);
        rig.run(seconds(15));
    }
    assert_eq!(rig.opened(), [ProblemKind::Flapping]);
}
