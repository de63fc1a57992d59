//! The faults of a mix, and what may be said of each.

use std::collections::BTreeSet;

use fastrand::Rng;
use ibscope_common::counter::Counter;
use ibscope_common::topology::PortState::{Active, Down, Init};
use ibscope_common::wire::Access;
use ibscope_common::{PortId, Rate, Speed, Width};
use ibscope_core::model::{Problem, ProblemKind};
use ibscope_sim::FatTree;
use jiff::SignedDuration;

use crate::scenarios::rig::{Rig, host, leaf, spine};

const HOSTS_WITH_AGENTS: [u16; 5] = [3, 5, 7, 9, 11];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    CablePulled,
    Flapping,
    BitErrors,
    Degraded,
    StuckInInit,
    SilentNode,
    Unrouted,
    HostCrash,
    SwitchDown,
    // The rest are of ibscope and the subnet manager.
    PortRemoved,
    PortSilent,
    OwnLinkDown,
    DiskFull,
    NoMaster,
    // These alone change no verdict.
    Restart,
    ClockAYearAhead,
    ClockPutBack,
    AgentsDie,
    ManagerRestart,
    ManagerBusy,
}

use Kind::*;

const KINDS: [Kind; 20] = [
    CablePulled,
    Flapping,
    BitErrors,
    Degraded,
    StuckInInit,
    SilentNode,
    Unrouted,
    HostCrash,
    SwitchDown,
    PortRemoved,
    PortSilent,
    OwnLinkDown,
    DiskFull,
    NoMaster,
    Restart,
    ClockAYearAhead,
    ClockPutBack,
    AgentsDie,
    ManagerRestart,
    ManagerBusy,
];

pub struct Fault {
    pub kind: Kind,
    /// In seconds.
    pub start: u64,
    /// Of a fault of the fabric: the end that shows it, and the other.
    ends: [PortId; 2],
    number: u16,
}

impl std::fmt::Debug for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} {} at {} s", self.kind, self.number, self.start)
    }
}

fn agent(number: u16) -> String {
    format!("node{number:03}")
}

pub fn start_agents(rig: &mut Rig, faults: &[Fault]) {
    let has_crashed = |&number: &u16| faults.iter().any(|fault| fault.kind == HostCrash && fault.number == number);
    for number in HOSTS_WITH_AGENTS.into_iter().filter(|number| !has_crashed(number)) {
        rig.start_agent(&agent(number), host(number), 1, Access::Umad);
    }
}

/// Each of another kind and on another link, at least one of the fabric, and at most one of the subnet manager.
pub fn mix(random: &mut Rng) -> Vec<Fault> {
    let count = random.usize(2..=3);
    loop {
        let faults: Vec<Fault> = (0..count).map(|_| Fault::new(KINDS[random.usize(..KINDS.len())], random)).collect();
        let kinds: BTreeSet<Kind> = faults.iter().map(|fault| fault.kind).collect();
        let links: BTreeSet<PortId> = faults.iter().map(|fault| fault.ends[0].min(fault.ends[1])).collect();
        let of_the_manager = [NoMaster, ManagerRestart, ManagerBusy].iter().filter(|kind| kinds.contains(kind)).count();
        if kinds.len() == count
            && links.len() == count
            && of_the_manager <= 1
            && faults.iter().any(Fault::is_of_the_fabric)
        {
            return faults;
        }
    }
}

impl Fault {
    fn new(kind: Kind, random: &mut Rng) -> Self {
        let number = match kind {
            HostCrash => HOSTS_WITH_AGENTS[random.usize(..HOSTS_WITH_AGENTS.len())],
            // An agent reads its port whatever the fabric does.
            SilentNode | Unrouted => 2 * random.u16(2..=6),
            // Those past the hosts are each leaf's link to the second spine.
            _ => random.u16(3..=15),
        };
        let mut ends = match number as u8 {
            trunk @ 13.. => [leaf(trunk - 12, 6), spine(2, trunk - 12)],
            edge => [host(number), leaf((edge - 1) / 4 + 1, (edge - 1) % 4 + 1)],
        };
        if kind < SilentNode && random.bool() {
            ends.reverse();
        }
        Self { kind, start: random.u64(..15), ends: if kind == SwitchDown { [leaf(3, 0); 2] } else { ends }, number }
    }

    pub fn is_of_the_fabric(&self) -> bool {
        self.kind < PortRemoved
    }

    pub fn bars_all_clear(&self) -> bool {
        self.kind < Restart
    }

    /// Nothing, for the whole fabric.
    pub fn selector(&self) -> Option<String> {
        self.is_of_the_fabric()
            .then(|| if self.kind == SwitchDown { self.ends[0].guid.to_string() } else { self.ends[0].to_string() })
    }

    /// Whether it is on the switch that has died.
    pub fn is_behind(&self, faults: &[Self]) -> bool {
        self.kind != SwitchDown
            && faults.iter().any(|other| other.kind == SwitchDown)
            && self.ends.iter().any(|end| end.guid == FatTree::leaf(3))
    }

