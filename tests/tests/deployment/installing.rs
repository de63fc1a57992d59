//! Each way of installing gives programs that work with no checkout.

use std::process::Command;

use ibscope_tests::topology::{self, host};
use ibscope_tests::{Ibsim, checkout, run, target};

use crate::host::Host;

const FOUND: &str = "3 switches, 8 adapters, 1 router; 14 links up";

#[test]
fn the_deb_and_the_rpm_install_programs_that_run_the_demo_and_scan_a_fabric() {
    let (_turn, folder) = (crate::turn_as_root(), tempfile::tempdir().unwrap());
    crate::build_packages(&folder.path().join("packages"), 1);
    let machine = Host::boot(folder.path(), "head");
    machine.copy_in(&folder.path().join("packages"), "/root/packages");
    machine.start_fabric();
    for (install, remove) in [
        ("rpm --install --nodeps /root/packages/*.rpm", "rpm --erase"),
        ("dpkg --install /root/packages/*.deb", "dpkg --purge"),
    ] {
        machine.sh(install);
        assert!(machine.sh("ibscope demo --duration 1s").starts_with("This fabric is simulated"));
        assert!(machine.sh(&format!("SIM_HOST={} ibsim-run ibscope scan", host(2))).contains(FOUND));
        assert!(machine.sh("zcat /usr/share/man/man1/ibscope-certs-revoke.1.gz").contains("HOSTLIST"));
        for name in ["ibscope", "ibscope-agent"] {
            let program = std::fs::read(machine.path(&format!("/usr/bin/{name}"))).unwrap();
            let minor = |at: &[u8]| String::from_utf8_lossy(at.strip_prefix(b"GLIBC_2.")?).parse::<u8>().ok();
            assert!(program.windows(10).filter_map(minor).max().is_some_and(|newest| newest <= 28), "{name}");
            assert!(machine.sh(&format!("{name} config check")).ends_with("is valid"));
            machine.sh(&format!(
                "id {name}; bash -c '. /usr/share/bash-completion/completions/{name} && complete -p {name}'"
            ));
            let verified = machine.try_to(&format!("systemd-analyze verify --man=no {name}.service"));
            assert_eq!((verified.code, verified.err.as_str()), (Some(0), ""));
            // The score that docs/deployment.md gives, in tenths.
            machine.sh(&format!("systemd-analyze security --threshold=18 {name}.service"));
        }
        machine.sh(&format!("{remove} ibscope ibscope-agent"));
        assert_eq!(machine.sh("find /usr /etc -name '*ibscope*' ! -type d"), "");
    }
}

/// It installs what is committed.
#[test]
fn cargo_install_gives_programs_that_run_the_demo_and_scan_a_fabric() {
    let (_turn, folder) = (crate::turn(), tempfile::tempdir().unwrap());
    let mut install = Command::new("cargo");
    install.current_dir(&folder).args(["install", "--locked", "--git", &format!("file://{}", checkout().display())]);
    install.args(["--profile", "quick", "--target-dir"]).arg(target()).arg("--root").arg(folder.path());
    run(install.args(["ibscope", "ibscope-agent"])).success();

    let installed = |name: &str| {
        let mut command = Command::new(folder.path().join("bin").join(name));
        command
            .current_dir(&folder)
            .env_clear()
            .env("XDG_RUNTIME_DIR", folder.path())
            .env("IBSCOPE_CONFIG", "/dev/null");
        command
    };
    assert!(
        run(installed("ibscope").args(["demo", "--duration", "1s"])).success().starts_with("This fabric is simulated")
    );
    let ibsim = Ibsim::start(&topology::healthy(), &host(1), "");
    assert!(run(ibsim.on(&host(2), installed("ibscope")).arg("scan")).success().contains(FOUND));
    assert!(run(ibsim.on(&host(3), installed("ibscope-agent")).arg("--once")).success().contains("ibsim0"));
}
