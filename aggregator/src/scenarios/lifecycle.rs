//! How a problem opens, lasts and ends.

use ibscope_common::counter::Counter::SymbolErrors;
use ibscope_common::topology::PortState::{Active, Down};
use ibscope_common::wire::Access;
use ibscope_core::model::EventKind;
use ibscope_core::model::ProblemKind::*;

use super::rig::{Rig, host, leaf, seconds};

#[test]
fn a_problem_is_held_for_a_while_and_then_resolved_with_its_times() {
    let mut rig = Rig::listening();
    let went_down = rig.now().time();
    rig.fabric.set_link(leaf(2, 5), Down);
    rig.run(seconds(5));
    rig.fabric.set_link(leaf(2, 5), Active);
    rig.run(seconds(25));
    assert!(rig.worst().recovering);
    rig.run(seconds(10));
    let resolved = rig.events.last().unwrap().problem.clone().unwrap();
    assert_eq!((rig.problems(), resolved.since.duration_since(went_down).as_secs()), (vec![], 0));
    assert_eq!(resolved.resolved.unwrap().duration_since(went_down).as_secs(), 35);
}

#[test]
fn a_repaired_cable_is_resolved_when_it_has_been_quiet_and_is_armed_again() {
    let mut rig = Rig::started();
    let errors = |rig: &mut Rig, count, time| {
        rig.fabric.count(leaf(2, 1), SymbolErrors, count);
        rig.run(seconds(time));
    };
    errors(&mut rig, 500, 1_700);
    assert_eq!(rig.problems().len(), 1);
    errors(&mut rig, 0, 200);
    errors(&mut rig, 1, 60);
    assert_eq!((rig.opened(), rig.problems()), (vec![BitErrors], vec![]));
    errors(&mut rig, 500, 20);
    assert_eq!(rig.opened(), [BitErrors, BitErrors]);
}

#[test]
fn problems_and_their_evidence_survive_a_restart_without_opening_again() {
    let mut rig = Rig::listening();
    rig.start_agent("node009", host(9), 1, Access::Umad);
    rig.run(seconds(5));
    rig.fabric.count(leaf(2, 1), SymbolErrors, 500);
    rig.fabric.set_link(host(9), Down);
    rig.fabric.set_load(host(7), 0.99);
    rig.fabric.set_silent(host(11).guid, true);
    rig.fabric.flap(leaf(2, 5), 2);
    rig.run(seconds(100));
    let identities = |rig: &Rig| {
        rig.monitor.problems().ranked().iter().map(|problem| (problem.id.clone(), problem.since)).collect::<Vec<_>>()
    };
    let before = identities(&rig);
    assert_eq!(rig.opened().len(), 4);

    rig.fabric.pass(seconds(600));
    let mut rig = rig.restarted();
    rig.run(seconds(200));
    assert_eq!((identities(&rig), rig.happened(EventKind::ProblemResolved).len()), (before, 0));
    rig.fabric.flap(leaf(2, 5), 1);
    rig.run(seconds(20));
    assert_eq!(rig.opened()[4..], [Flapping]);
}

#[test]
fn nothing_is_resolved_while_the_fabric_cannot_be_seen() {
    let mut rig = Rig::started();
    rig.fabric.set_load(host(7), 0.99);
    rig.run(seconds(90));
    rig.fabric.set_removed(host(1).guid, true);
    rig.run(seconds(300));
    rig.fabric.set_removed(host(1).guid, false);
    rig.run(seconds(100));
    assert_eq!((rig.opened(), rig.problems().len()), (vec![HotLink, FabricUnreachable], 1));
}

#[test]
fn a_reload_turns_rules_off_and_tunes_them() {
    let mut rig = Rig::listening();
    rig.fabric.set_link(leaf(2, 5), Down);
    rig.fabric.set_load(host(7), 0.6);
    rig.run(seconds(90));
    rig.reload("[rules]\noff = ['link_down']\nhot_percent = 50");
    rig.run(seconds(90));
    assert_eq!((rig.opened(), rig.problems().len()), (vec![LinkDown, HotLink], 1));
}

#[test]
fn a_rival_claim_lasts_until_the_adapter_is_forgotten() {
    let mut rig = Rig::started();
    for name in ["old", "new"] {
        rig.start_agent(name, host(5), 1, Access::Umad);
        rig.run(seconds(5));
    }
    assert_eq!(rig.opened(), [RivalClaim]);
    rig.stop_agent("old");
    rig.forget(&host(5).guid.to_string());
    rig.run(seconds(60));
    assert_eq!((rig.problems(), rig.monitor.names().end(host(5)).name.as_str()), (vec![], "new mlx5_0"));
}
