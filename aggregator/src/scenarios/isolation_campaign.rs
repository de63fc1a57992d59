//! Random bad links on random trees, with lost MADs and kills, judged by the simulator's own state.
//!
//! IBSCOPE_ISOLATION_RUNS sets how many runs there are, and IBSCOPE_CAMPAIGN_SEED the first seed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::counter::Counter;
use ibscope_common::topology::PortState;
use ibscope_core::model::IsolationStage;
use ibscope_sim::{Fabric, FatTree, Time};

use super::isolation::ACT;
use super::rig::{Death, Rig, host, leaf, policy_of, seconds, spine};

const RUNS: u64 = 1_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Errors,
    Flaps,
    Pulled,
    Congested,
    /// A host's link has errors, and the uplink counts the damaged packets.
    PassedOn,
}

/// A leaf and a spine, by their numbers.
type Uplink = (u8, u8);

struct Run {
    tree: FatTree,
    /// With the second at which each starts.
    faults: BTreeMap<Uplink, (Fault, u64)>,
    disabled: BTreeSet<Uplink>,
}

impl Run {
    fn ends(&self, (low, high): Uplink) -> [PortId; 2] {
        [leaf(low, self.tree.hosts_per_leaf + high), spine(high, low)]
    }

    fn in_state(&self, fabric: &Fabric, is_so: fn(PortState) -> bool) -> BTreeSet<Uplink> {
        let all = (1..=self.tree.leaves).flat_map(|low| (1..=self.tree.spines).map(move |high| (low, high)));
        all.filter(|&link| self.ends(link).iter().any(|&end| is_so(fabric.port(end).unwrap().state))).collect()
    }

    /// How many pairs of leaves have a spine in common.
    fn routed_pairs(&self, up: &BTreeSet<Uplink>) -> usize {
        let pairs = (1..=self.tree.leaves).flat_map(|one| (1..one).map(move |other| (one, other)));
        pairs
            .filter(|&(one, other)| {
                (1..=self.tree.spines).any(|high| up.contains(&(one, high)) && up.contains(&(other, high)))
            })
            .count()
    }

    fn inject(&self, fabric: &Fabric, second: u64, random: &mut fastrand::Rng) {
        for (&link, &(fault, start)) in self.faults.iter().filter(|(_, (_, start))| *start <= second) {
            let [low, high] = self.ends(link);
            match fault {
                Fault::Flaps if random.u8(..4) == 0 && !self.disabled.contains(&link) => fabric.flap(low, 1),
                _ if start != second => {}
                Fault::Errors => fabric.set_flow(
                    [low, high][random.usize(..2)],
                    [Counter::SymbolErrors, Counter::RcvErrors][random.usize(..2)],
                    40.0,
                ),
                Fault::Pulled => fabric.set_link(low, PortState::Down),
                Fault::Congested => [(Counter::XmitWait, 2e8), (Counter::XmitDiscards, 30.0)]
                    .into_iter()
                    .for_each(|(counter, rate)| fabric.set_flow(low, counter, rate)),
                Fault::PassedOn => [(leaf(link.0, 2), Counter::RcvErrors), (high, Counter::RcvRemotePhysicalErrors)]
                    .into_iter()
                    .for_each(|(port, counter)| fabric.set_flow(port, counter, 40.0)),
                Fault::Flaps => {}
            }
        }
    }

    /// Returns what is wrong.
    fn judge(&mut self, fabric: &Fabric) -> Option<&'static str> {
        let (disabled, up) = (
            self.in_state(fabric, |state| state == PortState::Disabled),
            self.in_state(fabric, |state| state == PortState::Active),
        );
        let new: BTreeSet<Uplink> = &disabled - &self.disabled;
        self.disabled = disabled;
        if new.iter().any(|link| !matches!(self.faults.get(link), Some((Fault::Errors | Fault::Flaps, _)))) {
            return Some("a healthy link was disabled");
        }
        (self.routed_pairs(&up) < self.routed_pairs(&(&up | &new))).then_some("hosts were cut off from each other")
    }
}

