//! `route`, `affected` and `topology --routes`, judged by ibtracert and ibroute.

use std::collections::{BTreeMap, BTreeSet};

use ibscope_tests::Site;
use ibscope_tests::topology::{LEAF_2, SPINE, host};
use regex_lite::Regex;
use serde_json::{Value, json};

/// A LID, and a port of its holder.
type Socket = (u64, u64);

/// The fabric as infiniband-diags see it.
pub struct Judge<'a> {
    site: &'a Site,
    peers: BTreeMap<Socket, Socket>,
    hosts: Vec<Socket>,
    tables: BTreeMap<u64, BTreeMap<u64, u64>>,
    /// The LID of each of our ends.
    lids: BTreeMap<(String, u64), u64>,
}

fn key(end: &Value) -> (String, u64) {
    (end["guid"].as_str().unwrap().to_owned(), end["port"].as_u64().unwrap())
}

fn all(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list"))
}

impl<'a> Judge<'a> {
    pub fn of(site: &'a Site) -> Self {
        let link = Regex::new(r"(?m)^(\w+) +(\d+) +(\d+) .* - \w+ +(\d+) +(\d+) 0x\w+ \( '(.*?)'").unwrap();
        let (mut peers, mut hosts, mut tables) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
        for found in link.captures_iter(&site.ibsim.tool("ibnetdiscover", &["-p"])) {
            let [lid, port, far_lid, far_port] = [2, 3, 4, 5].map(|group| found[group].parse::<u64>().unwrap());
            peers.insert((lid, port), (far_lid, far_port));
            if &found[1] == "SW" {
                tables.entry(lid).or_insert_with(|| Self::table(site, lid));
            } else if !found[6].contains("Aggregation Node") {
                hosts.push((lid, port));
            }
        }
        let counters = site.ask(&["counters", "--json"]).json();
        let lids = all(&counters).iter().map(|port| (key(port), port["lid"].as_u64().unwrap())).collect();
        Self { site, peers, hosts, tables, lids }
    }

    fn table(site: &Site, switch: u64) -> BTreeMap<u64, u64> {
        let (entry, printed) =
            (Regex::new(r"(?m)^0x(\w+) (\d+)").unwrap(), site.ibsim.tool("ibroute", &["-n", &switch.to_string()]));
        let entries = entry.captures_iter(&printed);
        entries.map(|found| (u64::from_str_radix(&found[1], 16).unwrap(), found[2].parse().unwrap())).collect()
    }

    fn socket(&self, end: &Value) -> Socket {
        (self.lids[&key(end)], key(end).1)
    }

    pub fn check_routes(&self, pairs: usize) {
        let hop = Regex::new(r"(?m)^\[(\d+)\] -> \w+ port \{\w+\}\[(\d+)\] lid (\d+)").unwrap();
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..pairs {
            let pair = random.choose_multiple(&self.hosts, 2);
            let first = random.usize(..2);
            let [from, to] = [first, 1 - first].map(|at| pair[at].0.to_string());
            let printed = self.site.ibsim.tool("ibtracert", &[&from, &to]);
            let theirs: Vec<[u64; 3]> =
                hop.captures_iter(&printed).map(|found| [1, 2, 3].map(|at| found[at].parse().unwrap())).collect();
            let route = self.site.ask(&["route", &format!("lid:{from}"), &format!("lid:{to}"), "--json"]).json();
            let ours: Vec<[u64; 3]> = all(&route["hops"])
                .iter()
                .map(|hop| [key(&hop["from"]).1, key(&hop["to"]).1, self.socket(&hop["to"]).0])
                .collect();
            assert!(!ours.is_empty() && ours == theirs && route["fault"].is_null(), "{route}\n{printed}");
        }
    }

    /// For each port, the LIDs of the hosts that send through it and of those that they reach.
    fn crossings(&self) -> BTreeMap<Socket, [BTreeSet<u64>; 2]> {
        let mut crossings: BTreeMap<Socket, [BTreeSet<u64>; 2]> = BTreeMap::new();
        for (&source, &(destination, _)) in self.hosts.iter().flat_map(|one| self.hosts.iter().map(move |to| (one, to)))
        {
            let mut exit = Some(source).filter(|source| source.0 != destination);
            while let Some(port) = exit {
                let [sources, destinations] = crossings.entry(port).or_default();
                sources.insert(source.0);
                destinations.insert(destination);
                let next = self.peers[&port].0;
                exit = self.tables.get(&next).map(|table| (next, table[&destination]));
            }
        }
        crossings
    }

