//! What real adapters, hosts and routings do that a plain fat tree does not.

use super::rig::{Rig, TREE, host, leaf, policy, seconds};
use ibscope_common::counter::Counter;
use ibscope_common::topology::{Node, NodeKind};
use ibscope_common::wire::Access;
use ibscope_common::{Guid, PortId, Rate, Speed, Width};
use ibscope_core::model::{ProblemKind, Severity};
use ibscope_core::monitor::{Input, Policy};
use ibscope_sim::{Fabric, FatTree, Time};

use ibscope_common::sysfs::{Pcie, PcieLink, PcieRate};

/// Each link from the card up, as trained and as possible. The card itself can do 32 GT/s x16.
fn report_pcie(rig: &mut Rig, number: u16, path: &[[(f32, u8); 2]]) {
    let name = format!("n{number}");
    if !rig.agents.contains_key(&name) {
        rig.start_agent(&name, host(number), 1, Access::Umad);
    }
    let (agent, (gigatransfers_per_second, lanes)) = (rig.agents.get_mut(&name).unwrap(), path[0][0]);
    agent.pcie = Some(Pcie { gigatransfers_per_second, lanes, max_gigatransfers_per_second: 32.0, max_lanes: 16 });
    let link = |rates: &[(f32, u8); 2]| {
        let [trained, possible] =
            rates.map(|(gigatransfers_per_second, lanes)| PcieRate { gigatransfers_per_second, lanes });
        PcieLink { address: "0000:16:00.0".to_owned(), trained, possible }
    };
    let input = Input::PciePaths(agent.connection, [(host(number).guid, path.iter().map(link).collect())].into());
    rig.handle(input);
}

#[test]
fn pcie_is_judged_by_the_whole_path_and_only_a_downgraded_link_is_to_be_reseated() {
    let mut rig = Rig::started();
    report_pcie(&mut rig, 5, &[[(16.0, 16); 2]]);
    report_pcie(&mut rig, 6, &[[(32.0, 16); 2], [(8.0, 4), (32.0, 16)]]);
    report_pcie(&mut rig, 7, &[[(8.0, 16); 2]]);
    rig.run(seconds(3));
    rig = rig.restarted();
    rig.run(seconds(40));
    let mut found: Vec<_> = rig
        .monitor
        .problems()
        .ranked()
        .iter()
        .map(|problem| {
            (
                problem.ends[0].id(),
                problem.severity,
                problem.action.contains("Reseat"),
                problem.summary.contains("0000:16:00.0"),
            )
        })
        .collect();
    found.sort();
    assert_eq!(found, [(host(6), Severity::Warning, true, true), (host(7), Severity::Warning, false, false)]);
    assert_eq!(rig.opened().len(), 2);
}

#[test]
fn an_accepted_pcie_rate_outlasts_a_restart_and_holds_until_the_link_changes() {
    let mut rig = Rig::started();
    let problems_at = |rig: &mut Rig, lanes| {
        report_pcie(rig, 5, &[[(8.0, lanes), (32.0, 16)]]);
        rig.run(seconds(60));
        rig.problems().len()
    };
    assert_eq!(problems_at(&mut rig, 8), 1);
    rig.forget("n5");
    rig = rig.restarted();
    assert_eq!([8, 4, 8, 16, 8].map(|lanes| problems_at(&mut rig, lanes)), [0, 1, 0, 1, 1]);
}

fn scanned(fabric: Fabric) -> (Rig, Vec<(ProblemKind, PortId)>) {
    let mut rig = Rig::on(fabric, Policy { one_pass: true, clears: false, ..policy() });
    rig.run(seconds(1));
    let problems = rig.monitor.examine_once(rig.now());
    (rig, problems.iter().map(|problem| (problem.kind, problem.ends[0].id())).collect())
}