/// Counts what happened, and returns what was wrong.
fn play(seed: u64, tally: &mut BTreeMap<&'static str, u64>) -> Option<&'static str> {
    let mut random = fastrand::Rng::with_seed(seed);
    let tree = FatTree { spines: random.u8(2..=4), leaves: random.u8(2..=4), hosts_per_leaf: 3 };
    let kinds =
        [Fault::Errors, Fault::Errors, Fault::Flaps, Fault::Flaps, Fault::Pulled, Fault::Congested, Fault::PassedOn];
    let faults = (0..random.usize(1..=6)).map(|_| {
        (
            (random.u8(1..=tree.leaves), random.u8(1..=tree.spines)),
            (kinds[random.usize(..kinds.len())], random.u64(..60)),
        )
    });
    let mut run = Run { tree, faults: faults.collect(), disabled: BTreeSet::new() };
    let policy =
        policy_of(&format!("physical_layer = false\n{ACT}keep_uplinks_percent = {}", [1, 50][random.usize(..2)]));
    let mut rig = Rig::on(Fabric::new(tree.topology(), host(2), Time::Virtual, seed), policy.clone());
    rig.traps = random.bool();
    rig.run(seconds(2));
    rig.fabric.set_loss([0.0, 0.01, 0.05, 0.2][random.usize(..4)]);
    let mut count = |what, is_so: bool| *tally.entry(what).or_default() += u64::from(is_so);
    for second in 0..150 {
        if second % 30 == 0 {
            rig.death = random.bool().then(|| Death { commits: random.u32(..4), sends: random.bool() });
        }
        run.inject(&rig.fabric, second, &mut random);
        rig.run(seconds(1));
        if let Some(wrong) = run.judge(&rig.fabric) {
            return Some(wrong);
        }
        if rig.is_dead || !rig.store_works {
            rig = rig.killed_and_started_with(policy.clone());
            let sent: Vec<bool> = rig
                .monitor
                .port_control()
                .unconfirmed()
                .map(|port| rig.fabric.port(port).unwrap().state == PortState::Disabled)
                .collect();
            count("kills", true);
            count("kills after the intent and before the Set", sent.contains(&false));
            count("kills after the Set and before its result", sent.contains(&true));
        }
    }
    rig.death = None;
    rig.fabric.set_loss(0.0);
    for _ in 0..70 {
        rig.run(Duration::from_secs(1));
        if let Some(wrong) = run.judge(&rig.fabric) {
            return Some(wrong);
        }
    }
    let rig = rig.restarted();
    let isolated = rig
        .monitor
        .isolation()
        .records()
        .values()
        .filter(|record| matches!(record.stage, IsolationStage::Isolated | IsolationStage::Isolating));
    let recorded: BTreeSet<PortId> = isolated.map(|record| record.port).collect();
    let really = super::isolation::disabled(&rig);
    really.iter().for_each(|_| count("links isolated at the end", true));
    rig.monitor
        .isolation()
        .records()
        .values()
        .for_each(|record| count("links refused at the end", record.stage == IsolationStage::Refused));
    rig.events.iter().for_each(|event| {
        count("links enabled as a last path", event.kind == ibscope_core::model::EventKind::ProbationStarted)
    });
    let up = run.in_state(&rig.fabric, |state| state == PortState::Active);
    if really.iter().any(|port| !recorded.contains(port)) {
        return Some("a port was left disabled with no record");
    }
    (run.routed_pairs(&up) < run.routed_pairs(&(&up | &run.disabled)))
        .then_some("hosts were left cut off after a cable was pulled")
}

#[test]
fn no_host_is_cut_off_no_healthy_link_is_disabled_and_no_port_is_left_disabled_without_a_record() {
    let number = |name, usual| std::env::var(name).map_or(usual, |typed| typed.parse().unwrap());
    let (first, runs, mut tally) =
        (number("IBSCOPE_CAMPAIGN_SEED", 1), number("IBSCOPE_ISOLATION_RUNS", RUNS), BTreeMap::new());
    let wrong: Vec<_> = (first..first + runs).filter_map(|seed| Some((seed, play(seed, &mut tally)?))).collect();
    println!("{runs} runs: {tally:#?}");
    assert_eq!(wrong, []);
    assert!(
        runs < RUNS || (tally.len() == 6 && tally.values().all(|&count| count >= 10)),
        "some case was hardly tried"
    );
}
