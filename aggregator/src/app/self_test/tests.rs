use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_common::physical::Medium;
use ibscope_fabric::poll::{Discovery, LocalPort};
use ibscope_sim::{Fabric, FatTree, PmaModel, SumModel, Time};

use super::*;
use crate::app::scan::scan_through;

fn leaf_port() -> PortId {
    PortId::new(FatTree::leaf(1), 2)
}

/// `change` comes after the host's sysfs has been written.
fn tested(change: impl FnOnce(&Fabric)) -> SelfTest {
    let (root, own) = (tempfile::tempdir().unwrap(), FatTree::host(1));
    let fabric = Fabric::new(FatTree { spines: 1, leaves: 1, hosts_per_leaf: 2 }.topology(), own, Time::Virtual, 1);
    fabric.fit_cables(|_| Medium::Transceiver);
    fabric.set_load(leaf_port(), 0.5);
    [own, leaf_port()].into_iter().for_each(|port| fabric.count(port, Counter::SymbolErrors, 7));
    fabric.pass(Duration::from_secs(1));
    fabric.write_sysfs(own.guid, "mlx5_0", root.path()).unwrap();
    change(&fabric);
    // With this way of discovery, no tool of the machine that runs the tests is started.
    let settings = Settings { sysfs: root.path().to_owned(), discovery: Discovery::Sa, ..Settings::default() };
    let port = LocalPort { transport: Box::new(fabric.attach(own)), name: "mlx5_0 port 1".to_owned(), simulated: true };
    let found = run(&settings, &scan_through(&settings, true, |_| Ok(port)).unwrap());
    assert_eq!(fabric.take_statistics().sets, 0);
    found
}

fn those(found: &SelfTest, result: CheckResult) -> Vec<&str> {
    let mut checks: Vec<&str> = found.all().filter(|one| one.result == result).map(|one| one.check).collect();
    checks.sort_unstable();
    checks.dedup();
    checks
}

#[test]
fn all_holds_on_a_sound_fabric_and_no_tool_is_run_on_a_locked_one() {
    let found = tested(|_| {});
    assert_eq!(those(&found, CheckResult::Unknown), [IBNETDISCOVER, PERFQUERY], "{found:#?}");
    assert_eq!((those(&found, CheckResult::Fail), those(&found, CheckResult::Pass).len()), (vec![], 9), "{found:#?}");
}

#[test]
fn each_broken_assumption_fails_its_own_check() {
    type Break = fn(&Fabric);
    let breaks: [(Break, &[&str]); 4] = [
        (|fabric| fabric.count(FatTree::host(1), Counter::RcvErrors, 1), &[SYSFS]),
        (|fabric| fabric.set_pma(FatTree::leaf(1), PmaModel::DeadWideErrors), &["wide_errors"]),
        (|fabric| fabric.set_sum(FatTree::leaf(1), SumModel::AlwaysZero), &["port_sums"]),
        (|fabric| fabric.change_end(leaf_port(), |end| end.loss_db[1] = -8.0).unwrap(), &["modules"]),
    ];
    for (change, expected) in breaks {
        assert_eq!(those(&tested(change), CheckResult::Fail), expected);
    }
}

#[test]
fn the_report_has_no_name_guid_or_serial() {
    let found = tested(|fabric| fabric.set_sum(FatTree::leaf(1), SumModel::AlwaysZero));
    let [whole, report] = [found.clone(), found.without_names()].map(|one| serde_json::to_string(&one).unwrap());
    assert!(whole.contains("leaf01") && whole.contains("0x02"));
    assert!(["leaf0", "node0", "0x02", "\"serial\""].iter().all(|private| !report.contains(private)), "{report}");
}
