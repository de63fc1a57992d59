//! What counters, rates and answers show, on links that are up.

use ibscope_common::counter::Counter::*;
use ibscope_common::mad::Traps;
use ibscope_common::mad::notice::{Details, Trap};
use ibscope_common::sysfs::Pcie;
use ibscope_common::topology::PortState;
use ibscope_common::wire::Access;
use ibscope_common::{Lid, Rate, Speed, Width};
use ibscope_core::model::ProblemKind::*;
use ibscope_core::model::{ReadError, Report, Severity};
use ibscope_core::monitor::Input;
use ibscope_sim::{FatTree, PmaModel};

use super::rig::{Rig, TREE, host, leaf, policy, policy_of, seconds, spine};

/// Ticks a second of a 4x HDR port of a Quantum switch that never sends.
const ALWAYS_STALLED: f64 = 25e9 / 8.0;

#[test]
fn the_same_errors_are_a_problem_on_a_fast_link_and_not_on_a_slower_kind() {
    let mut topology = TREE.topology();
    topology.connect([leaf(2, 2), host(6)], Some(Rate::new(Width::X4, Speed::Edr)));
    let mut rig = Rig::new(topology, policy());
    rig.run(seconds(5));
    [leaf(2, 1), leaf(2, 2)].into_iter().for_each(|port| rig.fabric.count(port, SymbolErrors, 40));
    rig.run(seconds(6));
    assert_eq!(rig.problems(), [(BitErrors, vec![leaf(2, 1), host(5)])]);
    // 40 errors in the 10 to 11 s since the reading before them, at 200 Gb/s.
    let summary = &rig.worst().summary;
    assert!(
        summary.starts_with("Bit errors from node005 HCA-1/1 to leaf02/1, at a rate of")
            && summary.ends_with("e-11 against a limit of 1e-14"),
        "{summary}"
    );
    assert_eq!(rig.worst().evidence[1], "At 4x HDR the limit allows 15 in 2 h 5 min");
}

#[test]
fn a_rising_rate_is_a_warning_before_it_is_over_the_limit_and_a_steady_low_one_is_nothing() {
    let mut rig = Rig::listening_with("interval = '1m'\n[rules]\nbit_error_rate_from_hdr = 1e-12");
    let hourly = |rig: &mut Rig, count: f64, time| {
        rig.fabric.set_flow(host(6), SymbolErrors, count / 3_600.0);
        rig.run(seconds(time));
    };
    rig.traps = false;
    hourly(&mut rig, 60.0, 8_000);
    assert_eq!(rig.opened(), []);
    hourly(&mut rig, 400.0, 1_200);
    assert!(rig.worst().severity == Severity::Warning && rig.worst().summary.contains("rising"), "{:?}", rig.worst());
    hourly(&mut rig, 40_000.0, 240);
    assert_eq!((rig.opened(), rig.worst().severity), (vec![BitErrors], Severity::Critical));
}

#[test]
fn errors_around_a_retrain_are_ignored() {
    let mut rig = Rig::listening();
    rig.fabric.flap(leaf(2, 5), 1);
    [leaf(2, 5), spine(1, 2)].into_iter().for_each(|end| rig.fabric.count(end, SymbolErrors, 5_000));
    rig.fabric.count(spine(1, 2), XmitDiscards, 5_000);
    rig.run(seconds(120));
    assert_eq!(rig.opened(), []);
}

#[test]
fn fec_blocks_are_evidence_and_uncorrectable_ones_are_errors() {
    let mut rig = Rig::started();
    rig.fabric.count_fec_blocks(leaf(2, 5), 9_000, 30);
    rig.fabric.count_fec_blocks(leaf(3, 5), 900_000, 0);
    rig.run(seconds(620));
    assert_eq!(rig.problems(), [(BitErrors, vec![leaf(2, 5), spine(1, 2)])]);
    assert!(
        rig.worst().evidence[0].contains("30 uncorrectable FEC blocks, 9000 corrected FEC blocks"),
        "{:?}",
        rig.worst()
    );
}