    pub fn check_affected(&self, links: usize) {
        let (crossings, mut random) = (self.crossings(), fastrand::Rng::with_seed(6));
        let of_switches = self.peers.keys().filter(|(lid, _)| self.tables.contains_key(lid));
        for (lid, port) in random.choose_multiple(of_switches, links) {
            let affected = self.site.ask(&["affected", &format!("lid:{lid}/{port}"), "--json"]).json();
            for direction in all(&affected["directions"]) {
                let exit = self.socket(&direction["from"]);
                let [sources, destinations]: [BTreeSet<u64>; 2] = ["sources", "destinations"]
                    .map(|side| all(&direction[side]["ports"]).iter().map(|end| self.socket(end).0).collect());
                let [used_by, _] = crossings.get(&exit).cloned().unwrap_or_default();
                // A table also has entries that no host's packets come by.
                let listed = self.hosts.iter().map(|host| host.0).filter(|&to| match self.tables.get(&exit.0) {
                    Some(table) => table[&to] == exit.1,
                    None => to != exit.0 && !used_by.is_empty(),
                });
                assert_eq!([sources, destinations], [used_by.clone(), listed.collect()], "{exit:?}");
            }
        }
    }

    pub fn check_tables(&self) {
        for (lid, theirs) in &self.tables {
            let ours = self.site.ask(&["topology", "--routes", &format!("lid:{lid}"), "--json"]).json();
            let number = |value: &Value| value.as_u64().unwrap();
            let entries = all(&ours[0]["unicast"]).iter().map(|route| (number(&route["lid"]), number(&route["port"])));
            assert_eq!(entries.collect::<BTreeMap<_, _>>(), *theirs);
        }
    }
}

#[test]
fn routes_and_those_affected_are_what_the_tables_say() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    let judge = Judge::of(&site);
    assert_eq!((judge.hosts.len(), judge.tables.len()), (9, 3));
    judge.check_routes(20);
    judge.check_affected(19);
    judge.check_tables();

    let route = site.ask(&["route", "node1", "node8", "--json"]).json();
    let lids = ["node1", "node8"].map(|host| site.ask(&["counters", host, "--json"]).json()[0]["lid"].to_string());
    let record = site.ibsim.tool("saquery", &["--src-to-dst", &lids.join(":")]);
    let field = |name: &str| record.lines().find_map(|line| line.trim().strip_prefix(name)).unwrap().replace('.', "");
    // Rate 17 is 200 Gb/s and MTU 4 is 2048, each after the selector for "exactly".
    assert_eq!([field("sl."), field("mtu."), field("rate."), field("pkey.")], ["0x0", "0x84", "0x91", "0xFFFF"]);
    assert_eq!(route["path"], json!({"sl": 0, "mtu": 2048, "gigabits_per_second": 200.0, "pkey": "0xffff"}));

    let trunk = site.ask(&["affected", "leaf1/5"]).success();
    assert!(trunk.contains("from 4 hosts: node[1-4]") && trunk.contains("disconnects no host"), "{trunk}");
    assert_eq!(site.ask(&["affected", "leaf2/3", "--json"]).json()["cut_off"]["list"], "node7");
}

#[test]
fn the_problems_of_a_job_include_the_links_between_switches_that_it_uses_and_no_others() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    let crossings = Judge::of(&site).crossings();
    site.ibsim.set(LEAF_2, 5, "PortCounters.SymbolErrorCounter", 500);
    ibscope_tests::wait_until("the problem", || site.problem_kinds() == ["bit_errors"]);
    let lid = |node: &str| site.port(node, 1)["lid"].as_u64().unwrap();
    let mut verdicts = BTreeSet::new();
    for (one, other) in (1..=4).flat_map(|one| (5..=8).map(move |other| (one, other))) {
        // Only the destination decides which cable is taken.
        let leads_to = |exit, number| crossings[&exit][1].contains(&lid(&host(number)));
        let is_used = leads_to((lid(LEAF_2), 5), one) || leads_to((lid(SPINE), 3), other);
        let found = site.ask(&["problems", "--routes", &format!("node[{one},{other}]")]);
        assert_eq!((found.code, found.out.contains("carries what node")), (Some(is_used.into()), is_used), "{found:?}");
        verdicts.insert(is_used);
    }
    assert_eq!((verdicts.len(), site.ask(&["problems", "--routes", "node[5-8]"]).code), (2, Some(0)));
    let plain = site.ask(&["problems", "node[1-8]", "--since", "1d"]);
    assert!(
        plain.err.contains("1 problem elsewhere") && plain.out.contains("Nothing is known from before"),
        "{plain:?}"
    );
}

#[test]
fn a_route_into_a_pulled_cable_is_a_dead_end() {
    let site = Site::healthy();
    let _aggregator = site.serve(&["--discover-every", "1s"]);
    // Its tables then stay as they were.
    site.ibsim.manager().signal("STOP");
    site.ibsim.unlink(LEAF_2, 4);
    ibscope_tests::wait_until("the link to be down", || site.status()["fabric"]["links_down"] == 1);
    let route = site.ask(&["route", "node1", "node8", "--json"]);
    let (fault, hops) = (&route.json()["fault"], route.json()["hops"].as_array().unwrap().len());
    assert_eq!((route.code, &fault["kind"], &fault["at"]["port"], hops), (Some(1), &json!("dead_end"), &json!(4), 3));
    assert!(route.json()["path_error"].is_string());
}
