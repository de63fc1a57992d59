//! What goes to which notifier, and when.

use ibscope_common::topology::PortState::{Active, Down};
use ibscope_core::alerts::{DeliveryFailure, Outbox, Silence};
use ibscope_core::model::EventKind::*;
use ibscope_core::model::{Event, EventKind, Severity};
use ibscope_core::monitor::{Action, Input, Request};
use ibscope_sim::FatTree;

use super::rig::{Rig, host, leaf, seconds};
use crate::app::settings::Settings;
use crate::daemon::notify;

pub fn notifier(name: &str, more: &str) -> String {
    format!("[[notify]]\nname = '{name}'\ncommand = ['true']\n{more}\n")
}

/// Runs for a time, and ends each delivery with what `answer` gives. Returns them all.
fn deliveries(
    rig: &mut Rig,
    time: u64,
    answer: impl Fn(&str) -> Option<Result<(), DeliveryFailure>>,
) -> Vec<(String, Vec<EventKind>)> {
    let mut all = Vec::new();
    rig.run_with(seconds(time), |rig| {
        for order in std::mem::take(&mut rig.orders) {
            let Action::Notify(group) = order else { continue };
            let name = group.notifier.clone();
            answer(&name).into_iter().for_each(|result| rig.handle(Input::Notified(name.clone(), result)));
            all.push((name, group.events.iter().map(|event| event.kind).collect()));
        }
    });
    all
}

pub fn accepted(rig: &mut Rig, time: u64) -> Vec<Vec<EventKind>> {
    deliveries(rig, time, |_| Some(Ok(()))).into_iter().map(|(_, kinds)| kinds).collect()
}

#[test]
fn each_notifier_gets_the_kinds_severities_and_ports_that_it_asks_for() {
    let settings = [
        notifier("all", ""),
        notifier("critical on leaf03", "severity = 'critical'\nselect = ['leaf03', 'gone']"),
        notifier("events", "problems = []\nevents = ['link_down']"),
        notifier("hot", "problems = ['hot_link']"),
        notifier("traps", "problems = []\ntraps = [128]\nselect = ['leaf02']"),
    ];
    let mut rig = Rig::listening_with(&settings.concat());
    [host(5), host(6), host(9)].into_iter().for_each(|port| rig.fabric.set_link(port, Down));
    rig.fabric.set_load(host(10), 0.99);
    let mut sent = deliveries(&mut rig, 90, |_| Some(Ok(())));
    sent.sort();
    let expected = [
        ("all", vec![ProblemOpened]),
        ("all", vec![ProblemOpened; 3]),
        ("critical on leaf03", vec![ProblemOpened]),
        ("events", vec![LinkDown; 3]),
        ("hot", vec![ProblemOpened]),
        ("traps", vec![Trap; 2]),
    ];
    assert_eq!(sent, expected.map(|(name, kinds)| (name.to_owned(), kinds)));
    assert_eq!(rig.monitor.event_log().outbox().status()[1].unmatched, ["gone"]);
}

#[test]
fn past_its_rate_a_notifier_gathers_and_loses_nothing() {
    let mut rig = Rig::listening_with(&notifier("slow", "per_minute = 2"));
    let mut sent = Vec::new();
    for number in 3..=12 {
        rig.fabric.set_link(host(number), Down);
        sent.extend(accepted(&mut rig, 5));
    }
    sent.extend(accepted(&mut rig, 30));
    assert_eq!((sent.len(), sent.concat().len()), (3, 10));
}

#[test]
fn a_failing_receiver_is_retried_across_a_restart_and_a_stuck_one_holds_up_no_other() {
    let mut rig =
        Rig::listening_with(&["failing", "stuck", "working"].map(|name| notifier(name, "per_minute = 600")).concat());
    let answer = |name: &str| (name != "stuck").then(|| if name == "working" { Ok(()) } else { Err("no".into()) });
    let mut sent = Vec::new();
    for number in [5, 6] {
        rig.fabric.set_link(host(number), Down);
        sent.extend(deliveries(&mut rig, 60, answer));
    }
    let tries = |wanted| sent.iter().filter(|(name, _)| name == wanted).count();
    assert_eq!(["failing", "stuck", "working"].map(tries), [7, 1, 2]);

    let mut rig = rig.restarted();
    let again = deliveries(&mut rig, 5, |_| Some(Ok(())));
    assert_eq!(again, ["failing", "stuck"].map(|name| (name.to_owned(), vec![ProblemOpened; 2])));
    assert_eq!(accepted(&mut rig.restarted(), 5).len(), 0);
}

#[test]
fn what_a_receiver_will_never_take_is_dropped_and_counted_and_so_is_a_removed_notifiers_queue() {
    let mut rig = Rig::listening_with(&(notifier("picky", "") + &notifier("removed", "")));
    rig.fabric.set_link(host(5), Down);
    deliveries(&mut rig, 30, |name| {
        Some(Err(DeliveryFailure { refused: usize::from(name == "picky"), .."no".into() }))
    });
    let queues = |rig: &Rig| {
        rig.monitor
            .event_log()
            .outbox()
            .status()
            .iter()
            .map(|status| (status.waiting, status.dropped))
            .collect::<Vec<_>>()
    };
    assert_eq!(queues(&rig), [(0, 1), (1, 0)]);
    rig.reload(&notifier("picky", ""));
    assert_eq!((accepted(&mut rig, 60).len(), rig.monitor.event_log().outbox().entries().count()), (0, 0));
}

