//! `ibscope-agent --once` on the kinds of sysfs tree that are met in the field.

use std::path::Path;

use ibscope_tests::{Finished, agent, run};
use serde_json::{Value, json};

pub fn once(root: &Path, arguments: &[&str]) -> Finished {
    let finished = run(agent().args(["--once", "--json", "--sysfs"]).arg(root).args(arguments));
    assert_eq!(finished.code, Some(0), "{finished:?}");
    finished
}

/// A sysfs tree with no umad devices, so nothing of the host's is opened.
struct Tree(tempfile::TempDir);

impl Tree {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// `path` is below `class/infiniband`.
    fn file(&self, path: &str, value: &str) -> &Self {
        let path = self.0.path().join("class/infiniband").join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{value}\n")).unwrap();
        self
    }

    fn port(&self, device: &str, number: u8, files: &[(&str, &str)]) -> &Self {
        for (file, value) in [("state", "4: ACTIVE"), ("lid", "0x5"), ("counters/link_downed", "1")].iter().chain(files)
        {
            self.file(&format!("{device}/ports/{number}/{file}"), value);
        }
        self
    }

    fn read(&self) -> Finished {
        once(self.0.path(), &[])
    }

    /// One field of each port.
    fn column(&self, field: &str) -> Value {
        self.read().json().as_array().unwrap().iter().map(|port| port[field].clone()).collect()
    }
}

#[test]
fn a_counter_that_cannot_be_read_is_absent_and_the_rest_are_kept() {
    let tree = Tree::new();
    tree.port("mlx5_0", 1, &[("counters/symbol_error", "N/A (no PMA)"), ("counters/clear_counters", "7")]);
    // Reading a folder fails, as a restricted function's file does.
    tree.file("mlx5_0/ports/1/counters/port_rcv_errors/x", "");
    let read = tree.read();
    assert_eq!(read.json()[0]["totals"], json!({"link_downed": 1}));
    assert_eq!((read.err.matches("symbol_error").count(), read.err.matches("port_rcv_errors").count()), (1, 1));
}

#[test]
fn an_excluded_device_is_not_read_at_all() {
    let tree = Tree::new();
    tree.port("mlx5_0", 1, &[]).port("mlx5_10", 1, &[("counters/symbol_error", "refused")]);
    let read = once(tree.0.path(), &["--exclude", "mlx5_1?"]);
    assert_eq!((read.json().as_array().unwrap().len(), read.err.as_str()), (1, ""));
}

#[test]
fn a_bare_or_broken_device_costs_no_other() {
    let tree = Tree::new();
    tree.file("efa_0/ports/1/state", "4: ACTIVE").file("irdma0/fw_ver", "1.0").port("mlx5_0", 1, &[]);
    std::os::unix::fs::symlink("gone", tree.0.path().join("class/infiniband/bnxt_re0")).unwrap();
    assert_eq!(tree.column("totals"), json!([{}, {"link_downed": 1}]));
    let complaints = tree.read().err;
    assert!(complaints.contains("skipping irdma0: cannot list its ports") && complaints.contains("skipping bnxt_re0"));
}

#[test]
fn no_driver_is_no_devices_and_one_message() {
    let read = Tree::new().read();
    assert_eq!((read.json(), read.err.lines().count()), (json!([]), 1));
}

#[test]
fn any_names_and_any_number_of_devices_and_ports_come_in_numeric_order() {
    let tree = Tree::new();
    (1..=12).for_each(|port| {
        _ = tree.port("ibp152s0f0", port, &[("state", if port == 1 { "1: DOWN" } else { "4: ACTIVE" })])
    });
    (0..200).for_each(|device| _ = tree.port(&format!("mlx5_{device}"), 1, &[]));
    assert_eq!(tree.column("port").as_array().unwrap()[..12], (1..=12).map(Value::from).collect::<Vec<_>>());
    assert_eq!(
        tree.column("device").as_array().unwrap()[12..],
        (0..200).map(|n| json!(format!("mlx5_{n}"))).collect::<Vec<_>>()
    );
}

#[test]
fn a_port_is_kept_whatever_its_rate_says() {
    let tree = Tree::new();
    for (port, rate) in (1..).zip(["0 GB/sec", "10 Gb/sec (4X)", "200 Gb/sec (2X NDR)", "800 Gb/sec (4X XDR)"]) {
        tree.port("mlx5_0", port, &[("rate", rate)]);
    }
    tree.port("mlx5_0", 5, &[("rate/x", "")]);
    assert_eq!(tree.column("width"), json!([null, "4x", "2x", "4x", null]));
    assert_eq!(tree.column("speed"), json!([null, "SDR", "NDR", "XDR", null]));
}

