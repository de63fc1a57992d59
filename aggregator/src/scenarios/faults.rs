//! What the campaign does to a fabric, and what it expects to be told.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::sysfs::Pcie;
use ibscope_common::topology::PortState::{Active, Down, Init};
use ibscope_common::wire::Access;
use ibscope_common::{Guid, Lid, PortId, Rate, Speed, Width};
use ibscope_core::model::{LinkId, Problem, ProblemKind, link_id};
use ibscope_sim::{FatTree, PmaModel};

use super::rig::{Rig, host, leaf, seconds, spine};

pub const TREE: FatTree = FatTree { spines: 4, leaves: 12, hosts_per_leaf: 8 };
pub const HOSTS: u16 = TREE.leaves as u16 * TREE.hosts_per_leaf as u16;
pub const USUAL_LOAD: f64 = 0.3;
pub const USUAL_LOSS: f64 = 0.01;
const ALWAYS_STALLED: f64 = 25e9 / 8.0;
/// Whole switches fail only among the last leaves, and the last spine, whose links are left to that.
const FRAGILE_LEAVES: u8 = 3;

pub fn has_agent(number: u16) -> bool {
    !number.is_multiple_of(2)
}

pub fn agent(number: u16) -> String {
    format!("node{number:03}")
}

/// What two things that happen at once may not share, because they would be one cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Link(LinkId),
    /// A switch's part in congestion, or in passing on damaged packets.
    Stalls(Guid),
    Damage,
    /// Without a master, no port is expected to become active.
    SubnetManager,
    Configuring(u8),
    Loss,
}

macro_rules! kinds {
    ($($kind:ident $label:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kind { $($kind),* }

        impl Kind {
            pub const ALL: [Self; [$($label),*].len()] = [$(Self::$kind),*];

            pub fn label(self) -> &'static str {
                [$($label),*][self as usize]
            }
        }
    };
}

kinds! {
    CablePulled "Cable pulled",
    Flapping "Flapping link",
    BitErrors "Bit errors",
    DamagedPackets "Damaged packets, passed on",
    Degraded "Narrow or slow link",
    Pcie "Downgraded PCIe link",
    HostCrash "Host crash",
    SwitchDown "Dead switch",
    Silent "Silent node",
    MadLoss "MAD loss of 10 to 25%",
    Vl15Drops "VL15 drops",
    HotLink "Full link",
    Congestion "Congestion tree",
    Threshold "Constraint errors",
    Saturated "Counter that stays full",
    DuplicateGuid "Duplicate GUID",
    DuplicateLid "Duplicate LID",
    ZeroLid "No LID",
    StuckInInit "Stuck in Init",
    NoMaster "No master SM",
    TwoMasters "Two master SMs",
    Reboot "Benign: reboot",
    AgentRestart "Benign: agent restart",
    OutsideClear "Benign: outside clear",
    BenignCounters "Benign: relay errors, VL15 drops, waits",
    Burst "Benign: short burst of load",
    ManagerRestart "Benign: SM restart",
}

type Step = Box<dyn FnOnce(&mut Rig)>;

#[derive(Default)]
pub struct Script {
    pub needs: BTreeSet<Resource>,
    /// The kind, the ends, and whether they must be in this order.
    pub expected: Option<(ProblemKind, Vec<PortId>, bool)>,
    /// Until its problem is resolved, and its ports may be used again.
    pub lasts: Duration,
    steps: VecDeque<(Duration, Step)>,
}

impl Script {
    pub fn advance(&mut self, rig: &mut Rig, elapsed: Duration) {
        while let Some((_, step)) = self.steps.pop_front_if(|(due, _)| *due <= elapsed) {
            step(rig);
        }
    }

