use std::collections::BTreeMap;

use ibscope_common::counter::Counter;
use ibscope_tests::topology::{LEAF_1, host};
use ibscope_tests::{Site, agent, run, wait_until};
use serde_json::{Value, json};

const SYMBOL_ERRORS: &str = "PortCounters.SymbolErrorCounter";

/// Our names beside perfquery's, written out so that the product's own table is checked too.
const ERRORS: [(&str, &str, u64); 12] = [
    ("symbol_errors", "SymbolErrorCounter", 40_001),
    ("link_error_recovery", "LinkErrorRecoveryCounter", 102),
    ("link_downed", "LinkDownedCounter", 103),
    ("rcv_errors", "PortRcvErrors", 40_004),
    ("rcv_remote_physical_errors", "PortRcvRemotePhysicalErrors", 40_005),
    ("rcv_switch_relay_errors", "PortRcvSwitchRelayErrors", 40_006),
    ("xmit_discards", "PortXmitDiscards", 40_007),
    ("xmit_constraint_errors", "PortXmitConstraintErrors", 108),
    ("rcv_constraint_errors", "PortRcvConstraintErrors", 109),
    ("local_link_integrity_errors", "LocalLinkIntegrityErrors", 10),
    ("excessive_buffer_overrun_errors", "ExcessiveBufferOverrunErrors", 5),
    ("vl15_dropped", "VL15Dropped", 40_012),
];
const TRAFFIC: [(&str, &str, u64); 8] = [
    ("xmit_bytes", "PortXmitData", 4),
    ("rcv_bytes", "PortRcvData", 4),
    ("xmit_packets", "PortXmitPkts", 1),
    ("rcv_packets", "PortRcvPkts", 1),
    ("unicast_xmit_packets", "PortUnicastXmitPkts", 1),
    ("unicast_rcv_packets", "PortUnicastRcvPkts", 1),
    ("multicast_xmit_packets", "PortMulticastXmitPkts", 1),
    ("multicast_rcv_packets", "PortMulticastRcvPkts", 1),
];

fn set_distinct_values(site: &Site, node: &str, port: u8) {
    for (_, field, value) in ERRORS.into_iter().chain([("", "PortXmitWait", 3_000_000_013)]) {
        site.ibsim.set(node, port, &format!("PortCounters.{field}"), value);
    }
    for (number, (_, field, _)) in (1..).zip(TRAFFIC) {
        site.ibsim.set(node, port, &format!("PortCountersExtended.{field}"), number * 0x0001_0203_0405_0607);
    }
}

/// The totals that perfquery implies. ibsim has no QP1Dropped, and always answers 0 for
/// PortMulticastRcvPkts.
fn judged(site: &Site, lid: u64, port: u8) -> BTreeMap<&'static str, u64> {
    let (narrow, wide) = (site.ibsim.perfquery(&[], lid, port), site.ibsim.perfquery(&["-x"], lid, port));
    ERRORS.iter().for_each(|(_, field, value)| assert_eq!(narrow[*field], *value));
    let errors = ERRORS.map(|(name, field, _)| (name, narrow[field]));
    let traffic = TRAFFIC.map(|(name, field, unit)| (name, wide[field] * unit));
    errors.into_iter().chain(traffic).chain([("xmit_wait", narrow["PortXmitWait"])]).collect()
}

#[test]
fn every_counter_equals_what_perfquery_prints() {
    let site = Site::healthy();
    set_distinct_values(&site, LEAF_1, 7);
    set_distinct_values(&site, &host(3), 1);
    for (number, (_, field, _)) in (1..).zip(&TRAFFIC[..4]) {
        site.ibsim.set(LEAF_1, 8, &format!("PortCounters.{field}"), number * 0x1020_3040);
    }
    let _aggregator = site.serve(&[]);

    let swept = site.reread(LEAF_1, 7);
    let lid = swept["lid"].as_u64().unwrap();
    assert_eq!(swept["totals"], json!(judged(&site, lid, 7)));
    assert_eq!(swept["totals"].as_object().unwrap().len(), Counter::COUNT - 1);
    let (narrow, ours) = (site.ibsim.perfquery(&[], lid, 8), site.port(LEAF_1, 8));
    TRAFFIC[..4].iter().for_each(|&(name, field, unit)| assert_eq!(ours["totals"][name], narrow[field] * unit));

    // Asking an adapter moves its traffic counters, so the agent's must lie between two askings.
    let lid = site.port(&host(3), 1)["lid"].as_u64().unwrap();
    let before = judged(&site, lid, 1);
    let once = run(site.ibsim.on(&host(3), agent()).args(["--once", "--json"])).json();
    for (name, after) in judged(&site, lid, 1) {
        assert!((before[name]..=after).contains(&once[0]["totals"][name].as_u64().unwrap()), "{name}");
    }
}

