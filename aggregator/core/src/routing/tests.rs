use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use ibscope_common::{Guid, Lid, PortId};
use proptest::prelude::*;

use super::*;
use crate::model::ProblemKind;

fn switch(number: usize) -> Guid {
    Guid(100 + number as u64)
}

/// Host N has the LID N + 1.
fn host(number: usize) -> PortId {
    PortId::new(Guid(1_000 + number as u64), 1)
}

/// Host N is on port 1 of switch N, for as many as `hosts`. Cable N is on port N + 2 at both ends.
fn fabric(hosts: usize, cables: &[[usize; 2]], exit: impl Fn(usize, usize) -> u8) -> Tables {
    let table = |own: usize| {
        let ends = (2..).zip(cables).flat_map(|(port, &[one, other])| [(port, one, other), (port, other, one)]);
        let links = SwitchLinks {
            lid: Lid(500 + own as u16),
            to_switches: ends
                .filter(|end| end.1 == own)
                .map(|(port, _, far)| (port, PortId::new(switch(far), port)))
                .collect(),
            to_hosts: Vec::from_iter((own < hosts).then(|| (1, host(own), Lid(own as u16 + 1), 0))),
        };
        let exits = [u8::MAX].into_iter().chain((0..hosts).map(|to| exit(own, to))).collect();
        (switch(own), Arc::new(SwitchTable { links, exits: Some(exits) }))
    };
    (0..=*cables.iter().flatten().max().unwrap()).map(table).collect()
}

/// Cable N leads from switch N to the next.
const RING: [[usize; 2]; 5] = [[0, 1], [1, 2], [2, 3], [3, 4], [4, 0]];

fn on_the_ring(is_clockwise: impl Fn(usize, usize) -> bool) -> Tables {
    fabric(
        5,
        &RING,
        |own, to| if own == to { 1 } else { 2 + if is_clockwise(own, to) { own } else { (own + 4) % 5 } as u8 },
    )
}

fn shortest_on_the_ring() -> Tables {
    on_the_ring(|own, to| (to + 5 - own) % 5 <= 2)
}

fn set_exit(tables: &mut Tables, own: usize, to: usize, port: u8) {
    Arc::make_mut(tables.get_mut(&switch(own)).unwrap()).exits.as_mut().unwrap()[to + 1] = port;
}

fn analysed(tables: &Tables) -> Analysis {
    analyse(&Routes::new(tables, false), &Subnet::default(), &Names::default())
}

fn found(tables: &Tables) -> Vec<(ProblemKind, Vec<PortId>)> {
    analysed(tables).findings.into_iter().map(|finding| (finding.kind, finding.ends)).collect()
}

#[test]
fn shortest_routes_on_a_ring_have_a_credit_loop_and_routes_that_avoid_one_cable_have_none() {
    let analysis = analysed(&shortest_on_the_ring());
    let circle = analysis.credit_loop.unwrap();
    assert_eq!(circle.exits, (0..5).map(|own| PortId::new(switch(own), 2 + own as u8)).collect::<Vec<_>>());
    assert_eq!(circle.routes, (0..5).map(|own| (Lid(own + 1), Lid((own + 2) % 5 + 1))).collect::<Vec<_>>());
    assert_eq!((analysis.paths, analysis.broken_paths, analysis.findings), (20, 0, Vec::new()));
    assert_eq!(analysed(&on_the_ring(|own, to| to > own)).credit_loop, None);
}

#[test]
fn each_way_in_which_a_route_breaks_is_named_by_its_switch_and_port() {
    let port = |own, number| PortId::new(switch(own), number);
    for (exit, kind, ends) in [
        (u8::MAX, ProblemKind::Unroutable, vec![port(1, 0)]),
        (9, ProblemKind::Unroutable, vec![port(1, 9)]),
        (1, ProblemKind::Unroutable, vec![port(1, 1)]),
        (2, ProblemKind::ForwardingLoop, vec![port(0, 2), port(1, 2)]),
    ] {
        let mut tables = shortest_on_the_ring();
        set_exit(&mut tables, 1, 2, exit);
        assert_eq!(found(&tables), [(kind, ends)]);
        assert_eq!((analysed(&tables).broken_paths, &analysed(&tables).findings[0].cut_off), (2, &vec![host(2)]));
    }
}

#[test]
fn a_table_that_was_not_read_breaks_no_path() {
    let mut tables = shortest_on_the_ring();
    Arc::make_mut(tables.get_mut(&switch(1)).unwrap()).exits = None;
    assert_eq!((found(&tables), Routes::new(&tables, false).unread().collect()), (Vec::new(), vec![switch(1)]));
}

/// Leaves 0 to 8, each with a cable to the spines 9 and 10.
fn on_a_tree(spine_of: impl Fn(usize, usize) -> usize) -> Tables {
    let cables: Vec<[usize; 2]> = (0..9).flat_map(|leaf| [[leaf, 9], [leaf, 10]]).collect();
    fabric(9, &cables, |own, to| match own {
        9.. => (2 + 2 * to + own - 9) as u8,
        _ if own == to => 1,
        _ => (2 + 2 * own + spine_of(own, to)) as u8,
    })
}

