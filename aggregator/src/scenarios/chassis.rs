//! A switch's fans, supplies, heat, reboots and firmware.

use ibscope_common::physical::Medium;
use ibscope_core::model::{EventKind, ProblemKind};
use ibscope_sim::{FatTree, SimDevice};

use super::rig::{Rig, leaf, seconds, spine};

fn change(rig: &mut Rig, change: impl FnOnce(&mut SimDevice), time: u64) {
    rig.fabric.change_device(FatTree::leaf(2), change);
    rig.run(seconds(time));
}

#[test]
fn a_failed_fan_a_dead_supply_and_heat_are_problems_until_they_are_mended() {
    type Change = fn(&mut SimDevice);
    let cases: [(Change, Change, ProblemKind, &str); 4] = [
        (
            |switch| switch.fan_rpm[2] = 0,
            |switch| switch.fan_rpm[2] = 6_000,
            ProblemKind::Fan,
            "Tachometer 3 has stopped",
        ),
        (
            |switch| switch.supplies[1] = Some(false),
            |switch| switch.supplies[1] = Some(true),
            ProblemKind::PowerSupply,
            "Supply 2 gives no power",
        ),
        (
            |switch| switch.supplies[0] = None,
            |switch| switch.supplies[0] = Some(true),
            ProblemKind::PowerSupply,
            "Supply 1 has been taken out",
        ),
        (
            |switch| switch.celsius[0] = 107.0,
            |switch| switch.celsius[0] = 80.0,
            ProblemKind::HotSwitch,
            "at 107 °C, and it warns at 105 °C",
        ),
    ];
    let mut rig = Rig::cabled(Medium::PassiveCopper);
    for (fail, mend, kind, evidence) in cases {
        change(&mut rig, fail, 40);
        assert_eq!(rig.problems(), [(kind, vec![leaf(2, 0)])]);
        assert!(rig.worst().evidence[0].contains(evidence), "{:?}", rig.worst().evidence);
        change(&mut rig, mend, 200);
        assert_eq!(rig.problems(), []);
    }
}

#[test]
fn a_slot_that_was_always_empty_and_a_supply_that_is_meant_to_be_off_are_no_problem() {
    let cabled = Rig::cabled(Medium::PassiveCopper);
    cabled.fabric.change_device(FatTree::leaf(1), |switch| switch.supplies[1] = None);
    let mut rig = Rig::on(cabled.fabric.clone(), cabled.monitor.policy().clone());
    change(&mut rig, |switch| switch.supplies[1] = Some(false), 70);
    assert_eq!(rig.problems(), [(ProblemKind::PowerSupply, vec![leaf(2, 0)])]);
    rig.forget("leaf02");
    let mut rig = rig.restarted();
    rig.run(seconds(100));
    assert_eq!(rig.problems(), []);
}

#[test]
fn a_reboot_and_new_firmware_are_events_also_if_they_happened_while_the_aggregator_was_stopped() {
    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.fabric.reboot(FatTree::spine(2));
    rig.run(seconds(100));
    assert_eq!(rig.happened(EventKind::SwitchRebooted), [[spine(2, 0)]]);

    let mut rig = rig.restarted();
    rig.fabric.change_device(FatTree::leaf(2), |switch| switch.firmware[2] += 1);
    rig.fabric.reboot(FatTree::leaf(2));
    rig.fabric.pass(seconds(20));
    rig.run(seconds(100));
    assert_eq!(rig.happened(EventKind::SwitchRebooted), [[spine(2, 0)], [leaf(2, 0)]]);
    assert_eq!(rig.happened(EventKind::FirmwareChanged), [[leaf(2, 0)]]);
    assert_eq!(rig.monitor.physical().set_aside(), 0, "counters that start again are no nonsense");
}
