//! What automatic isolation does, and what it refuses to.

use ibscope_common::PortId;
use ibscope_common::counter::Counter;
use ibscope_common::mad::port_change::PortChange;
use ibscope_common::physical::Medium;
use ibscope_common::topology::PortState;
use ibscope_core::alerts::Silence;
use ibscope_core::jobs::{NodeOrder, NodeOutcome};
use ibscope_core::model::{EventKind, IsolationStage, ProblemKind};
use ibscope_core::monitor::{Action, Input, IsolationRequest, Reply, Request};
use ibscope_sim::{FatTree, SimModule};

use super::notifying::{accepted, notifier};
use super::rig::{READING_OFTEN, Rig, host, leaf, policy_of, seconds, spine};

pub const ACT: &str = "[isolation]\nmode = 'act'\n";
const WIDE: FatTree = FatTree { spines: 4, leaves: 6, hosts_per_leaf: 4 };

fn wide(settings: &str) -> Rig {
    let mut rig = Rig::new(WIDE.topology(), policy_of(settings));
    rig.run(seconds(1));
    rig
}

pub fn spoil(rig: &Rig, receiver: PortId) {
    rig.fabric.set_flow(receiver, Counter::SymbolErrors, 50.0);
}

pub fn disabled(rig: &Rig) -> Vec<PortId> {
    rig.fabric.topology().ports().filter(|(_, port)| port.state == PortState::Disabled).map(|(id, _)| id).collect()
}

fn stages(rig: &Rig) -> Vec<IsolationStage> {
    rig.monitor.isolation().records().values().map(|record| record.stage).collect()
}

fn told(rig: &Rig, kind: EventKind) -> Vec<&str> {
    rig.events.iter().filter(|event| event.kind == kind).map(|event| event.summary.as_str()).collect()
}

#[track_caller]
fn assert_refused(rig: &Rig, reason: &str) {
    let refusals = told(rig, EventKind::IsolationRefused);
    assert!(refusals.iter().any(|refusal| refusal.contains(reason)), "{refusals:#?}");
}

fn tell(rig: &mut Rig, request: IsolationRequest) {
    rig.request(Request::Isolation { user: "ann".to_owned(), request });
    rig.run(seconds(1));
    if let Ok(Reply::PortsToEnable(ports)) = rig.reply() {
        ports.clone().into_iter().for_each(|port| rig.change_port(port, PortChange::Enable));
    }
    rig.run(seconds(3));
}

fn say_repaired(rig: &mut Rig, selector: &str) {
    tell(rig, IsolationRequest::Repaired(rig.monitor.select(&[selector.to_owned()]).unwrap()));
}

#[test]
fn a_link_with_errors_or_flaps_is_disabled_at_its_nearer_end_within_30_seconds_and_stays_a_problem() {
    for (flaps, delay) in [(false, 0), (false, 9), (true, 0), (true, 5)] {
        let mut rig = Rig::listening_with(ACT);
        rig.run(seconds(delay));
        if flaps {
            rig.fabric.flap(leaf(2, 5), 3)
        } else {
            spoil(&rig, leaf(2, 5))
        }
        rig.run(seconds(30));
        assert_eq!(disabled(&rig), [spine(1, 2)]);

        let mut rig = rig.restarted();
        rig.run(seconds(4_000));
        assert_eq!(
            (disabled(&rig), rig.problems()),
            (vec![spine(1, 2)], vec![(ProblemKind::Isolated, vec![spine(1, 2), leaf(2, 5)])])
        );
        let [act] = told(&rig, EventKind::LinkIsolated)[..] else { panic!() };
        assert!(
            act.starts_with("ibscope isolated the link between")
                && act.contains(if flaps { "3 times" } else { "symbol_errors" }),
            "{act}"
        );
    }
}

