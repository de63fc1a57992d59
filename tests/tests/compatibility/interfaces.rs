//! The OpenAPI document, the help and the metrics: each equals its snapshot, and has all that 0.1.0 had.
//!
//! After a change that is meant, `IBSCOPE_UPDATE_SNAPSHOTS=1 tests/run --test compatibility` writes them again.

use std::collections::BTreeSet;
use std::process::Command;

use ibscope_tests::topology::{LEAF_1, host};
use ibscope_tests::{Build, Site, checkout, http, run, wait_until};
use regex_lite::Regex;
use serde_json::Value;

#[track_caller]
fn assert_snapshot(name: &str, text: &str) {
    let path = checkout().join("tests/snapshots").join(name);
    if std::env::var_os("IBSCOPE_UPDATE_SNAPSHOTS").is_some() {
        std::fs::write(&path, text).unwrap();
    }
    let kept = std::fs::read_to_string(&path).unwrap();
    let difference = kept.lines().zip(text.lines()).enumerate().find(|(_, (kept, found))| kept != found);
    assert!(
        kept == text,
        "{name} has changed, first at {difference:?}. If that is meant, set IBSCOPE_UPDATE_SNAPSHOTS=1"
    );
}

#[track_caller]
fn assert_has_all(present: &BTreeSet<String>, released: &BTreeSet<String>) {
    assert!(released.len() > 50, "{released:?}");
    assert_eq!(Vec::from_iter(released.difference(present)), [""; 0], "0.1.0 had these");
}

fn is_a_task(heading: &str) -> bool {
    heading.ends_with(':') && !heading.starts_with(' ') && !["Options:", "Everywhere:"].contains(&heading)
}

/// Each command's words, with its help.
fn all_help(program: &dyn Fn() -> Command, words: &[&str]) -> Vec<(String, String)> {
    let help = run(program().args(&words[1..]).arg("--help")).success();
    let is_a_list = |part: &&str| {
        part.starts_with("Commands:") || words == ["ibscope"] && part.lines().next().is_some_and(is_a_task)
    };
    let listed = help.split("\n\n").filter(is_a_list).flat_map(str::lines);
    let commands = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name));
    let below: Vec<_> = commands.flat_map(|name| all_help(program, &[words, &[name]].concat())).collect();
    [vec![(words.join(" "), help)], below].concat()
}

#[test]
fn the_help_keeps_every_command_flag_variable_and_value() {
    let [released, present] = Build::BOTH.map(|build| {
        [all_help(&|| build.ibscope(), &["ibscope"]), all_help(&|| build.agent(), &["ibscope-agent"])].concat()
    });
    assert_snapshot(
        "help.txt",
        &present.iter().map(|(command, help)| format!("$ {command} --help\n{help}\n")).collect::<String>(),
    );
    let names = Regex::new(r"--[a-z-]+|\s-[a-zA-Z],|IBSCOPE_\w+|\b[a-z]+_[a-z_]+\b").unwrap();
    let all = |helps: &[(String, String)]| -> BTreeSet<String> {
        let found = helps.iter().flat_map(|(command, help)| {
            names.find_iter(help).map(move |name| format!("{command} {}", name.as_str().trim()))
        });
        found.collect()
    };
    assert_has_all(&all(&present), &all(&released));
}

/// The way to each value of a document, but for the words that only explain.
fn facts(value: &Value, way: &str, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields.iter().filter(|(name, field)| {
                !(field.is_string() && ["description", "summary", "version"].contains(&name.as_str()))
            }) {
                facts(field, &format!("{way}/{name}"), found);
            }
        }
        Value::Array(items) => {
            for item in items {
                facts(item, &format!("{way}/{}", item["name"].as_str().unwrap_or_default()), found);
            }
        }
        other => drop(found.insert(format!("{way} {other}"))),
    }
}

/// Each family with its type, and each series with the names of its labels.
fn metric_names(page: &str) -> BTreeSet<String> {
    let values = Regex::new(r#"="(\\.|[^"\\])*"| [^{}]*$"#).unwrap();
    let name = |line: &str| match line.strip_prefix("# TYPE ") {
        Some(family) => family.to_owned(),
        None => values.replace_all(line, "").into_owned(),
    };
    page.lines().filter(|line| !line.starts_with("# HELP")).map(name).collect()
}

/// The OpenAPI document and the metrics, with an agent, a notifier and a problem.
fn served_by(build: Build) -> (Value, String) {
    let mut site = Site::healthy();
    site.aggregator_build = build;
    std::fs::write(site.ibsim.path("ibscope.toml"), "[[notify]]\ncommand = ['true']").unwrap();
    site.ibsim.set(LEAF_1, 7, "PortCounters.VL15Dropped", 65_535);
    let _aggregator = site.serve(&["--http", "127.0.0.1:0", "--clear", "never", "--config", "ibscope.toml"]);
    let _agent = site.agent(3);
    site.ibsim.unlink(LEAF_1, 4);
    wait_until("the notification", || site.status()["notifiers"][0]["sent"].as_u64() > Some(0));
    site.reread(&host(3), 1);
    let url = site.status()["http"].as_str().unwrap().to_owned();
    (http::json(&format!("{url}/api/v1/openapi.json"), &[]), http::get(&format!("{url}/metrics"), &[]).unwrap().1)
}

#[test]
fn the_api_and_the_metrics_keep_every_route_field_and_name() {
    let [(released_document, released_page), (document, page)] = Build::BOTH.map(served_by);
    assert_snapshot("openapi.json", &format!("{document:#}\n"));
    let names = metric_names(&page);
    assert_snapshot("metrics.txt", &names.iter().map(|name| format!("{name}\n")).collect::<String>());
    assert_has_all(&names, &metric_names(&released_page));
    let [released, present] = [released_document, document].map(|document| {
        let mut found = BTreeSet::new();
        facts(&document, "", &mut found);
        // A silence is still refused with a field that it does not have, but a later one may have more.
        found.retain(|fact| !(fact.starts_with("/paths//silences") && fact.ends_with("additionalProperties false")));
        found
    });
    assert_has_all(&present, &released);
}
