//! Acknowledgements, notes and tickets.

use ibscope_common::counter::Counter;
use ibscope_core::model::EventKind::{ProblemOpened, ProblemResolved, ProblemWorsened};
use ibscope_core::model::ProblemKind;
use ibscope_core::monitor::{Remark, Request};

use super::isolation::{ACT, spoil};
use super::notifying::{accepted, notifier};
use super::rig::{Rig, leaf, seconds};

pub fn acknowledge(rig: &mut Rig) {
    let remark =
        Remark { acknowledges: Some(true), ticket: Some("HPC-7".to_owned()), note: Some("cable ordered".to_owned()) };
    rig.request(Request::Remark { user: "ann".to_owned(), problems: vec![rig.worst().id.clone()], remark });
}

#[test]
fn an_acknowledged_problem_pages_again_only_if_it_gets_worse_and_keeps_its_ticket_when_it_comes_back() {
    let mut rig = Rig::listening_with(&notifier("pager", ""));
    rig.fabric.count(leaf(2, 5), Counter::SymbolErrors, 10);
    assert_eq!(accepted(&mut rig, 20), [[ProblemOpened]]);
    acknowledge(&mut rig);
    let mut rig = rig.restarted();
    assert_eq!((accepted(&mut rig, 100).len(), rig.worst().handling_lines().count()), (0, 3));
    assert_eq!(rig.worst().remarks.acknowledged.as_ref().unwrap().user, "ann");

    rig.fabric.count(leaf(2, 5), Counter::SymbolErrors, 900);
    assert_eq!(
        (accepted(&mut rig, 20), rig.worst().remarks.acknowledged.is_some()),
        (vec![vec![ProblemWorsened]], false)
    );
    acknowledge(&mut rig);
    assert_eq!(accepted(&mut rig, 2_000), [[ProblemResolved]]);
    assert!(rig.events.last().unwrap().problem.as_ref().unwrap().evidence.contains(&"Ticket: HPC-7".to_owned()));

    rig.fabric.count(leaf(2, 5), Counter::SymbolErrors, 900);
    assert_eq!(
        (accepted(&mut rig, 20), rig.worst().remarks.ticket.as_deref()),
        (vec![vec![ProblemOpened]], Some("HPC-7"))
    );
}

#[test]
fn the_ticket_goes_on_with_an_isolated_link_and_a_refusal_does_not_page_whoever_has_acknowledged() {
    for (port, left_open) in [(5, ProblemKind::Isolated), (1, ProblemKind::BitErrors)] {
        let mut rig = Rig::listening_with(&format!("{ACT}{}", notifier("pager", "")));
        spoil(&rig, leaf(2, port));
        accepted(&mut rig, 12);
        acknowledge(&mut rig);
        let sent = accepted(&mut rig, 60).concat();
        rig.run(seconds(1));
        assert_eq!((rig.worst().kind, rig.worst().remarks.ticket.as_deref()), (left_open, Some("HPC-7")));
        assert_eq!(sent, if port == 5 { vec![ProblemResolved, ProblemOpened] } else { vec![] });
    }
}