#[test]
fn nothing_is_done_by_default_and_advice_is_what_would_be_done() {
    for (mode, advice, refusals) in [("off", 0, 0), ("advise", 1, 1)] {
        let mut rig = Rig::listening_with(&format!("[isolation]\nmode = '{mode}'\n{}", notifier("pager", "")));
        [5, 6].into_iter().for_each(|port| spoil(&rig, leaf(2, port)));
        let sent = accepted(&mut rig, 200).concat();
        let count = |kind| sent.iter().filter(|&&sent| sent == kind).count();
        assert_eq!(
            (disabled(&rig).len(), count(EventKind::IsolationAdvised), count(EventKind::IsolationRefused)),
            (0, advice, refusals)
        );

        rig.reload(ACT);
        rig.run(seconds(60));
        assert_eq!(disabled(&rig).len(), 1, "of two bad uplinks exactly one");
        assert_refused(&rig, "it is the last path between");
        assert!(rig.worst().evidence.last().unwrap().starts_with("Isolation: refused, since it is the last path"));
    }
}

#[test]
fn congestion_and_errors_that_were_passed_on_isolate_nothing() {
    let mut rig = Rig::listening_with(ACT);
    rig.fabric.set_load(leaf(3, 5), 0.99);
    rig.fabric.set_flow(leaf(3, 5), Counter::XmitWait, 2e8);
    rig.fabric.set_flow(leaf(3, 5), Counter::XmitDiscards, 50.0);
    rig.fabric.set_flow(leaf(2, 1), Counter::RcvErrors, 50.0);
    for (port, counter) in [
        (spine(1, 2), Counter::RcvRemotePhysicalErrors),
        (spine(2, 2), Counter::RcvRemotePhysicalErrors),
        (spine(2, 2), Counter::RcvErrors),
    ] {
        rig.fabric.set_flow(port, counter, 25.0);
    }
    rig.run(seconds(200));
    assert_eq!((disabled(&rig), told(&rig, EventKind::IsolationRefused).len()), (vec![], 2));
    assert_refused(&rig, "damaged further upstream");
    assert_refused(&rig, "it is a link of node005, and a host's link is never cut");
}

#[test]
fn the_last_route_that_goes_up_and_down_is_kept_and_so_is_a_share_of_the_uplinks() {
    let mut rig = Rig::listening_with(ACT);
    [leaf(2, 5), leaf(3, 6)].into_iter().for_each(|port| spoil(&rig, port));
    rig.run(seconds(100));
    assert_eq!(disabled(&rig).len(), 1);
    assert_refused(&rig, "the last up-and-down route between");

    let mut rig = wide(&format!("{ACT}keep_uplinks_percent = 75"));
    [5, 6].into_iter().for_each(|port| spoil(&rig, leaf(2, port)));
    rig.run(seconds(100));
    assert_eq!(disabled(&rig).len(), 1);
    assert_refused(&rig, "leaf02 would keep only 2 of its 4 uplinks");
}

#[test]
fn an_uplink_that_was_pulled_with_no_trap_just_before_is_seen() {
    let mut rig = Rig::new(super::rig::TREE.topology(), policy_of(&format!("interval = '60s'\n{ACT}")));
    rig.run(seconds(1));
    spoil(&rig, leaf(2, 5));
    rig.run(seconds(65));
    assert_eq!(stages(&rig), [IsolationStage::Noticed]);
    rig.fabric.set_link(leaf(2, 6), PortState::Down);
    rig.run(seconds(30));
    assert_eq!(disabled(&rig), []);
    assert_refused(&rig, "it is the last path");
}

#[test]
fn an_isolated_link_is_enabled_when_the_last_other_uplink_dies() {
    let mut rig = Rig::listening_with(ACT);
    spoil(&rig, leaf(2, 5));
    rig.run(seconds(40));
    rig.fabric.set_link(leaf(2, 6), PortState::Down);
    rig.run(seconds(15));
    assert!(disabled(&rig).is_empty() && rig.monitor.subnet().is_reachable(host(5)));
    rig.run(seconds(300));
    assert_eq!((disabled(&rig), stages(&rig)), (vec![], vec![IsolationStage::Refused]));
}

#[test]
fn a_silence_on_an_isolated_link_does_not_keep_its_leaf_cut_off() {
    let mut rig = Rig::listening_with(ACT);
    spoil(&rig, leaf(2, 5));
    rig.run(seconds(40));
    let (select, until) = (vec!["leaf02/5".to_owned()], rig.now().wall.checked_add(seconds(900)).unwrap());
    rig.request(Request::AddSilence(Silence { select, reason: "ordered".to_owned(), until, ..Silence::default() }));
    rig.fabric.set_link(leaf(2, 6), PortState::Down);
    rig.run(seconds(15));
    assert!(disabled(&rig).is_empty() && rig.monitor.subnet().is_reachable(host(5)));
}

