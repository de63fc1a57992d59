//! `self-test` beside the real perfquery and ibnetdiscover.

use std::os::unix::fs::PermissionsExt;

use ibscope_tests::topology::{LEAF_1, host};
use ibscope_tests::{Finished, Site, ibscope, rig_libraries, rig_root, run};
use serde_json::Value;

fn self_test(site: &Site, arguments: &[&str]) -> Finished {
    let mut command = site.ibsim.on(&host(2), ibscope());
    let path = format!("{}:{}", site.ibsim.path("").display(), rig_root().join("usr/sbin").display());
    run(command.env("PATH", path).env("LD_LIBRARY_PATH", rig_libraries()).arg("self-test").args(arguments))
}

fn results<'a>(found: &'a Value, check: &str) -> Vec<&'a str> {
    let parts = found["models"].as_array().unwrap().iter().chain([found]);
    let findings = parts.flat_map(|part| part["findings"].as_array().unwrap()).filter(|one| one["check"] == check);
    findings.map(|one| one["result"].as_str().unwrap()).collect()
}

#[test]
fn it_agrees_with_infiniband_diags_and_says_so_when_a_tool_does_not() {
    let site = Site::healthy();
    site.ibsim.set(LEAF_1, 7, "PortCounters.SymbolErrorCounter", 77);
    let found = self_test(&site, &["--json"]).json();
    assert_eq!(results(&found, "ibnetdiscover"), ["pass"], "{found:#}");
    assert_eq!(results(&found, "perfquery"), ["pass"; 3], "{found:#}");
    assert_eq!(results(&found, "port_sums"), ["pass"], "{found:#}");

    for (tool, edit) in [("perfquery", r"s/\.77$/.78/"), ("ibnetdiscover", "s/4xSDR/1xSDR/")] {
        let script = format!(
            "#!/bin/sh\n{} \"$@\" | LD_PRELOAD= /bin/sed '{edit}'",
            rig_root().join("usr/sbin").join(tool).display()
        );
        std::fs::write(site.ibsim.path(tool), script).unwrap();
        std::fs::set_permissions(site.ibsim.path(tool), std::fs::Permissions::from_mode(0o755)).unwrap();
    }
    let done = self_test(&site, &["--report", "report.json"]);
    assert_eq!(done.code, Some(1), "{done:?}");
    assert!(
        done.out.contains("at leaf1/7, it has 78 as symbol_errors") && done.out.contains("1 differ in their rate"),
        "{done:?}"
    );
    let report = site.written("report.json");
    assert!(report.contains("78 as symbol_errors") && !report.contains("leaf1") && !report.contains("0x"), "{report}");
}
