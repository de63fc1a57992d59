//! What operators ask of the fabric, in the cases that ibsim cannot make.

use ibscope_common::PortId;
use ibscope_common::counter::Counter;
use ibscope_common::mad::port_change::PortChange;
use ibscope_core::model::{ChangeOutcome, EventKind};
use ibscope_core::monitor::Request;
use ibscope_fabric::poll::Discovery;
use ibscope_fabric::routing;
use ibscope_fabric::routing::{Fault, Map, Trace};
use ibscope_sim::{Fabric, Time};

use super::rig::{HEAD, Rig, TREE, host, leaf, policy, seconds, spine};
use crate::app::settings::Settings;

fn trace(rig: &Rig, from: PortId, to: PortId) -> Trace {
    let (map, lid) = (Map::of(rig.monitor.subnet()), rig.fabric.port(to).unwrap().lid);
    rig.with_poller(async |poller| routing::trace(poller, &map, from, to, lid).await)
}

#[test]
fn each_way_in_which_a_route_can_fail_is_named_at_its_switch() {
    let rig = Rig::started();
    let lid = rig.fabric.port(host(9)).unwrap().lid;
    rig.fabric.set_route(leaf(1, 0).guid, lid, 5);
    for (exit, fault) in [
        (3, None),
        (1, Some((leaf(1, 0), Fault::Loop))),
        (255, Some((spine(1, 0), Fault::NoRoute))),
        (30, Some((spine(1, 30), Fault::NoLink))),
        (0, Some((spine(1, 0), Fault::WrongPort))),
    ] {
        rig.fabric.set_route(spine(1, 0).guid, lid, exit);
        assert_eq!(trace(&rig, host(3), host(9)).fault, fault);
    }
}

#[test]
fn the_sa_gives_the_same_routes_as_the_switches_and_no_port_is_changed_through_it() {
    let (fabric, settings) = (
        Fabric::new(TREE.topology(), host(2), Time::Virtual, 1),
        Settings { discovery: Discovery::Sa, ..Settings::default() },
    );
    let mut rig = Rig::through(Box::new(fabric.attach(host(HEAD))), &settings, fabric, policy());
    rig.run(seconds(1));
    let crossing = |rig: &Rig| {
        let map = Map::of(rig.monitor.subnet());
        let found = rig.with_poller(async |poller| routing::crossing(poller, &map, spine(1, 3)).await).unwrap();
        (found.sources, found.destinations)
    };
    let walked = Rig::started();
    assert_eq!((trace(&rig, host(3), host(9)), crossing(&rig)), (trace(&walked, host(3), host(9)), crossing(&walked)));
    assert_eq!((crossing(&rig).0.len(), crossing(&rig).1.len()), (8, 4));
    rig.change_port(leaf(2, 1), PortChange::Disable);
    rig.run(seconds(1));
    assert!(matches!(rig.outcome(), ChangeOutcome::Failed(cause) if cause.contains("none may be sent")));
}

#[test]
fn a_reset_under_traffic_loses_no_errors() {
    let mut rig = Rig::started();
    rig.fabric.set_load(leaf(2, 1), 0.5);
    rig.fabric.count(leaf(2, 1), Counter::Vl15Dropped, 5);
    rig.run(seconds(25));
    rig.fabric.count(leaf(2, 1), Counter::Vl15Dropped, 2);
    rig.request(Request::ResetCounters { user: "root".to_owned(), ports: vec![leaf(2, 1)] });
    rig.run(seconds(20));
    assert_eq!(rig.fabric.narrow(leaf(2, 1), Counter::Vl15Dropped), 0);
    assert_eq!((rig.total(leaf(2, 1), Counter::Vl15Dropped), rig.happened(EventKind::OutsideReset)), (Some(7), vec![]));
    let share = rig.total(leaf(2, 1), Counter::XmitData).unwrap() as f64
        / rig.fabric.truth(leaf(2, 1), Counter::XmitData) as f64;
    assert!(share > 0.8 && rig.is_exact(leaf(2, 1), Counter::XmitData), "{share}");
}
