use ibscope_common::topology::{Node, NodeKind};
use ibscope_common::{PortId, Rate, Speed, Width};

use ibscope_sim::FatTree;

use super::*;
use crate::topology::names::NameMap;

const TREE: FatTree = FatTree { spines: 1, leaves: 1, hosts_per_leaf: 3 };
const SHEET: &str = "from,from_port,to,to_port,rate\nleaf01,1,node001,1,4xHDR\nleaf01,2,node002,1,4xHDR\n\
    leaf01,3,node003,1,4xHDR\nleaf01,4,spine01,1,4xHDR\n";

fn read(source: &str) -> Result<Cabling, Mistake> {
    Cabling::parse(source, &NameMap::default(), &SheetOptions::default())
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
        SHEET.replace("from,from_port,to,to_port", "lhost,lport,rhost,rport"),
        SHEET.replace("from,from_port,to,to_port", "QM9700 Switch,QM9700 Port,Host,Host Port"),
        SHEET.replace("from,from_port,to,to_port,rate", "Switch,Switch Port,Host,Host Port,Interface").replace("4xHDR", "ib0"),
        SHEET.replace("rate", "Lanes").replace("4xHDR", "1-4"),
        SHEET.replace(",1,4x", ",HCA-1,4x").replace("spine01,HCA-1", "spine01,P1") + "leaf01,9,,,\nnode001,HCA-1,leaf01,1,\n",
        "Rack,Port,Device,Type,Port,Device\n7,1,leaf01,x,1,node001\n7,2,leaf01,x,1,node002\n7,3,leaf01,x,1,node003\n7,4,leaf01,x,1,spine01".to_owned(),
    ] {
        let sheet = read(&saved).unwrap_or_else(|mistake| panic!("{saved}: {mistake:?}"));
        assert_eq!(sheet.cable_count(), 4, "{saved}");
        assert!(compare(&sheet, &fabric).unread.is_empty() && compare(&sheet, &fabric).is_empty() && compare(&fabric, &sheet).is_empty(), "{saved}");
    }
}

#[test]
fn a_row_that_cannot_be_read_is_named_by_its_line_and_makes_no_difference_of_its_link() {
    let mut topology = TREE.topology();
    for (broken, line, cause) in [
        (SHEET.replace("leaf01,2,", "\n\nleaf01,1/2/1,"), 5, "leaf01 has no port labelled 2/1"),
        (SHEET.replace("leaf01,2,", "leaf01,02-Jan,"), 3, "made a date of its label"),
        (SHEET.replace("leaf01,2,", "leaf01,,"), 3, "has several ports"),
        (SHEET.replace("leaf01,3,", "LEAF01,1,"), 4, "has another cable on line 2"),
        (SHEET.replace("node002,1,4xHDR", "node002,1,fast"), 3, "is not a rate"),
        (SHEET.to_owned() + "spine01,1,leaf01,4,NDR", 6, "has the rate 4x HDR on line 5"),
        (SHEET.to_owned() + "node001,mlx5_0,leaf01.mgmt,1,NDR", 6, "under other names"),
        (SHEET.replace("node002,1,4xHDR", "node002,1,2x400G"), 3, "name the speed"),
        (SHEET.replace("node002", ""), 3, "no name"),
        (SHEET.to_owned() + "leaf01;9;node009;1\n", 6, "not separated by ','"),
        (SHEET.replace("spine01,1,4xHDR", "spine01,1,4xHDR,\"new\nleaf01,9,node009,1,4xHDR"), 5, "a quote"),
        (SHEET.replace("spine01,1,4xHDR", "spine01,1,4xHDR,\"new\nleaf01,9,node009,1,4xHDR,19\""), 5, "a quote"),
    ] {
        let differences = compare(&read(&broken).unwrap(), &found(&topology));
        assert!(
            differences.is_empty()
                && matches!(&differences.unread[..], [row] if row.line == line && row.cause.contains(cause)),
            "{broken}: {differences:?}"
        );
    }
    for (broken, cause) in [
        ("from,from_port,to,to_port\n", "no links"),
        ("leaf01,1,node001,1\n", "header such as"),
        ("from,from_port,to,to_port\na,x,b,1", "is not a port"),
    ] {
        assert!(read(broken).unwrap_err().cause.contains(cause), "{broken}");
    }
    topology.nodes.get_mut(&FatTree::host(3).guid).unwrap().description = b"node002 HCA-2".to_vec();
    let row = compare(&read(SHEET).unwrap(), &found(&topology)).unread.remove(0);
    assert!(row.line == 3 && row.cause.contains("\"node002 HCA-1\" or \"node002 HCA-2\""), "{row:?}");
}

