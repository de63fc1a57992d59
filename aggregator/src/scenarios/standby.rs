//! A primary and its standby on one fabric. Each runs in turn, for a tenth of a second.

use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_common::counter::CounterSet;
use ibscope_common::topology::PortState;
use ibscope_common::{Rate, Speed, Width};
use ibscope_core::alerts::Silence;
use ibscope_core::model::{EventKind, ProblemKind, Role};
use ibscope_core::monitor::{Action, Input, Refusal, Request};
use ibscope_core::monitor::{Handover, IsolationRequest};

use super::isolation::{ACT, disabled, spoil};
use super::notifying::notifier;
use super::rig::{Rig, host, leaf, policy_of, seconds, spine};
use crate::app::settings::Settings;
use ibscope_sim::{FatTree, PmaModel};

const TURN: Duration = Duration::from_millis(100);

struct Pair {
    primary: Rig,
    standby: Rig,
    is_primary_running: bool,
    is_connected: bool,
    /// By each of the two: the kind of each event, and of its problem.
    told: [Vec<(EventKind, Option<ProblemKind>)>; 2],
    mads: [u64; 2],
}

impl Pair {
    fn started() -> Self {
        let settings = format!("{ACT}{}", notifier("pager", "per_minute = 600"));
        let primary = Rig::listening_with(&settings);
        primary.fabric.set_pma(FatTree::leaf(3), PmaModel::DeadWideErrors);
        let policy = policy_of(&format!("standby_of = 'http://head1:7473'\n{settings}"));
        let mut standby = Rig::through(
            Box::new(primary.fabric.attach(host(3))),
            &Settings::default(),
            primary.fabric.clone(),
            policy,
        );
        standby.traps = true;
        let mut pair = Self {
            primary,
            standby,
            is_primary_running: true,
            is_connected: true,
            told: Default::default(),
            mads: [0; 2],
        };
        pair.run(20);
        pair
    }

    fn run(&mut self, time: u64) {
        let end = self.standby.fabric.now() + seconds(time);
        while self.standby.fabric.now() < end {
            self.ask();
            let next = self.standby.fabric.now() + seconds(2);
            while self.standby.fabric.now() < next {
                let running = [&mut self.primary, &mut self.standby]
                    .into_iter()
                    .enumerate()
                    .skip(usize::from(!self.is_primary_running));
                for (place, rig) in running {
                    let before = rig.poller().client.sent();
                    rig.run(TURN);
                    self.mads[place] += rig.poller().client.sent() - before;
                    for action in
                        rig.orders.extract_if(.., |action| matches!(action, Action::Notify(_))).collect::<Vec<_>>()
                    {
                        let Action::Notify(group) = action else { continue };
                        self.told[place].extend(
                            group
                                .events
                                .iter()
                                .map(|event| (event.kind, event.problem.as_ref().map(|problem| problem.kind))),
                        );
                        rig.handle(Input::Notified(group.notifier, Ok(())));
                    }
                }
            }
        }
    }

    fn ask(&mut self) {
        let answer = if self.is_primary_running && self.is_connected {
            self.primary.request(Request::NoteStandby(self.standby.monitor.standby_word("head2".to_owned())));
            let sent =
                serde_json::to_vec(&self.primary.monitor.handover("compute".to_owned(), self.primary.now())).unwrap();
            Ok(serde_json::from_slice(&sent).unwrap())
        } else {
            Err("it does not answer".to_owned())
        };
        self.standby.handle(Input::Primary(answer));
    }

    fn role(&self) -> Role {
        self.standby.monitor.pair().role()
    }

    fn promote(&mut self) {
        self.standby.request(Request::Promote { user: "ann".to_owned() });
        self.run(2);
    }
}

fn opened(kind: ProblemKind) -> (EventKind, Option<ProblemKind>) {
    (EventKind::ProblemOpened, Some(kind))
}