#[test]
fn an_isolated_port_that_an_operator_disables_too_is_theirs_to_enable() {
    let mut rig = Rig::listening_with(ACT);
    spoil(&rig, leaf(2, 5));
    rig.run(seconds(40));
    rig.change_port(spine(1, 2), PortChange::Disable);
    rig.run(seconds(20));
    assert_eq!((stages(&rig), rig.problems()), (vec![], vec![]));
    rig.fabric.set_link(leaf(2, 6), PortState::Down);
    rig.run(seconds(60));
    assert_eq!(disabled(&rig), [spine(1, 2)]);
}

#[test]
fn the_budgets_hold_across_a_restart() {
    let mut rig = wide(&format!("{ACT}per_hour = 1\nat_most = 2"));
    (2..=4).for_each(|number| spoil(&rig, leaf(number, 5)));
    rig.run(seconds(100));
    let mut rig = rig.restarted();
    rig.run(seconds(3_400));
    assert_eq!(disabled(&rig).len(), 1);
    rig.run(seconds(4_000));
    assert_eq!((disabled(&rig).len(), told(&rig, EventKind::IsolationRefused).len()), (2, 3));
    assert_refused(&rig, "the budget of 1 link an hour");
    assert_refused(&rig, "the budget of 2 links at a time");
}

#[test]
fn none_of_many_links_that_go_bad_in_two_sweeps_is_isolated() {
    let mut rig = wide(ACT);
    spoil(&rig, leaf(1, 5));
    rig.run(seconds(12));
    (2..=5).for_each(|number| spoil(&rig, leaf(number, 5)));
    rig.run(seconds(1_500));
    assert_eq!((disabled(&rig).len(), told(&rig, EventKind::IsolationRefused).len()), (0, 5));
    assert_refused(&rig, "5 or more links went bad within 10 minutes");
}

#[test]
fn it_stops_for_each_reason_says_so_and_goes_on_afterwards() {
    type Step = fn(&mut Rig);
    let silence: Step = |rig| {
        let until = rig.now().wall.checked_add(seconds(900)).unwrap();
        rig.request(Request::AddSilence(Silence {
            select: vec!["spine01".to_owned()],
            reason: "firmware".to_owned(),
            until,
            ..Silence::default()
        }));
    };
    let fail_store: Step = |rig| {
        let commit = rig.monitor.begin_commit(false, rig.now());
        rig.monitor.commit_failed(commit, "No space left on device".to_owned());
        rig.store_works = false;
    };
    let cases: [(&str, Step, Step); 6] = [
        ("under a silence (firmware)", silence, |rig| rig.request(Request::EndSilence(1))),
        (
            "master subnet manager is not known",
            |rig| rig.fabric.set_masters(&[]),
            |rig| rig.fabric.set_masters(&[host(2)]),
        ),
        (
            "master subnet manager is not known",
            |rig| rig.fabric.set_masters(&[host(2), host(7)]),
            |rig| rig.fabric.set_masters(&[host(2)]),
        ),
        ("the store cannot be written", fail_store, |rig| rig.store_works = true),
        (
            "no current view",
            |rig| rig.fabric.set_removed(host(1).guid, true),
            |rig| rig.fabric.set_removed(host(1).guid, false),
        ),
        (
            "ann has paused",
            |rig| tell(rig, IsolationRequest::Pause { until: None, reason: None }),
            |rig| tell(rig, IsolationRequest::Resume),
        ),
    ];
    for (reason, stop, end) in cases {
        let mut rig = Rig::listening_with(ACT);
        spoil(&rig, leaf(2, 5));
        rig.run(seconds(11));
        stop(&mut rig);
        rig.run(seconds(100));
        assert_eq!(disabled(&rig), [], "{reason}");
        end(&mut rig);
        rig.run(seconds(60));
        assert_refused(&rig, reason);
        assert_eq!(disabled(&rig).len(), 1, "{reason}");
    }
}