    pub fn is_over(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn expects(&self, problem: &Problem) -> bool {
        let Some((kind, ends, is_directed)) = &self.expected else { return false };
        let named: Vec<PortId> = problem.ends.iter().map(|end| end.id()).collect();
        problem.kind == *kind && (named == *ends || (!is_directed && named.iter().rev().eq(ends)))
    }

    pub fn touches(&self, port: PortId) -> bool {
        let is_on = |ends: &LinkId| ends.iter().any(|end| *end == port || (end.guid == port.guid && port.port == 0));
        self.needs.iter().any(|need| matches!(need, Resource::Link(ends) if is_on(ends)))
    }

    /// After so many more seconds.
    fn then(mut self, wait: u64, step: impl FnOnce(&mut Rig) + 'static) -> Self {
        self.lasts += seconds(wait);
        self.steps.push_back((self.lasts, Box::new(step)));
        self
    }

    fn on(links: &[[PortId; 2]]) -> Self {
        Self::default().needing(links.iter().map(|&[one, other]| Resource::Link(link_id(one, other))))
    }

    fn needing(mut self, more: impl IntoIterator<Item = Resource>) -> Self {
        self.needs.extend(more);
        self
    }

    fn expecting(self, kind: ProblemKind, ends: &[PortId], is_directed: bool) -> Self {
        Self { expected: Some((kind, ends.to_vec(), is_directed)), ..self }
    }

    fn resting(self, rest: u64) -> Self {
        Self { lasts: self.lasts + seconds(rest), ..self }
    }

    /// Errors and flaps are held for half an hour, unless the operator tells ibscope of the repair.
    fn repaired(self, port: PortId) -> Self {
        self.reseated(port).resting(45)
    }

    /// The links are few, and would soon have been down so often that they really flap.
    fn reseated(self, port: PortId) -> Self {
        let forget = move |rig: &mut Rig| rig.forget(&port.to_string());
        self.then(60, forget).resting(1)
    }
}

fn edge(number: u16) -> [PortId; 2] {
    let per_leaf = u16::from(TREE.hosts_per_leaf);
    [leaf(((number - 1) / per_leaf + 1) as u8, ((number - 1) % per_leaf + 1) as u8), host(number)]
}

fn trunk(of_leaf: u8, to_spine: u8) -> [PortId; 2] {
    [leaf(of_leaf, TREE.hosts_per_leaf + to_spine), spine(to_spine, of_leaf)]
}

/// Never the aggregator's host, or the subnet manager's.
fn some_host(random: &mut Rng, with_agent: Option<bool>) -> u16 {
    let last = HOSTS - u16::from(FRAGILE_LEAVES * TREE.hosts_per_leaf);
    std::iter::repeat_with(|| random.u16(3..=last))
        .find(|&number| with_agent.is_none_or(|wanted| has_agent(number) == wanted))
        .unwrap()
}

/// Either way round. The first spine is left alone, so that nothing is cut off by chance.
fn some_link(random: &mut Rng) -> [PortId; 2] {
    let of_leaf = random.u8(1..=TREE.leaves - FRAGILE_LEAVES);
    let [one, other] =
        if random.u8(..4) == 0 { trunk(of_leaf, random.u8(2..TREE.spines)) } else { edge(some_host(random, None)) };
    if random.bool() { [one, other] } else { [other, one] }
}

/// The links of a switch that may fail whole, and its port 0.
fn some_switch(random: &mut Rng, spine_too: bool) -> (Vec<[PortId; 2]>, PortId) {
    let fragile = TREE.leaves - FRAGILE_LEAVES + 1..=TREE.leaves;
    if spine_too && random.u8(..4) == 0 {
        return ((1..=TREE.leaves).map(|of_leaf| trunk(of_leaf, TREE.spines)).collect(), spine(TREE.spines, 0));
    }
    let number = random.u8(fragile);
    let hosts = (1..=HOSTS).map(edge).filter(|ends| ends[0].guid == FatTree::leaf(number));
    (hosts.chain((1..=TREE.spines).map(|to_spine| trunk(number, to_spine))).collect(), leaf(number, 0))
}

/// A link goes down with errors at both ends, as real ones do.
fn drop_link(rig: &Rig, ends: [PortId; 2]) {
    rig.fabric.set_link(ends[0], Down);
    for end in ends {
        rig.fabric.count(end, Counter::SymbolErrors, 300);
        rig.fabric.count(end, Counter::XmitDiscards, 2_000);
    }
}

fn boot(script: Script, number: u16, random: &mut Rng) -> Script {
    let (ends, boot_id) = (edge(number), random.u128(2..));
    let restart = move |rig: &mut Rig, state| {
        rig.fabric.set_link(ends[0], state);
        rig.fabric.reset(ends[1], CounterSet::ALL, CounterSet::ALL);
    };
    script
        .then(random.u64(0..5), move |rig| drop_link(rig, ends))
        .then(random.u64(20..90), move |rig| restart(rig, Init))
        .then(random.u64(10..90), move |rig| drop_link(rig, ends))
        .then(random.u64(3..20), move |rig| restart(rig, Active))
        .then(random.u64(0..40), move |rig| rig.start_agent(&agent(number), ends[1], boot_id, Access::Umad))
        .resting(110)
}

impl Kind {
    pub fn is_a_fault(self) -> bool {
        self < Self::Reboot
    }