#[test]
fn a_standby_that_follows_sets_nothing_tells_nothing_and_sends_few_mads() {
    let mut pair = Pair::started();
    pair.primary.reload("");
    pair.primary.fabric.set_link(host(9), PortState::Down);
    spoil(&pair.primary, leaf(3, 5));
    pair.mads = [0; 2];
    pair.run(1_500);
    println!("MADs of the primary and of the standby: {:?}", pair.mads);
    assert!(pair.mads[1] > 0 && pair.mads[1] * 8 < pair.mads[0], "{:?}", pair.mads);
    assert_eq!(
        (&pair.told[1], disabled(&pair.standby), pair.standby.fabric.subscribers()),
        (&vec![], vec![], vec![host(1)])
    );
    assert_eq!((pair.primary.monitor.stats().clears > 0, pair.standby.monitor.stats().clears), (true, 0));
    assert!(pair.standby.unseen(&[])[0].contains("Ask the primary at http://head1:7473"));
    pair.promote();
    assert!(matches!(pair.standby.reply(), Err(Refusal::PartnerIsWell(_))));
}

#[test]
fn it_takes_over_within_30_seconds_of_a_death_or_blindness_with_all_that_operators_have_said() {
    for is_blind in [false, true] {
        let mut pair = Pair::started();
        let (fabric, until) =
            (pair.primary.fabric.clone(), pair.primary.now().wall.checked_add(seconds(9_000)).unwrap());
        spoil(&pair.primary, leaf(2, 5));
        fabric.count(leaf(3, 1), Counter::SymbolErrors, 500);
        fabric.set_rate(host(10), Rate::new(Width::X4, Speed::Edr));
        fabric.set_link(host(11), PortState::Down);
        pair.run(60);
        super::remarks::acknowledge(&mut pair.primary);
        let acknowledged = pair.primary.worst().id.clone();
        ["node010", "node011"].into_iter().for_each(|name| pair.primary.forget(name));
        pair.primary.request(Request::AddSilence(Silence {
            select: vec!["node012".to_owned()],
            reason: "rack".to_owned(),
            until,
            ..Silence::default()
        }));
        pair.run(400);

        pair.is_primary_running = is_blind;
        fabric.set_removed(host(1).guid, is_blind);
        fabric.set_link(host(12), PortState::Down);
        fabric.count(leaf(1, 4), Counter::SymbolErrors, 500);
        pair.run(28);
        assert_eq!(pair.told[1][..2], [opened(ProblemKind::PrimaryDown), opened(ProblemKind::BitErrors)]);
        pair.run(200);
        let kinds: Vec<ProblemKind> = pair.standby.problems().into_iter().map(|(kind, _)| kind).collect();
        assert_eq!(
            kinds,
            [
                ProblemKind::PrimaryDown,
                ProblemKind::BitErrors,
                ProblemKind::BitErrors,
                ProblemKind::Isolated,
                ProblemKind::LinkDown
            ]
        );
        assert_eq!(pair.told[1][2..], [(EventKind::IsolationRefused, None)], "nothing is told again, or resolved");
        assert!(pair.standby.monitor.problems().get(&acknowledged).unwrap().problem.remarks.acknowledged.is_some());
        assert_eq!(pair.standby.monitor.problems().ranked()[4].silenced.as_deref(), Some("rack"));

        pair.is_primary_running = true;
        fabric.set_removed(host(1).guid, false);
        pair.run(60);
        assert_eq!(
            (pair.role(), pair.told[1].last()),
            (Role::Following, Some(&(EventKind::ProblemResolved, Some(ProblemKind::PrimaryDown))))
        );
        assert_eq!(fabric.subscribers(), [host(1)]);
    }
}

#[test]
fn in_a_partition_only_the_primary_clears_and_isolates() {
    let mut pair = Pair::started();
    pair.is_connected = false;
    pair.run(30);
    spoil(&pair.primary, leaf(2, 5));
    pair.primary.fabric.set_flow(leaf(3, 1), Counter::SymbolErrors, 1_000.0);
    pair.run(200);
    assert_eq!((pair.role(), disabled(&pair.primary)), (Role::Watching, vec![spine(1, 2)]));
    assert!(pair.standby.happened(EventKind::PortChanged).is_empty() && pair.standby.monitor.stats().clears == 0);
    assert!(pair.primary.monitor.stats().clears > 0 && pair.told[0].contains(&opened(ProblemKind::StandbyDown)));
}

