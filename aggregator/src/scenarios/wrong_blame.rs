//! Sound nodes and subnet managers that must not be blamed.

use ibscope_common::Lid;
use ibscope_core::model::EventKind;
use ibscope_core::model::ProblemKind::{Flapping, MadLoss, Unresponsive};
use ibscope_sim::PmaModel;

use super::rig::{Rig, host, leaf, seconds};

#[test]
fn nodes_that_the_routes_miss_while_an_uplink_flaps_are_part_of_its_problem() {
    for settings in ["interval = '1s'", ""] {
        let mut rig = Rig::listening_with(settings);
        (6..=12).for_each(|number| rig.fabric.set_unrouted(host(number).guid, true));
        rig.fabric.set_pma(host(3).guid, PmaModel::Absent);
        for _ in 0..40 {
            rig.fabric.flap(leaf(2, 5), 1);
            rig.run(seconds(2));
        }
        rig.run(seconds(120));
        assert_eq!(rig.opened(), [Flapping, Unresponsive], "only the node whose own PMA is dead is blamed");
        assert_eq!(rig.problems()[1].1[0], host(3));
        assert_eq!(
            rig.worst().affected.iter().map(|end| end.id()).collect::<Vec<_>>(),
            (6..=12).map(host).collect::<Vec<_>>()
        );
        (6..=12).for_each(|number| rig.fabric.set_unrouted(host(number).guid, false));
        rig.run(seconds(120));
        assert_eq!((rig.opened().len(), rig.worst().affected.len()), (2, 0));
    }
}

#[test]
fn with_no_known_cause_they_are_one_problem_of_the_routes() {
    let mut rig = Rig::listening();
    [7, 9].into_iter().for_each(|number| rig.fabric.set_unrouted(host(number).guid, true));
    rig.run(seconds(100));
    assert_eq!((rig.opened(), rig.worst().summary.as_str()), (vec![MadLoss], "The routes do not lead to 2 devices"));
}

#[test]
fn a_busy_manager_has_not_changed_and_one_that_has_is_named_by_its_guid() {
    let mut rig = Rig::listening_with("interval = '1s'");
    rig.fabric.set_silent(host(2).guid, true);
    rig.run(seconds(3));
    rig.fabric.set_silent(host(2).guid, false);
    rig.run(seconds(30));
    assert_eq!((rig.happened(EventKind::SmChanged).len(), rig.opened()), (0, vec![]));
    let lids: [Lid; 2] = [2, 9].map(|number| rig.fabric.port(host(number)).unwrap().lid);
    rig.fabric.set_lid(host(2), lids[1]);
    rig.fabric.set_lid(host(9), lids[0]);
    rig.fabric.restart_manager();
    rig.run(seconds(30));
    assert_eq!((rig.happened(EventKind::SmChanged), rig.opened()), (vec![vec![host(2)]], vec![]));
}

#[test]
fn a_link_that_flapped_long_before_is_not_their_cause() {
    let mut rig = Rig::listening();
    rig.fabric.flap(leaf(2, 5), 10);
    rig.run(seconds(600));
    rig.fabric.set_unrouted(host(9).guid, true);
    rig.run(seconds(100));
    assert_eq!(rig.opened(), [Flapping, MadLoss]);
}
