//! What the monitor makes of Slurm's reports, and whether it finds a host fit.

use ibscope_common::check::Fitness;
use ibscope_common::physical::Medium;
use ibscope_common::sysfs::Pcie;
use ibscope_common::topology::PortState;
use ibscope_common::wire::Access;
use ibscope_common::{PortId, Rate, Speed, Width};
use ibscope_core::jobs::{JobRun, SlurmReport};
use ibscope_core::model::ProblemKind;
use ibscope_core::monitor::{Action, Input};
use ibscope_core::routing::{self, RouteReading, Routes, SwitchLinks, SwitchTable};

use super::rig::{Rig, host, leaf, seconds};

const FOLLOWING: &str = "[slurm]\nenabled = true";

fn run_on(rig: &Rig, id: &str, hosts: &str) -> JobRun {
    let [id, user, name, hosts, state] = [id, "ann", "", hosts, "running"].map(str::to_owned);
    JobRun {
        id,
        number: None,
        user,
        name,
        hosts,
        start: rig.now().time(),
        end: None,
        is_end_estimated: false,
        state,
        was_posted: false,
    }
}

fn list(rig: &mut Rig, runs: &[JobRun]) {
    rig.handle(Input::Slurm(SlurmReport::Queue(rig.now().time(), runs.to_vec())));
}

fn power_down(rig: &mut Rig, hosts: &str) {
    rig.handle(Input::Slurm(SlurmReport::PoweredDown(rig.now().time(), hosts.to_owned())));
}

#[test]
fn a_job_that_vanishes_while_the_aggregator_is_stopped_ends_when_it_was_last_seen_until_the_accounting_knows_better() {
    let mut rig = Rig::listening_with(FOLLOWING);
    let run = run_on(&rig, "7", "node[003-004]");
    list(&mut rig, std::slice::from_ref(&run));
    list(&mut rig, &[JobRun { hosts: "node003".to_owned(), ..run.clone() }]);
    let mut rig = rig.restarted();
    rig.run(seconds(100));
    list(&mut rig, &[]);
    let known = |rig: &Rig| {
        rig.monitor.jobs().in_memory().map(|run| (run.hosts.clone(), run.end, run.is_end_estimated)).collect::<Vec<_>>()
    };
    assert_eq!(known(&rig), [(run.hosts.clone(), Some(run.start + seconds(30)), true)]);
    let accounted = JobRun { end: Some(run.start + seconds(70)), ..run.clone() };
    rig.handle(Input::Slurm(SlurmReport::Accounted(rig.now().time(), vec![accounted.clone()])));
    assert_eq!(known(&rig), [(run.hosts, accounted.end, false)]);
}

#[test]
fn a_host_that_goes_down_waits_for_slurms_next_word_and_no_longer_than_a_few_seconds() {
    for (said, is_a_problem) in [(Some("node005"), false), (Some(""), true), (None, true)] {
        let mut rig = Rig::listening_with(FOLLOWING);
        power_down(&mut rig, "");
        rig.run(seconds(20));
        rig.fabric.set_link(host(5), PortState::Down);
        rig.run(seconds(2));
        assert!(rig.opened().is_empty() && rig.orders.iter().any(|order| matches!(order, Action::AskSlurmForNodes)));
        said.into_iter().for_each(|hosts| power_down(&mut rig, hosts));
        rig.run(seconds(if said.is_some() { 1 } else { 5 }));
        assert_eq!(rig.opened() == [ProblemKind::LinkDown], is_a_problem, "{said:?}");
        rig.run(seconds(900));
        assert_eq!(rig.opened().len(), usize::from(is_a_problem), "{said:?}");
    }
}

fn fitness(rig: &Rig, number: u16) -> (Fitness, String) {
    let check = rig.monitor.check_rails(&[host(number).guid], None, rig.now()).judge(String::new(), Some(1));
    (check.result, check.reasons.join("; "))
}

#[test]
fn a_host_that_is_cut_off_fails_but_not_when_it_is_the_aggregator_that_is() {
    for (cut_leaf, expected) in [(2, Fitness::Fail), (1, Fitness::Unknown)] {
        let mut rig = Rig::listening_with("");
        [5, 6].into_iter().for_each(|uplink| rig.fabric.set_link(leaf(cut_leaf, uplink), PortState::Down));
        rig.run(seconds(60));
        let (result, reasons) = fitness(&rig, 5);
        assert!(result == expected && reasons.contains("cut off"), "{result:?}: {reasons}");
    }
}

