//! What must not pass for having been out of sight.

use ibscope_common::counter::Counter::{LinkDowned, RcvErrors, SymbolErrors};
use ibscope_common::counter::{CounterSet, Values};
use ibscope_common::topology::PortState::{Active, Down};
use ibscope_common::wire::Access;
use ibscope_core::model::ProblemKind::{HostDown, LinkDown};

use super::rig::{Rig, TREE, host, leaf, policy, policy_of, seconds};

#[test]
fn what_of_a_list_matches_nothing_is_named() {
    let rig = Rig::started();
    let select = |typed: &str| {
        let (selection, unmatched) = rig.monitor.select_with_unmatched(&[typed.to_owned()]).unwrap();
        (selection.named().count(), unmatched.join(" "))
    };
    for (typed, count, unmatched) in [
        ("node[011-014]", 2, "node013 node014"),
        ("node001,nod002,gpu*,lid:999,0x77", 1, "nod002 gpu* lid:999 0x77"),
        ("leaf01/3,4", 2, ""),
        ("leaf01/[3-5,41],spine01/1-2", 5, "leaf01/41"),
        ("leaf0[3-4]/1", 1, "leaf04"),
        ("*/7", 5, ""),
        ("node001,4", 1, "4"),
    ] {
        assert_eq!(select(typed), (count, unmatched.to_owned()), "{typed}");
    }
}

#[test]
fn a_rail_that_does_not_return_with_its_siblings_is_reported_within_ten_sweeps() {
    const RAILS: [u16; 4] = [5, 6, 9, 10];
    for (interval, has_agent) in [(1, false), (10, false), (1, true), (10, true)] {
        let mut topology = TREE.topology();
        for number in RAILS {
            topology.nodes.get_mut(&host(number).guid).unwrap().description = format!("gpu1 HCA-{number}").into();
        }
        let mut rig = Rig::new(topology, policy_of(&format!("interval = '{interval}s'")));
        rig.run(seconds(1));
        if has_agent {
            rig.start_agent("gpu1", host(5), 1, Access::Umad);
            rig.run(seconds(12));
            rig.stop_agent("gpu1");
        }
        RAILS.into_iter().for_each(|number| rig.fabric.set_link(host(number), Down));
        rig.run(seconds(60));
        // Its firmware boots over one rail.
        rig.fabric.set_link(host(5), Active);
        rig.run(seconds(100));
        assert!(
            rig.opened().iter().all(|&kind| kind == HostDown) && !rig.unseen(&["gpu1"]).is_empty(),
            "{:?}",
            rig.opened()
        );
        [6, 9].into_iter().for_each(|number| rig.fabric.set_link(host(number), Active));
        rig.run(seconds(10 * interval));
        assert_eq!(rig.problems(), [(LinkDown, vec![leaf(3, 2), host(10)])], "{interval} s, {has_agent}");
    }
}

#[test]
fn a_port_that_died_before_the_start_is_a_problem_until_it_is_forgotten_or_has_a_link() {
    let mut rig = Rig::new(TREE.topology(), policy());
    rig.fabric.set_link(leaf(2, 5), Down);
    for (port, downs, errors) in
        [(leaf(2, 5), 200, 55_555), (leaf(2, 20), 1, 300), (leaf(2, 21), 40, 0), (leaf(3, 20), 12, 65_535)]
    {
        rig.fabric.count(port, LinkDowned, downs);
        rig.fabric.count(port, SymbolErrors, errors);
    }
    rig.run(seconds(2));
    assert_eq!(rig.problems(), [(LinkDown, vec![leaf(2, 5)]), (LinkDown, vec![leaf(3, 20)])]);
    assert_eq!(rig.worst().summary, "leaf02/5 has no link, and has counted 201 link_downed, 55555 symbol_errors");
    assert_eq!((rig.total(leaf(2, 20), SymbolErrors), rig.total(leaf(2, 22), SymbolErrors)), (Some(300), None));
    rig.forget("leaf03/20");
    let mut rig = rig.restarted();
    rig.run(seconds(700));
    assert_eq!((rig.opened().len(), rig.problems()), (2, vec![(LinkDown, vec![leaf(2, 5)])]));
    rig.fabric.set_link(leaf(2, 5), Active);
    rig.run(seconds(400));
    assert_eq!((rig.opened().len(), rig.problems()), (2, vec![]));
}

