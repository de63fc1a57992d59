//! The aggregator's own port fails.

use ibscope_common::topology::PortState::{Active, Down};
use ibscope_core::model::EventKind;
use ibscope_core::model::ProblemKind::{FabricUnreachable, LinkDown};
use ibscope_core::monitor::Action;
use ibscope_fabric::poll::Discovery;
use ibscope_sim::{Fabric, FatTree, Time};

use super::rig::{Rig, TREE, host, leaf, policy, policy_of, seconds};
use crate::app::settings::Settings;

const FAILURES: [fn(&Rig, bool); 2] =
    [|rig, fails| rig.fabric.set_silent(host(1).guid, fails), |rig, fails| rig.fabric.set_removed(host(1).guid, fails)];

#[test]
fn it_is_one_problem_within_its_time_that_blames_no_other_node_and_ends_by_itself() {
    for (interval, limit) in [(1, 10), (3, 10), (4, 12), (10, 30), (60, 180)] {
        for (fail, phase) in FAILURES.into_iter().flat_map(|fail| [1, 2, 3].map(|phase| (fail, phase))) {
            let mut rig = Rig::listening_with(&format!("interval = '{interval}s'"));
            rig.run(seconds(interval) * (3 + phase) / 3);
            fail(&rig, true);
            let (began, mut opened) = (rig.fabric.now(), None);
            rig.run_with(seconds(200), |rig| {
                opened = opened.or((!rig.problems().is_empty()).then(|| rig.fabric.now()))
            });
            assert!(opened.unwrap() - began <= seconds(limit), "{:?} at {interval} s", opened.unwrap() - began);
            assert_eq!(rig.problems(), [(FabricUnreachable, vec![host(1)])]);
            assert!(rig.unseen(&["node005"])[0].contains("This answer is from"));
            fail(&rig, false);
            rig.run(seconds(10 + 5 * interval));
            assert_eq!((rig.opened(), rig.problems(), rig.unseen(&[])), (vec![FabricUnreachable], vec![], vec![]));
            assert_eq!(rig.monitor.observed().gaps().count(), 1);
        }
    }
}

#[test]
fn a_large_sweep_does_not_have_to_time_out_first() {
    let mut rig =
        Rig::new(FatTree { spines: 4, leaves: 60, hosts_per_leaf: 30 }.topology(), policy_of("interval = '3s'"));
    rig.fabric.set_latency(seconds(1) / 200);
    rig.run(seconds(20));
    let (mut began, mut opened) = (None, None);
    rig.run_with(seconds(20), |rig| {
        if began.is_none() && rig.poller().progress.ports_read.load(std::sync::atomic::Ordering::Relaxed) < 2_000 {
            rig.fabric.set_silent(host(1).guid, true);
            began = Some(rig.fabric.now());
        }
        opened = opened.or((!rig.problems().is_empty()).then(|| rig.fabric.now()));
    });
    assert!(opened.unwrap() - began.unwrap() <= seconds(10));
    assert_eq!(rig.opened(), [FabricUnreachable]);
}

#[test]
fn a_start_with_no_link_tells_even_a_notifier_of_other_nodes_at_once_and_takes_no_batches() {
    let rig = Rig::listening_with("[[notify]]\ncommand = ['true']\nselect = ['node009']");
    rig.fabric.set_link(host(1), Down);
    let mut rig = rig.restarted();
    assert_eq!(rig.unseen(&[]).len(), 1);
    rig.run(seconds(2));
    assert!(rig.orders.iter().any(|order| matches!(order, Action::Notify(_))));
    rig.run(seconds(100));
    assert_eq!((rig.opened(), rig.monitor.takes_batches()), (vec![FabricUnreachable], false));
    rig.fabric.set_link(host(1), Active);
    rig.run(seconds(60));
    assert_eq!((rig.opened(), rig.problems(), rig.monitor.takes_batches()), (vec![FabricUnreachable], vec![], true));
}

#[test]
fn a_reset_of_the_driver_opens_nothing_and_a_pulled_cable_is_named_too() {
    let mut rig = Rig::listening();
    for _ in 0..10 {
        rig.fabric.set_removed(host(1).guid, true);
        rig.run(seconds(3));
        rig.fabric.set_removed(host(1).guid, false);
        rig.run(seconds(28));
    }
    assert_eq!(rig.opened(), []);
    rig.fabric.set_link(host(1), Down);
    rig.run(seconds(30));
    assert_eq!(rig.problems(), [(FabricUnreachable, vec![host(1)]), (LinkDown, vec![leaf(1, 1), host(1)])]);
}

#[test]
fn it_is_found_too_where_no_smp_may_ask_the_port() {
    for fail in FAILURES {
        let (fabric, settings) = (
            Fabric::new(TREE.topology(), host(2), Time::Virtual, 1),
            Settings { discovery: Discovery::Sa, ..Settings::default() },
        );
        let mut rig = Rig::through(Box::new(fabric.attach(host(1))), &settings, fabric, policy());
        rig.run(seconds(15));
        fail(&rig, true);
        rig.run(seconds(30));
        assert_eq!(rig.problems(), [(FabricUnreachable, vec![host(1)])]);
        rig.run(seconds(200));
        fail(&rig, false);
        rig.run(seconds(90));
        assert_eq!((rig.opened(), rig.problems()), (vec![FabricUnreachable], vec![]));
    }
}

#[test]
fn no_other_problem_ends_while_our_cable_is_out() {
    let mut rig = Rig::listening();
    rig.fabric.set_masters(&[]);
    rig.run(seconds(60));
    rig.fabric.set_link(host(1), Down);
    rig.run(seconds(300));
    assert_eq!(rig.happened(EventKind::ProblemResolved).len(), 0);
    assert_eq!(rig.problems().len(), 3);
}

#[test]
fn a_pause_in_the_middle_of_a_sweep_is_a_gap() {
    let mut rig = Rig::listening();
    rig.fabric.set_latency(seconds(1) / 10);
    let mut has_paused = false;
    rig.run_with(seconds(12), |rig| {
        if !has_paused && rig.poller().progress.ports_read.load(std::sync::atomic::Ordering::Relaxed) == 0 {
            rig.fabric.pass(seconds(3_600));
            has_paused = true;
        }
    });
    assert_eq!(
        rig.monitor.observed().gaps().map(|gap| gap.until.duration_since(gap.since).as_hours()).collect::<Vec<_>>(),
        [1]
    );
}
