//! Fabrics with keys and partitions, and ports that cannot send SMPs.

use std::path::Path;

use ibscope_common::counter::Counter;
use ibscope_common::mad::sa::{LinkRecord, NodeRecord, PortInfoRecord};
use ibscope_common::mad::{Attribute, Class, PortChoice, Transport, open_port};
use ibscope_common::sysfs::Sysfs;
use ibscope_common::topology::PortState;
use ibscope_core::model::{EventKind, ProblemKind, Source};
use ibscope_sim::{Fabric, FatTree, Time};

use super::rig::{HEAD, Rig, TREE, host, leaf, policy, seconds, spine};
use crate::app::settings::Settings;

const PORTS: usize = 2 * (12 + 6);

fn fabric() -> Fabric {
    Fabric::new(TREE.topology(), host(2), Time::Virtual, 1)
}

fn start_through(port: Box<dyn Transport>, fabric: &Fabric, settings: &str) -> Rig {
    let settings: Settings = ibscope_common::settings::parse(settings).unwrap();
    let mut rig = Rig::through(port, &settings, fabric.clone(), policy());
    rig.traps = true;
    rig.run(seconds(9));
    rig
}

fn start(fabric: &Fabric, settings: &str) -> Rig {
    start_through(Box::new(fabric.attach(host(HEAD))), fabric, settings)
}

/// Returns the file, and the setting that names it.
fn key_file(setting: &str, contents: &str) -> (tempfile::NamedTempFile, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    let line = format!("{setting} = {:?}\n", file.path());
    (file, line)
}

#[track_caller]
fn assert_sees_all(rig: &Rig, source: Source) {
    let walked = Rig::started();
    assert_eq!(
        (rig.monitor.discovery().status().source, &rig.monitor.discovery().status().fabric_error),
        (source, &None)
    );
    assert_eq!(rig.monitor.subnet().nodes(), walked.monitor.subnet().nodes());
    assert!(rig.monitor.subnet().links().keys().eq(walked.monitor.subnet().links().keys()));
    assert_eq!(rig.monitor.counters().sweeps().last.as_ref().unwrap().ports_read, PORTS);
    assert_eq!((rig.monitor.masters(), rig.opened()), (Some(vec![host(2)]), vec![]));
}

#[test]
fn one_key_opens_the_whole_subnet() {
    let fabric = fabric();
    let guid2mkey = fabric.protect(|_| 0xBEEF);
    for contents in ["0xbeef", &guid2mkey] {
        let (_file, setting) = key_file("m_key_file", contents);
        assert_sees_all(&start(&fabric, &setting), Source::Smp);
        assert_eq!(fabric.take_statistics().m_key_violations, 0);
    }
}

#[test]
fn without_the_key_no_smp_is_sent_and_a_wrong_one_is_tried_on_our_own_port_alone() {
    let fabric = fabric();
    fabric.protect(|_| 0xBEEF);
    let mut rig = start(&fabric, "");
    rig.run(seconds(700));
    assert_sees_all(&rig, Source::Sa);
    assert_eq!(fabric.take_statistics().smps, 0);
    drop(rig);

    let (file, setting) = key_file("m_key_file", "0xbad");
    let mut rig = start(&fabric, &setting);
    rig.run(seconds(700));
    assert_sees_all(&rig, Source::Sa);
    assert_eq!(fabric.take_statistics().m_key_violations, 3, "one query, and its two retries");
    std::fs::write(&file, "0xbeef").unwrap();
    rig.run(seconds(300));
    assert_sees_all(&rig, Source::Smp);
}

#[test]
fn a_subnet_that_is_locked_later_is_noticed_without_an_alarm() {
    let fabric = fabric();
    let mut rig = start(&fabric, "");
    fabric.protect(|_| 0xBEEF);
    rig.run(seconds(60));
    assert_sees_all(&rig, Source::Sa);
    fabric.take_statistics();
    rig.run(seconds(600));
    assert_eq!(fabric.take_statistics().m_key_violations, 0);
}