/// An NDR switch with the two adapters of one host in its cage 12.
fn ndr_fabric() -> Cabling {
    let mut topology = Topology::default();
    let switch =
        Node { vendor_id: 0x2c9, device_id: 0xd2f2, ..Node::new(NodeKind::Switch, "MF0;leaf01:MQM9700/U1", 65) };
    topology.nodes.insert(Guid(1), switch);
    for number in 0..2 {
        let guid = Guid(0x10 + u64::from(number));
        topology.nodes.insert(guid, Node::new(NodeKind::Adapter, format!("gpu01.hpc mlx5_{number}"), 1));
        topology
            .connect([PortId::new(Guid(1), 23 + number), PortId::new(guid, 1)], Some(Rate::new(Width::X4, Speed::Ndr)));
    }
    found(&topology)
}

#[test]
fn the_layouts_of_tools_and_people_all_give_the_same_two_cables() {
    for (header, row) in [
        ("#StartDevice,StartPort,EndDevice,EndPort", "gpu01,gpu01\u{a0}mlx5_{0},leaf01,Port\u{a0}{n}"),
        (
            "rack #,U height,#Fields:StartDevice,StartPort,StartDeviceLocation,EndDevice,EndPort,EndDeviceLocation,U height_1,LinkType,Speed,_2,Cable Length,State,Domain",
            ",,MF0;leaf01:MQM9700/U1,Port {n},,gpu01 mlx5_{0},Port 1,,,DataLink,400000,,3m,Active,In-Scope",
        ),
        ("Rack,U,Name,HCA/Port,Rack,Name,Name,Port", "A1,2,gpu01,{1},A2,40,leaf01,12/{1}"),
        (
            "A-Rack,A-U,A-Node Name,A-Type,A-Port,Z-Rack,Z-RU,Z-Node Name,Z-Type,Z-Port,Protocol",
            "A1,2,GPU01.hpc,Host,mlx5_{0}:1,A2,40,leaf01,Switch,sw12p{1},ib",
        ),
        ("Host,HCA,Port,Switch,Switch Port", "gpu01,mlx5_{0},1,leaf01,1/12/{1}"),
        (
            "Switch Port,Transport,Hostname,Generated by,Switch,Date reported,HCA",
            "{n},IB,gpu01,a script,leaf01,2026-01-05,HCA-{1}",
        ),
        ("from,to,from_port,to_port,speed", "leaf01.mgmt,gpu01,IB1/12/{1},HCA-{1}/1,400 Gb/sec (4X NDR)"),
        ("Project name,Leaf,Leaf Port,Connected to,Port,Mgmt port", "x, leaf01 ,P{n},gpu01/mlx5_{0},1.0,eth0"),
        ("srcdevice,srcport,dstdevice,dstport,width,speed", "leaf01,{n},gpu01,U{1}/P1,4x,400G"),
        ("Side A,Termination A,Side B,Termination B,Label", "leaf01,{n},gpu01,mlx5_{0},C{1}"),
        ("Host,IB Device,Port,Switch,Switch Port", "gpu01,mlx5_{0},1,leaf01,{n}"),
        ("Host,Device,Switch,Port", "gpu01,mlx5_{0},leaf01,{n}"),
        ("Host,Interface,Port,Switch,Switch Port", "gpu01,mlx5_{0},1,leaf01,{n}"),
        ("Switch,Port,Host", "leaf01,{n},gpu01:mlx5_{0}"),
        ("HCA,Port,Switch,Port", "gpu01 mlx5_{0},1,leaf01,{n}"),
    ] {
        let row = |number: u8| {
            row.replace("{0}", &number.to_string())
                .replace("{1}", &(number + 1).to_string())
                .replace("{n}", &(23 + number).to_string())
        };
        let source = format!("Switch port mapping\n{header}\n{}\n\n{}\n", row(0), row(1));
        let sheet = read(&source).unwrap_or_else(|mistake| panic!("{source}: {mistake:?}"));
        let differences = compare(&sheet, &ndr_fabric());
        assert!(
            sheet.cable_count() == 2 && differences.is_empty() && differences.unread.is_empty(),
            "{source}{:?}: {differences:?}",
            sheet.reading()
        );
    }
}

