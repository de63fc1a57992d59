//! Which part is blamed, and what is said to do, for each fault of a cable.

use ibscope_common::PortId;
use ibscope_common::mad::port_change::PortChange;
use ibscope_common::physical::Medium;
use ibscope_common::registers::Register;
use ibscope_common::topology::PortState;
use ibscope_core::model::{EventKind, ProblemKind, Severity};
use ibscope_sim::{FatTree, SimEnd};

use super::rig::{Rig, host, leaf, seconds, spine};

/// It sends to `receiver`.
fn sender() -> PortId {
    spine(1, 2)
}

fn receiver() -> PortId {
    leaf(2, 5)
}

fn after(medium: Medium, port: PortId, fault: impl FnOnce(&mut SimEnd)) -> Rig {
    let mut rig = Rig::cabled(medium);
    rig.fabric.change_end(port, fault);
    rig.run(seconds(100));
    rig
}

#[track_caller]
fn assert_only(rig: &Rig, kind: ProblemKind, action: &str) {
    assert_eq!((rig.opened(), rig.problems()), (vec![kind], vec![(kind, vec![receiver(), sender()])]));
    assert!(rig.worst().action.contains(action), "{:#?}", rig.worst());
}

#[track_caller]
fn assert_evidence(rig: &Rig, words: &str) {
    assert!(rig.worst().evidence.iter().any(|line| line.contains(words)), "{:#?}", rig.worst());
}

#[test]
fn a_fading_laser_is_named_with_its_lane_and_its_serial_and_resolves_when_it_is_bright_again() {
    let mut rig = after(Medium::Transceiver, sender(), |end| end.fitted().sent_dbm[2] -= 3.0);
    assert_only(&rig, ProblemKind::WeakTransmitter, "Replace the transceiver in spine01/2");
    assert!(rig.worst().summary.ends_with("on lane 3, 3.0 dB less than at first"), "{}", rig.worst().summary);
    let serial = rig.fabric.change_end(sender(), |end| end.fitted().identity.serial).unwrap();
    assert_evidence(&rig, &serial.text().unwrap());
    assert_eq!(rig.worst().severity, Severity::Warning);

    rig.fabric.change_end(sender(), |end| end.fitted().sent_dbm[2] += 3.0);
    rig.run(seconds(400));
    assert_eq!(rig.problems(), []);
}

#[test]
fn light_that_is_lost_on_the_way_is_the_fibres_and_only_a_separable_one_can_be_cleaned() {
    for (medium, action) in [(Medium::Transceiver, "Clean the fibre's"), (Medium::ActiveOptical, "Undo any tight bend")]
    {
        assert_only(&after(medium, receiver(), |end| end.loss_db[0] += 3.5), ProblemKind::FibreLoss, action);
    }
}

#[test]
fn a_bend_that_dims_both_directions_is_one_problem() {
    let mut rig = Rig::cabled(Medium::Transceiver);
    for end in [receiver(), sender()] {
        rig.fabric.change_end(end, |end| end.loss_db = [4.5; 4]);
    }
    rig.run(seconds(70));
    assert_eq!(rig.opened(), [ProblemKind::FibreLoss]);
}

#[test]
fn errors_in_ample_light_are_the_receivers() {
    let rig = after(Medium::Transceiver, receiver(), |end| end.fitted().penalty_db = 6.2);
    assert_only(&rig, ProblemKind::BadReceiver, "Replace the transceiver in leaf02/5");
    assert_evidence(&rig, "the device's own limit");
}

#[test]
fn a_hot_module_is_one_problem_although_it_makes_errors() {
    let rig = after(Medium::Transceiver, receiver(), |end| end.fitted().celsius = 92.0);
    assert_only(&rig, ProblemKind::HotModule, "Check the airflow");
    assert_eq!(rig.worst().severity, Severity::Critical);
    assert_evidence(&rig, "Its own alarm is at 80 °C");
}

#[test]
fn a_supply_outside_the_modules_own_limits_is_its_fault() {
    let rig = after(Medium::Transceiver, receiver(), |end| end.fitted().volts = 2.8);
    assert_only(&rig, ProblemKind::ModuleFault, "Reseat it");
}

#[test]
fn where_the_readings_cannot_tell_that_is_said_with_the_swap_that_would() {
    let rig = after(Medium::PassiveCopper, receiver(), |end| end.penalty_db = 5.5);
    assert_only(&rig, ProblemKind::WeakSignal, "swap the");
    assert_evidence(&rig, "cannot tell which part");

    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.fabric.change_device(FatTree::spine(1), |device| device.unserved = vec![Register::Module]);
    rig.fabric.change_end(sender(), |end| end.fitted().sent_dbm[1] -= 3.0);
    rig.run(seconds(100));
    assert_only(&rig, ProblemKind::WeakSignal, "with a sound one");
    assert_evidence(&rig, "What spine01/2 sends is not known");
}

#[test]
fn a_histogram_near_its_last_bin_warns_with_no_other_limit_and_no_past() {
    let rig = Rig::cabled(Medium::Transceiver);
    rig.fabric.change_device(FatTree::leaf(2), |device| device.raw_ber_warning = [0; 2]);
    rig.fabric.change_end(receiver(), |end| end.fitted().penalty_db = 6.8);
    let mut rig = Rig::on(rig.fabric.clone(), rig.monitor.policy().clone());
    rig.run(seconds(100));
    assert_only(&rig, ProblemKind::BadReceiver, "Replace");
    assert_evidence(&rig, "symbols in one codeword, and FEC can correct 15");
}

