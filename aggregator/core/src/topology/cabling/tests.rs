use ibscope_common::{Rate, Speed, Width};
use ibscope_sim::FatTree;

use super::*;
use crate::topology::names::NameMap;

const TREE: FatTree = FatTree { spines: 1, leaves: 1, hosts_per_leaf: 3 };
const SHEET: &str = "from,from_port,to,to_port,rate\nleaf01,1,node001,1,4xHDR\nleaf01,2,node002,1,4xHDR\n\
    leaf01,3,node003,1,4xHDR\nleaf01,4,spine01,1,4xHDR\n";

fn read(source: &str) -> Result<Cabling, Mistake> {
    Cabling::parse(source, &NameMap::default())
}

fn found(topology: &Topology) -> Cabling {
    read(&topology.to_ibnetdiscover(None)).unwrap()
}

fn listed(differences: &Differences) -> [Vec<String>; 3] {
    [&differences.missing, &differences.unexpected, &differences.changed]
        .map(|list| list.iter().map(|one| format!("{} {}", one.ends[0], one.ends[1])).collect())
}

#[test]
fn sheets_as_people_save_them_match_the_same_fabric() {
    let fabric = found(&TREE.topology());
    for saved in [
        SHEET.to_owned(),
        SHEET.replace('\n', "\r\n").replace(',', ";").to_uppercase(),
        SHEET.replace('\n', "\r").replace(',', "\t"),
        format!("sep=,\nRack 7 cabling,,,,\n\n{},,,,\nChecked in May,,,,\n", SHEET.replace(",1,", ",\" 1.0 \",")),
        SHEET.replace("from,from_port,to,to_port,rate", "Switch Name,Switch Port,Peer Name,Peer Port,Link Speed").replace("4xHDR", "hdr"),
        SHEET.replace(",1,4x", ",HCA-1,4x").replace("spine01,HCA-1", "spine01,P1") + "leaf01,9,,,\nnode001,HCA-1,leaf01,1,\n",
        "Rack,Port,Device,Type,Port,Device\n7,1,leaf01,x,1,node001\n7,2,leaf01,x,1,node002\n7,3,leaf01,x,1,node003\n7,4,leaf01,x,1,spine01".to_owned(),
    ] {
        let sheet = read(&saved).unwrap_or_else(|mistake| panic!("{saved}: {mistake:?}"));
        assert_eq!(sheet.cable_count(), 4, "{saved}");
        assert!(compare(&sheet, &fabric).unwrap().is_empty() && compare(&fabric, &sheet).unwrap().is_empty(), "{saved}");
    }
}

#[test]
fn a_sheet_that_cannot_be_right_names_its_line() {
    for (broken, line, cause) in [
        (SHEET.replace("leaf01,2,", "\n\nleaf01,1/2/1,"), Some(5), "is not a port"),
        (SHEET.replace("leaf01,2,", "leaf01,02-Jan,"), Some(3), "is not a port"),
        (SHEET.replace("leaf01,3,", "LEAF01,1,"), Some(4), "has another cable on line 2"),
        (SHEET.replace("node002,1,4xHDR", "node002,1,200G"), Some(3), "is not a rate"),
        (SHEET.replace("node002", ""), Some(3), "no name"),
        ("from,from_port,to,to_port\n".to_owned(), None, "no links"),
        ("leaf01,1,node001,1\n".to_owned(), None, "header such as"),
    ] {
        let mistake = read(&broken).unwrap_err();
        assert!(mistake.line == line && mistake.cause.contains(cause), "{broken}: {mistake:?}");
    }
    let mut topology = TREE.topology();
    topology.nodes.get_mut(&FatTree::host(3).guid).unwrap().description = b"node002 HCA-2".to_vec();
    let mistake = compare(&read(SHEET).unwrap(), &found(&topology)).unwrap_err();
    assert!(mistake.line == Some(3) && mistake.cause.contains("\"node002 HCA-2\""), "{mistake:?}");
}

#[test]
fn a_swap_is_named_by_the_two_plugs_on_one_switch_and_a_ring_of_three_is_none() {
    let (mut topology, leaf) = (TREE.topology(), |port| PortId::new(FatTree::leaf(1), port));
    topology.connect([leaf(1), FatTree::host(2)], None);
    topology.connect([leaf(2), FatTree::host(1)], None);
    topology.connect([leaf(3), FatTree::host(3)], Some(Rate::new(Width::X2, Speed::Hdr)));
    for plan in [read(SHEET).unwrap(), found(&TREE.topology())] {
        let differences = compare(&plan, &found(&topology)).unwrap();
        let [missing, unexpected, changed] = listed(&differences);
        assert_eq!(missing, ["leaf01/1 node001 HCA-1/1", "leaf01/2 node002 HCA-1/1"]);
        assert_eq!(unexpected, ["leaf01/1 node002 HCA-1/1", "leaf01/2 node001 HCA-1/1"]);
        assert_eq!((changed.len(), differences.changed[0].found.as_deref()), (1, Some("2x HDR")));
        let [swap] = &differences.swaps[..] else { panic!("{differences:?}") };
        assert_eq!(swap.ends.each_ref().map(Plug::id), [Some(leaf(1)), Some(leaf(2))]);
        assert_eq!(swap.peers.each_ref().map(Plug::id), [Some(FatTree::host(2)), Some(FatTree::host(1))]);
    }
    topology.connect([leaf(2), FatTree::host(3)], None);
    topology.connect([leaf(3), FatTree::host(1)], None);
    let ring = compare(&read(SHEET).unwrap(), &found(&topology)).unwrap();
    assert_eq!((ring.missing.len(), ring.unexpected.len(), ring.swaps.len()), (3, 3, 0));
}

#[test]
fn a_replaced_adapter_is_known_by_its_name_and_a_renamed_one_by_its_guid() {
    let text = TREE.topology().to_ibnetdiscover(None);
    let later = text.replace(&format!("{:x}", FatTree::host(1).guid.0), "200000009999990").replace("node002", "gpu002");
    let differences = compare(&read(&text).unwrap(), &read(&later).unwrap()).unwrap();
    assert!(differences.is_empty(), "{differences:?}");
    assert!(
        matches!(&differences.replaced[..], [one] if one.planned == FatTree::host(1).guid && one.name == "node001 HCA-1")
    );
}

#[test]
fn a_port_listing_matches_by_port_guid_whichever_comes_first() {
    let mut topology = FatTree { spines: 0, leaves: 1, hosts_per_leaf: 1 }.topology();
    topology.port_mut(FatTree::host(1)).unwrap().guid = Guid(0xabc001);
    let listing = read(&format!("CA 2 1 0xabc001 4x HDR - SW 1 1 {} ( 'other' - 'names' )", FatTree::leaf(1))).unwrap();
    assert!(
        compare(&listing, &found(&topology)).unwrap().is_empty()
            && compare(&found(&topology), &listing).unwrap().is_empty()
    );
}

#[test]
fn a_guid_in_a_sheet_is_a_nodes_before_it_is_a_ports() {
    let mut topology = TREE.topology();
    let [first, second] = [1, 2].map(FatTree::host);
    for (own, other) in [(first, second), (second, first)] {
        topology.nodes.get_mut(&own.guid).unwrap().ports.get_mut(&own.port).unwrap().guid = other.guid;
    }
    let sheet = SHEET.replace("node001", &first.guid.to_string()).replace("node002", &second.guid.to_string());
    assert!(compare(&read(&sheet).unwrap(), &found(&topology)).unwrap().is_empty());
}
