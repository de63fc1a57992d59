//! What is down, and whose fault that is.

use ibscope_common::counter::CounterSet;
use ibscope_common::topology::PortState::{Active, Disabled, Down, Init};
use ibscope_common::wire::Access;
use ibscope_core::model::ProblemKind::*;
use ibscope_core::model::{EventKind, Severity};
use ibscope_core::monitor::Reply;
use ibscope_sim::FatTree;

use super::rig::{Rig, TREE, host, leaf, policy, seconds, spine};

/// With traps and without, and with an agent on host 5.
fn both_ways() -> [Rig; 2] {
    [Rig::listening(), Rig::started()].map(|mut rig| {
        rig.start_agent("node005", host(5), 1, Access::Umad);
        rig.run(seconds(12));
        rig
    })
}

/// The link comes and goes through the firmware and the driver, and the counters start again.
fn boot(rig: &mut Rig) {
    for (state, time) in [(Down, 40), (Init, 70), (Down, 20), (Active, 5)] {
        rig.fabric.set_link(host(5), state);
        rig.fabric.reset(host(5), CounterSet::ALL, CounterSet::ALL);
        rig.run(seconds(time));
    }
}

#[test]
fn a_link_whose_host_still_answers_is_the_cables_fault() {
    for mut rig in both_ways() {
        rig.fabric.set_link(host(5), Down);
        rig.run(seconds(2));
        assert_eq!(rig.problems(), [(LinkDown, vec![leaf(2, 1), host(5)])]);
        assert_eq!(rig.worst().evidence, ["node005 is up: its agent has answered since"]);
    }
}

#[test]
fn reboots_are_events_and_no_problem() {
    for mut rig in both_ways() {
        for boot_id in 2..6 {
            rig.stop_agent("node005");
            boot(&mut rig);
            rig.start_agent("node005", host(5), boot_id, Access::Umad);
            rig.run(seconds(120));
        }
        assert_eq!((rig.opened(), rig.happened(EventKind::HostRebooted).len()), (vec![], 4));
    }
}

#[test]
fn a_host_that_does_not_come_back_is_down_after_the_grace() {
    for mut rig in both_ways() {
        rig.stop_agent("node005");
        rig.fabric.set_link(host(5), Down);
        rig.run(seconds(890));
        assert_eq!(rig.opened(), []);
        rig.run(seconds(20));
        assert_eq!(
            (rig.problems(), rig.worst().severity),
            (vec![(HostDown, vec![host(5), leaf(2, 1)])], Severity::Warning)
        );
    }
}

#[test]
fn a_crash_is_one_problem_through_its_boot_and_is_no_flapping() {
    for mut rig in both_ways() {
        for boot_id in 2..5 {
            rig.kill_agent("node005");
            boot(&mut rig);
            rig.start_agent("node005", host(5), boot_id, Access::Umad);
            rig.run(seconds(120));
        }
        assert_eq!((rig.opened(), rig.problems()), (vec![HostDown; 3], vec![]));
    }
}

#[test]
fn a_cable_that_carries_its_agents_traffic_is_still_found_flapping() {
    for mut rig in both_ways() {
        rig.agents.get_mut("node005").unwrap().in_band = true;
        for state in [Down, Active].repeat(3) {
            rig.fabric.set_link(host(5), state);
            rig.run(seconds(45));
        }
        assert_eq!(rig.problems(), [(Flapping, vec![leaf(2, 1), host(5)])]);
        assert!(rig.worst().summary.contains("3 times"), "{}", rig.worst().summary);
    }
}

#[test]
fn without_an_agent_a_reset_of_its_counters_shows_that_a_host_rebooted() {
    let mut rig = Rig::listening();
    rig.fabric.set_load(host(5), 0.1);
    for _ in 0..3 {
        rig.run(seconds(400));
        boot(&mut rig);
    }
    rig.run(seconds(100));
    assert!(!rig.opened().contains(&Flapping) && rig.problems().is_empty(), "{:?}", rig.opened());
}

#[test]
fn a_host_with_many_adapters_is_one_problem() {
    let mut topology = TREE.topology();
    for number in [5, 9, 10] {
        topology.nodes.get_mut(&host(number).guid).unwrap().description = format!("gpu1 HCA-{number}").into();
    }
    let mut rig = Rig::new(topology, policy());
    rig.run(seconds(1));
    [5, 9, 10].into_iter().for_each(|number| rig.fabric.set_link(host(number), Down));
    rig.run(seconds(20));
    assert_eq!(
        (rig.opened(), rig.worst().summary.as_str()),
        (vec![HostDown], "The host gpu1 is down: its 3 links are down")
    );
}