fn assert_total(port: &Value, total: u64, is_lower_bound: bool) {
    let marked = port["lower_bounds"].as_array().unwrap().contains(&json!("symbol_errors"));
    assert_eq!((&port["totals"]["symbol_errors"], marked), (&json!(total), is_lower_bound), "{port}");
}

#[test]
fn totals_stay_exact_through_clears_resets_and_restarts() {
    let site = Site::healthy();
    let mut aggregator = site.serve(&[]);
    let mut agent = site.agent(3);
    let ports = [(LEAF_1.to_owned(), 7), (host(3), 1)];
    let lids = ports.each_ref().map(|(node, port)| (site.port(node, *port)["lid"].as_u64().unwrap(), *port));
    let set = |counter, value| ports.iter().for_each(|(node, port)| site.ibsim.set(node, *port, counter, value));
    let expect = |total, is_lower_bound| {
        for (node, port) in &ports {
            // After a restart, the next readings may be replayed ones from before the change.
            wait_until("the new count", || site.port(node, *port)["totals"]["symbol_errors"].as_u64() >= Some(total));
            assert_total(&site.reread(node, *port), total, is_lower_bound);
        }
    };

    set("PortCounters.PortRcvErrors", 77);
    set(SYMBOL_ERRORS, 60_000);
    wait_until("both clears", || site.events("counters_cleared").len() == 2);
    for (lid, port) in lids {
        let hardware = site.ibsim.perfquery(&[], lid, port);
        assert_eq!(
            (hardware["SymbolErrorCounter"], hardware["PortRcvErrors"]),
            (0, 77),
            "only the full counter is cleared"
        );
    }
    set(SYMBOL_ERRORS, 500);
    expect(60_500, false);

    for (round, total) in [(1, 60_510), (2, 60_520)] {
        if round == 1 {
            aggregator.stop()
        } else {
            site.ibsim.kill(aggregator)
        }
        set(SYMBOL_ERRORS, total - 60_000);
        aggregator = site.serve(&[]);
        expect(total, false);
    }
    for (round, total) in [(1, 60_530), (2, 60_540)] {
        if round == 1 {
            agent.stop()
        } else {
            site.ibsim.kill(agent)
        }
        set(SYMBOL_ERRORS, total - 60_000);
        agent = site.agent(3);
        expect(total, false);
    }
    assert_eq!(site.events("outside_reset").len(), 0);

    lids.iter().for_each(|&(lid, port)| drop(site.ibsim.perfquery(&["-R"], lid, port)));
    set(SYMBOL_ERRORS, 3);
    expect(60_543, true);
    assert_eq!((site.events("outside_reset").len(), site.events("counters_cleared").len()), (2, 2));
    assert_eq!(site.port(LEAF_1, 7)["totals"]["rcv_errors"], 77);
}

#[test]
fn with_clear_never_a_full_counter_is_left_and_marked() {
    let site = Site::healthy();
    site.ibsim.set(LEAF_1, 7, SYMBOL_ERRORS, 65_535);
    let _aggregator = site.serve(&["--clear", "never"]);
    site.reread(LEAF_1, 7);
    let port = site.reread(LEAF_1, 7);
    assert_total(&port, 65_535, true);
    assert_eq!(port["saturated"], json!(["symbol_errors"]));
    assert_eq!(site.ibsim.perfquery(&[], port["lid"].as_u64().unwrap(), 7)["SymbolErrorCounter"], 65_535);
}

#[test]
fn a_quiet_switch_takes_fewer_mads_and_each_kind_of_error_still_shows() {
    let site = Site::healthy();
    let _aggregator = site.serve(&["--sweep", "switch", "--clear", "never"]);
    let await_quiet_sweep = || {
        wait_until("a sweep that trusts the sums", || {
            let sweep = site.status()["sweep"].take();
            // Each of three switches takes its sum and two whole ports, and the subnet manager two SMPs.
            sweep["mads"].as_u64() == sweep["ports_read"].as_u64().map(|ports| ports + 3 * 3 + 2)
        })
    };
    for (name, field, _) in
        ERRORS.into_iter().chain([("xmit_wait", "PortXmitWait", 0)]).filter(|&(name, ..)| name != "link_downed")
    {
        await_quiet_sweep();
        site.ibsim.set(LEAF_1, 4, &format!("PortCounters.{field}"), 1);
        // The first may have begun before the error.
        site.await_sweeps(3);
        assert_eq!(site.port(LEAF_1, 4)["totals"][name], 1, "{name}");
    }
}