#[test]
fn roce_ports_and_functions_without_mads_are_read_from_sysfs() {
    let tree = Tree::new();
    tree.port("mlx5_0", 1, &[("link_layer", "Ethernet"), ("rate", "400 Gb/sec (4X NDR)")]).port("mlx5_1", 1, &[]);
    assert_eq!(tree.column("link_layer"), json!(["Ethernet", "InfiniBand"]));
    assert_eq!(tree.column("access"), json!(["sysfs", "sysfs"]));
    assert_eq!(tree.column("totals"), json!([{"link_downed": 1}, {"link_downed": 1}]));
}

#[test]
fn the_planes_of_a_planarized_adapter_are_not_extra_ports() {
    let tree = Tree::new();
    let gid = [("gids/0", "fe80:0000:0000:0000:0000:0000:0000:00a1")];
    tree.port("mlx5_0", 1, &gid).file("mlx5_0/ports/1/cap_mask", "0xa751ec48");
    (1..=4).for_each(|plane| _ = tree.port("smi1", plane, &[gid[0], ("cap_mask", "0xa751e848")]));
    assert_eq!(tree.column("device"), json!(["mlx5_0"]));
}

#[test]
fn wide_counters_of_old_ofed_are_preferred_and_stuck_ones_are_saturated() {
    let tree = Tree::new();
    let stuck = [
        ("counters/port_xmit_data", "4294967295"),
        ("counters/symbol_error", "65535"),
        ("counters/link_downed", "255"),
        ("counters/local_link_integrity_errors", "15"),
    ];
    tree.port("mlx4_0", 1, &stuck).port("mlx4_0", 2, &[stuck[0], ("counters_ext/port_xmit_data_64", "5000000000")]);
    assert_eq!(
        tree.column("saturated"),
        json!([["xmit_bytes", "symbol_errors", "link_downed", "local_link_integrity_errors"], []])
    );
    assert_eq!(tree.column("totals")[1]["xmit_bytes"], 20_000_000_000u64);
}

#[test]
fn a_port_that_was_never_cabled_shows_no_stale_lid_or_rate() {
    let tree = Tree::new();
    tree.port("mlx4_0", 2, &[("state", "1: DOWN"), ("rate", "10 Gb/sec (4X)")]);
    assert_eq!(
        ["state", "lid", "speed"].map(|field| tree.column(field)),
        [json!(["down"]), json!([null]), json!([null])]
    );
}

#[test]
fn ports_on_two_subnets_with_one_lid_are_told_apart_by_guid() {
    let tree = Tree::new();
    tree.port("mlx5_0", 1, &[]).port("mlx5_1", 1, &[]);
    tree.file("mlx5_0/node_guid", "0000:0000:0000:00a0").file("mlx5_1/node_guid", "0000:0000:0000:00b0");
    assert_eq!(
        (tree.column("lid"), tree.column("guid")),
        (json!([5, 5]), json!(["0x00000000000000a0", "0x00000000000000b0"]))
    );
}

#[test]
fn firmware_pcie_addresses_and_retransmissions_are_reported() {
    let tree = Tree::new();
    let files = [
        ("gids/0", "fe80:0000:0000:0000:0002:c903:00f9:bfa1"),
        ("hw_counters/packet_seq_err", "9"),
        ("hw_counters/lifespan", "10"),
    ];
    tree.port("mlx5_0", 1, &files).file("mlx5_0/fw_ver", "28.39.1002\x1b[2J");
    for (file, value) in [
        ("current_link_speed", "8.0 GT/s PCIe"),
        ("current_link_width", "8"),
        ("max_link_speed", "32.0 GT/s PCIe"),
        ("max_link_width", "16"),
    ] {
        tree.file(&format!("mlx5_0/device/{file}"), value);
    }
    // The loopback interface stands in for an IPoIB one, since it has an address everywhere.
    tree.file("../net/lo/address", "00:00:10:87:fe:80:00:00:00:00:00:00:00:02:c9:03:00:f9:bf:a1");
    let port = &tree.read().json()[0];
    assert_eq!(
        (&port["firmware"], &port["retransmissions"]),
        (&json!("28.39.1002\\u{1b}[2J"), &json!({"packet_seq_err": 9}))
    );
    assert_eq!(
        port["pcie"],
        json!({"gigatransfers_per_second": 8.0, "lanes": 8, "max_gigatransfers_per_second": 32.0, "max_lanes": 16})
    );
    assert!(port["addresses"].as_array().unwrap().contains(&json!("127.0.0.1")));
}