#[test]
fn a_scan_allows_a_link_the_errors_of_a_day_at_its_rate() {
    let mut topology = TREE.topology();
    for (port, speed) in [(1, Speed::Ndr), (2, Speed::Ndr), (3, Speed::Edr)] {
        topology.connect([leaf(2, port), host(4 + u16::from(port))], Some(Rate::new(Width::X4, speed)));
    }
    let fabric = Fabric::new(topology, host(2), Time::Virtual, 1);
    for (number, count) in [(5, 345), (6, 346), (7, 8_000)] {
        fabric.count(host(number), Counter::SymbolErrors, count);
    }
    fabric.set_pma(host(8).guid, ibscope_sim::PmaModel::WideTraffic);
    fabric.count(host(8), Counter::LocalLinkIntegrityErrors, 20);
    let (_, mut found) = scanned(fabric);
    found.retain(|&(kind, _)| kind == ProblemKind::BitErrors);
    assert_eq!(found, [6, 8].map(|number| (ProblemKind::BitErrors, host(number))));
}

#[test]
fn an_underflowed_counter_is_no_evidence_through_its_narrow_twin_and_counts_again_once_cleared() {
    let mut rig = Rig::started();
    rig.fabric.count(host(5), Counter::RcvErrors, 2);
    rig.run(seconds(20));
    rig.fabric.underflow(host(5), Counter::RcvErrors);
    rig.run(seconds(40));
    rig.fabric.count(host(5), Counter::RcvErrors, 1);
    rig.run(seconds(20));
    assert_eq!((rig.total(host(5), Counter::RcvErrors), rig.is_exact(host(5), Counter::RcvErrors)), (Some(3), false));
    assert_eq!((rig.opened(), rig.monitor.stats().implausible_increments), (vec![], 1));

    rig.fabric.underflow(host(6), Counter::RcvErrors);
    let (scan, found) = scanned(rig.fabric.clone());
    assert_eq!((scan.total(host(6), Counter::RcvErrors), scan.is_exact(host(6), Counter::RcvErrors)), (Some(0), false));
    assert_eq!(found, [(ProblemKind::Saturated, host(6))]);
}

#[test]
fn the_planes_of_a_port_share_its_lid_and_are_counted_once_but_two_port_guids_clash() {
    for is_planarized in [true, false] {
        let (mut topology, adapter) = (TREE.topology(), Guid(0x800));
        topology.nodes.insert(adapter, Node::new(NodeKind::Adapter, "xdr mlx5_0", 4));
        let planes = [1, 2, 3, 4].map(|number| PortId::new(adapter, number));
        for plane in planes {
            topology.connect([leaf(2, 10 + plane.port), plane], Some(Rate::new(Width::X1, Speed::Xdr)));
            let port = topology.port_mut(plane).unwrap();
            (port.lid, port.guid) =
                (ibscope_common::Lid(99), Guid(0x800 + u64::from(plane.port * u8::from(!is_planarized))));
        }
        let mut rig = Rig::new(topology, policy());
        // 600 Gb/s: three times what one plane carries.
        rig.fabric.set_flow(planes[0], Counter::XmitData, 600e9 / 32.0);
        rig.run(seconds(90));
        let counted: Vec<u8> = rig.monitor.ledger().totals_of(adapter).map(|(number, _)| number).collect();
        if is_planarized {
            assert_eq!((rig.opened(), counted, rig.unseen(&["xdr"])), (vec![], vec![1], vec![]));
            assert!(
                rig.total(planes[0], Counter::XmitData) > Some(1_000_000_000_000)
                    && rig.is_exact(planes[0], Counter::XmitData)
            );
        } else {
            assert_eq!((rig.opened(), counted), (vec![ProblemKind::DuplicateLid], vec![]));
        }
    }
}

#[test]
fn counter_queries_keep_to_the_service_level_of_their_path() {
    let mut rig = Rig::new(TREE.topology(), policy());
    rig.fabric.set_service_level(host(9).guid, 3);
    rig.fabric.set_service_level(FatTree::leaf(3), 5);
    rig.run(seconds(30));
    let statistics = rig.fabric.take_statistics();
    assert!(rig.fabric.take_wrong_service_levels() == 0 && statistics.pma_queries > 100, "{statistics:?}");
    rig.fabric.set_service_level(host(9).guid, 4);
    rig.run(seconds(300));
    assert!(rig.fabric.take_wrong_service_levels() > 0);
    rig.run(seconds(30));
    assert_eq!(rig.fabric.take_wrong_service_levels(), 0);
}
