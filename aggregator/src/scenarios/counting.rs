use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::topology::PortState;
use ibscope_core::model::{EventKind, ProblemKind};
use ibscope_core::monitor::Policy;
use ibscope_sim::{FatTree, PmaModel};

use super::rig::{Rig, TREE, host, leaf, policy, seconds};

fn with_pma(model: PmaModel, clears: bool) -> Rig {
    let mut rig = Rig::new(TREE.topology(), Policy { clears, ..policy() });
    rig.fabric.set_pma(FatTree::leaf(2), model);
    rig.run(seconds(5));
    rig
}

#[test]
fn error_totals_stay_exact_past_the_narrow_counter_on_every_kind_of_pma() {
    use PmaModel::*;
    for (model, sets) in
        [(Old, 4), (WideTraffic, 4), (DeadWideErrors, 4), (MuteExtended, 4), (Modern, 0), (Redirecting, 0)]
    {
        let mut rig = with_pma(model, true);
        for _ in 0..4 {
            rig.fabric.count(leaf(2, 1), Counter::SymbolErrors, 50_000);
            rig.run(seconds(30));
        }
        assert_eq!(rig.total(leaf(2, 1), Counter::SymbolErrors), Some(200_000), "{model:?}");
        assert!(rig.is_exact(leaf(2, 1), Counter::SymbolErrors), "{model:?}");
        assert_eq!(rig.fabric.take_statistics().sets, sets, "{model:?}");
        assert_eq!(rig.happened(EventKind::CountersCleared).len() as u64, sets, "{model:?}");
    }
}

#[test]
fn narrow_traffic_is_cleared_only_where_there_is_no_wide_form_and_makes_no_event() {
    for (model, sets) in [(PmaModel::Old, 3), (PmaModel::WideTraffic, 0)] {
        let mut rig = with_pma(model, true);
        for _ in 0..3 {
            rig.fabric.count(leaf(2, 1), Counter::XmitData, 3_500_000_000);
            rig.run(seconds(20));
        }
        assert_eq!(rig.total(leaf(2, 1), Counter::XmitData), Some(10_500_000_000), "{model:?}");
        assert_eq!((rig.fabric.take_statistics().sets, rig.monitor.stats().clears), (sets, sets), "{model:?}");
        assert!(rig.happened(EventKind::CountersCleared).is_empty());
    }
}

#[test]
fn with_clearing_off_a_full_counter_is_saturated_and_a_lower_bound() {
    let mut rig = with_pma(PmaModel::Old, false);
    rig.fabric.count(leaf(2, 1), Counter::RcvErrors, 70_000);
    rig.run(seconds(30));
    let port_totals = rig.monitor.ledger().port_totals(leaf(2, 1)).unwrap();
    assert_eq!(port_totals.saturated(), Counter::RcvErrors.into());
    assert!(!rig.is_exact(leaf(2, 1), Counter::RcvErrors));
    assert_eq!((port_totals.totals().get(Counter::XmitWait), rig.fabric.take_statistics().sets), (None, 0));
}

#[test]
fn nothing_is_cleared_before_the_intent_is_stored() {
    let mut rig = with_pma(PmaModel::Old, true);
    rig.store_works = false;
    rig.fabric.count(leaf(2, 1), Counter::SymbolErrors, 50_000);
    rig.run(seconds(20));
    assert_eq!(rig.fabric.take_statistics().sets, 0);
    rig.store_works = true;
    rig.run(seconds(20));
    assert_eq!(rig.fabric.narrow(leaf(2, 1), Counter::SymbolErrors), 0);
}

#[test]
fn swapped_lids_mix_up_no_counters() {
    let mut rig = Rig::started();
    rig.fabric.count(host(5), Counter::RcvErrors, 900);
    rig.run(seconds(10));
    let [five, six] = [5, 6].map(|number| rig.fabric.port(host(number)).unwrap().lid);
    rig.fabric.set_lid(host(5), six);
    rig.fabric.set_lid(host(6), five);
    rig.fabric.restart_manager();
    rig.run(seconds(40));
    rig.fabric.count(host(6), Counter::RcvErrors, 1);
    rig.run(seconds(10));
    assert_eq!([5, 6].map(|number| rig.total(host(number), Counter::RcvErrors)), [Some(900), Some(1)]);
    assert_eq!((rig.happened(EventKind::OutsideReset).len(), rig.happened(EventKind::SmChanged).len()), (0, 1));
}

#[test]
fn ports_with_a_duplicate_guid_or_lid_are_neither_counted_nor_cleared() {
    let mut rig = Rig::new(TREE.topology(), policy());
    rig.fabric.set_lid(host(6), rig.fabric.port(host(5)).unwrap().lid);
    rig.fabric.set_reported_guid(host(10).guid, host(9).guid);
    for number in [5, 6, 9, 10] {
        rig.fabric.set_pma(host(number).guid, PmaModel::Old);
        rig.fabric.count(host(number), Counter::SymbolErrors, 60_000);
    }
    rig.run(seconds(30));
    assert_eq!(
        [5, 6, 9, 10, 11].map(|number| rig.total(host(number), Counter::SymbolErrors)),
        [None, None, None, None, Some(0)]
    );
    assert_eq!(rig.fabric.take_statistics().sets, 0);
}

#[test]
fn a_twin_that_is_plugged_in_later_is_not_counted_as_the_first() {
    let mut rig = Rig::listening();
    rig.fabric.set_link(host(10), PortState::Down);
    rig.fabric.set_reported_guid(host(10).guid, host(5).guid);
    rig.fabric.count(host(10), Counter::SymbolErrors, 900);
    rig.run(seconds(5));
    rig.fabric.set_link(host(10), PortState::Active);
    rig.run(seconds(30));
    assert_eq!(rig.total(host(5), Counter::SymbolErrors), Some(0));
    assert_eq!(rig.problems()[0], (ProblemKind::DuplicateGuid, vec![leaf(2, 1), leaf(3, 2)]));
}

#[test]
fn an_outside_reset_is_an_event_and_totals_survive_a_restart() {
    let mut rig = Rig::started();
    rig.fabric.count(leaf(3, 2), Counter::RcvErrors, 30);
    rig.run(seconds(10));
    rig.fabric.reset(leaf(3, 2), CounterSet::ALL, CounterSet::ALL);
    rig.fabric.count(leaf(3, 2), Counter::RcvErrors, 5);
    let mut rig = rig.restarted();
    rig.run(seconds(15));
    assert_eq!(rig.total(leaf(3, 2), Counter::RcvErrors), Some(35));
    assert!(!rig.is_exact(leaf(3, 2), Counter::RcvErrors));
    assert_eq!(rig.happened(EventKind::OutsideReset), [[leaf(3, 2)]]);
    assert!(rig.happened(EventKind::LinkUp).is_empty());
}

#[test]
fn load_is_in_bytes_and_has_a_direction() {
    let mut rig = Rig::started();
    rig.fabric.set_load(host(5), 0.5);
    rig.run(seconds(25));
    let traffic = |from, to| rig.monitor.traffic(from, to, rig.now()).unwrap();
    assert!((traffic(host(5), leaf(2, 1)) / 12.5e9 - 1.0).abs() < 0.001);
    assert_eq!(traffic(leaf(2, 1), host(5)), 0.0);
}