#[test]
fn with_a_key_for_each_port_a_pulled_cable_is_seen_before_the_sa_knows() {
    let fabric = fabric();
    let (_file, setting) = key_file("m_key_file", &fabric.protect(|port| port.0 * 31 + 7));
    fabric.set_sweep_time(seconds(20));
    let mut rig = start(&fabric, &setting);
    assert_sees_all(&rig, Source::SaAndSmp);
    let cable = [leaf(2, 5), fabric.port(leaf(2, 5)).unwrap().peer.unwrap()];

    fabric.set_link(cable[0], PortState::Down);
    rig.run(seconds(1));
    assert_eq!(rig.happened(EventKind::LinkDown), [cable]);
    // That brings a discovery, from tables that still show the link.
    fabric.restart_manager();
    rig.run(seconds(700));
    assert_eq!((rig.happened(EventKind::LinkUp).len(), rig.opened()), (0, vec![ProblemKind::LinkDown]));
    fabric.set_link(cable[0], PortState::Active);
    rig.run(seconds(100));
    assert_eq!((rig.happened(EventKind::LinkUp), rig.problems()), (vec![cable.to_vec()], vec![]));
    assert_eq!(fabric.take_statistics().m_key_violations, 0);
}

#[test]
fn a_ports_outdated_key_is_not_tried_again_and_again() {
    let fabric = fabric();
    let (_file, setting) = key_file("m_key_file", &fabric.protect(|port| port.0));
    fabric.protect(|port| if port == FatTree::leaf(2) { 1 } else { port.0 });
    let mut rig = start(&fabric, &setting);
    fabric.set_link(leaf(2, 1), PortState::Down);
    rig.run(seconds(200));
    assert_eq!(rig.happened(EventKind::LinkDown).len(), 1);
    assert_eq!(fabric.take_statistics().m_key_violations, 3);
}

#[test]
fn through_a_slow_sa_each_change_is_told_once_and_rightly() {
    let fabric = fabric();
    fabric.set_sweep_time(seconds(6));
    let mut rig = start(&fabric, "discovery = 'sa'");
    assert_sees_all(&rig, Source::Sa);
    let cable = [leaf(2, 5), fabric.port(leaf(2, 5)).unwrap().peer.unwrap()];

    fabric.set_link(cable[0], PortState::Down);
    rig.run(seconds(60));
    assert_eq!(rig.problems(), [(ProblemKind::LinkDown, cable.to_vec())]);
    assert_eq!((rig.happened(EventKind::LinkDown).len(), rig.happened(EventKind::LinkBounced).len()), (1, 0));
    fabric.set_link(cable[0], PortState::Active);
    rig.run(seconds(100));

    fabric.set_links_of(FatTree::leaf(3), PortState::Down);
    rig.run(seconds(100));
    assert_eq!(rig.problems(), [(ProblemKind::SwitchDown, vec![leaf(3, 0)])]);
    fabric.set_links_of(FatTree::leaf(3), PortState::Active);
    rig.run(seconds(200));

    fabric.cable([spine(1, 30), leaf(1, 30)], fabric.port(cable[0]).unwrap().rate.unwrap());
    rig.run(seconds(320));
    assert!(rig.monitor.subnet().link_at(leaf(1, 30)).is_some_and(|link| link.up));
    assert_eq!((rig.problems(), rig.opened()), (vec![], vec![ProblemKind::LinkDown, ProblemKind::SwitchDown]));
    assert_eq!(fabric.take_statistics().smps, 0);
}

#[test]
fn the_sa_confirms_lids_so_that_swapped_ones_are_not_miscounted_and_clears_go_on() {
    let fabric = fabric();
    fabric.count(host(5), Counter::SymbolErrors, 500);
    let mut rig = start(&fabric, "discovery = 'sa'");
    let lids = [5, 6].map(|number| fabric.port(host(number)).unwrap().lid);
    fabric.set_lid(host(5), lids[1]);
    fabric.set_lid(host(6), lids[0]);
    fabric.restart_manager();
    for _ in 0..3 {
        fabric.count(leaf(1, 3), Counter::XmitDiscards, 50_000);
        rig.run(seconds(30));
    }
    assert_eq!([5, 6].map(|number| rig.total(host(number), Counter::SymbolErrors)), [Some(500), Some(0)]);
    assert_eq!(rig.total(leaf(1, 3), Counter::XmitDiscards), Some(150_000));
}

