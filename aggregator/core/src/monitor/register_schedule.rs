//! When each device's vendor registers are read, and by whom.
//!
//! A round reads every device, evenly over the interval. A port whose link has changed, or that shows
//! something, is read out of turn.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use ibscope_common::mad::vendor::MELLANOX;
use ibscope_common::physical::{PhysicalQuery, PortQuery, ReadFailure};
use ibscope_common::topology::NodeKind;
use ibscope_common::{Guid, PortId, Rate};

use super::messages::Connection;
use crate::model::{LinkId, MonotonicTime};
use crate::topology::Subnet;

/// The devices that the aggregator reads at once in a round, and in all.
const AT_ONCE_IN_A_ROUND: usize = 16;
const AT_ONCE: usize = 24;
const AGENTS_AT_ONCE: usize = 256;
const AGENT_PATIENCE: Duration = Duration::from_secs(20);
/// Between two readings of one device, however often its links change.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// For a device that does not serve registers, and for an agent that could not read its own.
const LONGEST_PAUSE: Duration = Duration::from_secs(6 * 3_600);

#[derive(Default)]
struct Wanted {
    due: MonotonicTime,
    /// All its ports, as its part of a round.
    is_whole: bool,
    /// 0 is the device itself.
    ports: BTreeSet<u8>,
}

/// A reading that has been asked for.
pub struct Visit {
    pub lid_port: PortId,
    pub query: PhysicalQuery,
    /// The rate that each port of the query had then.
    pub rates: Vec<Option<Rate>>,
    pub agent: Option<Connection>,
    pub started: MonotonicTime,
    is_whole: bool,
}

#[derive(Clone, Copy, Default)]
struct Pause {
    until: MonotonicTime,
    failures: u32,
    has_answered: bool,
    /// Until when its agent is not asked.
    agent_until: MonotonicTime,
}

/// Who may read a device.
pub struct Readers {
    pub agent: Option<Connection>,
    pub aggregator: bool,
}

#[derive(Default)]
pub struct RegisterSchedule {
    /// The ports that have a LID, of the devices that this round has still to read.
    round: VecDeque<PortId>,
    round_began: Option<MonotonicTime>,
    spacing: Duration,
    next_turn: MonotonicTime,
    last_round: Duration,
    wanted: BTreeMap<PortId, Wanted>,
    /// The ports whose link has changed since they were read.
    changed: BTreeSet<PortId>,
    under_way: HashMap<Guid, Visit>,
    pauses: HashMap<Guid, Pause>,
    /// Whether any device has answered a vendor MAD.
    has_any_answered: bool,
    /// The links that went down, and when, whose reason has had no event yet.
    unexplained_downs: BTreeMap<LinkId, MonotonicTime>,
}

pub fn has_registers(subnet: &Subnet, node: Guid) -> bool {
    subnet.node(node).is_some_and(|node| node.vendor_id == MELLANOX && node.kind != NodeKind::Aggregation)
}

impl RegisterSchedule {
    /// The time from one round to the next.
    pub fn period(&self, interval: Duration) -> Duration {
        interval.max(self.last_round)
    }

    /// Port 0 stands for the device's own health.
    pub fn want(&mut self, subnet: &Subnet, port: PortId, due: MonotonicTime) {
        if has_registers(subnet, port.guid) && subnet.counted_port(port) == port {
            let wanted = self.wanted.entry(subnet.lid_port(port)).or_insert(Wanted { due, ..Wanted::default() });
            wanted.due = wanted.due.min(due);
            wanted.ports.insert(port.port);
        }
    }

    pub fn link_changed(&mut self, subnet: &Subnet, link: LinkId, now: MonotonicTime) {
        for end in link.into_iter().filter(|end| has_registers(subnet, end.guid) && !subnet.is_internal(link)) {
            self.changed.insert(end);
            self.want(subnet, end, now);
        }
    }

    pub fn link_went_down(&mut self, subnet: &Subnet, link: LinkId, now: MonotonicTime) {
        self.link_changed(subnet, link, now);
        self.unexplained_downs.insert(link, now);
    }

    pub fn take_downs(&mut self, is_ready: impl Fn(LinkId, MonotonicTime) -> bool) -> Vec<(LinkId, MonotonicTime)> {
        self.unexplained_downs.extract_if(.., |&link, &mut time| is_ready(link, time)).collect()
    }