#[test]
fn a_primary_that_returns_does_not_act_before_a_promoted_standby_has_stopped() {
    let mut pair = Pair::started();
    pair.is_primary_running = false;
    pair.run(30);
    pair.promote();
    spoil(&pair.primary, leaf(2, 5));
    pair.run(40);
    assert_eq!((pair.role(), disabled(&pair.standby)), (Role::Promoted, vec![spine(1, 2)]));

    pair = Pair { primary: pair.primary.restarted(), is_primary_running: true, is_connected: false, ..pair };
    pair.primary.fabric.set_flow(leaf(3, 1), Counter::SymbolErrors, 1_000.0);
    pair.run(200);
    assert_eq!([&pair.primary, &pair.standby].map(|rig| rig.monitor.stats().clears > 0), [false, true]);

    pair.is_connected = true;
    pair.run(2);
    assert_eq!([&pair.primary, &pair.standby].map(|rig| rig.monitor.pair().may_act()), [false, false]);
    pair.run(100);
    assert!(pair.primary.monitor.stats().clears > 0 && pair.role() == Role::Following);
    let handed_back = pair.standby.events.iter().rfind(|event| event.kind == EventKind::RoleChanged).unwrap();
    assert!(handed_back.summary.ends_with("It has left these ports disabled: spine01/2"), "{handed_back:?}");
    assert!(pair.standby.restarted().monitor.isolation().records().values().any(|record| record.port == spine(1, 2)));
}

#[test]
fn the_time_in_which_a_standby_followed_is_a_gap_in_its_history() {
    let mut pair = Pair::started();
    let start = pair.standby.now().wall;
    for is_running in [true, false, true, false] {
        pair.is_primary_running = is_running;
        pair.run(200);
    }
    let now = pair.standby.now();
    let gaps: Vec<i64> = pair
        .standby
        .monitor
        .gaps(start, now.wall, None, now)
        .iter()
        .map(|gap| gap.until.duration_since(gap.since).as_secs())
        .collect();
    assert!(gaps.len() == 2 && gaps.iter().all(|seconds| (190..220).contains(seconds)), "{gaps:?}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_standby_that_restarts_keeps_the_record_of_a_port_that_it_disabled() {
        let mut pair = Pair::started();
        pair.is_primary_running = false;
        pair.run(30);
        pair.promote();
        spoil(&pair.primary, leaf(2, 5));
        pair.run(40);
        pair = Pair { standby: pair.standby.restarted_at(host(3)), is_primary_running: true, ..pair };
        pair.run(60);
        let recorded: Vec<_> = pair.standby.monitor.isolation().records().values().map(|record| record.port).collect();
        assert_eq!((pair.role(), recorded), (Role::Following, vec![spine(1, 2)]));
    }

    #[test]
    fn a_standby_that_restarts_while_in_charge_still_resolves_its_page() {
        let mut pair = Pair::started();
        pair.is_primary_running = false;
        pair.run(30);
        pair.is_primary_running = true;
        pair.is_connected = false;
        pair.run(30);
        pair = Pair { standby: pair.standby.restarted_at(host(3)), is_connected: true, ..pair };
        pair.run(60);
        assert_eq!(
            pair.told[1],
            [opened(ProblemKind::PrimaryDown), (EventKind::ProblemResolved, Some(ProblemKind::PrimaryDown))]
        );
    }

    #[test]
    fn a_hand_back_resolves_what_only_the_standby_told_of_and_names_what_the_primary_lacks() {
        let mut pair = Pair::started();
        pair.is_primary_running = false;
        pair.run(30);
        pair.standby.request(Request::Isolation {
            user: "ann".to_owned(),
            request: IsolationRequest::Pause { until: None, reason: None },
        });
        pair.standby.fabric.count(leaf(2, 1), Counter::SymbolErrors, 10);
        pair.run(20);
        pair.standby.fabric.reset(leaf(2, 1), CounterSet::ALL, CounterSet::ALL);
        pair.is_primary_running = true;
        pair.run(60);
        assert!(pair.told[1].contains(&(EventKind::ProblemResolved, Some(ProblemKind::BitErrors))), "{:?}", pair.told);
        assert!(
            pair.standby
                .events
                .iter()
                .any(|event| event.summary.ends_with("does not have the pause of isolation by: ann"))
        );
    }

    #[test]
    fn a_standby_whose_token_is_refused_is_not_promoted() {
        let mut pair = Pair::started();
        pair.standby.run(seconds(12));
        pair.standby.handle(Input::Primary(Err(Handover::TOKEN_IS_REFUSED.to_owned())));
        pair.standby.request(Request::Promote { user: "ann".to_owned() });
        pair.standby.run(seconds(1));
        assert!(pair.role() == Role::Watching && matches!(pair.standby.reply(), Err(Refusal::PartnerIsWell(_))));
    }
}