#[test]
fn a_new_serial_starts_a_probation_and_one_that_fails_doubles_the_wait() {
    let mut rig = Rig::cabled(Medium::ActiveOptical);
    rig.reload(&format!("{READING_OFTEN}{ACT}probation = '10m'"));
    let replace = |rig: &mut Rig, serial: &str| {
        rig.fabric.change_end(leaf(2, 5), |end| *end.fitted() = SimModule::new(Medium::ActiveOptical, serial));
    };
    spoil(&rig, leaf(2, 5));
    rig.run(seconds(1_000));
    replace(&mut rig, "NEW0001");
    rig.run(seconds(120));
    assert_eq!((told(&rig, EventKind::ProbationStarted).len(), told(&rig, EventKind::LinkIsolated).len()), (1, 2));

    rig.fabric.set_flow(leaf(2, 5), Counter::SymbolErrors, 0.0);
    replace(&mut rig, "NEW0002");
    rig.run(seconds(450));
    let mut rig = rig.restarted();
    assert_eq!(stages(&rig), [IsolationStage::Isolated], "the wait is now 10 minutes");
    rig.run(seconds(1_200));
    assert_eq!((disabled(&rig), stages(&rig)), (vec![], vec![IsolationStage::Probation]));
    assert!(
        told(&rig, EventKind::ProbationStarted)[1].contains("for 20 min: leaf02/5 has got"),
        "{:?}",
        told(&rig, EventKind::ProbationStarted)
    );
    rig.run(seconds(200));
    assert_eq!((stages(&rig), rig.problems(), told(&rig, EventKind::ProbationPassed).len()), (vec![], vec![], 1));
}

#[test]
fn a_link_that_goes_down_on_probation_is_watched_afresh() {
    let mut rig = Rig::listening_with(&format!("{ACT}probation = '10m'"));
    rig.fabric.flap(leaf(2, 5), 3);
    rig.run(seconds(60));
    say_repaired(&mut rig, "leaf02/5");
    rig.run(seconds(400));
    rig.fabric.flap(leaf(2, 5), 1);
    rig.run(seconds(500));
    assert_eq!(stages(&rig), [IsolationStage::Probation]);
    rig.run(seconds(200));
    assert_eq!(stages(&rig), []);
}

#[test]
fn an_undone_link_is_left_alone_for_its_time() {
    let mut rig = Rig::listening_with(ACT);
    spoil(&rig, leaf(2, 5));
    rig.run(seconds(60));
    let (selection, until) =
        (rig.monitor.select(&["leaf02".to_owned()]).unwrap(), rig.now().wall.checked_add(seconds(600)).unwrap());
    tell(&mut rig, IsolationRequest::Undo { selection, until });
    let mut rig = rig.restarted();
    rig.run(seconds(550));
    assert_eq!((disabled(&rig), rig.problems()[0].0, rig.problems().len()), (vec![], ProblemKind::BitErrors, 1));
    rig.run(seconds(100));
    assert_eq!(disabled(&rig).len(), 1);
}

/// Runs for a time, and returns what Slurm was told.
fn slurm_orders(rig: &mut Rig, time: u64, outcome: Option<NodeOutcome>) -> Vec<NodeOrder> {
    let mut all = Vec::new();
    rig.run_with(seconds(time), |rig| {
        for action in rig.orders.extract_if(.., |action| matches!(action, Action::OrderSlurm(_))).collect::<Vec<_>>() {
            let Action::OrderSlurm(order) = action else { continue };
            all.push(order);
            outcome.clone().into_iter().for_each(|outcome| rig.handle(Input::SlurmOrdered(outcome)));
        }
    });
    all
}

#[test]
fn a_host_is_drained_through_a_restart_and_a_failure_and_resumed_only_after_its_probation() {
    let mut rig = Rig::listening_with(&format!("[slurm]\nenabled = true\n{ACT}probation = '5m'"));
    spoil(&rig, leaf(2, 1));
    let [NodeOrder::Drain(drain)] = &slurm_orders(&mut rig, 30, None)[..] else { panic!() };
    assert_eq!([&drain.host, &drain.reason], ["node005", "ibscope: bit_errors on the link to leaf02/1"]);

    let mut rig = rig.restarted();
    assert_eq!(slurm_orders(&mut rig, 60, Some(NodeOutcome::Failed("no controller".to_owned()))).len(), 3);
    assert_refused(&rig, "did not drain node005: no controller");
    assert_eq!(slurm_orders(&mut rig, 600, Some(NodeOutcome::Done)), [NodeOrder::Drain(drain.clone())]);

    rig.fabric.set_flow(leaf(2, 1), Counter::SymbolErrors, 0.0);
    rig.run(seconds(20));
    say_repaired(&mut rig, "node005");
    assert_eq!(slurm_orders(&mut rig, 280, Some(NodeOutcome::Done)), []);
    assert_eq!(slurm_orders(&mut rig, 60, Some(NodeOutcome::Done)), [NodeOrder::Resume(drain.clone())]);
    assert_eq!((disabled(&rig), stages(&rig), told(&rig, EventKind::NodeResumed).len()), (vec![], vec![], 1));
}

