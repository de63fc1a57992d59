//! Following a part by its serial as it is replaced, swapped and used again.

use ibscope_common::PortId;
use ibscope_common::physical::Medium;
use ibscope_core::model::{EventKind, ProblemKind};
use ibscope_sim::SimModule;

use super::rig::{Rig, leaf, seconds, spine};

/// Returns the module that was there. The link is down for a few seconds.
fn exchange(rig: &mut Rig, port: PortId, module: SimModule) -> SimModule {
    let earlier = rig.fabric.unplug(port).unwrap();
    rig.run(seconds(3));
    rig.fabric.plug(port, module);
    earlier
}

fn swap(rig: &mut Rig, ports: [PortId; 2]) {
    let [one, other] = ports.map(|port| rig.fabric.unplug(port).unwrap());
    rig.run(seconds(3));
    rig.fabric.plug(ports[0], other);
    rig.fabric.plug(ports[1], one);
}

fn summaries(rig: &Rig, kind: EventKind) -> Vec<&str> {
    rig.events.iter().filter(|event| event.kind == kind).map(|event| &*event.summary).collect()
}

fn spare(serial: &str) -> SimModule {
    SimModule::new(Medium::Transceiver, serial)
}

#[test]
fn a_new_part_is_one_event_that_ends_the_problem_and_starts_a_new_baseline() {
    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.fabric.change_end(spine(1, 2), |end| end.fitted().sent_dbm[0] -= 4.0);
    rig.run(seconds(70));
    assert_eq!(rig.problems()[0].0, ProblemKind::WeakTransmitter);

    let dimmer_than_the_old_one_was = SimModule { sent_dbm: [-1.5; 4], ..spare("SPARE1") };
    exchange(&mut rig, spine(1, 2), dimmer_than_the_old_one_was);
    rig.run(seconds(300));
    let [replaced] = summaries(&rig, EventKind::CableReplaced)[..] else { panic!("{:#?}", rig.events) };
    assert!(replaced.starts_with("In spine01/2 the") && replaced.contains("SPARE1"), "{replaced}");
    assert_eq!(rig.problems(), []);
}

#[test]
fn a_new_part_whose_serial_cannot_be_read_at_first_is_not_held_to_the_light_of_the_old_one() {
    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.fabric.unplug(spine(1, 2)).unwrap();
    rig.run(seconds(60));
    rig.fabric.plug(spine(1, 2), SimModule { sent_dbm: [-1.5; 4], ..spare("") });
    let read_at = |rig: &Rig| rig.monitor.physical().port(spine(1, 2)).unwrap().read_at;
    let while_empty = read_at(&rig);
    while read_at(&rig) == while_empty {
        rig.run(seconds(1) / 10);
    }
    rig.fabric.change_end(spine(1, 2), |end| end.fitted().identity = spare("SPARE1").identity);
    rig.run(seconds(300));
    assert_eq!((rig.problems(), summaries(&rig, EventKind::CableReplaced).len()), (vec![], 1));
}

#[test]
fn a_cable_of_one_piece_is_one_event_and_a_reseated_one_is_none() {
    let mut rig = Rig::cabled(Medium::ActiveOptical);
    let same = rig.fabric.unplug(leaf(1, 5)).unwrap();
    rig.run(seconds(3));
    rig.fabric.plug(leaf(1, 5), same);
    let ends = [leaf(2, 5), spine(1, 2)];
    for end in ends {
        rig.fabric.unplug(end);
    }
    rig.run(seconds(3));
    ends.iter().for_each(|&end| rig.fabric.plug(end, SimModule::new(Medium::ActiveOptical, "SPARE2")));
    rig.run(seconds(100));
    assert_eq!(summaries(&rig, EventKind::CableReplaced).len(), 1, "{:?}", summaries(&rig, EventKind::CableReplaced));
}

#[test]
fn a_fault_that_follows_a_part_is_the_parts() {
    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.fabric.change_end(leaf(2, 5), |end| end.fitted().penalty_db = 4.5);
    rig.run(seconds(100));
    swap(&mut rig, [leaf(2, 5), leaf(3, 6)]);
    rig.run(seconds(300));
    assert_eq!(rig.problems(), [(ProblemKind::BadReceiver, vec![leaf(3, 6), spine(2, 3)])]);
    let [traced] = summaries(&rig, EventKind::FaultTraced)[..] else { panic!("{:#?}", rig.events) };
    assert!(traced.contains("has followed") && traced.ends_with("from leaf02/5 to leaf03/6"), "{traced}");
    assert_eq!(rig.worst().action, "Replace the transceiver in leaf03/6");
}

#[test]
fn a_fault_that_stays_is_not_the_parts() {
    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.fabric.change_end(leaf(2, 5), |end| end.penalty_db = 4.5);
    rig.run(seconds(100));
    swap(&mut rig, [leaf(2, 5), leaf(3, 6)]);
    rig.run(seconds(300));
    assert_eq!(rig.problems(), [(ProblemKind::BadReceiver, vec![leaf(2, 5), spine(1, 2)])]);
    let [traced] = summaries(&rig, EventKind::FaultTraced)[..] else { panic!("{:#?}", rig.events) };
    assert!(traced.starts_with("The fault has stayed with leaf02/5"), "{traced}");
    assert!(rig.worst().action.contains("to another port"), "{}", rig.worst().action);
}

#[test]
fn a_sound_part_that_is_moved_is_not_held_to_the_light_of_its_other_port() {
    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.fabric.change_end(leaf(2, 5), |end| end.penalty_db = 4.5);
    rig.run(seconds(100));
    let mut twin = exchange(&mut rig, leaf(2, 5), spare("SPARE1"));
    rig.run(seconds(100));
    twin.sent_dbm[0] -= 3.5;
    exchange(&mut rig, leaf(3, 6), twin);
    rig.run(seconds(300));
    assert_eq!(rig.problems(), [(ProblemKind::BadReceiver, vec![leaf(2, 5), spine(1, 2)])]);
}

#[test]
fn a_part_that_failed_is_known_again_after_a_restart_until_an_operator_vouches_for_it() {
    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.fabric.change_end(spine(1, 2), |end| end.fitted().sent_dbm[0] -= 4.0);
    rig.run(seconds(70));
    let mut failed = exchange(&mut rig, spine(1, 2), spare("SPARE1"));
    rig.run(seconds(100));

    let mut rig = rig.restarted();
    rig.run(seconds(40));
    failed.sent_dbm[0] += 4.0;
    exchange(&mut rig, leaf(3, 6), failed);
    rig.run(seconds(200));
    assert_eq!(rig.problems(), [(ProblemKind::FailedPart, vec![leaf(3, 6), spine(2, 3)])]);
    assert!(rig.worst().evidence[0].starts_with("It had weak_transmitter in spine01/2"), "{:#?}", rig.worst());

    rig.forget("leaf03/6");
    rig.run(seconds(100));
    assert_eq!(rig.problems(), []);
}