    /// Begins a round if one is due, and gives its devices their turns. The first is not spread.
    pub fn advance_round(&mut self, subnet: &Subnet, interval: Duration, now: MonotonicTime) {
        if self.round.is_empty() && self.round_began.is_none_or(|began| now.since(began) >= interval) {
            let is_read =
                |&lid_port: &PortId| has_registers(subnet, lid_port.guid) && subnet.counted_port(lid_port) == lid_port;
            self.round = subnet.reachable_lid_ports().filter(is_read).collect();
            // Switches are far more work, and their GUIDs lie together.
            self.round.make_contiguous().sort_by_key(|lid_port| lid_port.guid.0.wrapping_mul(0x9E37_79B9_7F4A_7C15));
            self.spacing = self.round_began.map_or(Duration::ZERO, |_| interval / self.round.len().max(1) as u32);
            self.last_round = self.round_began.map_or(Duration::ZERO, |began| now.since(began).min(4 * interval));
            self.round_began = Some(now);
            self.next_turn = now;
        }
        while self.next_turn <= now
            && self.wanted.values().filter(|wanted| wanted.is_whole).take(AGENTS_AT_ONCE).count() < AGENTS_AT_ONCE
            && let Some(lid_port) = self.round.pop_front()
        {
            let wanted = self.wanted.entry(lid_port).or_default();
            wanted.due = now;
            wanted.is_whole = true;
            self.next_turn = self.next_turn + self.spacing;
        }
    }

    /// The visits that may start now. `read_at` gives when a port was last read since the aggregator started.
    pub fn start(
        &mut self,
        subnet: &Subnet,
        readers: impl Fn(PortId) -> Readers,
        read_at: impl Fn(PortId) -> Option<MonotonicTime>,
        now: MonotonicTime,
    ) -> Vec<&Visit> {
        let late: Vec<Guid> = self
            .under_way
            .iter()
            .filter(|(_, visit)| visit.agent.is_some() && now.since(visit.started) > AGENT_PATIENCE)
            .map(|(&guid, _)| guid)
            .collect();
        for visit in late.iter().filter_map(|guid| self.under_way.remove(guid)).collect::<Vec<_>>() {
            self.take_from_agent(&visit, now);
        }
        let mut by_agents = self.under_way.values().filter(|visit| visit.agent.is_some()).count();
        let (mut own, mut started) = (self.under_way.len() - by_agents, Vec::new());
        let mut due: Vec<(bool, PortId)> = self
            .wanted
            .iter()
            .filter(|(_, wanted)| wanted.due <= now)
            .map(|(&lid_port, wanted)| (wanted.ports.is_empty(), lid_port))
            .collect();
        due.sort_unstable();
        for (is_routine, lid_port) in due {
            if own >= AT_ONCE {
                break;
            }
            let pause = self.pauses.get(&lid_port.guid).copied().unwrap_or_default();
            let Readers { agent, aggregator } = readers(lid_port);
            let agent = agent.filter(|_| now >= pause.agent_until);
            let has_room = if agent.is_some() {
                by_agents < AGENTS_AT_ONCE
            } else {
                own < if is_routine { AT_ONCE_IN_A_ROUND } else { AT_ONCE }
            };
            if !has_room {
                continue;
            }
            // One that has answered before may only have been rebooting, so a change of its link ends its pause.
            let is_paused = now < pause.until && (is_routine || !pause.has_answered);
            if (agent.is_none() && !aggregator) || (is_paused && pause.failures > 0) || !subnet.is_reachable(lid_port) {
                self.wanted.remove(&lid_port);
                continue;
            }
            // A port that is not active yet has no LID to ask at.
            if subnet.target(lid_port, Vec::new()).is_none() {
                self.postpone(lid_port, now);
                continue;
            }
            let is_resting = pause.failures == 0 && now < pause.until;
            if is_resting || self.under_way.contains_key(&lid_port.guid) || !self.may_ask(subnet, lid_port) {
                continue;
            }
            let Some(wanted) = self.wanted.remove(&lid_port) else { continue };
            *if agent.is_some() { &mut by_agents } else { &mut own } += 1;
            let visit = self.visit(subnet, lid_port, &wanted, &read_at, now);
            self.under_way.insert(lid_port.guid, Visit { agent, ..visit });
            started.push(lid_port.guid);
        }
        started.iter().filter_map(|guid| self.under_way.get(guid)).collect()
    }

    /// What firmware does not answer is passed up to the software on that port. So one with a subnet manager is asked
    /// only where other devices are known to answer.
    fn may_ask(&self, subnet: &Subnet, lid_port: PortId) -> bool {
        self.has_any_answered || subnet.port(lid_port).is_some_and(|port| !port.runs_a_manager)
    }

    /// It loses its turn in this round, so as not to hold that up.
    fn postpone(&mut self, lid_port: PortId, now: MonotonicTime) {
        if let Some(Wanted { ports, .. }) = self.wanted.remove(&lid_port).filter(|wanted| !wanted.ports.is_empty()) {
            self.wanted.insert(lid_port, Wanted { due: now + SHORTEST_PAUSE, is_whole: false, ports });
        }
    }