    pub fn advance(&self, mut rig: Rig, second: u64, faults: &[Self]) -> Rig {
        let (Some(age), [near, _], fabric) = (second.checked_sub(self.start), self.ends, rig.fabric.clone()) else {
            return rig;
        };
        let is_powered =
            !(self.is_behind(faults) && faults.iter().any(|other| other.kind == SwitchDown && other.start <= second));
        match (self.kind, age) {
            (CablePulled, 0) => fabric.set_link(near, Down),
            (Flapping, _) if age % 2 == 0 => fabric.flap(near, 1),
            (BitErrors, 0) => fabric.set_flow(near, Counter::SymbolErrors, 40.0),
            (Degraded, 0) if is_powered => {
                fabric.set_rate(near, Rate::new(Width::X1, Speed::Hdr));
                self.ends.into_iter().for_each(|end| fabric.set_load(end, 0.3));
            }
            (StuckInInit, 0) if is_powered => [Down, Init].into_iter().for_each(|state| fabric.set_link(near, state)),
            (SilentNode, 0) => fabric.set_silent(near.guid, true),
            (Unrouted, 0) => fabric.set_unrouted(near.guid, true),
            (HostCrash, 0) => {
                rig.agents.remove(&agent(self.number));
                fabric.set_link(near, Down);
            }
            (SwitchDown, 0) => fabric.set_links_of(near.guid, Down),
            (PortRemoved, 0) => fabric.set_removed(host(1).guid, true),
            (PortSilent, 0) => fabric.set_silent(host(1).guid, true),
            (OwnLinkDown, 0) => fabric.set_link(host(1), Down),
            (DiskFull, 0) => fill_disk(&mut rig),
            (NoMaster, 0) => fabric.set_masters(&[]),
            (Restart, 0) => {
                let (had_room, running) = (rig.store_works, std::mem::take(&mut rig.agents));
                rig = rig.restarted();
                for (name, agent) in running {
                    rig.start_agent(&name, agent.port, 1, Access::Umad);
                }
                if !had_room {
                    fill_disk(&mut rig);
                }
            }
            (ClockAYearAhead, 0) => rig.clock_error += SignedDuration::from_hours(8_760),
            (ClockAYearAhead, 20) => rig.clock_error -= SignedDuration::from_hours(8_760),
            (ClockPutBack, 0) => rig.clock_error -= SignedDuration::from_hours(7),
            (AgentsDie, 0) => rig.agents.clear(),
            (ManagerRestart, 0) => fabric.restart_manager(),
            (ManagerBusy, 0 | 3) => fabric.set_silent(host(2).guid, age == 0),
            _ => {}
        }
        rig
    }

    pub fn mend_if_ours(&self, rig: &mut Rig, faults: &[Self]) {
        match self.kind {
            PortRemoved => rig.fabric.set_removed(host(1).guid, false),
            PortSilent => rig.fabric.set_silent(host(1).guid, false),
            OwnLinkDown => rig.fabric.set_link(host(1), Active),
            DiskFull => rig.store_works = true,
            NoMaster => rig.fabric.set_masters(&[host(2)]),
            AgentsDie => start_agents(rig, faults),
            _ => {}
        }
    }

    pub fn is_named_by(&self, problem: &Problem) -> bool {
        let named: Vec<PortId> = problem.ends.iter().map(|end| end.id()).collect();
        let is_on_link = !named.is_empty() && named.iter().all(|end| self.ends.contains(end));
        let is_affected = problem.affected.iter().any(|end| self.ends.contains(&end.id()));
        match (self.kind, problem.kind) {
            // With no word from its agent, a host that is down and its cable look the same.
            (CablePulled | HostCrash, ProblemKind::LinkDown | ProblemKind::HostDown)
            | (Flapping, ProblemKind::Flapping)
            | (Degraded, ProblemKind::Degraded)
            | (StuckInInit, ProblemKind::StuckInInit)
            | (SwitchDown, ProblemKind::SwitchDown) => is_on_link,
            (BitErrors, ProblemKind::BitErrors) | (SilentNode, ProblemKind::Unresponsive) => named == self.ends,
            (Unrouted, kind) => kind != ProblemKind::Unresponsive && is_affected,
            (StuckInInit, ProblemKind::NoMasterSm) => is_affected,
            (PortRemoved | PortSilent | OwnLinkDown, ProblemKind::FabricUnreachable)
            | (DiskFull, ProblemKind::Store)
            | (NoMaster, ProblemKind::NoMasterSm) => true,
            _ => false,
        }
    }

    /// Whether the problem blames nothing but what this fault is on.
    pub fn accounts_for(&self, problem: &Problem) -> bool {
        let is_on =
            |ends: [PortId; 2]| !problem.ends.is_empty() && problem.ends.iter().all(|end| ends.contains(&end.id()));
        self.is_named_by(problem)
            || match self.kind {
                OwnLinkDown => is_on([host(1), leaf(1, 1)]),
                // Its node and its link are sound.
                Unrouted => false,
                // It may be found by one link while the other is down already.
                SwitchDown => {
                    problem.kind == ProblemKind::LinkDown && problem.ends.iter().any(|end| end.guid == FatTree::leaf(3))
                }
                _ => self.is_of_the_fabric() && is_on(self.ends),
            }
    }
}

fn fill_disk(rig: &mut Rig) {
    let commit = rig.monitor.begin_commit(false, rig.now());
    rig.monitor.commit_failed(commit, "No space left on device".to_owned());
    rig.store_works = false;
}