#[test]
fn remote_physical_errors_are_traced_upstream_and_blamed_only_when_there_is_no_source() {
    let mut rig = Rig::started();
    rig.fabric.set_flow(leaf(2, 1), RcvErrors, 50.0);
    [spine(1, 2), leaf(3, 5), host(9)]
        .into_iter()
        .for_each(|port| rig.fabric.set_flow(port, RcvRemotePhysicalErrors, 20.0));
    rig.run(seconds(90));
    assert_eq!(rig.problems(), [(BitErrors, vec![leaf(2, 1), host(5)])]);
    assert_eq!(rig.worst().affected.iter().map(|end| end.id()).collect::<Vec<_>>(), [leaf(3, 5), host(9), spine(1, 2)]);

    rig.fabric.set_flow(leaf(1, 3), RcvRemotePhysicalErrors, 20.0);
    rig.run(seconds(60));
    assert_eq!(rig.problems()[1], (Threshold, vec![leaf(1, 3), host(3)]));
}

#[test]
fn a_narrow_link_is_degraded_until_it_is_mended() {
    let mut rig = Rig::listening();
    rig.fabric.set_rate(leaf(2, 5), Rate::new(Width::X1, Speed::Hdr));
    rig.run(seconds(20));
    assert_eq!(rig.problems(), [(Degraded, vec![leaf(2, 5), spine(1, 2)])]);
    assert_eq!(rig.worst().summary, "The link between leaf02/5 and spine01/2 runs at 1x HDR, 25% of 4x HDR");
    rig.fabric.set_rate(leaf(2, 5), FatTree::RATE);
    rig.run(seconds(40));
    assert_eq!(rig.problems(), []);
}

#[test]
fn a_link_that_is_slower_than_it_was_is_degraded_until_that_is_accepted() {
    let mut rig = Rig::listening();
    rig.fabric.set_rate(leaf(2, 1), Rate::new(Width::X4, Speed::Ndr));
    rig.run(seconds(20));
    rig.fabric.set_rate(leaf(2, 1), FatTree::RATE);
    rig.run(seconds(20));
    assert_eq!(rig.worst().evidence, ["It has run at 4x NDR before"]);
    rig.forget("leaf02/1");
    rig.run(seconds(60));
    assert_eq!(rig.problems(), []);
}

#[test]
fn a_downgraded_pcie_link_is_a_warning_only_if_it_limits_the_port() {
    let mut rig = Rig::started();
    for (number, gigatransfers_per_second, lanes) in [(5, 32.0, 4), (6, 16.0, 16), (7, 32.0, 16), (8, 2.5, 0)] {
        rig.start_agent(&format!("n{number}"), host(number), 1, Access::Umad);
        rig.agents.get_mut(&format!("n{number}")).unwrap().pcie =
            Some(Pcie { gigatransfers_per_second, lanes, max_gigatransfers_per_second: 32.0, max_lanes: 16 });
    }
    rig.run(seconds(3));
    let found: Vec<_> =
        rig.monitor.problems().ranked().iter().map(|problem| (problem.ends[0].id(), problem.severity)).collect();
    assert_eq!(found, [(host(5), Severity::Warning), (host(6), Severity::Info)]);
}

#[test]
fn a_link_is_hot_in_one_direction_and_only_if_it_stays_so() {
    let mut rig = Rig::started();
    rig.fabric.set_load(host(5), 0.95);
    rig.fabric.set_load(host(6), 0.88);
    rig.fabric.set_load(host(7), 0.99);
    rig.run(seconds(30));
    rig.fabric.set_load(host(7), 0.2);
    rig.run(seconds(50));
    rig.fabric.set_load(host(5), 0.85);
    rig.run(seconds(120));
    assert_eq!((rig.opened(), rig.problems()), (vec![HotLink], vec![(HotLink, vec![host(5), leaf(2, 1)])]));
}

#[test]
fn congestion_names_its_root_and_lists_its_victims() {
    for model in [PmaModel::Modern, PmaModel::WideTraffic] {
        let mut rig = Rig::new(TREE.topology(), policy());
        rig.fabric.set_pma(FatTree::leaf(3), model);
        for (port, share) in
            [(leaf(3, 1), 0.4), (spine(1, 3), 0.6), (spine(2, 3), 0.3), (leaf(2, 5), 0.5), (leaf(1, 2), 0.02)]
        {
            rig.fabric.set_flow(port, XmitWait, share * ALWAYS_STALLED);
        }
        rig.run(seconds(80));
        assert_eq!(rig.problems(), [(Congestion, vec![leaf(3, 1), host(9)])], "{model:?}");
        assert_eq!(rig.worst().affected.len(), 3);
        assert!(model != PmaModel::Modern || rig.worst().summary.ends_with("leaf03/1 is stalled 40% of the time"));
    }
}

