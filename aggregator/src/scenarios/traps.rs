use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_common::mad::Transport;
use ibscope_common::mad::notice::Notice;
use ibscope_common::subscription::SubscribeError;
use ibscope_common::topology::PortState;
use ibscope_common::wire::Access;
use ibscope_common::{Guid, Lid, PortId};
use ibscope_core::model::EventKind;
use ibscope_core::model::ProblemKind::{Flapping, LinkDown};
use ibscope_core::monitor::{Action, Order};
use ibscope_sim::{FatTree, SaModel};

use super::rig::{Rig, TREE, host, leaf, policy_of, seconds, spine};

const SLOW_POLLING: &str = "interval = '10m'\ndiscover_every = '1h'";
const MOMENT: Duration = Duration::from_millis(120);

fn lid(rig: &Rig, lid_port: PortId) -> [u8; 2] {
    rig.fabric.port(lid_port).unwrap().lid.0.to_be_bytes()
}

#[test]
fn a_trap_makes_only_its_switch_be_read_and_the_agent_on_the_link_be_asked() {
    let mut rig = Rig::listening_with(SLOW_POLLING);
    rig.start_agent("node005", host(5), 1, Access::Umad);
    rig.start_agent("node006", host(6), 1, Access::Umad);
    rig.run(seconds(1));
    rig.fabric.take_statistics();
    rig.fabric.set_link(leaf(2, 1), PortState::Down);
    rig.run(MOMENT);
    assert_eq!(rig.happened(EventKind::LinkDown), [[leaf(2, 1), host(5)]]);
    let asked: Vec<_> = rig
        .orders
        .iter()
        .filter_map(|order| if let Action::Order(agent, Order::Read(_)) = order { Some(*agent) } else { None })
        .collect();
    assert_eq!(asked, [rig.agents["node005"].connection]);
    let seen = rig.fabric.take_statistics();
    assert!(seen.smps < 60 && seen.pma_queries < 20, "{seen:?}");
    assert_eq!((seen.reports, seen.report_responses), (1, 1));
    rig.run(Duration::from_millis(800));
    assert_eq!(rig.problems(), [(LinkDown, vec![leaf(2, 1), host(5)])]);
}

#[test]
fn what_is_newly_attached_is_explored() {
    let (mut topology, new) = (TREE.topology(), FatTree::leaf(3));
    for uplink in [leaf(3, 5), leaf(3, 6)] {
        let far = topology.port(uplink).unwrap().peer.unwrap();
        [uplink, far].into_iter().for_each(|end| topology.port_mut(end).unwrap().state = PortState::Down);
    }
    let mut rig = Rig::new(topology, policy_of(SLOW_POLLING));
    rig.traps = true;
    rig.run(seconds(1));
    assert!(rig.monitor.subnet().node(new).is_none() && rig.problems().is_empty());
    rig.fabric.set_link(spine(1, 3), PortState::Active);
    rig.run(MOMENT);
    assert!(rig.monitor.subnet().is_reachable(host(12)));
    assert_eq!(rig.happened(EventKind::LinkUp).len(), 5);
}

