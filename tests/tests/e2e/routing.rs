//! `routing` on the tables of a real OpenSM, judged by ibdmchk, and the history of those tables.

use ibscope_common::topology::{Node, NodeKind, Port, PortState, Topology};
use ibscope_common::{Guid, PortId};
use ibscope_sim::FatTree;
use ibscope_tests::topology::LEAF_1;
use ibscope_tests::{Ibsim, Site, ibdmchk, wait_for, wait_until};
use jiff::Timestamp;
use serde_json::{Value, json};

const TREE: FatTree = FatTree { spines: 3, leaves: 4, hosts_per_leaf: 3 };

fn switch_id(switch: Guid) -> String {
    format!("S-{:016x}", switch.0)
}

/// Five switches with a host each.
fn ring() -> Topology {
    let mut topology = Topology::default();
    for number in 1..=5 {
        let mut switch = Node::new(NodeKind::Switch, format!("ring{number}"), 4);
        switch.ports.insert(0, Port::new(FatTree::leaf(number), PortState::Active));
        topology.nodes.insert(FatTree::leaf(number), switch);
        topology
            .nodes
            .insert(FatTree::host(number.into()).guid, Node::new(NodeKind::Adapter, format!("node{number} HCA-1"), 1));
    }
    for number in 1..=5 {
        let port = |switch, port| PortId::new(FatTree::leaf(switch), port);
        topology.connect([port(number, 1), FatTree::host(number.into())], Some(FatTree::RATE));
        topology.connect([port(number, 2), port(number % 5 + 1, 3)], Some(FatTree::RATE));
    }
    topology
}

/// The `pulled` links are gone before the subnet manager routes for the last time.
pub fn routed_by(engine: &str, capture: &str, roots: &[Guid], pulled: &[PortId]) -> Site {
    let mut ibsim = Ibsim::of_capture(capture);
    ibsim.kill_manager();
    pulled.iter().for_each(|port| ibsim.unlink(&switch_id(port.guid), port.port));
    std::fs::write(ibsim.path("roots"), roots.iter().map(|root| format!("{root}\n")).collect::<String>()).unwrap();
    let roots = if roots.is_empty() { "" } else { "root_guid_file roots\n" };
    ibsim.manager_options = format!("routing_engine {engine}\n{roots}{}", ibdmchk::MANAGER_OPTIONS);
    ibsim.start_manager();
    Site::on(ibsim)
}

fn kinds(routing: &Value) -> Vec<&str> {
    routing["findings"].as_array().unwrap().iter().map(|finding| finding["kind"].as_str().unwrap()).collect()
}

#[track_caller]
pub fn routing_as_ibdmchk_judges_it(site: &Site) -> Value {
    let _aggregator = site.serve_alone(&[]);
    let (routing, theirs) = (site.ask(&["routing", "--json"]).json(), ibdmchk::judge(&site.ibsim));
    assert_eq!([&routing["paths"], &routing["broken_paths"]], [theirs.paths, theirs.broken_paths], "{routing}");
    let has_credit_loop = kinds(&routing).contains(&"credit_loop");
    assert!(
        theirs.has_credit_loop == Some(has_credit_loop)
            || (theirs.has_credit_loop.is_none() && theirs.broken_paths > 0),
        "{theirs:?} {routing}"
    );
    routing
}

fn capture(topology: &Topology) -> String {
    topology.to_ibnetdiscover(Some(FatTree::host(1)))
}

fn uplink(leaf: u8, spine: u8) -> PortId {
    PortId::new(FatTree::leaf(leaf), TREE.hosts_per_leaf + spine)
}

#[test]
fn on_a_ring_minhop_has_a_credit_loop_and_updn_has_none() {
    let minhop = routing_as_ibdmchk_judges_it(&routed_by("minhop", &capture(&ring()), &[], &[]));
    assert_eq!((kinds(&minhop), minhop["findings"][0]["ends"].as_array().unwrap().len()), (vec!["credit_loop"], 5));
    let updn = routing_as_ibdmchk_judges_it(&routed_by("updn", &capture(&ring()), &[FatTree::leaf(1)], &[]));
    assert_eq!(kinds(&updn), [] as [&str; 0]);
}

#[test]
fn an_engine_that_breaks_the_loop_with_virtual_lanes_is_not_blamed_for_it() {
    for engine in ["lash", "dfsssp"] {
        let site = routed_by(&format!("{engine}\nqos TRUE"), &capture(&ring()), &[], &[]);
        let _aggregator = site.serve_alone(&[]);
        let asked = site.ask(&["routing"]);
        assert!(
            asked.code == Some(0) && asked.err.contains("keeps routes apart by virtual lane"),
            "{engine}: {asked:?}"
        );
    }
}

