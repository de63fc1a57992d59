use std::collections::BTreeSet;

use ibscope_tests::topology::{self, LEAF_2, host};
use ibscope_tests::{Ibsim, ibscope, run};
use regex_lite::Regex;
use serde_json::Value;

/// Both directions of every link, as `GUID/PORT GUID/PORT RATE`.
pub type Links = BTreeSet<String>;

/// Read without the product's parser, which would share its mistakes.
pub fn found_by_ibnetdiscover(printed: &str) -> Links {
    let node = Regex::new(r#"^(?:Switch|Ca|Rt)\s+\d+ ".-(\w+)""#).unwrap();
    let link = Regex::new(r#"^\[(\d+)\][^"]*".-(\w+)"\[(\d+)\].* (\d+x\w+)$"#).unwrap();
    let (mut links, mut guid) = (Links::new(), String::new());
    for line in printed.lines() {
        if let Some(found) = node.captures(line) {
            guid = found[1].to_owned();
        } else if line.starts_with('[') {
            let found = link.captures(line).unwrap_or_else(|| panic!("{line}"));
            links.insert(format!("0x{guid}/{} 0x{}/{} {}", &found[1], &found[2], &found[3], &found[4]));
        }
    }
    links
}

fn found_by_scan(scan: &Value) -> Links {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let both_ways = scan["links"].as_array().unwrap().iter().flat_map(|link| {
        assert_eq!(link["state"], "up");
        let [a, b] = [0, 1].map(|end| format!("{}/{}", text(&link["ends"][end]["guid"]), link["ends"][end]["port"]));
        let rate = text(&link["width"]) + &text(&link["speed"]);
        [format!("{a} {b} {rate}"), format!("{b} {a} {rate}")]
    });
    both_ways.collect()
}

/// Scans from `node`, checks the links against ibnetdiscover's, and returns the scan.
pub fn scan_like_ibnetdiscover(ibsim: &Ibsim, node: &str, links: usize) -> Value {
    let scan = run(ibsim.on(node, ibscope()).args(["scan", "--json"])).json();
    let (ours, theirs) = (found_by_scan(&scan), found_by_ibnetdiscover(&ibsim.tool("ibnetdiscover", &[])));
    assert_eq!(ours.symmetric_difference(&theirs).take(10).collect::<Vec<_>>(), [""; 0]);
    assert_eq!((ours.len(), scan["links"].as_array().unwrap().len()), (2 * links, links));
    assert_eq!(scan["counters"].as_array().unwrap().len(), 2 * links);
    scan
}

#[test]
fn scan_finds_the_widths_and_speeds_that_ibnetdiscover_does() {
    let rates = ["4xHDR", "2xHDR", "1xSDR", "8xDDR", "12xQDR", "4xFDR10", "4xFDR", "4xEDR"];
    let ibsim = Ibsim::start(&topology::describe(rates), &host(1), "lmc 2\n");
    for node in [host(2).as_str(), LEAF_2] {
        let scan = scan_like_ibnetdiscover(&ibsim, node, 14);
        let seen: BTreeSet<String> =
            found_by_scan(&scan).iter().map(|link| link.rsplit(' ').next().unwrap().to_owned()).collect();
        assert_eq!(seen, rates.into_iter().chain(["4xSDR"]).map(str::to_owned).collect());
        assert_eq!(scan["fabric"]["routers"], 1);
    }
    let lid = run(ibsim.on(&host(2), ibscope()).args(["scan", "--json", "node5"])).json()["counters"][0]["lid"]
        .as_u64()
        .unwrap();
    let last_of_four = run(ibsim.on(&host(2), ibscope()).args(["scan", "--json", &format!("lid:{}", lid + 3)])).json();
    assert_eq!(last_of_four["counters"][0]["name"], "node5 HCA-1");
}

#[test]
fn scan_names_both_ends_of_a_link_with_errors_and_changes_nothing() {
    let ibsim = Ibsim::start(&topology::healthy(), &host(1), "");
    let scan = |arguments: &[&str]| run(ibsim.on(&host(2), ibscope()).arg("scan").args(arguments));
    assert!(scan(&[]).success().contains("No link has counted an error"));

    ibsim.set(LEAF_2, 2, "PortCounters.SymbolErrorCounter", 60_000);
    std::fs::write(ibsim.path("names"), "0x200 \"rack 2 top\"\n").unwrap();
    for _ in 0..2 {
        let found = scan(&["--node-name-map", "names"]);
        let row = found
            .out
            .lines()
            .find(|line| line.contains("A: symbol_errors 60000"))
            .unwrap_or_else(|| panic!("{found:?}"));
        assert!(row.starts_with("rack 2 top/2") && row.contains("node6 HCA-1/1"), "{row}");
        assert_eq!((found.code, found.err.contains("Discovering")), (Some(1), false));
    }
    let switches_only = scan(&["--json", "--sweep", "switch"]).json();
    assert_eq!(switches_only["counters"].as_array().unwrap().len(), 19);
    assert_eq!(switches_only["problems"][0]["ends"][0]["name"], "leaf2");
}