#[test]
fn rows_that_mark_an_unused_port_or_another_network_are_no_cables() {
    let rows = "leaf01,5,unused,,\nleaf01,6,-,-,-\nleaf01,7,N/A,n/a\nleaf01,8,(spare),1\n#leaf01,9,node009,1\nleaf01,10,x,1,,Disabled\nsw,1,x,1,,,Ethernet\n";
    let sheet = read(&(SHEET.replace("rate", "rate,State,Protocol") + rows)).unwrap();
    assert_eq!((sheet.cable_count(), sheet.unread_rows()), (4, &[][..]));
    assert_eq!(
        sheet.reading().unwrap(),
        "columns from=from, from_port=from_port, to=to, to_port=to_port, rate=rate; 7 rows with no cable left out"
    );
}

#[test]
fn a_user_can_overrule_the_columns_and_name_the_numbered_adapters() {
    for (source, columns, adapters) in [
        (
            "Gerät,Anschluss,Ziel,Buchse\nleaf01,23,gpu01,mlx5_0\nleaf01,24,gpu01,mlx5_1",
            "from=gerät,from_port=2,to=Ziel,to_port=4",
            "",
        ),
        ("leaf01,23,gpu01,mlx5_0\nleaf01,24,gpu01,mlx5_1", "from=1,from_port=2,to=3,to_port=4", ""),
        (
            "Host,HCA,Switch,Port,Speed\ngpu01,mlx5_0,leaf01,23,high\ngpu01,mlx5_1,leaf01,24,",
            "from=Switch, rate=none",
            "",
        ),
        ("Name,HCA/Port,Name,Port\ngpu01,2,leaf01,23\ngpu01,1,leaf01,24", "", "mlx5_1 mlx5_0"),
    ] {
        let options = SheetOptions {
            columns: columns.parse().unwrap(),
            adapters: adapters.split_whitespace().map(str::to_owned).collect(),
        };
        let agrees = |options| {
            Cabling::parse(source, &NameMap::default(), options).is_ok_and(|sheet| {
                let differences = compare(&sheet, &ndr_fabric());
                differences.is_empty() && differences.unread.is_empty()
            })
        };
        assert!(agrees(&options) && !agrees(&SheetOptions::default()), "{source}");
    }
    let lacking = SheetOptions { columns: "cable=Etikett".parse().unwrap(), ..SheetOptions::default() };
    assert!(Cabling::parse(SHEET, &NameMap::default(), &lacking).unwrap_err().cause.contains("\"Etikett\""));
    assert!("form=1".parse::<ColumnChoices>().unwrap_err().contains("the nearest is from"));
}

#[test]
fn a_swap_is_named_by_the_two_plugs_on_one_switch_and_a_ring_of_three_is_none() {
    let (mut topology, leaf) = (TREE.topology(), |port| PortId::new(FatTree::leaf(1), port));
    topology.connect([leaf(1), FatTree::host(2)], None);
    topology.connect([leaf(2), FatTree::host(1)], None);
    topology.connect([leaf(3), FatTree::host(3)], Some(Rate::new(Width::X2, Speed::Hdr)));
    for plan in [read(SHEET).unwrap(), found(&TREE.topology())] {
        let differences = compare(&plan, &found(&topology));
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
    let ring = compare(&read(SHEET).unwrap(), &found(&topology));
    assert_eq!((ring.missing.len(), ring.unexpected.len(), ring.swaps.len()), (3, 3, 0));
}

#[test]
fn a_replaced_adapter_is_known_by_its_name_and_a_renamed_one_by_its_guid() {
    let text = TREE.topology().to_ibnetdiscover(None);
    let later = text.replace(&format!("{:x}", FatTree::host(1).guid.0), "200000009999990").replace("node002", "gpu002");
    let differences = compare(&read(&text).unwrap(), &read(&later).unwrap());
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
    assert!(compare(&listing, &found(&topology)).is_empty() && compare(&found(&topology), &listing).is_empty());
}

#[test]
fn a_guid_in_a_sheet_is_a_nodes_before_it_is_a_ports() {
    let mut topology = TREE.topology();
    let [first, second] = [1, 2].map(FatTree::host);
    for (own, other) in [(first, second), (second, first)] {
        topology.nodes.get_mut(&own.guid).unwrap().ports.get_mut(&own.port).unwrap().guid = other.guid;
    }
    let sheet = SHEET.replace("node001", &first.guid.to_string()).replace("node002", &second.guid.to_string());
    assert!(compare(&read(&sheet).unwrap(), &found(&topology)).is_empty());
}

#[test]
fn a_rate_that_only_a_cables_second_row_has_is_compared() {
    let sheet = read(&(SHEET.replace("spine01,1,4xHDR", "spine01,1,") + "spine01,1,leaf01,4,NDR")).unwrap();
    assert_eq!(listed(&compare(&sheet, &found(&TREE.topology())))[2], ["leaf01/4 spine01/1"]);
}
