//! The SA's records and keys, against a real OpenSM.

use ibscope_tests::topology::{self, LEAF_2, guid, host};
use ibscope_tests::{Ibsim, Process, ibscope, probe, run};
use serde_json::{Value, json};

/// The values of a field in all that `saquery` printed.
fn values(printed: &str, field: &str) -> Vec<String> {
    let rests = printed.lines().filter_map(|line| line.trim().strip_prefix(field));
    rests
        .filter(|rest| rest.starts_with(['.', ':']))
        .map(|rest| rest.trim_start_matches(['.', ':']).to_owned())
        .collect()
}

#[test]
fn records_read_as_saquery_prints_them() {
    let ibsim = Ibsim::start(&topology::describe(["2xEDR"; 8]), &host(1), "m_key 0x77\nm_key_protection_level 2\n");
    for node in [host(5).as_str(), LEAF_2] {
        let scan =
            run(ibsim.on(&host(2), ibscope()).args(["scan", "--json", "--discovery", "smp", &guid(node)])).json();
        let lid = &scan["counters"][0]["lid"];
        let ours = run(ibsim.on(&host(2), probe()).args(["records", &lid.to_string()])).json();
        let theirs = ibsim.tool("saquery", &["NodeRecord", &lid.to_string()]);
        for (field, name) in
            [("node_guid", "node_guid"), ("port_guid", "port_guid"), ("description", "NodeDescription")]
        {
            assert_eq!(ours[field], values(&theirs, name)[0], "{theirs}");
        }
        assert_eq!((&ours["lids_by_guid"], &ours["nobody"]), (&json!([lid]), &json!(0)));

        let theirs = ibsim.tool("saquery", &["LinkRecord", &lid.to_string()]);
        let [from, from_port, to, to_port] = ["FromLID", "FromPort", "ToLID", "ToPort"]
            .map(|field| values(&theirs, field).iter().map(|value| value.parse().unwrap()).collect::<Vec<u16>>());
        let links: Value =
            (0..from.len()).map(|at| json!([[from[at], from_port[at]], [to[at], to_port[at]]])).collect();
        assert_eq!((&ours["links"], from.len()), (&links, if node == LEAF_2 { 7 } else { 1 }));

        let manager = ibsim.tool("sminfo", &[]);
        assert!(
            manager.contains(&format!("guid 0x{},", ours["master"].as_str().unwrap()[2..].trim_start_matches('0')))
        );
        if node == LEAF_2 {
            assert_eq!(ours["ports"]["Err"], "the table was cut short");
        } else {
            let protection = values(&ibsim.tool("saquery", &["PortInfoRecord", &format!("{lid}/1")]), "ProtectBits");
            assert_eq!(ours["ports"]["Ok"], json!([[lid, 1, "2x EDR", protection == ["2"]]]));
        }
    }
}

#[test]
fn tables_that_ibsim_cuts_short_are_noticed() {
    let ibsim = Ibsim::start(&topology::healthy(), &host(1), "");
    let scan = run(ibsim.on(&host(2), ibscope()).args(["scan", "--discovery", "sa"]));
    assert!(
        scan.code == Some(2) && scan.out.is_empty() && scan.err.contains("table of nodes was cut short"),
        "{scan:?}"
    );
}

#[test]
fn opensm_takes_the_right_sa_key_and_no_key_is_logged() {
    let ibsim = Ibsim::start(&topology::healthy(), &host(1), "sa_key 0x00000000c0ffee11\n");
    std::fs::write(ibsim.path("m_key"), "0xfeedbeef").unwrap();
    std::fs::write(ibsim.path("wrong"), "0xc0ffee12").unwrap();
    for (file, outcome) in [("opensm.conf", " subscribed to traps\n"), ("wrong", "administrator does not answer")] {
        let mut serve = ibsim.on(&host(2), ibscope());
        serve.args(["serve", "--socket", "api.sock", "--state-dir", "state", "--log-level", "trace"]);
        let aggregator = Process::start(serve.args(["--m-key-file", "m_key", "--sa-key-file", file]));
        let log = aggregator.wait_for_log(outcome).to_lowercase();
        let keys = [0xfeed_beef_u64, 0xc0ff_ee11, 0xc0ff_ee12];
        assert!(keys.iter().all(|key| !log.contains(&format!("{key:x}")) && !log.contains(&key.to_string())), "{log}");
        aggregator.stop();
    }
}