#[test]
fn without_a_manager_counting_goes_on_and_only_that_is_a_problem() {
    let fabric = fabric();
    let mut rig = start(&fabric, "discovery = 'sa'");
    fabric.set_masters(&[]);
    fabric.count(host(5), Counter::XmitData, 500);
    rig.run(seconds(400));
    assert_eq!((rig.opened(), rig.total(host(5), Counter::XmitData)), (vec![ProblemKind::NoMasterSm], Some(500)));
    assert!(rig.monitor.discovery().status().discovery_error.as_ref().unwrap().contains("does not answer"));
    fabric.set_masters(&[host(2)]);
    rig.run(seconds(100));
    assert_eq!((rig.problems(), &rig.monitor.discovery().status().discovery_error), (vec![], &None));
}

#[test]
fn a_table_that_was_cut_anywhere_is_never_taken_for_the_fabric() {
    let tables = [(NodeRecord::ID, "nodes", 17), (LinkRecord::ID, "links", PORTS), (PortInfoRecord::ID, "ports", 60)];
    for (attribute, name, records) in tables {
        for halves in 0..2 * records {
            let fabric = fabric();
            fabric.cut_tables(Some((attribute, halves as f64 / 2.0)));
            let monitor = start(&fabric, "discovery = 'sa'").monitor;
            let error = monitor
                .discovery()
                .status()
                .fabric_error
                .clone()
                .unwrap_or_else(|| panic!("{name} cut after {halves} halves"));
            assert!(error.contains(&format!("table of {name} was cut short")), "{halves}: {error}");
            assert!(monitor.subnet().nodes().is_empty());
        }
    }
}

#[test]
fn the_sa_key_goes_with_queries_and_the_subscription() {
    let fabric = fabric();
    fabric.require_sa_key(0x5A);
    let error = start(&fabric, "discovery = 'sa'").monitor.discovery().status().fabric_error.clone().unwrap();
    assert!(error.contains("SA key"), "{error}");
    let (_file, setting) = key_file("sa_key_file", "sa_key 0x000000000000005a\n");
    let rig = start(&fabric, &(setting + "discovery = 'sa'"));
    assert_sees_all(&rig, Source::Sa);
    assert_eq!(fabric.subscribers(), [host(HEAD)]);
}

fn set_all_pkeys(fabric: &Fabric, table: &[u16]) {
    let others = fabric.topology().nodes.into_keys().filter(|&node| node != host(2).guid);
    others.for_each(|node| fabric.set_pkeys(node, table));
}

#[test]
fn the_partition_is_followed_wherever_it_is_in_the_table() {
    let fabric = fabric();
    set_all_pkeys(&fabric, &[0x7FFF]);
    fabric.set_pkeys(host(HEAD).guid, &[0x8001, 0x7FFF, 0xFFFF]);
    let mut rig = start(&fabric, "");
    assert_sees_all(&rig, Source::Smp);
    fabric.set_pkeys(host(HEAD).guid, &[0xFFFF]);
    rig.run(seconds(60));
    assert_sees_all(&rig, Source::Smp);
    drop(rig);

    set_all_pkeys(&fabric, &[0x7FFF, 0x0012]);
    fabric.set_pkeys(host(2).guid, &[0xFFFF, 0x0012]);
    fabric.set_pkeys(host(HEAD).guid, &[0x7FFF, 0x8012]);
    assert_sees_all(&start(&fabric, "pkey = 0x12\ndiscovery = 'sa'"), Source::Sa);
    let error = start(&fabric, "pkey = '0x8013'").monitor.discovery().status().fabric_error.clone().unwrap();
    assert!(error.starts_with("the local port is not in the partition 0x0013"), "{error}");
}

#[test]
fn limited_membership_is_one_problem_that_says_so() {
    let fabric = fabric();
    set_all_pkeys(&fabric, &[0x7FFF]);
    let mut rig = start(&fabric, "");
    rig.run(seconds(200));
    assert_eq!(rig.opened(), [ProblemKind::MadLoss]);
    assert_eq!(
        rig.worst().summary,
        "This host is only a limited member of the partition 0x7fff, and cannot read 16 devices"
    );
}