#[test]
fn a_leaf_that_leaves_an_uplink_idle_is_unbalanced_and_one_that_takes_turns_is_not() {
    assert_eq!(found(&on_a_tree(|_, to| to % 2)), []);
    let lopsided = on_a_tree(|own, to| if own == 3 { 1 } else { to % 2 });
    assert_eq!(found(&lopsided), [(ProblemKind::Imbalance, vec![PortId::new(switch(3), 9)])]);
}

#[test]
fn adaptive_routing_may_take_each_shortest_path_and_no_other() {
    let tables = on_a_tree(|_, _| 0);
    let trunks = |is_adaptive| {
        let routes = Routes::new(&tables, is_adaptive);
        routes
            .trunks_between(host(0), routes.destinations()[1])
            .into_iter()
            .map(|[from, _]| (from.guid, from.port))
            .collect::<Vec<_>>()
    };
    assert_eq!(trunks(false), [(switch(0), 2), (switch(9), 4)]);
    assert_eq!(trunks(true), [(switch(0), 2), (switch(0), 3), (switch(9), 4), (switch(10), 5)]);
}

fn any_tables() -> impl Strategy<Value = Tables> {
    let cables = [&RING[..], &[[0, 2], [1, 5], [3, 5]]].concat();
    let port = prop_oneof![9 => 2..10u8, 1 => Just(u8::MAX)];
    (prop::collection::vec(port, 30), any::<u8>()).prop_map(move |(ports, unread)| {
        let own_ports =
            |own: usize| (2..).zip(&cables).filter(move |(_, ends)| ends.contains(&own)).map(|(port, _)| port);
        let mut tables = fabric(5, &cables, |own, to| match ports[own * 5 + to] {
            _ if own == to => 1,
            u8::MAX => u8::MAX,
            choice => own_ports(own).cycle().nth(choice.into()).unwrap(),
        });
        tables.entry(switch(unread.into())).and_modify(|table| Arc::make_mut(table).exits = None);
        tables
    })
}

/// Hop by hop: the ports that a packet leaves switches by, and whether it arrives.
fn follow(tables: &Tables, from: usize, to: usize) -> (BTreeSet<PortId>, Option<bool>) {
    let (mut at, mut exits) = (switch(from), BTreeSet::new());
    loop {
        let table = &tables[&at];
        let Some(port) = table.exit(Lid(to as u16 + 1)) else { return (exits, table.exits.as_ref().map(|_| false)) };
        let Some((_, peer)) = table.links.to_switches.iter().find(|link| link.0 == port) else {
            return (exits, Some(true));
        };
        if !exits.insert(PortId::new(at, port)) {
            return (exits, Some(false));
        }
        at = peer.guid;
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_analysis_agrees_with_following_each_pair(tables in any_tables()) {
        let pairs = (0..5).flat_map(|from| (0..5).filter(move |&to| to != from).map(move |to| (from, to)));
        let followed: Vec<_> = pairs.map(|(from, to)| (from, to, follow(&tables, from, to))).collect();
        prop_assert_eq!(analysed(&tables).broken_paths as usize, followed.iter().filter(|pair| pair.2.1 == Some(false)).count());

        let routes = Routes::new(&tables, false);
        let crossings: BTreeSet<_> = followed.iter().flat_map(|(from, to, (exits, _))| exits.iter().map(|&exit| (exit, host(*from), host(*to)))).collect();
        let exits = (0..6).flat_map(|own| (2..10).map(move |port| PortId::new(switch(own), port)));
        let flows = exits.flat_map(|exit| routes.flows_out_of(exit, |_| true).map(move |flow| (exit, flow)));
        let flows = flows.flat_map(|(exit, flow)| flow.sources.into_iter().map(move |source| (exit, source, flow.destination.host)));
        prop_assert_eq!(&flows.collect::<BTreeSet<_>>(), &crossings);

        prop_assert_eq!(routes.broken_flows(|_| true).map(|flow| flow.sources.len() as u64).sum::<u64>(), analysed(&tables).broken_paths);

        let job: HashMap<Guid, usize> = [0, 2, 3].map(|number| (host(number).guid, number)).into();
        let of_job = crossings.iter().filter(|(_, from, to)| job.contains_key(&from.guid) && job.contains_key(&to.guid));
        prop_assert_eq!(
            routes.trunks_among(&job).into_iter().map(|[exit, _]| exit).collect::<BTreeSet<_>>(),
            of_job.map(|&(exit, ..)| exit).collect::<BTreeSet<_>>()
        );
    }

    #[test]
    fn a_change_makes_the_later_tables_of_the_earlier(mut earlier in any_tables(), mut later in any_tables(), gone in 0..8usize) {
        later.remove(&switch(gone));
        TableChange::between(&earlier, &later).apply_to(&mut earlier);
        prop_assert!(TableChange::between(&earlier, &later).is_empty());
        prop_assert_eq!(earlier, later);
    }
}
