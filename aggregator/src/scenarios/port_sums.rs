//! A sweep that trusts the switches' sums must count all that one which reads everything counts.

use ibscope_common::PortId;
use ibscope_common::counter::{Counter, CounterSet};
use ibscope_core::model::EventKind;
use ibscope_sim::{Fabric, FatTree, PmaModel, Time};

use super::rig::{HEAD, Rig, host, leaf, policy_of, seconds, spine};
use crate::app::settings::Settings;

const WIDE_TREE: FatTree = FatTree { spines: 1, leaves: 1, hosts_per_leaf: 30 };
/// Of its leaf. The spine has one.
const LEAF_PORTS: u64 = 31;

/// It sweeps only the switches, once a second.
fn rig_with(tree: FatTree, model: PmaModel, port_sums: bool, clear: &str) -> Rig {
    let fabric = Fabric::new(tree.topology(), host(2), Time::Virtual, 1);
    (1..=tree.leaves).for_each(|number| fabric.set_pma(FatTree::leaf(number), model));
    // On a real fabric, the subnet manager's packets have crossed every link.
    for (port, _) in fabric.topology().ports().filter(|(_, port)| port.peer.is_some()) {
        CounterSet::TRAFFIC.iter().for_each(|counter| fabric.count(port, counter, 10));
    }
    let policy = policy_of(&format!("interval = '1s'\nsweep = ['switch']\nphysical_layer = false\nclear = '{clear}'"));
    let mut rig = Rig::through(
        Box::new(fabric.attach(host(HEAD))),
        &Settings { port_sums, ..Settings::default() },
        fabric,
        policy,
    );
    sweep(&mut rig, 2);
    rig
}

fn sweep(rig: &mut Rig, count: u64) {
    let last = rig.monitor.counters().sweeps().count + count;
    while rig.monitor.counters().sweeps().count < last {
        rig.run(seconds(1) / 4);
    }
    // For the reads and clears that follow from it.
    rig.run(seconds(1) / 4);
}

/// Of the leaf in the next sweep: without the spine's two, and the two SMPs.
fn mads_of_a_sweep(rig: &mut Rig) -> u64 {
    sweep(rig, 1);
    rig.monitor.counters().sweeps().last.as_ref().unwrap().mads - 4
}

#[test]
fn a_quiet_port_takes_one_mad_where_the_switch_allows_it() {
    use PmaModel::*;
    // Beside them come the sum, and the two ports whose turn it is.
    let (one_each, two_each) = (LEAF_PORTS + 3, 2 * LEAF_PORTS);
    for (model, port_sums, mads) in [
        (Modern, true, one_each),
        (DeadWideErrors, true, one_each),
        (Modern, false, two_each),
        (WideTraffic, true, two_each),
    ] {
        let mut rig = rig_with(WIDE_TREE, model, port_sums, "auto");
        (1..=20).for_each(|port| rig.fabric.set_load(leaf(1, port), 0.5));
        sweep(&mut rig, 3);
        assert_eq!(mads_of_a_sweep(&mut rig), mads, "{model:?}");
        let traffic = rig.monitor.traffic(leaf(1, 5), host(5), rig.now()).unwrap();
        assert!((traffic / 12.5e9 - 1.0).abs() < 0.001 && rig.is_exact(leaf(1, 5), Counter::XmitData), "{traffic}");
    }
}

#[test]
fn waits_cost_a_mad_only_where_their_64_bit_form_is_dead() {
    for (model, mads) in [(PmaModel::Modern, LEAF_PORTS + 3), (PmaModel::DeadWideErrors, 2 * LEAF_PORTS + 1)] {
        let mut rig = rig_with(WIDE_TREE, model, true, "never");
        (1..=LEAF_PORTS as u8).for_each(|port| rig.fabric.set_flow(leaf(1, port), Counter::XmitWait, 1e6));
        sweep(&mut rig, 3);
        assert_eq!(mads_of_a_sweep(&mut rig), mads, "{model:?}");
        let behind =
            rig.fabric.truth(leaf(1, 9), Counter::XmitWait) - rig.total(leaf(1, 9), Counter::XmitWait).unwrap();
        assert!(behind < 1_000_000 && rig.is_exact(leaf(1, 9), Counter::XmitWait), "{model:?}: {behind}");
    }
}