#[test]
fn every_standard_trap_becomes_an_event_with_names_and_reaches_the_agent_that_it_concerns() {
    let mut rig = Rig::listening();
    rig.start_agent("node005", host(5), 1, Access::Umad);
    rig.run(seconds(1));
    let (five, six, switch) = (lid(&rig, host(5)), lid(&rig, host(6)), lid(&rig, leaf(2, 0)));
    let gid = |guid: Guid| [&[0; 6][..], &[0xFF, 0x12], &[0; 6], &guid.0.to_be_bytes()].concat();
    let traps: [(u16, [u8; 2], Vec<u8>, &str); 14] = [
        (64, six, gid(host(6).guid), "node006 HCA-1/1 has joined the subnet"),
        (65, six, gid(Guid(9)), "The port 0x0000000000000009 has left the subnet"),
        (66, six, gid(Guid(1)), "The multicast group ff12::1 was created"),
        (67, six, gid(Guid(1)), "The multicast group ff12::1 was deleted"),
        (128, switch, switch.into(), "leaf02 reports that one of its links has changed state"),
        (129, switch, [&[0, 0], &switch[..], &[3]].concat(), "leaf02/3 reports too many link integrity errors"),
        (130, switch, [&[0, 0], &switch[..], &[3]].concat(), "leaf02/3 reports too many buffer overruns"),
        (131, six, [&[0, 0], &six[..], &[1]].concat(), "node006 HCA-1/1 reports no flow control update in time"),
        (
            144,
            five,
            [&[0, 0], &five[..], &[0, 1, 0, 0, 0, 0, 0, 5]].concat(),
            "node005 mlx5_0/1 has changed its description, enabled speeds",
        ),
        (
            145,
            six,
            [&[0, 0], &six[..], &[0; 9], &[7]].concat(),
            "node006 HCA-1/1 has changed its system image GUID to 0x0000000000000007",
        ),
        (
            256,
            switch,
            [&[0, 0], &six[..], &[0, 0, 1, 0, 0, 0x15, 0, 0, 0, 0], &[0x5E; 8]].concat(),
            "leaf02 refused an SMP with a wrong M_Key from node006 HCA-1/1: method 0x01, attribute 0x0015",
        ),
        (
            257,
            six,
            [&[0, 0], &[0x70, 0][..], &six, &[0, 0, 0x80, 1]].concat(),
            "node006 HCA-1/1 dropped a packet with a wrong P_Key 0x8001 from LID 28672 to node006 HCA-1/1",
        ),
        (
            258,
            six,
            [&[0, 0], &switch[..], &six, &[0x5E; 4]].concat(),
            "node006 HCA-1/1 dropped a packet with a wrong Q_Key from leaf02 to node006 HCA-1/1",
        ),
        (
            259,
            switch,
            [&[0xA0, 0], &six[..], &[0, 0, 0, 2], &[0; 40], &switch, &[2]].concat(),
            "leaf02/2 dropped a packet with a wrong P_Key 0x0002 from node006 HCA-1/1",
        ),
    ];
    for (number, issuer, details, said) in traps {
        rig.fabric.trap(&Notice::new(number, Lid(u16::from_be_bytes(issuer)), &details));
        rig.run(MOMENT);
        let event = rig.events.last().unwrap();
        assert_eq!((event.trap, &event.summary), (Some(number), &format!("{said} (trap {number})")));
    }
    let relayed: Vec<_> = rig
        .orders
        .iter()
        .filter_map(|order| if let Action::Order(_, Order::Read(trap)) = order { *trap } else { None })
        .collect();
    assert_eq!((relayed, rig.opened()), (vec![144], vec![]));
}

#[test]
fn the_subscription_follows_a_restart_and_a_failover() {
    for new_master in [host(2), host(9)] {
        let mut rig = Rig::listening_with(SLOW_POLLING);
        let start = rig.fabric.now();
        let mut steps = vec![(12, None), (5, Some(vec![new_master])), (1, Some(vec![]))];
        rig.run_with(seconds(13), |rig| {
            match steps.pop_if(|(second, _)| rig.fabric.now() >= start + seconds(*second)) {
                Some((_, Some(masters))) => rig.fabric.set_masters(&masters),
                Some((_, None)) => rig.fabric.set_link(leaf(3, 2), PortState::Down),
                None => {}
            }
        });
        assert_eq!(rig.happened(EventKind::LinkDown), [[leaf(3, 2), host(10)]]);
    }
}