#[test]
fn a_rail_that_goes_bad_while_its_host_waits_to_be_resumed_takes_over_the_drain() {
    let mut topology = super::rig::TREE.topology();
    topology.nodes.get_mut(&host(6).guid).unwrap().description = "node005 HCA-2".into();
    let mut rig = Rig::new(topology, policy_of(&format!("[slurm]\nenabled = true\n{ACT}probation = '5m'")));
    rig.run(seconds(1));
    spoil(&rig, leaf(2, 1));
    let first = slurm_orders(&mut rig, 60, Some(NodeOutcome::Done));
    rig.fabric.set_flow(leaf(2, 1), Counter::SymbolErrors, 0.0);
    rig.run(seconds(20));
    say_repaired(&mut rig, "node005");
    let failure = NodeOutcome::Failed("no controller".to_owned());
    slurm_orders(&mut rig, 600, Some(failure.clone()));
    assert_eq!(stages(&rig), [IsolationStage::Resuming]);

    spoil(&rig, leaf(2, 2));
    slurm_orders(&mut rig, 40, Some(failure));
    assert_eq!(slurm_orders(&mut rig, 100, Some(NodeOutcome::Done)), first);
    assert_eq!(stages(&rig), [IsolationStage::Drained]);
}

#[test]
fn links_that_went_bad_long_apart_are_no_crowd_when_isolation_is_turned_on() {
    let mut rig = wide("");
    for number in 1..=5 {
        spoil(&rig, leaf(number, 5));
        rig.run(seconds(700));
    }
    rig.reload(ACT);
    rig.run(seconds(60));
    assert_eq!(disabled(&rig).len(), 4);
}

#[test]
fn an_isolated_link_that_is_forgotten_is_still_a_problem_until_its_port_is_enabled() {
    let mut rig = Rig::listening_with(ACT);
    spoil(&rig, leaf(2, 5));
    rig.run(seconds(60));
    rig.forget("leaf02/5");
    rig.run(seconds(60));
    assert_eq!(rig.worst().kind, ProblemKind::Isolated);
    rig.fabric.set_flow(leaf(2, 5), Counter::SymbolErrors, 0.0);
    say_repaired(&mut rig, "spine01/2");
    assert_eq!((disabled(&rig), rig.problems()), (vec![], vec![]));
}

#[test]
fn hosts_that_go_bad_together_are_drained_within_the_budget_of_the_hour() {
    let mut rig = Rig::listening_with(&format!("[slurm]\nenabled = true\n{ACT}per_hour = 2"));
    (1..=4).for_each(|port| spoil(&rig, leaf(2, port)));
    assert_eq!(slurm_orders(&mut rig, 100, Some(NodeOutcome::Done)).len(), 2);
}

#[test]
fn a_cable_of_the_other_route_that_was_pulled_without_a_trap_is_seen_before_the_link_is_disabled() {
    const TREE: FatTree = FatTree { spines: 2, leaves: 4, hosts_per_leaf: 3 };
    for delay in 0.. {
        let mut rig = Rig::new(TREE.topology(), policy_of(&format!("{ACT}keep_uplinks_percent = 1")));
        rig.run(seconds(1));
        spoil(&rig, spine(2, 1));
        rig.run(seconds(delay));
        if !disabled(&rig).is_empty() {
            return assert!(delay > 10, "{delay}");
        }
        assert!(delay < 30, "it is never isolated");
        rig.fabric.set_link(spine(1, 4), PortState::Down);
        rig.run(seconds(40));
        assert_eq!(told(&rig, EventKind::LinkIsolated), [""; 0], "pulled after {delay} s");
    }
}