#[test]
fn an_incast_is_one_problem_that_names_the_full_link_on_any_model_of_switch() {
    let mut topology = TREE.topology();
    topology.nodes.values_mut().for_each(|node| node.device_id = 1);
    let mut rig = Rig::new(topology, policy());
    rig.fabric.set_load(leaf(3, 1), 0.99);
    // The simulated PMA says that a tick is two symbol times, so eight bytes on four lanes.
    [(spine(1, 3), 0.5), (spine(2, 3), 0.2)]
        .into_iter()
        .for_each(|(port, share)| rig.fabric.set_flow(port, XmitWait, share * ALWAYS_STALLED));
    rig.run(seconds(120));
    assert_eq!(
        (rig.opened(), rig.worst().summary.as_str()),
        (vec![Congestion], "Congestion at leaf03: spine01/3 is stalled 50% of the time")
    );
    assert_eq!(rig.worst().evidence[0], "The link from leaf03/1 to node009 HCA-1/1 is 99% full");
}

#[test]
fn silence_waits_for_new_routes_only_after_a_link_between_switches_is_lost() {
    for (pulled, is_told_at_once) in [(host(9), true), (spine(1, 2), false)] {
        let mut rig = Rig::listening_with("interval = '1s'");
        rig.fabric.set_link(pulled, PortState::Down);
        rig.run(seconds(1));
        rig.fabric.set_silent(host(7).guid, true);
        rig.run(seconds(25));
        assert_eq!(rig.opened().contains(&Unresponsive), is_told_at_once);
        rig.run(seconds(20));
        assert!(rig.opened().contains(&Unresponsive));
    }
}

#[test]
fn sweeps_in_which_another_guid_answered_are_no_evidence_of_silence() {
    let mut rig = Rig::started();
    rig.fabric.set_reported_guid(host(10).guid, host(5).guid);
    rig.run_with(seconds(120), |rig| rig.handle(trap_from_nowhere()));
    let has_moved = |rig: &Rig| rig.monitor.counters().read_errors()[&host(10)].error == ReadError::Moved;
    assert!(has_moved(&rig));
    let mut has_missed_a_sweep = false;
    rig.run_with(seconds(60), |rig| {
        has_missed_a_sweep |= !has_moved(rig);
        rig.fabric.set_silent(host(10).guid, !has_missed_a_sweep);
        rig.handle(trap_from_nowhere());
    });
    assert!(has_missed_a_sweep);
    assert_eq!(rig.opened(), [DuplicateGuid]);
}

#[test]
fn a_silent_node_is_told_from_lost_mads_and_from_vl15_drops() {
    let mut rig = Rig::started();
    rig.fabric.set_silent(FatTree::spine(2), true);
    rig.run(seconds(400));
    assert_eq!(rig.problems(), [(Unresponsive, vec![spine(2, 0)])]);

    let mut rig = Rig::started();
    rig.fabric.set_loss(0.25);
    rig.run(seconds(900));
    assert_eq!((rig.opened(), rig.problems()), (vec![MadLoss], vec![(MadLoss, vec![])]));
    rig.fabric.set_silent(host(7).guid, true);
    rig.run(seconds(400));
    assert_eq!(rig.problems()[1], (Unresponsive, vec![host(7), leaf(2, 3)]));

    let mut rig = Rig::started();
    rig.fabric.set_vl15_loss(FatTree::leaf(3), 1.0);
    rig.run(seconds(600));
    assert_eq!((rig.opened(), rig.worst().ends[0].guid), (vec![MadLoss], FatTree::leaf(3)));
}