    pub fn script(self, random: &mut Rng) -> Script {
        let ([near, far], number) = (some_link(random), some_host(random, Some(true)));
        let (on_link, on_host, plain) =
            (Script::on(&[[near, far]]), Script::on(&[edge(number)]), edge(some_host(random, Some(false))));
        let flow = |port, counter, per_second| move |rig: &mut Rig| rig.fabric.set_flow(port, counter, per_second);
        let load = |port, share| move |rig: &mut Rig| rig.fabric.set_load(port, share);
        let state = |port, state| move |rig: &mut Rig| rig.fabric.set_link(port, state);
        let configuring = Resource::Configuring(random.u8(..4));
        match self {
            Self::CablePulled => on_link
                .expecting(ProblemKind::LinkDown, &[near, far], false)
                .then(0, move |rig| drop_link(rig, [near, far]))
                .then(random.u64(30..120), state(near, Active))
                .resting(45)
                .reseated(near),
            Self::Flapping => {
                let (times, gap) = (random.u32(1..40), random.u64(1..15));
                let script = on_link.expecting(ProblemKind::Flapping, &[near, far], false);
                (0..random.u8(3..8))
                    .fold(script, |script, _| script.then(gap, move |rig| rig.fabric.flap(near, times)))
                    .repaired(near)
            }
            Self::BitErrors => {
                let counter = random
                    .choice([Counter::SymbolErrors, Counter::RcvErrors, Counter::LocalLinkIntegrityErrors])
                    .unwrap();
                on_link
                    .expecting(ProblemKind::BitErrors, &[near, far], true)
                    .then(0, flow(near, counter, 10f64.powf(random.f64() * 4.0 - 0.7)))
                    .then(120, flow(near, counter, 0.0))
                    .repaired(near)
            }
            Self::DamagedPackets => {
                let (source, sink) = (edge(number), random.u8(1..=TREE.leaves - FRAGILE_LEAVES));
                let of_leaf = ((number - 1) / u16::from(TREE.hosts_per_leaf) + 1) as u8;
                let onward = [trunk(of_leaf, 1)[1], trunk(sink, 1)[0]];
                let errors = move |per_second| {
                    move |rig: &mut Rig| {
                        rig.fabric.set_flow(source[0], Counter::RcvErrors, per_second);
                        let reached = onward.iter().take(if sink == of_leaf { 1 } else { 2 });
                        reached.for_each(|&port| {
                            rig.fabric.set_flow(port, Counter::RcvRemotePhysicalErrors, per_second / 2.0)
                        });
                    }
                };
                let script = on_host.needing([Resource::Damage]).expecting(ProblemKind::BitErrors, &source, true);
                script.then(0, errors(random.f64() * 200.0 + 5.0)).then(60, errors(0.0)).repaired(source[0])
            }
            Self::Degraded => {
                let rate = random
                    .choice([
                        (Width::X1, Speed::Hdr),
                        (Width::X2, Speed::Hdr),
                        (Width::X4, Speed::Edr),
                        (Width::X4, Speed::Sdr),
                    ])
                    .unwrap();
                let retrain = move |rate| {
                    move |rig: &mut Rig| {
                        rig.fabric.set_rate(near, rate);
                        [near, far].into_iter().for_each(|end| rig.fabric.set_load(end, USUAL_LOAD));
                    }
                };
                let script = on_link.expecting(ProblemKind::Degraded, &[near, far], false);
                script
                    .then(0, retrain(Rate::new(rate.0, rate.1)))
                    .then(60, retrain(FatTree::RATE))
                    .resting(60)
                    .reseated(near)
            }
            Self::Pcie => {
                let lanes = move |lanes| {
                    let pcie = Pcie {
                        gigatransfers_per_second: 16.0,
                        lanes,
                        max_gigatransfers_per_second: 16.0,
                        max_lanes: 16,
                    };
                    move |rig: &mut Rig| rig.agents.get_mut(&agent(number)).unwrap().pcie = Some(pcie)
                };
                let script = on_host.expecting(ProblemKind::Degraded, &[host(number), edge(number)[0]], true);
                script.then(0, lanes(1 << random.u8(0..4))).then(30, lanes(16)).resting(50)
            }
            Self::HostCrash => {
                let script = on_host.expecting(ProblemKind::HostDown, &edge(number), false);
                boot(script.then(0, move |rig| _ = rig.kill_agent(&agent(number))), number, random)
            }
            Self::SwitchDown => {
                let (links, switch) = some_switch(random, true);
                let power = |state| move |rig: &mut Rig| rig.fabric.set_links_of(switch.guid, state);
                Script::on(&links)
                    .expecting(ProblemKind::SwitchDown, &[switch], true)
                    .then(0, power(Down))
                    .then(random.u64(40..120), power(Active))
                    .resting(90)
            }
            Self::Silent => {
                let (links, switch) = some_switch(random, false);
                let (links, ends) =
                    if random.u8(..3) == 0 { (links, vec![switch]) } else { (vec![plain], vec![plain[1], plain[0]]) };
                let node = ends[0].guid;
                let silent = |silent| move |rig: &mut Rig| rig.fabric.set_silent(node, silent);
                Script::on(&links)
                    .expecting(ProblemKind::Unresponsive, &ends, true)
                    .then(0, silent(true))
                    .then(200, silent(false))
                    .resting(120)
            }
            Self::MadLoss => {
                let loss = |share| move |rig: &mut Rig| rig.fabric.set_loss(share);
                let script = Script::default().needing([Resource::Loss]).expecting(ProblemKind::MadLoss, &[], true);
                script.then(0, loss(0.1 + random.f64() * 0.15)).then(70, loss(USUAL_LOSS)).resting(120)
            }
            Self::Vl15Drops => {
                let (links, _) = some_switch(random, false);
                let [port, peer] = links[random.usize(..links.len())];
                let script = Script::on(&links).expecting(ProblemKind::MadLoss, &[port, peer], true);
                script
                    .then(0, flow(port, Counter::Vl15Dropped, 50.0 + random.f64() * 500.0))
                    .then(70, flow(port, Counter::Vl15Dropped, 0.0))
                    .resting(120)
            }
            Self::HotLink => {
                // A full link out of a congested switch is part of that congestion.
                let script =
                    on_link.needing([Resource::Stalls(near.guid)]).expecting(ProblemKind::HotLink, &[near, far], true);
                script.then(0, load(near, 0.92 + random.f64() * 0.07)).then(110, load(near, USUAL_LOAD)).resting(60)
            }
            Self::Congestion => {
                let (root, of_leaf) = (edge(number), ((number - 1) / u16::from(TREE.hosts_per_leaf) + 1) as u8);
                let (through, sender) = (random.u8(1..TREE.spines), of_leaf % (TREE.leaves - FRAGILE_LEAVES) + 1);
                let tree = [root[0], trunk(of_leaf, through)[1], trunk(sender, through)[0]];
                let shares = tree.map(|_| 0.15 + random.f64() * 0.6);
                let stall = move |on: f64| {
                    move |rig: &mut Rig| {
                        tree.into_iter().zip(shares).for_each(|(port, share)| {
                            rig.fabric.set_flow(port, Counter::XmitWait, on * share * ALWAYS_STALLED)
                        })
                    }
                };
                Script::on(&[root, trunk(of_leaf, through), trunk(sender, through)])
                    .needing(tree.map(|port| Resource::Stalls(port.guid)))
                    .expecting(ProblemKind::Congestion, &root, true)
                    .then(0, stall(1.0))
                    .then(80, stall(0.0))
                    .resting(60)
            }
            Self::Threshold => {
                let counter = if random.bool() { Counter::XmitConstraintErrors } else { Counter::RcvConstraintErrors };
                let script = on_link.expecting(ProblemKind::Threshold, &[near, far], true);
                script
                    .then(0, flow(near, counter, 5.0 + random.f64() * 50.0))
                    .then(60, flow(near, counter, 0.0))
                    .repaired(near)
            }
            Self::Saturated => {
                // The counter fills as the link retrains, on a PMA with no 64-bit twin that refuses to clear it.
                let fill = move |rig: &mut Rig| {
                    rig.fabric.set_pma(plain[1].guid, PmaModel::RefusesClears);
                    rig.fabric.reset(plain[1], CounterSet::NONE, CounterSet::ERRORS);
                    rig.fabric.flap(plain[1], 1);
                    rig.fabric.count(plain[1], Counter::SymbolErrors, 70_000);
                };
                let empty = move |rig: &mut Rig| {
                    rig.fabric.reset(plain[1], Counter::SymbolErrors.into(), Counter::SymbolErrors.into());
                    rig.fabric.set_pma(plain[1].guid, PmaModel::Modern);
                };
                Script::on(&[plain])
                    .expecting(ProblemKind::Saturated, &[plain[1], plain[0]], true)
                    .then(0, fill)
                    .then(80, empty)
                    .resting(60)
                    .reseated(plain[1])
            }
            Self::DuplicateGuid => {
                let twin = edge(some_host(random, Some(false)));
                let (first, second) = if twin[1] == plain[1] { (edge(number), plain) } else { (twin, plain) };
                let (first, second) = (first.min(second), first.max(second));
                let claim = |guid| move |rig: &mut Rig| rig.fabric.set_reported_guid(second[1].guid, guid);
                let script =
                    Script::on(&[first, second]).expecting(ProblemKind::DuplicateGuid, &[first[0], second[0]], true);
                script.then(0, claim(first[1].guid)).then(330, claim(second[1].guid)).resting(360)
            }
            Self::DuplicateLid => {
                let (first, second) = (edge(number), plain);
                let script =
                    Script::on(&[first, second]).expecting(ProblemKind::DuplicateLid, &[first[1], second[1]], false);
                with_lid(script, second[1], move |rig| rig.fabric.port(first[1]).unwrap().lid)
            }
            Self::ZeroLid => {
                let script = Script::on(&[plain]).needing([configuring]).expecting(
                    ProblemKind::ZeroLid,
                    &[plain[1], plain[0]],
                    true,
                );
                with_lid(script, plain[1], |_| Lid(0))
            }
            Self::StuckInInit => on_link
                .needing([configuring])
                .expecting(ProblemKind::StuckInInit, &[near, far], false)
                .then(0, state(near, Down))
                .then(0, state(near, Init))
                .then(100, state(near, Active))
                .resting(60)
                .reseated(near),
            Self::NoMaster => Script::default()
                .needing((0..4).map(Resource::Configuring).chain([Resource::SubnetManager]))
                .expecting(ProblemKind::NoMasterSm, &[], true)
                .then(0, |rig| rig.fabric.set_masters(&[]))
                .then(60, |rig| rig.fabric.set_masters(&[host(2)]))
                .resting(60),
            Self::TwoMasters => Script::on(&[plain])
                .needing([Resource::SubnetManager])
                .expecting(ProblemKind::MultipleMasterSms, &[host(2), plain[1]], true)
                .then(0, move |rig| rig.fabric.set_masters(&[host(2), plain[1]]))
                .then(330, |rig| rig.fabric.set_masters(&[host(2)]))
                .resting(60),
            Self::Reboot => boot(on_host.then(0, move |rig| rig.stop_agent(&agent(number))), number, random),
            Self::AgentRestart => {
                let boot_id = std::rc::Rc::new(std::cell::Cell::new(0));
                let kept = boot_id.clone();
                on_host
                    .then(0, move |rig| kept.set(rig.kill_agent(&agent(number)).boot.0))
                    .then(random.u64(1..90), move |rig| {
                        rig.start_agent(&agent(number), host(number), boot_id.get(), Access::Umad)
                    })
                    .resting(20)
            }
            Self::OutsideClear => {
                let wide = if random.bool() { CounterSet::ALL } else { CounterSet::NONE };
                on_link.then(0, move |rig| rig.fabric.reset(near, CounterSet::ALL, wide)).resting(25)
            }
            Self::BenignCounters => {
                let noise = [
                    (Counter::RcvSwitchRelayErrors, 900.0),
                    (Counter::Vl15Dropped, 0.05),
                    (Counter::XmitWait, ALWAYS_STALLED * 0.03),
                ];
                let (counter, most) = random.choice(noise).unwrap();
                on_link
                    .then(0, flow(near, counter, most * random.f64()))
                    .then(100, flow(near, counter, 0.0))
                    .resting(25)
            }
            Self::Burst => {
                on_link.then(0, load(near, 0.99)).then(random.u64(5..30), load(near, USUAL_LOAD)).resting(40)
            }
            Self::ManagerRestart => Script::default()
                .needing([Resource::SubnetManager])
                .then(0, |rig| rig.fabric.set_masters(&[]))
                .then(random.u64(1..8), |rig| rig.fabric.set_masters(&[host(2)]))
                .resting(40),
        }
    }
}

/// The port comes back from a retrain with another LID, and later gets its own again.
fn with_lid(script: Script, port: PortId, wrong: impl FnOnce(&Rig) -> Lid + 'static) -> Script {
    let own = std::rc::Rc::new(std::cell::Cell::new(Lid(0)));
    let kept = own.clone();
    let change = move |rig: &mut Rig| {
        kept.set(rig.fabric.port(port).unwrap().lid);
        rig.fabric.set_lid(port, wrong(rig));
        rig.fabric.flap(port, 1);
    };
    script.then(0, change).then(100, move |rig| rig.fabric.set_lid(port, own.get())).resting(70).reseated(port)
}
