//! The map.

use ibscope_common::topology::{Node, NodeKind, Port, PortState, Topology};
use ibscope_common::{Guid, PortId};
use ibscope_sim::FatTree;
use ibscope_tests::topology::{LEAF_1, LEAF_2};
use ibscope_tests::{Browser, Ibsim, Site, corpus, wait_until};
use serde_json::json;

use super::{serving, url};

const DIRECTOR: Guid = Guid(0xd000);

/// Twenty leaves with a host each, and two cables each to a director that has four leaf chips and two spine chips.
fn with_a_director() -> Topology {
    let mut topology = Topology::default();
    let mut add_switch = |guid: u64, name: String, system: Guid| {
        let mut switch = Node { system_guid: system, ..Node::new(NodeKind::Switch, name, 36) };
        switch.ports.insert(0, Port::new(Guid(guid), PortState::Active));
        topology.nodes.insert(Guid(guid), switch);
    };
    (0..20).for_each(|leaf| add_switch(0x100 + leaf, format!("MF0;leaf{leaf:02}:MQM8700/U1"), Guid(0x100 + leaf)));
    (0..4).for_each(|chip| add_switch(0x200 + chip, format!("MF0;core:CS8500/L0{chip}/U1"), DIRECTOR));
    (0..2).for_each(|chip| add_switch(0x300 + chip, format!("MF0;core:CS8500/S0{chip}/U1"), DIRECTOR));
    let port = |guid: u64, number: u64| PortId::new(Guid(guid), number as u8);
    for leaf in 0..20 {
        let host = 0x1000 * (leaf + 1);
        topology.nodes.insert(Guid(host), Node::new(NodeKind::Adapter, format!("node{leaf} HCA-1"), 1));
        topology.connect([port(0x100 + leaf, 1), port(host, 1)], Some(FatTree::RATE));
        for cable in 0..2 {
            let far = port(0x200 + (leaf + cable) % 4, 1 + leaf);
            topology.connect([port(0x100 + leaf, 2 + cable), far], Some(FatTree::RATE));
        }
    }
    for (lower, upper) in (0..4).flat_map(|lower| [(lower, 0), (lower, 1)]) {
        topology.connect([port(0x200 + lower, 30 + upper), port(0x300 + upper, 1 + lower)], Some(FatTree::RATE));
    }
    topology
}

fn boxes(browser: &Browser) -> Vec<String> {
    browser.texts(".switch text.start").iter().map(|text| text.split_once(' ').unwrap().1.to_owned()).collect()
}

fn click_box(browser: &Browser, name: &str) {
    browser.click(&format!("//*[contains(@class, 'switch')]/*[contains(., '{name}') and @class='start']"));
}

/// No text runs out of its box or into other text, and none is small.
#[track_caller]
fn assert_readable(browser: &Browser) {
    let unreadable = "[...document.querySelectorAll('.switch')].filter(box => {
        const [frame, name, count] = [...box.querySelectorAll('rect, text')].map(one => one.getBoundingClientRect());
        return name.height < 11 || name.right > (count.width ? count.left : frame.right)
    }).map(box => box.textContent)";
    assert_eq!(browser.evaluate(unreadable), json!([]));
}

