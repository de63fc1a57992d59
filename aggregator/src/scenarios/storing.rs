//! What is stored, and what no longer is.

use ibscope_common::PortId;
use ibscope_common::topology::PortState;
use ibscope_common::wire::Access;

use super::rig::{Rig, host, leaf, seconds};

#[test]
fn a_record_that_is_deleted_while_the_first_commit_of_a_head_is_in_doubt_stays_deleted() {
    for failures_after_the_deletion in 0..3 {
        let mut rig = Rig::started();
        rig.start_agent("node5", host(5), 1, Access::Umad);
        rig.run(seconds(1));
        rig.stop_agent("node5");
        let apply_and_fail_to_sync = |rig: &mut Rig| {
            let commit = rig.monitor.begin_commit(true, rig.now());
            rig.records.clear();
            rig.apply(commit.records.clone());
            rig.monitor.commit_failed(commit, "Input/output error".to_owned());
        };
        apply_and_fail_to_sync(&mut rig);

        rig.forget("node5");
        assert_eq!(rig.monitor.agents().all().len(), 0);
        for _ in 0..failures_after_the_deletion {
            let commit = rig.monitor.begin_commit(true, rig.now());
            rig.monitor.commit_failed(commit, "No space left on device".to_owned());
        }
        let commit = rig.monitor.begin_commit(true, rig.now());
        rig.apply(commit.records);
        rig.monitor.committed(rig.now());
        assert_eq!(rig.restarted().monitor.agents().all().len(), 0);
    }
}

#[test]
fn a_node_goes_once_all_its_links_have_been_retired_for_as_long_as_anything_is_kept() {
    const DAY: u64 = 86_400;
    let mut rig = Rig::listening_with("keep_samples = '1d'\nkeep_rollups = '3d'\nkeep_events = '2d'");
    rig.start_agent("node5", host(5), 1, Access::Umad);
    rig.run(seconds(15));
    rig.stop_agent("node5");
    for port in [host(5), host(6), leaf(3, 5)] {
        rig.fabric.set_link(port, PortState::Down);
    }
    rig.run(seconds(15));
    rig.forget("node5,leaf03/5");
    let is_known = |rig: &Rig, port: PortId| {
        let has_link = rig.monitor.subnet().links().keys().any(|link| link.contains(&port));
        [rig.monitor.subnet().node(port.guid).is_some(), has_link, rig.monitor.ledger().port_totals(port).is_some()]
    };

    rig.fabric.pass(seconds((3 + 31) * DAY - 600));
    rig.run(seconds(70));
    assert_eq!(is_known(&rig, host(5)), [true; 3], "the store may still have its last month");
    rig.fabric.pass(seconds(7_200));
    rig.run(seconds(70));
    let mut rig = rig.restarted();
    assert_eq!(is_known(&rig, host(5)), [false; 3]);
    assert_eq!(is_known(&rig, host(6)), [true; 3], "a link that is only down is still expected");
    assert_eq!(is_known(&rig, leaf(3, 5)), [true; 3], "a switch that has other links stays");

    rig.fabric.set_link(host(5), PortState::Active);
    rig.run(seconds(30));
    assert_eq!(is_known(&rig, host(5)), [true; 3]);
}