#[test]
fn each_engine_is_judged_as_by_ibdmchk_on_a_tree_that_is_whole_and_on_one_with_links_pulled() {
    let spines = [1, 2, 3].map(FatTree::spine);
    // The first two leaves are left with no spine in common.
    let apart = [uplink(1, 1), uplink(1, 2), uplink(2, 3)];
    for (engine, roots) in [("minhop", &[][..]), ("updn", &spines), ("ftree", &spines)] {
        let judged =
            |pulled| routing_as_ibdmchk_judges_it(&routed_by(engine, &capture(&TREE.topology()), roots, pulled));
        assert_eq!(kinds(&judged(&[])), [] as [&str; 0], "{engine}");
        assert_eq!(kinds(&judged(&apart[..1])), ["few_uplinks"], "{engine}");
        let broken = judged(&apart);
        assert_eq!(broken["broken_paths"] == 18, kinds(&broken).contains(&"unroutable"), "{engine}: {broken}");
        assert!(engine != "updn" || broken["broken_paths"] == 18, "{broken}");
    }
}

#[test]
fn a_credit_loop_becomes_a_problem_by_itself_and_outlasts_a_restart() {
    let site = routed_by("minhop", &capture(&ring()), &[], &[]);
    let aggregator = site.serve_alone(&["--interval", "300ms"]);
    wait_until("the problem", || site.problem_kinds() == ["credit_loop"]);
    aggregator.stop();
    let _aggregator = site.serve_alone(&["--interval", "300ms"]);
    site.await_sweeps(10);
    assert_eq!((site.problem_kinds(), site.events("problem_resolved").len()), (vec![json!("credit_loop")], 0));
}

#[test]
fn a_route_and_the_hosts_on_a_link_are_known_as_they_were_before_a_reroute_and_a_restart() {
    let site = Site::healthy();
    let aggregator = site.listen(&[]);
    wait_until("the tables", || site.status()["routes"]["switches"] == 3);
    let uplink_of = |route: &Value| route["hops"][1]["from"]["port"].as_u64().unwrap();
    let before = site.ask(&["route", "node3", "node5", "--json"]).json();
    let (port, link) = (uplink_of(&before), format!("leaf1/{}", uplink_of(&before)));
    let dependents = site.ask(&["affected", &link, "--json"]).json();
    let then = Timestamp::now().to_string();

    site.ibsim.unlink(LEAF_1, port as u8);
    let later = wait_for("the new tables", || {
        let now = Timestamp::now().to_string();
        let route = site.ask(&["route", "node3", "node5", "--at", &now, "--json"]).json();
        (route["fault"].is_null() && uplink_of(&route) != port).then_some(now)
    });
    site.ibsim.manager().signal("STOP");
    aggregator.stop();
    let _aggregator = site.serve(&["--traps=false"]);
    let ends = |route: &Value| {
        route["hops"].as_array().unwrap().iter().map(|hop| [hop["from"].clone(), hop["to"].clone()]).collect::<Vec<_>>()
    };
    assert_eq!(ends(&site.ask(&["route", "node3", "node5", "--at", &then, "--json"]).json()), ends(&before));
    let past = site.ask(&["affected", &link, "--at", &then, "--json"]).json();
    assert_eq!([&past["directions"], &past["link"]["state"]], [&dependents["directions"], &json!("up")]);
    assert_eq!(
        site.ask(&["affected", &link, "--at", &later, "--json"]).json()["directions"][0]["destinations"]["count"],
        0
    );
    let too_early = site.ask(&["route", "node3", "node5", "--at", "1d"]);
    assert!(too_early.code == Some(2) && too_early.err.contains("are not known"), "{too_early:?}");
}

#[test]
fn with_adaptive_routing_a_route_has_each_shortest_path_and_says_so() {
    let site = Site::healthy();
    std::fs::write(site.ibsim.path("ibscope.toml"), "[routing]\nadaptive = true").unwrap();
    let _aggregator = site.serve(&["--config", "ibscope.toml"]);
    let route = site.ask(&["route", "node3", "node5", "--json"]).json();
    assert_eq!([&route["hops"], &route["other_hops"]].map(|hops| hops.as_array().unwrap().len()), [4, 2]);
    assert!(site.ask(&["route", "node3", "node5"]).success().contains("Routing is adaptive"));
    for link in ["leaf1/5", "leaf1/6"] {
        assert_eq!(
            site.ask(&["affected", link, "--json"]).json()["directions"][0]["destinations"]["list"],
            "gateway,node[5-8]"
        );
    }
}
