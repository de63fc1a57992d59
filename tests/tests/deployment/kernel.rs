use std::process::Command;

use ibscope_tests::{agent, checkout, ibscope, probe, run, target};
use serde_json::Value;

#[test]
fn umad_sysfs_and_the_udev_rule_work_on_a_real_kernel() {
    let (_turn, work) = (crate::turn_as_root(), tempfile::tempdir().unwrap());
    let mut boot = Command::new(checkout().join("tests/machines/boot-kernel"));
    boot.arg(target().join("rigs")).arg(work.path());
    let console = run(boot.args([probe(), agent(), ibscope()].iter().map(Command::get_program))).success();
    let said = |label: &str| console.lines().filter_map(|line| line.strip_prefix(label)).collect::<Vec<_>>();
    assert_eq!((said("passed: ").len(), said("the probe ended with ")), (9, vec!["0"]), "{console}");

    let ports: Value = serde_json::from_str(said("agent: ")[0]).unwrap();
    assert_eq!((&ports[0]["device"], &ports[0]["port"]), (&"rxe0".into(), &1.into()), "{console}");
    assert_eq!((&ports[0]["link_layer"], &ports[0]["state"]), (&"Ethernet".into(), &"active".into()), "{console}");
    assert_eq!(ports[0]["guid"], format!("0x{}", said("guid: ")[0].replace(':', "")), "{console}");
    assert!(said("scan: ")[0].contains("rxe0 port 1 is not an InfiniBand port"), "{console}");

    let ours: Vec<&str> = said("device: ").into_iter().filter(|device| device.contains("ibscope-umad")).collect();
    assert_eq!(ours, ["/dev/infiniband/umad0 0:ibscope-umad 660"], "{console}");
    assert!(said("devices: ")[0].ends_with(" infiniband_mad"), "the units allow devices by that name");
}
