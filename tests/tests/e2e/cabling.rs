//! `topology` and `diff`.

use std::collections::BTreeSet;

use ibscope_tests::topology::{self, LEAF_2};
use ibscope_tests::{Ibsim, Site, ibscope, run, wait_until};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::discovery::found_by_ibnetdiscover;

/// The export must give a second ibsim in which ibnetdiscover finds what it finds in the first.
pub fn check_export(site: &Site) {
    let (export, original) = (site.ask(&["topology"]).success(), site.ibsim.tool("ibnetdiscover", &[]));
    let copy = Ibsim::start(&export, site.ibsim.manager_node(), "").tool("ibnetdiscover", &[]);
    assert_eq!(found_by_ibnetdiscover(&copy), found_by_ibnetdiscover(&original));
    let nodes = |printed: &str| {
        let lines = printed.lines().filter(|line| ["Switch", "Ca", "Rt"].iter().any(|kind| line.starts_with(kind)));
        lines.map(|line| line.rsplit_once('"').unwrap().0.to_owned()).collect::<BTreeSet<_>>()
    };
    assert_eq!(nodes(&copy), nodes(&original));
    std::fs::write(site.ibsim.path("links.csv"), site.ask(&["links", "--csv"]).success()).unwrap();
    site.ask(&["diff", "links.csv"]).success();
    for flags in [&[][..], &["-p"], &["-g"]] {
        std::fs::write(site.ibsim.path("theirs"), site.ibsim.tool("ibnetdiscover", flags)).unwrap();
        assert!(site.ask(&["diff", "theirs"]).success().starts_with("No differences"), "{flags:?}");
    }
}

/// Makes a plan from the first four hosts' links in which two are swapped, one is faster, and there is one more.
pub fn check_plan(site: &Site) {
    let links = site.ask(&["links", "--json"]).json();
    let cables = links.as_array().unwrap().iter().filter(|link| link["internal"] == false);
    let mut rows: Vec<[Value; 3]> =
        cables.map(|link| [link["ends"][0].clone(), link["ends"][1].clone(), link["speed"].clone()]).collect();
    let (first, second) = (rows[0].clone(), rows[1].clone());
    (rows[0][1], rows[1][1], rows[2][2]) = (second[1].clone(), first[1].clone(), json!("XDR"));
    let mut spare = rows[3].clone();
    (spare[0]["port"], spare[1]["port"]) = (json!(200), json!(200));
    // No cage has that port.
    spare[0].as_object_mut().unwrap().remove("label");
    spare[1].as_object_mut().unwrap().remove("label");
    rows.push(spare.clone());
    let cell = |end: &Value| format!("{};{}", end["guid"].as_str().unwrap(), end["port"]);
    let lines = rows.iter().map(|[one, other, speed]| format!("{};{};{speed}\r\n", cell(one), cell(other)));
    let sheet = "\u{feff}Hall 2;;;;\r\nFrom;From Port;To;To Port;Speed\r\n".to_owned() + &lines.collect::<String>();
    std::fs::write(site.ibsim.path("plan.csv"), sheet).unwrap();

    let diff = site.ask(&["diff", "plan.csv", "--json"]);
    let pair = |ends: &[Value]| BTreeSet::from([ends[0].to_string(), ends[1].to_string()]);
    let listed = |list: &str| -> BTreeSet<_> {
        diff.json()[list].as_array().unwrap().iter().map(|one| pair(one["ends"].as_array().unwrap())).collect()
    };
    let expected = |rows: &[&[Value; 3]]| rows.iter().map(|row| pair(*row)).collect();
    assert_eq!(listed("missing"), expected(&[&rows[0], &rows[1], &spare]));
    assert_eq!(listed("unexpected"), expected(&[&first, &second]));
    assert_eq!(listed("changed"), expected(&[&rows[2]]));
    assert_eq!((diff.code, listed("swaps").len()), (Some(1), 1));
    let told = site.ask(&["diff", "plan.csv"]).out;
    let words: Vec<&str> = told.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(words, ["Swapped", "Missing", "Changed", "3"], "{told}");
}