#[test]
fn old_errors_of_a_port_without_a_link_are_found_and_then_cost_little() {
    let mut rig = rig_with(WIDE_TREE, PmaModel::DeadWideErrors, true, "auto");
    rig.fabric.count(leaf(1, 35), Counter::LinkDowned, 3);
    sweep(&mut rig, 3);
    assert_eq!(mads_of_a_sweep(&mut rig) + mads_of_a_sweep(&mut rig), 2 * (LEAF_PORTS + 3) + 1);
}

#[test]
fn one_error_shows_within_two_sweeps_though_a_clear_makes_up_for_it() {
    for (holder, delay) in [7, 35].into_iter().flat_map(|holder| [3, 4].map(|delay| (leaf(1, holder), delay))) {
        let mut rig = rig_with(WIDE_TREE, PmaModel::DeadWideErrors, true, "never");
        rig.fabric.count(holder, Counter::SymbolErrors, 1);
        sweep(&mut rig, delay);
        rig.fabric.reset(holder, CounterSet::ALL, CounterSet::NONE);
        rig.fabric.count(leaf(1, 25), Counter::SymbolErrors, 1);
        sweep(&mut rig, 2);
        assert_eq!(rig.total(leaf(1, 25), Counter::SymbolErrors), Some(1), "{holder} {delay}");
    }
}

#[test]
fn one_error_shows_at_once_beside_a_stuck_counter_a_full_sum_or_a_sum_that_fails() {
    use PmaModel::{DeadWideErrors, Modern};
    use ibscope_sim::SumModel::{AlwaysZero, Mute, Right};
    for (model, sum, held) in [
        (DeadWideErrors, Right, [70_000, 0]),
        (DeadWideErrors, Right, [40_000, 40_000]),
        (DeadWideErrors, AlwaysZero, [0, 0]),
        (Modern, Mute, [0, 0]),
    ] {
        let mut rig = rig_with(WIDE_TREE, model, true, "never");
        rig.fabric.set_sum(FatTree::leaf(1), sum);
        rig.fabric.count(leaf(1, 1), Counter::SymbolErrors, held[0]);
        rig.fabric.count(leaf(1, 35), Counter::SymbolErrors, held[1]);
        sweep(&mut rig, 6);
        rig.fabric.count(leaf(1, 25), Counter::SymbolErrors, 1);
        sweep(&mut rig, 1);
        assert_eq!(rig.total(leaf(1, 25), Counter::SymbolErrors), Some(1), "{model:?} {held:?}");
    }
}

#[test]
fn a_switch_that_is_too_slow_for_one_sweep_still_has_every_port_read() {
    let mut rig = rig_with(WIDE_TREE, PmaModel::DeadWideErrors, true, "never");
    (1..=20).for_each(|port| rig.fabric.set_flow(leaf(1, port), Counter::Vl15Dropped, 1.0));
    sweep(&mut rig, 3);
    rig.fabric.set_slow(FatTree::leaf(1), seconds(1) * 19 / 100);
    (21..=30).for_each(|port| rig.fabric.count(leaf(1, port), Counter::RcvConstraintErrors, 1));
    sweep(&mut rig, 3);
    assert!((21..=30).all(|port| rig.total(leaf(1, port), Counter::RcvConstraintErrors) == Some(1)));
}