    fn visit(
        &mut self,
        subnet: &Subnet,
        lid_port: PortId,
        wanted: &Wanted,
        read_at: impl Fn(PortId) -> Option<MonotonicTime>,
        now: MonotonicTime,
    ) -> Visit {
        let is_switch = lid_port.port == 0;
        let all = if is_switch {
            1..=subnet.node(lid_port.guid).map_or(0, |switch| switch.port_count)
        } else {
            lid_port.port..=lid_port.port
        };
        let has_cage = |port: &PortId| subnet.peer(*port).is_none_or(|peer| !subnet.is_internal([*port, peer]));
        let mut ports: Vec<PortId> = all
            .filter(|number| wanted.is_whole || wanted.ports.contains(number))
            .map(|number| PortId::new(lid_port.guid, number))
            .filter(has_cage)
            .collect();
        // A visit may be cut short, and the first ports teach what the device serves.
        ports.sort_by_key(|&port| (!wanted.ports.contains(&port.port), !subnet.is_up(port), read_at(port)));
        let rates: Vec<Option<Rate>> =
            ports.iter().map(|&port| subnet.link_at(port).filter(|link| link.up).and_then(|link| link.rate)).collect();
        let query = |(&port, rate): (&PortId, &Option<Rate>)| PortQuery {
            number: port.port,
            lanes: rate.map_or(0, |rate| rate.width.lanes()),
            has_changed: self.changed.remove(&port) || (read_at(port).is_none() && subnet.peer(port).is_some()),
        };
        let ports = ports.iter().zip(&rates).map(query).collect();
        let query =
            PhysicalQuery { is_switch, with_device: wanted.is_whole || wanted.ports.contains(&0) || !is_switch, ports };
        Visit { lid_port, query, rates, agent: None, started: now, is_whole: wanted.is_whole }
    }

    /// The visit that this answers. `None` if that reader was not asked.
    pub fn end(&mut self, lid_port: PortId, reader: Option<Connection>) -> Option<Visit> {
        self.under_way.get(&lid_port.guid).filter(|visit| (visit.lid_port, visit.agent) == (lid_port, reader))?;
        self.under_way.remove(&lid_port.guid)
    }

    /// The aggregator reads what the agent could not.
    pub fn take_from_agent(&mut self, visit: &Visit, now: MonotonicTime) {
        self.pauses.entry(visit.lid_port.guid).or_default().agent_until = now + LONGEST_PAUSE;
        self.repeat(visit, now);
    }

    fn repeat(&mut self, visit: &Visit, due: MonotonicTime) {
        self.keep_changes(visit, 0);
        let wanted = self.wanted.entry(visit.lid_port).or_insert(Wanted { due, ..Wanted::default() });
        wanted.is_whole |= visit.is_whole;
        wanted.ports.extend(visit.query.ports.iter().map(|port| port.number).filter(|_| !visit.is_whole));
    }

    fn keep_changes(&mut self, visit: &Visit, ports_read: usize) {
        let unread = visit.query.ports.iter().skip(ports_read).filter(|port| port.has_changed);
        self.changed.extend(unread.map(|port| PortId::new(visit.lid_port.guid, port.number)));
    }

    /// A device that has given nothing is asked less and less often.
    pub fn note_outcome(
        &mut self,
        visit: &Visit,
        failure: Option<ReadFailure>,
        ports_read: usize,
        has_answered: bool,
        interval: Duration,
        now: MonotonicTime,
    ) {
        self.has_any_answered |= has_answered;
        let pause = self.pauses.entry(visit.lid_port.guid).or_default();
        let is_at_fault = matches!(failure, Some(ReadFailure::NotServed | ReadFailure::Busy))
            || (failure == Some(ReadFailure::Silent) && !has_answered);
        pause.has_answered = (pause.has_answered || ports_read > 0)
            && !matches!(failure, Some(ReadFailure::NotServed | ReadFailure::Busy));
        pause.failures = if is_at_fault { pause.failures.saturating_add(1) } else { 0 };
        pause.until = now
            + match failure {
                Some(ReadFailure::NotServed) => LONGEST_PAUSE,
                _ if is_at_fault => (interval * (1 << (pause.failures - 1).min(16)) / 2).min(LONGEST_PAUSE),
                _ => SHORTEST_PAUSE.min(interval / 10),
            };
        if pause.has_answered {
            self.keep_changes(visit, ports_read);
        }
    }

    pub fn remove_node(&mut self, node: Guid) {
        self.pauses.remove(&node);
        self.changed.retain(|port| port.guid != node);
    }
}