#[test]
fn the_export_loads_back_and_a_plan_yields_exactly_its_differences() {
    let site = Site::healthy();
    let aggregator = site.serve(&[]);
    check_export(&site);
    check_plan(&site);
    assert_eq!(site.ask(&["topology", "--format", "dot"]).success().matches(" -- ").count(), 14);
    aggregator.stop();

    let _aggregator = site.serve(&["--plan", "plan.csv"]);
    wait_until("a problem for each", || site.problem_kinds() == ["miscabled"; 3]);
}

#[test]
fn the_past_is_exported_and_compared() {
    let site = Site::healthy();
    let _aggregator = site.listen(&[]);
    let before = Timestamp::now().to_string();
    site.reread(LEAF_2, 1);
    site.ibsim.unlink(LEAF_2, 3);
    wait_until("the link to be down", || site.status()["fabric"]["links_down"] == 1);
    std::fs::write(site.ibsim.path("pod.csv"), "Host,Switch,Switch Port\nnode7,leaf2,3\nnode8,leaf2,4\n").unwrap();
    assert_eq!(
        ["node7", "node8"].map(|host| site.ask(&["diff", "pod.csv", "--select", host]).code),
        [Some(1), Some(0)]
    );
    site.reread(LEAF_2, 1);
    let between = Timestamp::now().to_string();
    site.reread(LEAF_2, 1);
    site.ibsim.relink(LEAF_2, 3);
    wait_until("the link to be up", || site.status()["fabric"]["links_down"] == 0);

    let count = |at: &str| site.ask(&["topology", "--at", at, "--json"]).json()["links"].as_array().unwrap().len();
    assert_eq!((count(&before), count(&between)), (14, 13));
    assert_eq!(site.ask(&["diff", "--since", &before]).code, Some(0));
    assert_eq!(site.ask(&["diff", "--since", "tomorrow"]).code, Some(2));
    let gone = site.ask(&["diff", "--since", &before, "--until", &between]).out;
    assert!(gone.starts_with("Gone        leaf2/3 to node7 HCA-1/1\n1 difference"), "{gone}");
    assert_eq!(site.ask(&["diff", "--since", &between, "--select", "leaf1"]).code, Some(0));
    let too_early = site.ask(&["diff", "--since", "1d"]);
    assert!(too_early.code == Some(2) && too_early.out.contains("nothing differs in 14 links"), "{too_early:?}");
    let certified = site.ask(&["certify", "--since", &before, "--observe", "1s", "leaf2/3"]).out;
    assert!(certified.contains("it went down 1 time"), "ibsim does not count that: {certified}");
    assert!(site.ask(&["topology", "--at", "2001-01-01"]).err.contains("known only from"));
}

#[test]
fn two_files_need_no_daemon_and_one_without_links_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let slow = topology::describe(["4xHDR", "1xSDR", "4xHDR", "4xHDR", "4xHDR", "4xHDR", "4xHDR", "4xHDR"]);
    let banner = "Last login: Monday\r\n[root@head ~]# ibnetdiscover\r\n".to_owned();
    for (name, text) in
        [("plan", topology::healthy()), ("now", banner + &slow.replace('\n', "\r\n")), ("empty", String::new())]
    {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let diff = |files: [&str; 2]| run(ibscope().current_dir(folder.path()).arg("diff").args(files));
    let changed = diff(["plan", "now"]);
    assert!(
        changed.out.starts_with("Changed     leaf1/2 to node2 HCA-1/1: 1x SDR, planned as 4x HDR\n1 diff"),
        "{changed:?}"
    );
    let empty = diff(["empty", "now"]);
    assert!(empty.code == Some(2) && empty.err.contains("no links were found"), "{empty:?}");
}
