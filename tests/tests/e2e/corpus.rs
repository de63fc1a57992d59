//! Captures from real clusters. These tests are ignored unless IBSCOPE_TEST_CORPUS names them.

use ibscope_common::topology::{NodeKind, Topology};
use ibscope_tests::{Ibsim, Site, corpus, ibscope, run};
use serde_json::json;

use crate::cabling;
use crate::discovery::scan_like_ibnetdiscover;
use crate::hosts::once;
use crate::routes::Judge;

fn simulate(file: &str) -> Ibsim {
    Ibsim::of_capture(&std::fs::read_to_string(corpus(&format!("topologies/{file}"))).unwrap())
}

fn scan(file: &str, links: usize) -> serde_json::Value {
    let ibsim = simulate(file);
    scan_like_ibnetdiscover(&ibsim, ibsim.manager_node(), links)
}

#[test]
#[ignore = "needs the corpus"]
fn routes_exports_and_plans_hold_on_real_fabrics() {
    for file in ["ufm-small.topo", "loginoff.topo", "topograph.topo"] {
        let site = Site::on(simulate(file));
        let _aggregator = site.serve_alone(&[]);
        let judge = Judge::of(&site);
        judge.check_routes(200);
        judge.check_affected(40);
        judge.check_tables();
        cabling::check_export(&site);
        cabling::check_plan(&site);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn selene_is_scanned_as_ibnetdiscover_finds_it() {
    let scan = scan("selene-compute.topo", 12_852);
    assert_eq!((&scan["fabric"]["switches"], &scan["fabric"]["aggregation_nodes"]), (&json!(666), &json!(666)));
    assert_eq!(scan["problems"], json!([]));
}

#[test]
#[ignore = "needs the corpus"]
fn the_smaller_fabrics_are_scanned_as_ibnetdiscover_finds_them() {
    for (file, links) in [("ufm-small.topo", 16), ("topograph.topo", 1_114), ("loginoff.topo", 192)] {
        scan(file, links);
    }
}

#[test]
#[ignore = "needs the corpus"]
fn every_topology_file_is_read() {
    for (file, switches, adapters_and_links) in [
        ("topologies/selene-compute.topo", 666, Some((4_341, 12_852))),
        ("topologies/ufm-small.topo", 2, Some((13, 16))),
        ("topologies/topograph.topo", 40, Some((582, 1_114))),
        ("topologies/loginoff.topo", 8, Some((144, 192))),
        ("topologies/ibtopotool-3.topo", 2, None),
        ("ports/plafrim2-subnet0.out", 7, None),
    ] {
        let topology = Topology::read(&corpus(file)).unwrap();
        assert_eq!(topology.nodes.values().filter(|node| node.kind == NodeKind::Switch).count(), switches, "{file}");
        let counts = (topology.nodes.len() - switches, topology.links().count());
        assert!(adapters_and_links.is_none_or(|expected| counts == expected), "{file}: {counts:?}");
        run(ibscope().arg("diff").args([corpus(file), corpus(file)])).success();
    }
}

#[test]
#[ignore = "needs the corpus"]
fn every_sysfs_tree_is_read() {
    let ports = once(&corpus("sysfs/hwloc-32em64t"), &[]).json();
    assert_eq!(
        (&ports[0]["lid"], &ports[0]["speed"], &ports[0]["guid"]),
        (&json!(0x3a4), &json!("FDR"), &json!("0x0002c90300f9bfa0"))
    );
    assert_eq!(
        (&ports[0]["totals"]["xmit_bytes"], &ports[0]["totals"]["xmit_wait"]),
        (&json!(8_039_908 * 4), &json!(21_833))
    );

    let ports = once(&corpus("sysfs/node_exporter"), &[]).json();
    assert_eq!((&ports[0]["device"], &ports[0]["totals"]), (&json!("i40iw0"), &json!({})));
    assert_eq!(ports[1]["saturated"], json!(["xmit_wait"]));
    assert_eq!(ports[2]["totals"]["rcv_bytes"], 4_631_917 * 4, "counters_ext is preferred");

    let ports = once(&corpus("sysfs/procfs"), &[]).json();
    let devices: Vec<_> = ports.as_array().unwrap().iter().map(|port| &port["device"]).collect();
    assert_eq!(devices, ["hfi1_0", "mlx4_0", "mlx4_0", "mlx5_0"]);
    assert_eq!(
        (&ports[2]["link_layer"], &ports[3]["totals"]["xmit_bytes"]),
        (&json!("InfiniBand"), &json!(2_880_761_508_848u64 * 4))
    );
    assert!(ports[3]["retransmissions"]["local_ack_timeout_err"].is_u64());
}