#[test]
fn a_raw_ber_that_rises_on_one_link_warns_and_one_that_rises_on_all_its_like_does_not() {
    let rig = after(Medium::Transceiver, receiver(), |end| end.fitted().penalty_db = 3.6);
    assert_only(&rig, ProblemKind::BadReceiver, "Replace");
    assert_evidence(&rig, "and similar links have");

    let mut rig = Rig::cabled(Medium::Transceiver);
    for end in rig.fabric.topology().links().flatten() {
        rig.fabric.change_end(end, |end| end.penalty_db = 3.6);
    }
    rig.run(seconds(200));
    assert_eq!(rig.opened(), []);
}

#[test]
fn bit_errors_get_their_cause_and_no_second_problem() {
    let rig = after(Medium::Transceiver, sender(), |end| end.fitted().sent_dbm = [-7.6; 4]);
    assert_only(&rig, ProblemKind::BitErrors, "Replace the transceiver in spine01/2");
    assert_evidence(&rig, "The transmitter of spine01/2 is weak");
}

#[test]
fn one_wrong_reading_opens_nothing() {
    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.fabric.change_end(receiver(), |end| end.fitted().celsius = 76.0);
    rig.run_with(seconds(200), |rig| {
        if rig.monitor.diagnosis().suspects().get(receiver()).is_some() {
            rig.fabric.change_end(receiver(), |end| end.fitted().celsius = 55.0);
        }
    });
    assert_eq!((rig.fabric.change_end(receiver(), |end| end.fitted().celsius), rig.opened()), (Some(55.0), vec![]));
}

#[test]
fn a_baseline_and_a_problem_outlast_a_restart() {
    let mut rig = Rig::cabled(Medium::Transceiver).restarted();
    rig.fabric.change_end(sender(), |end| end.fitted().sent_dbm[0] -= 3.0);
    rig.run(seconds(70));
    assert_only(&rig, ProblemKind::WeakTransmitter, "Replace");
    let mut rig = rig.restarted();
    rig.run(seconds(400));
    assert_only(&rig, ProblemKind::WeakTransmitter, "Replace");
    assert!(rig.happened(EventKind::ProblemResolved).is_empty() && rig.happened(EventKind::CableReplaced).is_empty());
}

#[test]
fn a_problem_is_not_resolved_while_its_module_cannot_be_read() {
    let mut rig = after(Medium::Transceiver, sender(), |end| end.fitted().sent_dbm[0] -= 3.0);
    rig.fabric.change_device(FatTree::spine(1), |device| device.busy_share = 1.0);
    rig.run(seconds(900));
    assert_only(&rig, ProblemKind::WeakTransmitter, "Replace");
}

#[test]
fn a_modules_fault_is_not_resolved_while_its_register_is_refused() {
    let mut rig = after(Medium::Transceiver, receiver(), |end| end.fitted().volts = 2.8);
    rig.fabric.change_device(FatTree::leaf(2), |device| device.unserved.push(Register::Module));
    rig.run(seconds(900));
    assert_only(&rig, ProblemKind::ModuleFault, "Reseat it");
}

#[test]
fn a_risen_raw_ber_stays_one_problem_through_a_retrain_and_a_restart() {
    let mut rig = after(Medium::Transceiver, receiver(), |end| end.fitted().penalty_db = 3.6);
    rig.fabric.flap(receiver(), 1);
    rig.run(seconds(300));
    let mut rig = rig.restarted();
    rig.run(seconds(300));
    assert_only(&rig, ProblemKind::BadReceiver, "Replace");
}

fn down_reasons(rig: &Rig) -> Vec<&str> {
    rig.events.iter().filter(|event| event.kind == EventKind::DownReason).map(|event| &*event.summary).collect()
}

#[test]
fn a_link_that_is_down_says_whether_it_was_unplugged_closed_or_failed() {
    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.fabric.unplug(receiver());
    rig.run(seconds(10));
    assert_eq!((rig.opened(), rig.worst().severity), (vec![ProblemKind::LinkDown], Severity::Critical));
    assert!(rig.worst().action.contains("The cable is out of leaf02/5"), "{:#?}", rig.worst());
    assert_evidence(&rig, "It went down because of the cable being unplugged, says leaf02/5");
    assert_eq!(down_reasons(&rig).len(), 1);

    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.fabric.take_down_for(receiver(), [2, 20]);
    rig.run(seconds(10));
    assert_evidence(&rig, "because of too many bit errors, says leaf02/5");

    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.change_port(receiver(), PortChange::Disable);
    rig.run(seconds(10));
    assert!(down_reasons(&rig)[0].contains("a command over the fabric"), "{:?}", down_reasons(&rig));
    assert!(rig.monitor.problems().ranked().iter().all(|problem| problem.severity < Severity::Critical));
}

#[test]
fn flapping_has_the_reason_of_its_last_down() {
    let mut rig = Rig::cabled(Medium::Transceiver);
    for _ in 0..4 {
        rig.fabric.take_down_for(leaf(2, 1), [23, 20]);
        rig.run(seconds(2));
        rig.fabric.set_link(host(5), PortState::Active);
        rig.run(seconds(20));
    }
    let problems = rig.monitor.problems().ranked();
    let flapping = problems.iter().find(|problem| problem.kind == ProblemKind::Flapping).unwrap();
    assert!(flapping.action.contains("the plug in leaf02/1 is loose"), "{flapping:#?}");
}

#[test]
fn levels_are_stored_when_they_change_and_not_at_every_reading() {
    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.gauges.clear();
    rig.fabric.change_end(receiver(), |end| end.loss_db = end.loss_db.map(|loss| loss + 1.2));
    rig.run(seconds(300));
    let stored = rig.gauges.iter().filter(|gauge| gauge.reading.tag() == "physical");
    assert_eq!(stored.map(|gauge| gauge.port).collect::<Vec<_>>(), [receiver()]);
}