#[test]
fn a_dead_switch_is_one_problem_and_its_reboots_are_no_flapping() {
    for (switch, cut_off) in [(leaf(2, 0), 4), (spine(1, 0), 0)] {
        for mut rig in both_ways() {
            for _ in 0..3 {
                rig.fabric.set_links_of(switch.guid, Down);
                rig.run(seconds(60));
                assert_eq!(rig.problems(), [(SwitchDown, vec![switch])]);
                assert_eq!(rig.worst().affected.iter().filter(|end| end.name.starts_with("node")).count(), cut_off);
                rig.fabric.set_links_of(switch.guid, Active);
                rig.run(seconds(120));
            }
            assert_eq!((rig.opened(), rig.problems()), (vec![SwitchDown; 3], vec![]));
        }
    }
}

#[test]
fn two_uplinks_that_fail_one_after_the_other_are_two_links_and_not_a_switch() {
    for mut rig in both_ways() {
        for uplink in [leaf(2, 5), leaf(2, 6)] {
            rig.fabric.set_link(uplink, Down);
            rig.run(seconds(40));
        }
        assert_eq!(
            rig.problems(),
            [(LinkDown, vec![leaf(2, 6), spine(2, 2)]), (LinkDown, vec![leaf(2, 5), spine(1, 2)])]
        );
        assert_eq!(rig.worst().affected.len(), 4);
    }
}

#[test]
fn our_own_link_hides_but_does_not_resolve_the_other_problems() {
    let mut rig = Rig::listening();
    rig.fabric.set_link(leaf(3, 1), Disabled);
    rig.run(seconds(5));
    assert!(rig.worst().summary.ends_with("leaf03/1 is disabled"));
    rig.fabric.set_link(host(1), Down);
    rig.run(seconds(300));
    assert_eq!(
        rig.problems(),
        [
            (FabricUnreachable, vec![host(1)]),
            (LinkDown, vec![leaf(1, 1), host(1)]),
            (LinkDown, vec![leaf(3, 1), host(9)])
        ]
    );
}

#[test]
fn flaps_between_two_sweeps_are_counted_once_for_both_ends_and_replace_the_link_down() {
    let mut rig = Rig::started();
    rig.fabric.flap(leaf(2, 5), 2);
    rig.run(seconds(20));
    assert_eq!((rig.problems(), rig.happened(EventKind::LinkBounced).len()), (vec![], 1));
    for state in [Down, Active, Down] {
        rig.fabric.set_link(leaf(2, 5), state);
        rig.run(seconds(20));
    }
    assert_eq!(rig.problems(), [(Flapping, vec![leaf(2, 5), spine(1, 2)])]);
    assert!(
        rig.worst().summary.contains("3 times") && rig.worst().evidence[0].ends_with("is down now"),
        "{:?}",
        rig.worst()
    );
    assert_eq!(rig.happened(EventKind::LinkBounced).len(), 1);
    rig.run(seconds(1_900));
    assert_eq!(rig.problems(), [(LinkDown, vec![leaf(2, 5), spine(1, 2)])]);
}

#[test]
fn what_is_forgotten_has_no_problem_and_is_welcome_back() {
    let [mut rig, _] = both_ways();
    rig.stop_agent("node005");
    rig.fabric.set_links_of(FatTree::leaf(2), Down);
    rig.run(seconds(30));
    rig.forget("leaf02");
    rig.run(seconds(1));
    let Ok(Reply::Forgotten(forgotten)) = rig.reply() else { panic!("{:?}", rig.reply()) };
    assert_eq!(
        (forgotten.retired_links.len(), forgotten.closed_problems, &forgotten.removed_agents[..]),
        (6, 1, &["node005".to_owned()][..])
    );
    let mut rig = rig.restarted();
    rig.run(seconds(1_000));
    assert_eq!(
        (rig.opened(), rig.problems(), rig.monitor.counters().sweeps().ports_missed),
        (vec![SwitchDown], vec![], 0)
    );
    assert!(rig.monitor.ledger().port_totals(host(5)).is_some());

    rig.fabric.set_links_of(FatTree::leaf(2), Active);
    rig.run(seconds(2));
    assert!(rig.monitor.subnet().links().values().all(|link| link.up && !link.retired));
}