#[test]
fn a_trickle_after_a_load_is_exact_and_a_reset_between_two_turns_is_not() {
    let fabric = Fabric::new(WIDE_TREE.topology(), host(2), Time::Virtual, 1);
    // The first reading's two MADs then see different counts.
    fabric.set_load(leaf(1, 25), 0.001);
    fabric.set_load(host(25), 0.001);
    let mut rig = Rig::on(fabric, policy_of("interval = '1s'\nphysical_layer = false"));
    sweep(&mut rig, 2);
    rig.fabric.set_load(leaf(1, 25), 0.0);
    sweep(&mut rig, 17);
    for _ in 0..3 {
        rig.fabric.count(leaf(1, 25), Counter::XmitData, 1);
        sweep(&mut rig, 1);
        assert!(rig.is_exact(leaf(1, 25), Counter::XmitData));
    }
    let known = rig.fabric.narrow(leaf(1, 25), Counter::XmitData);
    rig.fabric.count(leaf(1, 25), Counter::XmitData, 10 * known);
    sweep(&mut rig, 1);
    rig.fabric.reset(leaf(1, 25), CounterSet::ALL, CounterSet::ALL);
    rig.fabric.count(leaf(1, 25), Counter::XmitData, 2 * known);
    sweep(&mut rig, 2);
    assert!(!rig.is_exact(leaf(1, 25), Counter::XmitData));
}

fn change_counters(fabric: &Fabric, ports: &[PortId], random: &mut fastrand::Rng) {
    for _ in 0..random.usize(..4) {
        let port = ports[random.usize(..ports.len())];
        // Few kinds and small counts, so that changes often cancel each other in the sum.
        let counter = [Counter::SymbolErrors, Counter::Vl15Dropped, Counter::XmitWait][random.usize(..3)];
        match random.u8(..40) {
            0 => fabric.count(port, counter, 70_000),
            1..3 => fabric.count(port, counter, 30_000),
            3..6 => fabric.reset(port, CounterSet::ALL, CounterSet::ALL),
            6..14 => fabric.reset(port, CounterSet::ALL - CounterSet::TRAFFIC, CounterSet::NONE),
            14..20 => fabric.count(port, Counter::XmitData, 1 << random.u8(..33)),
            _ => fabric.count(port, counter, 1),
        }
    }
}

#[test]
fn the_totals_equal_those_of_a_sweep_that_reads_everything() {
    const TREE: FatTree = FatTree { spines: 1, leaves: 1, hosts_per_leaf: 7 };
    let linked: Vec<PortId> = (1..=8).map(|port| leaf(1, port)).chain([spine(1, 1)]).collect();
    let changed = [&linked[..], &[leaf(1, 0), leaf(1, 20)]].concat();
    let (seeds, mut mads) = (std::env::var("IBSCOPE_SUM_SEEDS").map_or(60, |seeds| seeds.parse().unwrap()), [0; 2]);
    for seed in 0..seeds {
        let model = [PmaModel::Modern, PmaModel::DeadWideErrors, PmaModel::RefusesClears][seed as usize % 3];
        let clear = ["auto", "never"][seed as usize % 2];
        let mut rigs =
            [true, false].map(|port_sums| (rig_with(TREE, model, port_sums, clear), fastrand::Rng::with_seed(seed)));
        for round in 0..20 {
            for ((rig, random), mads) in rigs.iter_mut().zip(&mut mads) {
                change_counters(&rig.fabric, &changed, random);
                sweep(rig, 2);
                *mads += rig.fabric.take_statistics().pma_queries;
            }
            for &port in &linked {
                let [ours, whole] = rigs.each_ref().map(|(rig, _)| {
                    let totals = rig.monitor.ledger().port_totals(port).unwrap();
                    (
                        totals.totals(),
                        totals.lower_bounds() & CounterSet::ERRORS,
                        totals.saturated() & CounterSet::ERRORS,
                    )
                });
                assert_eq!(ours, whole, "seed {seed}, round {round}, {port}");
            }
        }
        let [ours, whole] = rigs.map(|(rig, _)| rig.happened(EventKind::CountersCleared));
        assert_eq!(ours, whole, "seed {seed}");
    }
    assert!(mads[0] < mads[1], "the sums were never trusted: {mads:?}");
}
