use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::wire::Access;
use ibscope_core::model::EventKind;
use ibscope_core::monitor::{Action, Order};

use super::rig::{Rig, host, leaf, seconds};

fn reader(rig: &Rig, number: u16) -> Option<Access> {
    rig.monitor.ledger().port_totals(host(number)).unwrap().reader().access()
}

#[test]
fn the_sweep_takes_over_after_three_intervals() {
    let mut rig = Rig::started();
    rig.start_agent("node005", host(5), 1, Access::Umad);
    rig.run(seconds(21));
    rig.kill_agent("node005");
    rig.fabric.count(host(5), Counter::RcvErrors, 7);
    rig.run(seconds(25));
    assert_eq!((reader(&rig, 5), rig.total(host(5), Counter::RcvErrors)), (Some(Access::Umad), Some(0)));
    rig.run(seconds(15));
    assert_eq!((reader(&rig, 5), rig.total(host(5), Counter::RcvErrors)), (None, Some(7)));
}

#[test]
fn a_repeated_batch_changes_nothing_and_is_acknowledged_only_once_stored() {
    let mut rig = Rig::started();
    rig.start_agent("node005", host(5), 1, Access::Umad);
    let early = rig.sample("node005");
    rig.deliver("node005", early.clone());
    rig.fabric.count(host(5), Counter::RcvErrors, 7);
    rig.run(seconds(11));
    (rig.store_works, rig.orders) = (false, Vec::new());
    rig.deliver("node005", early);
    rig.run(seconds(1));
    assert!(rig.orders.is_empty());
    rig.store_works = true;
    rig.run(seconds(1));
    assert!(matches!(rig.orders[..], [Action::Order(_, Order::Acknowledge(..))]));
    assert_eq!((rig.total(host(5), Counter::RcvErrors), rig.monitor.stats().repeated_batches), (Some(7), 1));
    assert!(rig.happened(EventKind::OutsideReset).is_empty());
}

#[test]
fn the_newest_batch_is_known_again_too() {
    let mut rig = Rig::started();
    rig.start_agent("node005", host(5), 1, Access::Umad);
    let newest = rig.sample("node005");
    rig.deliver("node005", newest.clone());
    rig.deliver("node005", newest);
    assert_eq!(rig.monitor.stats().repeated_batches, 1);
}

#[test]
fn after_a_restart_agents_get_time_to_replay() {
    let mut rig = Rig::started();
    rig.start_agent("node005", host(5), 1, Access::Umad);
    rig.run(seconds(5));
    rig.fabric.count(host(5), Counter::RcvErrors, 50);
    let kept = rig.sample("node005");
    rig.fabric.reset(host(5), CounterSet::ALL, CounterSet::ALL);
    let mut rig = rig.restarted();
    rig.run(seconds(25));
    rig.start_agent("node005", host(5), 1, Access::Umad);
    rig.deliver("node005", kept);
    rig.run(seconds(1));
    assert_eq!(rig.total(host(5), Counter::RcvErrors), Some(50));
}

#[test]
fn the_sweep_clears_for_an_agent_that_reads_sysfs_and_a_umad_agent_is_told_to() {
    let mut rig = Rig::started();
    rig.fabric.set_pma(host(5).guid, ibscope_sim::PmaModel::WideTraffic);
    rig.start_agent("node005", host(5), 1, Access::Sysfs);
    rig.run(seconds(5));
    for _ in 0..2 {
        rig.fabric.count(host(5), Counter::SymbolErrors, 50_000);
        rig.run(seconds(30));
    }
    assert_eq!((reader(&rig, 5), rig.total(host(5), Counter::SymbolErrors)), (Some(Access::Sysfs), Some(100_000)));
    assert!(!rig.orders.iter().any(|order| matches!(order, Action::Order(_, Order::Clear(..)))));

    rig.start_agent("node006", host(6), 1, Access::Umad);
    rig.fabric.count(host(6), Counter::SymbolErrors, 50_000);
    rig.fabric.reset(host(6), CounterSet::NONE, CounterSet::ERRORS);
    rig.run(seconds(5));
    assert!(
        rig.orders.iter().any(|order| matches!(order, Action::Order(_, Order::Clear(port, _)) if *port == host(6)))
    );
    assert_eq!(rig.fabric.narrow(host(6), Counter::SymbolErrors), 50_000);
}

#[test]
fn an_agent_reports_only_adapters_that_are_not_anothers() {
    let mut rig = Rig::started();
    rig.start_agent("node005", host(5), 1, Access::Umad);
    rig.run(seconds(1));
    for (name, port) in [("rival", host(5)), ("poser", leaf(2, 1))] {
        rig.start_agent(name, port, 1, Access::Umad);
        let mut forged = rig.sample(name);
        forged.readings[0].snapshot.reading.narrow.set(Counter::RcvErrors, 999);
        rig.deliver(name, forged);
        assert_eq!(rig.total(port, Counter::RcvErrors), Some(0));
    }
    assert_eq!(rig.monitor.stats().refused_readings, 2);
    assert_eq!(rig.monitor.agents().rivals()[&host(5).guid], "rival");
    rig.run(seconds(1));
    assert_eq!(rig.restarted().monitor.agents().owner(host(5).guid).unwrap().0, "node005");
}

#[test]
fn a_new_boot_id_is_a_reboot() {
    let mut rig = Rig::started();
    for boot in [1, 1, 2] {
        rig.start_agent("node005", host(5), boot, Access::Umad);
        rig.run(seconds(5));
    }
    assert_eq!(rig.happened(EventKind::HostRebooted), [[host(5)]]);
}