#[test]
fn a_port_that_is_not_read_bars_an_all_clear_and_one_whose_host_reboots_bars_only_its_own() {
    let mut rig = Rig::listening_with("[rules]\noff = ['unresponsive']");
    rig.start_agent("node005", host(5), 1, Access::Umad);
    rig.run(seconds(12));
    assert_eq!((rig.unseen(&[]), rig.unseen(&["leaf02", "node*"])), (vec![], vec![]));
    assert_eq!(rig.unseen(&["leaf02/9"]), ["No known link: leaf02/9"]);
    rig.stop_agent("node005");
    rig.fabric.set_link(host(5), Down);
    rig.run(seconds(60));
    assert_eq!((rig.problems(), rig.unseen(&[])), (vec![], vec![]));
    assert_eq!(rig.unseen(&["node005"])[0], "Not reachable: node005 mlx5_0/1");
    rig.fabric.set_silent(host(9).guid, true);
    rig.run(seconds(45));
    assert_eq!(
        (rig.problems(), rig.unseen(&[]), rig.unseen(&["node010"])),
        (vec![], vec!["Not read lately: node009 HCA-1/1".to_owned()], vec![])
    );
}

#[test]
fn an_error_counter_that_an_agent_can_no_longer_read_is_named() {
    let mut rig = Rig::started();
    rig.start_agent("node005", host(5), 1, Access::Sysfs);
    rig.run(seconds(5));
    let mut batch = rig.sample("node005");
    let narrow: &mut Values = &mut batch.readings[0].snapshot.reading.narrow;
    *narrow = narrow.only(CounterSet::ALL - SymbolErrors.into());
    rig.deliver("node005", batch);
    assert_eq!(rig.unseen(&[]), ["Some error counters cannot be read: node005 mlx5_0/1"]);
    rig.run(seconds(11));
    assert_eq!(rig.unseen(&[]), [""; 0]);
}

#[test]
fn what_an_agent_has_kept_is_counted_though_it_connects_before_the_first_discovery() {
    let mut rig = Rig::new(TREE.topology(), policy());
    rig.start_agent("node005", host(5), 1, Access::Umad);
    let first = rig.sample("node005");
    rig.fabric.count(host(5), RcvErrors, 700);
    rig.fabric.pass(seconds(1));
    let mut kept = vec![first, rig.sample("node005")];
    rig.fabric.reset(host(5), CounterSet::ALL, CounterSet::ALL);
    assert!(!rig.monitor.takes_batches());
    rig.run_with(seconds(5), |rig| {
        if rig.monitor.takes_batches() {
            kept.drain(..).for_each(|batch| rig.deliver("node005", batch));
        }
    });
    assert_eq!((rig.total(host(5), RcvErrors), rig.monitor.stats().refused_readings), (Some(700), 0));
}

#[test]
fn the_time_between_two_runs_is_a_gap_and_so_is_all_before_the_first() {
    let mut rig = Rig::started();
    let began = rig.now().wall;
    rig.run(seconds(100));
    rig.fabric.pass(seconds(500));
    let mut rig = rig.restarted();
    rig.run(seconds(100));
    let rig = rig.restarted();
    let gaps = rig.monitor.gaps(began - seconds(3_600), rig.now().wall, None, rig.now());
    let offsets: Vec<_> = gaps
        .iter()
        .map(|gap| [gap.since, gap.until].map(|time| time.duration_since(began).as_secs_f64().round() as i64))
        .collect();
    assert_eq!(offsets, [[-3_600, -1], [99, 600], [690, 700]]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_dated_while_the_clock_was_a_year_ahead_is_dated_again_when_it_is_put_right() {
        let mut rig = Rig::new(TREE.topology(), policy());
        rig.clock_error = jiff::SignedDuration::from_hours(8_760);
        rig.run(seconds(30));
        rig.clock_error = jiff::SignedDuration::ZERO;
        rig.run(seconds(30));
        let age = |time: jiff::Timestamp| rig.now().wall.duration_since(time).as_secs();
        let dated =
            [rig.monitor.discovery().status().began.unwrap(), rig.monitor.subnet().link_at(host(3)).unwrap().since];
        assert!(dated.into_iter().all(|time| (59..=60).contains(&age(time))), "{dated:?}");
    }
}