#[test]
fn a_speed_alone_means_the_width_that_the_link_should_have() {
    let mut rig = Rig::listening_with("");
    rig.fabric.set_rate(host(3), Rate::new(Width::X2, Speed::Hdr));
    rig.run(seconds(30));
    let faults = |needed: &str| rig.monitor.check_rails(&[host(3).guid], needed.parse().ok(), rig.now()).faults;
    assert!(
        matches!(&faults("HDR")[..], [fault] if fault.ends_with("runs at 2x HDR, not 4x HDR")),
        "{:?}",
        faults("HDR")
    );
    assert_eq!(["2xHDR", "100G", "EDR"].map(|needed| faults(needed).len()), [0; 3]);
}

#[test]
fn a_host_fails_for_its_pcie_its_cable_and_its_flaps_and_is_unknown_while_an_end_is_unread() {
    let mut rig = Rig::cabled(Medium::Transceiver);
    rig.start_agent("node003", host(3), 1, Access::Umad);
    rig.agents.get_mut("node003").unwrap().pcie =
        Some(Pcie { lanes: 4, gigatransfers_per_second: 8.0, max_lanes: 16, max_gigatransfers_per_second: 16.0 });
    rig.fabric.change_end(leaf(1, 4), |end| end.fitted().sent_dbm[1] -= 4.0);
    rig.fabric.flap(leaf(2, 1), 4);
    rig.fabric.set_silent(host(6).guid, true);
    rig.run(seconds(120));
    for (number, result, reason) in [
        (3, Fitness::Fail, "PCIe"),
        (4, Fitness::Fail, "transmitter"),
        (5, Fitness::Fail, "flapping"),
        (6, Fitness::Unknown, "No recent reading"),
        (7, Fitness::Pass, ""),
    ] {
        assert!(
            fitness(&rig, number).0 == result && fitness(&rig, number).1.contains(reason),
            "{number}: {:?}",
            fitness(&rig, number)
        );
    }
    rig.fabric.set_link(host(1), PortState::Down);
    rig.run(seconds(40));
    assert_eq!(fitness(&rig, 7).0, Fitness::Unknown);
}

#[cfg(test)]
mod tests {
    use ibscope_core::topology::Selection;
    use ibscope_sim::FatTree;

    use super::super::rig::policy;
    use super::*;

    /// Two readings of the tables, after which their findings are problems.
    fn confirm_routes(rig: &mut Rig) {
        for _ in 0..2 {
            rig.run(seconds(40));
            let subnet = rig.monitor.subnet();
            let read = |switch| {
                let address = subnet.address(PortId::new(switch, 0)).unwrap();
                let blocks = rig.with_poller(async |poller| poller.unicast(&address, None).await.ok());
                (switch, SwitchTable::new(SwitchLinks::of(subnet, switch), blocks).into())
            };
            let routes = Routes::new(&subnet.switches_in_reach().map(read).collect(), false);
            let findings = routing::analyse(&routes, subnet, rig.monitor.names()).findings;
            let reading = RouteReading { started: rig.now().monotonic, routes, findings, ..RouteReading::default() };
            assert_eq!(rig.opened(), []);
            rig.handle(Input::Routes(reading.into(), Vec::new()));
        }
        rig.run(seconds(2));
    }

    #[test]
    fn a_missing_entry_hits_the_job_that_needs_it_and_not_another_on_the_same_host() {
        let mut rig = Rig::listening_with(FOLLOWING);
        let runs = [run_on(&rig, "near", "node[003-004]"), run_on(&rig, "far", "node[003,005]")];
        list(&mut rig, &runs);
        rig.fabric.set_route(leaf(2, 0).guid, rig.fabric.port(host(3)).unwrap().lid, u8::MAX);
        confirm_routes(&mut rig);
        assert_eq!(
            (rig.problems(), rig.worst().jobs_line().unwrap().as_str()),
            (vec![(ProblemKind::Unroutable, vec![leaf(2, 0)])], "Jobs hit: far (ann)")
        );
        assert_eq!(Vec::from_iter(rig.worst().affected.iter().map(|end| end.id())), [3, 5, 6, 7, 8].map(host));
        assert!(!Selection::of_ports([host(1)]).is_hit_by(rig.worst()));
    }

    #[test]
    fn broken_routes_hit_a_host_for_which_their_problem_has_no_room() {
        let tree = FatTree { spines: 2, leaves: 8, hosts_per_leaf: 20 };
        let mut rig = Rig::new(tree.topology(), policy());
        rig.run(seconds(1));
        for number in 21..=160 {
            rig.fabric.set_route(leaf(8, 0).guid, rig.fabric.port(host(number)).unwrap().lid, u8::MAX);
        }
        confirm_routes(&mut rig);
        let (problem, last) = (rig.worst(), Selection::of_ports([host(160)]));
        assert_eq!(problem.kind, ProblemKind::Unroutable);
        assert!(!last.concerns(problem.involved()) && last.is_hit_by(problem));
    }
}
