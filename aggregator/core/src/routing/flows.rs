//! Which hosts' packets cross a link, and which links the packets of some hosts cross.

use std::collections::{HashMap, HashSet};

use ibscope_common::{Guid, PortId};

use super::routes::{Destination, Next, Routes};

/// What leaves by one port for one LID.
#[derive(Debug)]
pub struct Flow {
    pub destination: Destination,
    /// Never none.
    pub sources: Vec<PortId>,
}

impl Routes {
    /// Of a switch's port, for each LID of a host that `is_wanted`.
    pub fn flows_out_of(&self, exit: PortId, is_wanted: impl Fn(PortId) -> bool) -> impl Iterator<Item = Flow> {
        let switch = self.number_of(exit.guid);
        self.destinations().iter().filter_map(move |&destination| {
            let switch =
                switch.filter(|&switch| self.may_use(switch, exit.port, destination) && is_wanted(destination.host))?;
            let sources = self.sources_through(switch, destination);
            (!sources.is_empty()).then_some(Flow { destination, sources })
        })
    }

    /// For each LID of a host that `is_wanted`, the ports whose packets do not arrive there, by the tables that were read.
    pub fn broken_flows(&self, is_wanted: impl Fn(PortId) -> bool) -> impl Iterator<Item = Flow> {
        self.destinations().iter().filter(move |to| is_wanted(to.host)).filter_map(|&destination| {
            let leaves = (0..self.switch_count())
                .filter(|&leaf| self.hosts_on(leaf).len() > 0 && self.is_broken(leaf, destination));
            let sources: Vec<PortId> =
                leaves.flat_map(|leaf| self.hosts_on(leaf)).filter(|&host| host != destination.host).collect();
            (!sources.is_empty()).then_some(Flow { destination, sources })
        })
    }

    fn is_broken(&self, mut switch: usize, to: Destination) -> bool {
        // No directed route is longer, so no subnet is wider.
        const MAX_HOPS: usize = 64;
        for _ in 0..MAX_HOPS {
            let table = self.table(switch);
            switch = match table.exit(to.lid).map(|port| self.next(switch, port)) {
                Some(Next::Switch(neighbour, _)) => neighbour,
                Some(next) => return !next.has_lid(to.lid),
                None => return table.exits.is_some(),
            };
        }
        true
    }

    /// The ports whose packets for `to` come to the switch.
    pub fn sources_through(&self, switch: usize, to: Destination) -> Vec<PortId> {
        let (mut sources, mut pending, mut seen) = (Vec::new(), vec![switch], foldhash::HashSet::from_iter([switch]));
        while let Some(switch) = pending.pop() {
            sources.extend(self.hosts_on(switch).filter(|&host| host != to.host));
            let upstream = self.trunks(switch).filter(|&(_, neighbour, far)| self.may_use(neighbour, far, to));
            pending.extend(upstream.map(|(_, neighbour, _)| neighbour).filter(|&neighbour| seen.insert(neighbour)));
        }
        sources
    }

    /// Each link between switches that the packets of these hosts to each other may cross, with its sending end
    /// first. `host_of` tells their adapters' hosts apart.
    pub fn trunks_among(&self, host_of: &HashMap<Guid, usize>) -> Vec<[PortId; 2]> {
        let own_hosts = |leaf| self.hosts_on(leaf).filter_map(|port| host_of.get(&port.guid).copied()).collect();
        let leaves = (0..self.switch_count()).map(|leaf| (leaf, own_hosts(leaf)));
        let leaves: Vec<(usize, HashSet<usize>)> =
            leaves.filter(|(_, hosts): &(_, HashSet<_>)| !hosts.is_empty()).collect();
        let mut is_used: Vec<Vec<bool>> =
            (0..self.switch_count()).map(|switch| vec![false; self.port_range(switch)]).collect();
        let mut last_visit = vec![usize::MAX; self.switch_count()];
        for (visit, &to) in self.destinations().iter().enumerate() {
            let Some(host) = host_of.get(&to.host.guid) else { continue };
            let senders = leaves.iter().filter(|(_, hosts)| hosts.len() > 1 || !hosts.contains(host));
            let mut pending: Vec<usize> = senders.map(|&(leaf, _)| leaf).collect();
            while let Some(switch) = pending.pop() {
                if std::mem::replace(&mut last_visit[switch], visit) == visit {
                    continue;
                }
                self.each_onward(switch, to, |port, neighbour| {
                    is_used[switch][usize::from(port)] = true;
                    pending.push(neighbour);
                });
            }
        }
        let trunks = (0..self.switch_count()).flat_map(|switch| self.trunks(switch).map(move |trunk| (switch, trunk)));
        let used = trunks.filter(|&(switch, (port, ..))| is_used[switch][usize::from(port)]);
        used.map(|(switch, (port, neighbour, far))| [self.port(switch, port), self.port(neighbour, far)]).collect()
    }

    /// The same links for one pair of ports, nearest to `from` first.
    pub fn trunks_between(&self, from: PortId, to: Destination) -> Vec<[PortId; 2]> {
        let first = (0..self.switch_count()).find(|&leaf| self.hosts_on(leaf).any(|host| host == from));
        let (mut reached, mut trunks) = (Vec::from_iter(first), Vec::new());
        let mut done = 0;
        while let Some(&switch) = reached.get(done) {
            for (port, neighbour, far) in self.trunks(switch).filter(|&(port, ..)| self.may_use(switch, port, to)) {
                trunks.push([self.port(switch, port), self.port(neighbour, far)]);
                if !reached.contains(&neighbour) {
                    reached.push(neighbour);
                }
            }
            done += 1;
        }
        trunks
    }

    /// The hosts' ports that only the link at `exit` joins to the larger part of the fabric.
    pub fn cut_off_without(&self, exit: PortId) -> Vec<PortId> {
        let Some(near) = self.number_of(exit.guid) else { return Vec::new() };
        let (far, far_port) = match self.next(near, exit.port) {
            Next::Nothing => return Vec::new(),
            Next::Host(host, ..) => return vec![host],
            Next::Switch(far, port) => (far, port),
        };
        let side_of = |first: usize| {
            let (mut seen, mut pending) = (HashSet::from([first]), vec![first]);
            while let Some(switch) = pending.pop() {
                let others = self
                    .trunks(switch)
                    .filter(|&(port, ..)| ![(near, exit.port), (far, far_port)].contains(&(switch, port)));
                pending.extend(others.map(|(_, neighbour, _)| neighbour).filter(|&neighbour| seen.insert(neighbour)));
            }
            seen
        };
        let sides = [near, far].map(side_of);
        let hosts = sides.iter().map(|side| side.iter().flat_map(|&switch| self.hosts_on(switch)).collect::<Vec<_>>());
        hosts.min_by_key(Vec::len).filter(|_| !sides[0].contains(&far)).unwrap_or_default()
    }

    /// Each port by which a packet may go on to another switch, with that switch.
    fn each_onward(&self, switch: usize, to: Destination, mut take: impl FnMut(u8, usize)) {
        if self.is_adaptive() {
            let usable = self.trunks(switch).filter(|&(port, ..)| self.may_use(switch, port, to));
            usable.for_each(|(port, neighbour, _)| take(port, neighbour));
        } else if let Some(port) = self.table(switch).exit(to.lid)
            && let Next::Switch(neighbour, _) = self.next(switch, port)
        {
            take(port, neighbour);
        }
    }
}