#[test]
fn without_a_subscription_the_reason_is_known_and_polling_goes_on() {
    for is_port_taken in [false, true] {
        let mut rig = Rig::new(TREE.topology(), policy_of(""));
        let mut other_program = rig.fabric.attach(host(1));
        if is_port_taken {
            other_program.listen().unwrap()
        } else {
            rig.fabric.set_sa(SaModel::RefusesSubscriptions)
        }
        rig.traps = true;
        rig.run(seconds(1));
        rig.fabric.set_link(leaf(3, 2), PortState::Down);
        rig.run(seconds(12));
        let error = rig.monitor.discovery().status().traps.subscription.clone().unwrap().unwrap_err();
        assert_eq!(matches!(error, SubscribeError::Port(_)), is_port_taken, "{error}");
        assert_eq!((rig.problems(), rig.fabric.subscribers()), (vec![(LinkDown, vec![leaf(3, 2), host(10)])], vec![]));
    }
}

#[test]
fn a_switch_stays_watched_after_opensm_has_muted_it() {
    let mut rig = Rig::listening_with(SLOW_POLLING);
    for _ in 0..40 {
        rig.fabric.flap(leaf(2, 1), 1);
        rig.run(seconds(2));
    }
    assert_eq!(rig.fabric.take_statistics().reports, 10);
    rig.fabric.set_link(leaf(2, 3), PortState::Down);
    rig.run(Duration::from_millis(1_200));
    assert_eq!(rig.happened(EventKind::LinkDown), [[leaf(2, 3), host(7)]]);
    assert_eq!(rig.problems()[0], (Flapping, vec![leaf(2, 1), host(5)]));

    rig.run(seconds(35));
    rig.fabric.take_statistics();
    rig.run(seconds(30));
    assert_eq!(rig.monitor.discovery().watched_sources(rig.now().monotonic).count(), 0);
    assert!(rig.fabric.take_statistics().smps < 15, "only the renewals");
}

#[test]
fn ten_thousand_traps_a_second_leave_the_mad_rate_the_state_and_the_log_bounded() {
    let mut rig = Rig::listening_with("interval = '60s'");
    rig.fabric.set_sa(SaModel::ForwardsAll);
    rig.fabric.take_statistics();
    let (start, mut flaps, mut pulled, mut noticed, mut sizes) = (rig.fabric.now(), 0, None, None, Vec::new());
    rig.run_with(seconds(60), |rig| {
        let elapsed = rig.fabric.now() - start;
        let due = (elapsed.as_secs_f64() * 2_500.0) as u32;
        [leaf(2, 1), leaf(2, 2)].into_iter().for_each(|port| rig.fabric.flap(port, due - flaps));
        flaps = due;
        if elapsed > seconds(30) && pulled.is_none() {
            rig.fabric.set_link(leaf(3, 1), PortState::Down);
            pulled = Some(elapsed);
        }
        noticed = noticed.or((!rig.happened(EventKind::LinkDown).is_empty()).then_some(elapsed));
        sizes.push(rig.records.values().map(Vec::len).sum::<usize>());
    });
    let seen = rig.fabric.take_statistics();
    assert!(seen.reports > 595_000 && seen.report_responses > 595_000, "{seen:?}");
    assert!(seen.smps + seen.pma_queries < 60 * 100, "{seen:?}");
    assert!(rig.events.len() < 110, "{}", rig.events.len());
    assert!(sizes[sizes.len() - 1] < sizes[sizes.len() / 10] + 2_000);
    assert!(noticed.unwrap() - pulled.unwrap() < MOMENT);
    let mut problems = rig.problems();
    problems.sort();
    assert_eq!(
        problems,
        [
            (Flapping, vec![leaf(2, 1), host(5)]),
            (Flapping, vec![leaf(2, 2), host(6)]),
            (LinkDown, vec![leaf(3, 1), host(9)])
        ]
    );

    let rig = rig.restarted();
    let traps: u64 = rig.events.iter().filter(|event| event.kind == EventKind::Trap).map(|event| event.count).sum();
    assert!((595_000..=seen.reports).contains(&traps), "what is not recorded is still counted: {traps}");
    assert!(rig.total(leaf(2, 1), Counter::LinkDowned) > Some(140_000));
}
