//! The MAD client against a fabric that is slow, lossy, silent or gone, in virtual time.

use std::time::Duration;

use futures_util::future::join_all;
use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::mad::smp::NodeInfo;
use ibscope_common::mad::{Client, Limits, MadError, TransportError};
use ibscope_common::pma::Pma;
use ibscope_common::{Guid, PortId};
use ibscope_sim::{Fabric, FatTree, PmaModel, Time};

fn setup(limits: Limits) -> (Fabric, Client) {
    let tree = FatTree { spines: 2, leaves: 60, hosts_per_leaf: 2 };
    let fabric = Fabric::new(tree.topology(), FatTree::host(1), Time::Virtual, 1);
    let client = Client::new(Box::new(fabric.attach(FatTree::host(1))), limits);
    (fabric, client)
}

fn pma_of(fabric: &Fabric, client: &Client, node: Guid) -> Pma {
    Pma::new(node, client.at_lid(fabric.topology().nodes[&node].lid_of(1).unwrap()))
}

fn leaves(fabric: &Fabric, client: &Client) -> Vec<Pma> {
    (1..=60).map(|leaf| pma_of(fabric, client, FatTree::leaf(leaf))).collect()
}

/// Asks for four ports of each at once, and counts the answers.
fn read_all(client: &Client, pmas: &[Pma]) -> usize {
    let reads = pmas.iter().flat_map(|pma| (1..=4).map(|port| pma.read_narrow(client, port)));
    client.run(join_all(reads)).iter().flatten().count()
}

#[test]
fn the_windows_are_filled_and_never_passed() {
    let (fabric, client) = setup(Limits::default());
    let pmas = leaves(&fabric, &client);
    assert_eq!(read_all(&client, &pmas), 240);
    client.run(join_all(pmas.iter().map(|pma| client.get::<NodeInfo>(pma.device, &pma.address, 0))));
    let seen = fabric.take_statistics();
    assert_eq!((seen.most_pma_queries, seen.most_smps, seen.most_at_one_node), (64, 8, 2));
}

#[test]
fn a_rate_cap_holds() {
    let (fabric, client) = setup(Limits { per_second: 100, ..Limits::default() });
    let started = fabric.now();
    assert_eq!(read_all(&client, &leaves(&fabric, &client)), 240);
    assert_eq!((fabric.now() - started).as_millis() / 100, 23);
}

#[test]
fn retries_make_up_for_loss_and_for_a_slow_device() {
    let (fabric, client) = setup(Limits::default());
    fabric.set_loss(0.05);
    fabric.set_slow(FatTree::leaf(3), Duration::from_millis(300));
    assert_eq!(read_all(&client, &leaves(&fabric, &client)), 240);
    assert!(client.sent() > 244);
}

#[test]
fn a_silent_device_times_out_and_delays_no_other() {
    let (fabric, client) = setup(Limits::default());
    fabric.set_silent(FatTree::leaf(1), true);
    let (pmas, started) = (leaves(&fabric, &client), fabric.now());
    let results = client.run(join_all(pmas.iter().map(|pma| pma.read_narrow(&client, 1))));
    assert_eq!(results[0], Err(MadError::Timeout));
    assert!(results[1..].iter().all(|result| result.as_ref().unwrap().finished < started + Duration::from_millis(1)));
    assert_eq!(client.sent(), 59 + 3);
}

#[test]
fn a_redirect_is_followed_and_remembered() {
    let (fabric, client) = setup(Limits::default());
    fabric.set_pma(FatTree::leaf(1), PmaModel::Redirecting);
    fabric.count(PortId::new(FatTree::leaf(1), 2), Counter::RcvErrors, 7);
    let pma = pma_of(&fabric, &client, FatTree::leaf(1));
    for sent in [2, 3] {
        assert_eq!(client.run(pma.read(&client, 2)).unwrap().reading.best(Counter::RcvErrors), Some(7));
        assert_eq!(client.sent(), sent);
    }
}

#[test]
fn the_client_recovers_when_its_device_returns() {
    let (fabric, client) = setup(Limits::default());
    let pmas = leaves(&fabric, &client);
    fabric.set_removed(FatTree::host(1).guid, true);
    assert!(matches!(client.run(pmas[0].read(&client, 1)), Err(MadError::Transport(TransportError::Gone(_)))));
    assert_eq!(read_all(&client, &pmas), 0);
    fabric.set_removed(FatTree::host(1).guid, false);
    fabric.pass(Duration::from_secs(1));
    assert_eq!(read_all(&client, &pmas), 240);
}

#[test]
fn a_clear_is_sent_once_and_spares_what_it_must() {
    let (fabric, client) = setup(Limits::default());
    let port = PortId::new(FatTree::leaf(1), 1);
    fabric.set_pma(port.guid, PmaModel::WideTraffic);
    let mut pma = pma_of(&fabric, &client, port.guid);
    client.run(pma.learn_capabilities(&client)).unwrap();
    fabric.count(port, Counter::XmitData, 1 << 33);
    fabric.count(port, Counter::RcvErrors, 5);
    fabric.set_loss(0.4);
    for _ in 0..50 {
        fabric.count(port, Counter::SymbolErrors, 50_000);
        let _ = client.run(pma.clear(&client, 1, CounterSet::ALL));
        assert!(fabric.take_statistics().sets <= 1);
    }
    fabric.set_loss(0.0);
    fabric.count(port, Counter::SymbolErrors, 50_000);
    let after = client.run(pma.clear(&client, 1, CounterSet::ALL)).unwrap().remove(1).reading;
    let counters = [Counter::SymbolErrors, Counter::RcvErrors, Counter::XmitData];
    assert_eq!(counters.map(|counter| after.best(counter).unwrap()), [0, 5, 1 << 33]);
}

#[test]
fn under_loss_a_lost_query_is_given_up_sooner_and_a_slow_device_is_still_waited_for() {
    let (fabric, client) = setup(Limits::default());
    let pmas = leaves(&fabric, &client);
    let sweep = || {
        let started = fabric.now();
        assert_eq!(read_all(&client, &pmas), 240);
        (fabric.now() - started, client.take_loss().lost)
    };
    fabric.set_loss(0.08);
    assert!(sweep().0 >= Limits::default().timeout);
    assert!(sweep().0 < Duration::from_millis(50));

    fabric.set_loss(0.0);
    fabric.set_slow(FatTree::leaf(3), Duration::from_millis(100));
    assert!(sweep().1 <= 4, "only until its first answer");
    assert_eq!(sweep().1, 0);
    assert_eq!(fabric.take_statistics().most_at_one_node, 2);
}