#[test]
fn limited_members_are_found_through_the_sa_though_it_lists_no_link_of_theirs() {
    let fabric = fabric();
    set_all_pkeys(&fabric, &[0x7FFF]);
    [HEAD, 2].into_iter().for_each(|number| fabric.set_pkeys(host(number).guid, &[0xFFFF]));
    fabric.set_link(host(7), PortState::Down);
    let mut rig = start(&fabric, "discovery = 'sa'");
    assert_eq!((rig.monitor.subnet().links().len(), rig.monitor.discovery().status().hidden_peers), (17, 0));
    fabric.set_link(host(7), PortState::Active);
    rig.run(seconds(30));
    assert_eq!((rig.monitor.subnet().peer(host(7)), rig.opened()), (Some(leaf(2, 3)), vec![]));
    assert_eq!(rig.monitor.counters().sweeps().last.as_ref().unwrap().ports_read, PORTS);
}

#[test]
fn a_node_that_the_sa_hides_is_counted_and_no_problem() {
    let fabric = fabric();
    fabric.set_pkeys(host(7).guid, &[0x8005]);
    let mut rig = start(&fabric, "discovery = 'sa'");
    rig.run(seconds(100));
    assert_eq!(
        (rig.monitor.discovery().status().hidden_peers, rig.monitor.subnet().links().len(), rig.opened()),
        (1, 17, vec![])
    );
}

/// As the kernel does, each device takes the classes of only one of the two queue pairs.
fn open_planarized(fabric: &Fabric, root: &Path) -> (String, Box<dyn Transport>) {
    let opened = open_port(&Sysfs::new(root), &PortChoice::default(), |port, classes| {
        let is_smi = port.device().name() != "mlx5_0";
        assert!(classes.iter().all(|class| class.is_smp() == is_smi), "{port} refuses {classes:?}");
        Ok(fabric.attach_for(host(HEAD), classes))
    });
    opened.map(|(port, transport)| (port.to_string(), transport as Box<dyn Transport>)).unwrap()
}

#[test]
fn a_planarized_adapter_sends_smps_through_its_smi_device_or_else_does_without() {
    let (fabric, root) = (fabric(), tempfile::tempdir().unwrap());
    fabric.write_sysfs(host(HEAD).guid, "mlx5_0", root.path()).unwrap();
    std::fs::write(root.path().join("class/infiniband/mlx5_0/ports/1/cap_mask"), "0xa751ec48\n").unwrap();
    assert_sees_all(&start_through(open_planarized(&fabric, root.path()).1, &fabric, ""), Source::Sa);
    let error = start_through(open_planarized(&fabric, root.path()).1, &fabric, "discovery = 'smp'")
        .monitor
        .discovery()
        .status()
        .fabric_error
        .clone();
    assert!(error.unwrap().contains("`rdma dev add smi0 type SMI parent mlx5_0`"));

    // Its name comes first, and it is still not taken for the adapter.
    fabric.write_sysfs(host(HEAD).guid, "a_smi0", root.path()).unwrap();
    let (name, port) = open_planarized(&fabric, root.path());
    let mut rig = start_through(port, &fabric, "");
    assert_eq!(name, "mlx5_0 port 1");
    assert_sees_all(&rig, Source::Smp);
    for removed in [true, false] {
        fabric.set_removed(host(HEAD).guid, removed);
        rig.run(seconds(30));
        assert_eq!(rig.monitor.discovery().status().fabric_error.is_some(), removed);
    }
    fabric.set_link(leaf(2, 1), PortState::Down);
    rig.run(seconds(1));
    assert_eq!(rig.happened(EventKind::LinkDown).len(), 1);
}

#[test]
fn a_virtual_function_that_may_not_send_smps_asks_the_sa() {
    let fabric = fabric();
    let port = fabric.attach_for(host(HEAD), &[Class::Administration, Class::Performance]);
    assert_sees_all(&start_through(Box::new(port), &fabric, ""), Source::Sa);
}
