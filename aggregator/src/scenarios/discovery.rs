use ibscope_common::counter::Counter;
use ibscope_common::topology::{Node, NodeKind, PortState};
use ibscope_common::{Guid, PortId, Rate, Speed, Width};
use ibscope_core::model::{EventKind, link_id};
use ibscope_sim::FatTree;

use super::rig::{Rig, TREE, host, leaf, policy, seconds, spine};

#[test]
fn every_width_and_speed_is_found() {
    let tree = FatTree { spines: 1, leaves: 2, hosts_per_leaf: 30 };
    let mut topology = tree.topology();
    let rates = Speed::ALL.into_iter().flat_map(|speed| Width::ALL.map(|width| Rate::new(width, speed)));
    let links: Vec<_> = topology.links().zip(rates).collect();
    links.iter().for_each(|&(ends, rate)| topology.connect(ends, Some(rate)));
    let mut rig = Rig::new(topology, policy());
    rig.run(seconds(1));
    assert_eq!(links.len(), 45);
    for (ends, rate) in links {
        assert_eq!(rig.monitor.subnet().links()[&ends].rate, Some(rate));
    }
}

#[test]
fn routers_and_aggregation_nodes_are_told_from_adapters_and_swept_only_if_wanted() {
    let (mut topology, router, sharp) = (TREE.topology(), PortId::new(Guid(7), 1), PortId::new(Guid(8), 1));
    topology.nodes.insert(router.guid, Node::new(NodeKind::Router, "gateway", 1));
    topology.nodes.insert(sharp.guid, Node::new(NodeKind::Adapter, "Mellanox Technologies Aggregation Node", 1));
    topology.connect([leaf(1, 39), router], Some(FatTree::RATE));
    topology.connect([leaf(1, 40), sharp], Some(FatTree::RATE));
    let mut policy = policy();
    policy.swept_kinds = vec![NodeKind::Switch, NodeKind::Router];
    let mut rig = Rig::new(topology, policy);
    rig.run(seconds(1));
    let subnet = rig.monitor.subnet();
    assert_eq!(subnet.kind(router.guid), Some(NodeKind::Router));
    assert!(subnet.is_internal(link_id(leaf(1, 40), sharp)));
    let read = [leaf(1, 40), router, sharp, host(3)].map(|port| rig.monitor.ledger().port_totals(port).is_some());
    assert_eq!(read, [true, true, false, false]);
}

#[test]
fn polling_finds_a_link_that_goes_down_and_comes_back() {
    for ends in [[leaf(2, 1), host(5)], [leaf(1, 5), spine(1, 1)], [leaf(1, 1), host(1)]] {
        let mut rig = Rig::started();
        rig.fabric.set_link(ends[0], PortState::Down);
        rig.run(seconds(25));
        assert_eq!(rig.happened(EventKind::LinkDown), [ends]);
        rig.fabric.set_link(ends[0], PortState::Active);
        rig.run(seconds(25));
        assert_eq!(rig.happened(EventKind::LinkUp), [ends]);
        assert_eq!((rig.happened(EventKind::LinkDown).len(), rig.monitor.counters().sweeps().ports_missed), (1, 0));
    }
}

#[test]
fn lost_mads_take_no_link_down() {
    let mut rig = Rig::started();
    rig.fabric.set_loss(0.4);
    rig.run(seconds(900));
    assert!(rig.monitor.subnet().links().values().all(|link| link.up));
    assert_eq!(rig.happened(EventKind::LinkDown).len() + rig.happened(EventKind::OutsideReset).len(), 0);
}

#[test]
fn a_moved_cable_replaces_its_link_and_the_old_one_stays_known() {
    let mut rig = Rig::started();
    rig.fabric.cable([leaf(3, 20), host(5)], FatTree::RATE);
    rig.run(seconds(310));
    let links = rig.monitor.subnet().links();
    let (old, new) = (&links[&link_id(leaf(2, 1), host(5))], &links[&link_id(leaf(3, 20), host(5))]);
    assert_eq!((old.up, old.retired, new.up, new.retired), (false, true, true, false));
    assert!(rig.total(leaf(3, 20), Counter::RcvErrors).is_some());
}

#[test]
fn a_silent_switch_is_backed_off_and_delays_no_other() {
    let mut rig = Rig::started();
    rig.fabric.set_silent(FatTree::spine(2), true);
    rig.run(seconds(120));
    rig.fabric.count(leaf(3, 1), Counter::RcvErrors, 4);
    rig.run(seconds(10));
    assert_eq!(rig.total(leaf(3, 1), Counter::RcvErrors), Some(4));
    assert_eq!(rig.monitor.counters().sweeps().ports_missed, 3);
    let mut durations = Vec::new();
    rig.run_with(seconds(60), |rig| durations.push(rig.monitor.counters().sweeps().last_duration()));
    assert!(durations.iter().filter(|took| took.as_millis() < 100).count() > durations.len() / 2);

    rig.fabric.set_silent(FatTree::spine(2), false);
    rig.run(seconds(80));
    assert_eq!((rig.monitor.counters().sweeps().ports_missed, rig.happened(EventKind::LinkDown).len()), (0, 0));
}

#[test]
fn the_limits_in_flight_hold_and_nothing_is_written_to_a_healthy_fabric() {
    let mut rig = Rig::new(FatTree { spines: 8, leaves: 16, hosts_per_leaf: 8 }.topology(), policy());
    // Until a first discovery has said what is behind each port, only the window limits its probes.
    rig.run(seconds(5));
    let first = rig.fabric.take_statistics();
    rig.run(seconds(320));
    let later = rig.fabric.take_statistics();
    for seen in [first, later.clone()] {
        assert_eq!((seen.most_pma_queries, seen.most_smps, seen.sets), (64, 8, 0));
    }
    assert_eq!(later.most_at_one_node, 2);
}

#[test]
fn the_local_device_may_go_away_and_return() {
    let mut rig = Rig::started();
    rig.fabric.set_removed(host(1).guid, true);
    rig.run(seconds(30));
    assert!(rig.monitor.discovery().status().fabric_error.is_some() && rig.monitor.counters().read_errors().is_empty());
    rig.fabric.set_removed(host(1).guid, false);
    rig.run(seconds(20));
    assert_eq!(
        (&rig.monitor.discovery().status().fabric_error, rig.monitor.counters().sweeps().ports_missed),
        (&None, 0)
    );
}