#[test]
fn notifications_go_on_while_the_store_cannot_be_written() {
    let mut rig = Rig::listening_with(&notifier("pager", ""));
    rig.store_works = false;
    rig.fabric.set_link(host(5), Down);
    assert_eq!(accepted(&mut rig, 1), [[ProblemOpened]]);
}

#[test]
fn alertmanager_is_told_again_of_what_is_still_open() {
    let mut rig = Rig::listening_with("[[notify]]\nalertmanager = 'http://localhost:1'");
    rig.fabric.set_link(host(5), Down);
    assert_eq!(accepted(&mut rig, 150), [[ProblemOpened]; 3]);
    rig.fabric.set_link(host(5), Active);
    assert_eq!(accepted(&mut rig, 200).last().unwrap(), &[ProblemResolved]);
}

#[test]
fn alertmanager_gets_an_end_that_is_past_on_a_slow_clock_too_and_no_wait_that_outlasts_an_alert() {
    let settings = "[[notify]]\nalertmanager = 'http://localhost:1'";
    let mut rig = Rig::listening_with(settings);
    for state in [Down, Active] {
        rig.fabric.set_link(host(5), state);
        rig.run(seconds(200));
    }
    let resolved = [rig.events.iter().find(|event| event.kind == ProblemResolved).unwrap().clone()];
    let sent = notify::alertmanager::alerts(
        &resolved,
        &notify::Sender { fabric: "compute".to_owned(), is_named: true, web_url: None, monitor: None },
        Severity::Warning,
        resolved[0].time,
    )
    .unwrap();
    let end = serde_json::from_slice::<serde_json::Value>(&sent).unwrap()[0]["endsAt"].as_str().unwrap().parse();
    assert_eq!(resolved[0].time.duration_since(end.unwrap()).as_secs(), 10);

    let refused = ibscope_common::settings::parse::<Settings>(&format!("{settings}\ngroup_wait = '10m'")).unwrap_err();
    assert!(refused.cause.contains("above 5m"), "{refused:?}");
}

#[test]
fn a_silence_mutes_for_its_time_survives_a_restart_and_hides_no_dead_switch() {
    let mut rig = Rig::listening_with(&notifier("pager", ""));
    let select = vec!["node[005-006,009]".to_owned(), "leaf03/1".to_owned()];
    let until = rig.now().wall.checked_add(seconds(300)).unwrap();
    rig.request(Request::AddSilence(Silence { select, reason: "recabling".to_owned(), until, ..Silence::default() }));
    let mut rig = rig.restarted();
    rig.run(seconds(1));
    [host(5), host(6)].into_iter().for_each(|port| rig.fabric.set_link(port, Down));
    assert_eq!((accepted(&mut rig, 10).len(), rig.worst().silenced.as_deref()), (0, Some("recabling")));
    rig.fabric.set_link(host(6), Active);
    assert_eq!(accepted(&mut rig, 100).len(), 0, "nobody is told that something is over who was not told of it");

    rig.fabric.set_links_of(FatTree::leaf(3), Down);
    assert_eq!((accepted(&mut rig, 100), rig.worst().ends[0].id()), (vec![vec![ProblemOpened]], leaf(3, 0)));
    assert_eq!(accepted(&mut rig, 100), [[ProblemOpened]], "what is still open when the silence ends");
}

#[test]
fn a_notifier_hears_the_end_of_a_problem_that_no_longer_affects_its_selection() {
    let mut rig = Rig::listening_with("");
    rig.fabric.set_link(host(5), Down);
    rig.run(seconds(60));
    let opened = rig.events.iter().find(|event| event.kind == ProblemOpened).unwrap().clone();
    let mut resolved = Event { kind: ProblemResolved, ends: Vec::new(), ..opened.clone() };
    let problem = resolved.problem.as_mut().unwrap();
    problem.ends.clear();
    problem.resolved = Some(opened.time);

    let mut outbox = Outbox::default();
    outbox.configure(&super::rig::policy_of(&notifier("rack", "select = ['node005']")).notifiers);
    outbox.resolve_selectors(|selectors| (rig.monitor.select(selectors).unwrap(), Vec::new()));
    for event in [&opened, &resolved, &resolved] {
        outbox.offer(event, rig.now().monotonic);
    }
    assert_eq!(outbox.status()[0].waiting, 2);
}

#[test]
fn a_notifier_that_selects_a_name_of_two_nodes_is_told_of_both() {
    let mut topology = super::rig::TREE.topology();
    for number in [2, 3] {
        topology.nodes.get_mut(&FatTree::leaf(number)).unwrap().description = "twin".into();
    }
    let mut rig = Rig::new(topology, super::rig::policy_of(&notifier("twins", "select = ['twin']")));
    rig.run(seconds(1));
    [3, 5, 9].into_iter().for_each(|number| rig.fabric.set_link(host(number), Down));
    assert_eq!(accepted(&mut rig, 100).concat(), [ProblemOpened; 2]);
}

#[test]
fn a_message_does_not_end_with_the_resolution_of_a_problem_that_has_opened_again() {
    let mut rig = Rig::listening_with("");
    for state in [Down, Active, Down] {
        rig.fabric.set_link(leaf(2, 5), state);
        rig.run(seconds(100));
    }
    rig.events.retain(|event| event.problem.is_some());
    assert_eq!(
        Vec::from_iter(rig.events.iter().map(|event| event.kind)),
        [ProblemOpened, ProblemResolved, ProblemOpened]
    );
    assert_eq!(Vec::from_iter(notify::ranked(&rig.events).iter().map(|event| event.kind)), [ProblemOpened; 2]);
}
