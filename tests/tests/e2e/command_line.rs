use ibscope_tests::{agent, ibscope, run};

#[test]
fn both_daemons_print_settings_that_they_accept_and_explain_a_typo() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("settings.toml");
    for program in [ibscope, agent] {
        let defaults = run(program().args(["config", "default"])).success();
        std::fs::write(&file, &defaults).unwrap();
        assert!(run(program().args(["config", "check"]).arg(&file)).success().contains("is valid"));

        std::fs::write(&file, defaults.replace("#log_level", "loglevel")).unwrap();
        let checked = run(program().args(["config", "check", "--config"]).arg(&file));
        let line = defaults.lines().position(|line| line.starts_with("#log_level")).unwrap() + 1;
        let message = format!(
            "{}, line {line}: unknown setting `loglevel`; the nearest valid key is `log_level`",
            file.display()
        );
        assert!(checked.code == Some(2) && checked.err.contains(&message), "{checked:?}");
    }
}

#[test]
fn flags_come_before_variables_and_variables_before_the_file() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("settings.toml"), "sysfs = 'from-file'").unwrap();
    let complaint = |variable: Option<&str>, flag: &[&str]| {
        let mut scan = ibscope();
        scan.current_dir(folder.path()).envs(variable.map(|value| ("IBSCOPE_SYSFS", value)));
        run(scan.args(["scan", "--config", "settings.toml"]).args(flag)).err
    };
    assert!(complaint(None, &[]).contains("no InfiniBand device under from-file/"));
    assert!(complaint(Some("from-variable"), &[]).contains("under from-variable/"));
    assert!(complaint(Some("from-variable"), &["--sysfs", "from-flag"]).contains("under from-flag/"));
}

#[test]
fn a_query_without_an_aggregator_says_what_to_do() {
    let folder = tempfile::tempdir().unwrap();
    let asked = run(ibscope().args(["links", "--socket"]).arg(folder.path().join("none")));
    assert!(asked.code == Some(2) && asked.err.contains("Start `ibscope serve`"), "{asked:?}");
}