#[test]
fn what_the_subnet_manager_has_not_seen_to_is_its_absence_if_it_is_absent() {
    let mut rig = Rig::listening();
    rig.fabric.set_lid(host(5), Lid(0));
    for port in [host(5), host(6)] {
        rig.fabric.set_link(port, PortState::Down);
        rig.fabric.set_link(port, PortState::Init);
    }
    rig.run(seconds(70));
    assert_eq!(rig.problems(), [(ZeroLid, vec![host(5), leaf(2, 1)]), (StuckInInit, vec![leaf(2, 2), host(6)])]);
    rig.fabric.set_masters(&[]);
    rig.run(seconds(70));
    assert_eq!((rig.problems(), rig.worst().affected.len()), (vec![(NoMasterSm, vec![])], 4));
    rig.fabric.set_masters(&[host(2), host(9)]);
    rig.run(seconds(70));
    assert_eq!(rig.problems()[0], (MultipleMasterSms, vec![host(2), host(9)]));
}

#[test]
fn benign_counters_are_quiet_unless_they_are_given_a_threshold() {
    for (settings, expected) in
        [("", vec![]), ("[thresholds]\nPortRcvSwitchRelayErrors = '100 in 1m'", vec![Threshold])]
    {
        let mut rig = Rig::new(TREE.topology(), policy_of(settings));
        for (counter, per_second) in
            [(RcvSwitchRelayErrors, 2.0), (Vl15Dropped, 0.1), (XmitWait, 1e6), (Qp1Dropped, 5.0)]
        {
            rig.fabric.set_flow(leaf(2, 1), counter, per_second);
        }
        rig.fabric.set_flow(leaf(2, 2), RcvSwitchRelayErrors, 1.6);
        rig.run(seconds(600));
        assert_eq!(rig.opened(), expected);
    }
}

#[test]
fn a_full_counter_is_a_problem_only_if_it_stays_full() {
    for (settings, expected) in [("", vec![]), ("clear = 'never'", vec![Saturated])] {
        let mut rig = Rig::new(TREE.topology(), policy_of(settings));
        rig.fabric.set_pma(FatTree::leaf(2), PmaModel::Old);
        rig.fabric.count(leaf(2, 1), XmitDiscards, 70_000);
        rig.fabric.count(leaf(2, 2), RcvSwitchRelayErrors, 70_000);
        rig.run(seconds(90));
        assert_eq!(rig.opened(), expected);
    }
}

#[test]
fn a_count_from_a_counter_that_filled_up_is_told_as_a_lower_bound() {
    let told = |model, meddle: &dyn Fn(&Rig)| {
        let mut rig = Rig::new(TREE.topology(), policy());
        [leaf(2, 5), spine(1, 2)].into_iter().for_each(|end| rig.fabric.set_pma(end.guid, model));
        rig.run(seconds(5));
        meddle(&rig);
        rig.run(seconds(60));
        let rig = rig.restarted();
        format!("{} {}", rig.worst().summary, rig.worst().evidence.join(" "))
    };
    let flaps = |times| move |rig: &Rig| rig.fabric.flap(leaf(2, 5), times);
    let errors = |counter, count| move |rig: &Rig| rig.fabric.count(leaf(2, 5), counter, count);
    for (found, expected) in [
        (told(PmaModel::Old, &flaps(1_000)), "gone down at least 255 times"),
        (told(PmaModel::Old, &flaps(200)), "gone down 200 times"),
        (told(PmaModel::Modern, &flaps(1_000)), "gone down 1000 times"),
        (told(PmaModel::Old, &errors(SymbolErrors, 70_000)), "at a rate of at least "),
        (told(PmaModel::Old, &errors(SymbolErrors, 70_000)), "counted at least 65535 symbol_errors"),
        (told(PmaModel::Old, &errors(SymbolErrors, 60_000)), "counted 60000 symbol_errors"),
        (told(PmaModel::Old, &errors(XmitDiscards, 70_000)), "counted at least 65535 xmit_discards"),
    ] {
        assert!(found.contains(expected), "{found}");
    }
}

/// A trap from a LID that no known port has starts a discovery.
fn trap_from_nowhere() -> Input {
    let trap = Trap { number: 128, issuer: Lid(999), details: Details::LinkChanged { switch: Lid(999) } };
    Input::Fabric(Box::new(Report::Trapped(Traps { counted: vec![(trap, 1)], dropped: 0 })))
}