#[test]
fn groups_by_pod_chassis_and_rack_open_and_close_and_each_line_leads_to_its_links() {
    let site = Site::on(Ibsim::start(&with_a_director().to_ibnetdiscover(None), "H-0000000000001000", ""));
    let rows = (0..20).map(|leaf| format!("node{leaf},1,leaf{leaf:02},1,{}\n", ["A1", "A2"][leaf / 10]));
    std::fs::write(
        site.ibsim.path("plan.csv"),
        format!("Host,Port,Switch,Switch Port,Switch Rack\n{}", rows.collect::<String>()),
    )
    .unwrap();
    let (_aggregator, browser) =
        (site.serve_alone(&["--http", "127.0.0.1:0", "--plan", "plan.csv"]), Browser::chromium());
    let await_boxes = |count: usize| wait_until("the map", || browser.count(".switch") == count);
    browser.open(&format!("{}/map", url(&site)));
    assert_eq!(boxes(&browser)[..2], ["leaf[00-19]", "core/L00/U1"]);
    assert_readable(&browser);
    browser.click("//a[.='Group by chassis']");
    await_boxes(3);
    assert_eq!(boxes(&browser), ["leaf[00-19]", "chassis core", "chassis core"]);
    browser.drag(".bundle[href^=links] .target", 0.5, 0.5);
    browser.await_text("h1", "links between");
    assert_eq!(browser.text("h1").split(' ').next().unwrap().parse(), Ok(browser.count(".links tbody tr")));
    browser.click("//a[@id='back']");
    await_boxes(3);

    browser.click("//a[.='Group by rack']");
    browser.await_text(".switch", "rack A2");
    click_box(&browser, "rack A2");
    browser.await_text("h1", "Map of rack A2");
    assert_eq!(boxes(&browser).iter().filter(|name| name.starts_with("leaf1")).count(), 10);
    assert_eq!(browser.count(".bundle[href^='link?']"), 20);
    browser.click("//a[@id='back']");
    click_box(&browser, "rack A1");
    click_box(&browser, "leaf07");
    browser.await_text("h1", "leaf07");
}

#[test]
fn a_silenced_or_unread_link_is_not_green() {
    let (site, browser) = (Site::healthy(), Browser::firefox());
    let (_aggregator, url) = serving(&site);
    let signs = || browser.texts(".switch .sign").concat();
    browser.open(&format!("{url}/map"));
    wait_until("a fine fabric", || signs() == "✓✓✓");
    site.ibsim.set(LEAF_1, 5, "PortCounters.SymbolErrorCounter", 40_000);
    wait_until("the bit errors", || signs() == "✕✓✕" && browser.count(".bundle.critical") == 1);
    site.ask(&["silence", "leaf1/5", "--for", "1h", "--reason", "a test"]).success();
    wait_until("the silence", || signs() == "~✓~" && browser.count(".bundle.unknown") == 1);
    browser.open(&format!("{url}/node?select=leaf1"));
    assert_eq!(browser.texts("a.port.unknown"), ["5~"]);

    site.ask(&["silence", "--kind", "unresponsive", "--kind", "mad_loss", "--for", "1h", "--reason", "a test"])
        .success();
    site.ibsim.console(&format!("Error \"{}\" 100 18", ibscope_tests::topology::host(7)));
    browser.open(&format!("{url}/link?select={}/3", ibscope_tests::topology::guid(LEAF_2)));
    wait_until("the link to be unread", || browser.count("#state .badge.unknown") == 1);
    browser.open(&format!("{url}/map"));
    assert_eq!(browser.count(".switch.fine"), 0);
}

#[test]
#[ignore = "needs the corpus"]
fn that_of_selene_in_the_corpus_is_readable_and_each_group_opens() {
    let capture = std::fs::read_to_string(corpus("topologies/selene-compute.topo")).unwrap();
    let site = Site::on(Ibsim::of_capture(&capture));
    let (_aggregator, browser) = (site.serve_alone(&["--http", "127.0.0.1:0"]), Browser::chromium());
    let map = format!("{}/map", url(&site));
    browser.open(&map);
    assert_readable(&browser);
    let groups =
        browser.evaluate("[...document.querySelectorAll('.switch.group')].map(box => box.getAttribute('href'))");
    let groups = groups.as_array().unwrap();
    assert!((20..=120).contains(&groups.len()), "{}", groups.len());
    for address in groups.iter().step_by(10) {
        browser.open(&map.replace("map", address.as_str().unwrap()));
        assert!(browser.count(".switch:not(.group)") > 1 && browser.count("#back") == 1, "{address}");
        assert_readable(&browser);
    }
}
