//! What is stored, and what no longer is.

use ibscope_common::wire::Access;

use super::rig::{Rig, host, seconds};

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
