//! Which jobs use the link or the switch that a problem is of.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use ibscope_common::{Guid, PortId};

use super::run::JobRun;
use crate::model::{End, Problem, ProblemKind};
use crate::routing::{Flow, Routes};
use crate::topology::{Names, Subnet};

/// Where a run's hosts are on the fabric.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// Each adapter, with a number for its host.
    pub host_of: HashMap<Guid, usize>,
    pub hosts_found: usize,
    /// The names that fit no host, or several.
    pub unmatched: Vec<String>,
}

impl Placement {
    /// With the adapters that were in those places before, since the run may be of that time.
    pub fn of(run: &JobRun, subnet: &Subnet, names: &Names) -> Self {
        let mut placement = Self::default();
        for name in run.host_names() {
            let mut adapters = names.matcher(subnet).find(&name).unwrap_or_default();
            adapters.retain(|&adapter| !subnet.is_switch(adapter));
            if adapters.is_empty() {
                placement.unmatched.push(name);
                continue;
            }
            placement.host_of.extend(adapters.into_iter().map(|adapter| (adapter, placement.hosts_found)));
            placement.hosts_found += 1;
        }
        for (earlier, later) in subnet.replacements() {
            if let Some(&host) = placement.host_of.get(&later) {
                placement.host_of.insert(earlier, host);
            }
        }
        placement
    }
}

/// Runs, each by a number, by their adapters.
#[derive(Clone, Default)]
pub struct JobIndex {
    on_adapter: foldhash::HashMap<Guid, Vec<Member>>,
}

#[derive(Clone, Copy)]
struct Member {
    run: usize,
    host: usize,
    /// A job of one host sends nothing to itself over the fabric.
    has_peers: bool,
}

impl JobIndex {
    pub fn add(&mut self, run: usize, placement: &Placement) {
        for (&adapter, &host) in &placement.host_of {
            self.on_adapter.entry(adapter).or_default().push(Member {
                run,
                host,
                has_peers: placement.hosts_found > 1,
            });
        }
    }

    fn members(&self, adapter: Guid) -> impl Iterator<Item = Member> {
        self.on_adapter.get(&adapter).into_iter().flatten().copied()
    }

    /// Those that have a host on the adapter.
    pub fn runs_on(&self, adapter: Guid) -> impl Iterator<Item = usize> {
        self.members(adapter).map(|member| member.run)
    }

    /// Those of the `wanted` in which one host's packets to another leave a switch by that port.
    pub fn runs_out_of(&self, exit: PortId, routes: &Routes, wanted: impl Fn(usize) -> bool) -> BTreeSet<usize> {
        let found = RefCell::default();
        let flows = routes.flows_out_of(exit, |host| !self.receivers(host, &wanted, &found).is_empty());
        flows.for_each(|flow| self.find_in(&flow, &wanted, &found));
        found.into_inner()
    }

    /// The same for packets that do not arrive.
    fn runs_with_broken_paths(&self, routes: &Routes, wanted: impl Fn(usize) -> bool) -> BTreeSet<usize> {
        let found = RefCell::default();
        let flows = routes.broken_flows(|host| !self.receivers(host, &wanted, &found).is_empty());
        flows.for_each(|flow| self.find_in(&flow, &wanted, &found));
        found.into_inner()
    }

    /// The runs on a port that are still looked for, each with its host there.
    fn receivers(
        &self,
        port: PortId,
        wanted: impl Fn(usize) -> bool,
        found: &RefCell<BTreeSet<usize>>,
    ) -> HashMap<usize, usize> {
        let open = self
            .members(port.guid)
            .filter(|member| member.has_peers && wanted(member.run) && !found.borrow().contains(&member.run));
        open.map(|member| (member.run, member.host)).collect()
    }

    fn find_in(&self, flow: &Flow, wanted: impl Fn(usize) -> bool, found: &RefCell<BTreeSet<usize>>) {
        let receivers = self.receivers(flow.destination.host, wanted, found);
        let senders = flow.sources.iter().flat_map(|source| self.members(source.guid));
        let from_other_hosts =
            senders.filter(|sender| receivers.get(&sender.run).is_some_and(|&host| host != sender.host));
        found.borrow_mut().extend(from_other_hosts.map(|sender| sender.run));
    }

    /// Those that have a host on a link of the problem, or one that it cuts off.
    pub fn runs_with_a_host_in(&self, problem: &Problem, subnet: &Subnet) -> BTreeSet<usize> {
        let members = |ports: Vec<PortId>| ports.into_iter().flat_map(|port| self.members(port.guid));
        let ids = |ends: &[End]| ends.iter().map(End::id).collect::<Vec<_>>();
        let ports = match problem.kind {
            ProblemKind::SwitchDown => {
                let on_it = problem.ends.iter().flat_map(|switch| subnet.cabled_ports(switch.guid));
                on_it.map(|(_, peer)| peer).chain(ids(&problem.affected)).collect()
            }
            kind if kind.is_of_the_routing() => Vec::new(),
            // A switch's port that is stalled towards a host holds up that host.
            ProblemKind::Congestion => problem.involved().flat_map(|end| subnet.with_peer(end.id())).collect(),
            ProblemKind::LinkDown | ProblemKind::HostDown | ProblemKind::DuplicateLid => {
                problem.involved().map(End::id).collect()
            }
            // A host that is only passed damaged packets is on a route over the link, if that matters to its job.
            _ => ids(&problem.ends),
        };
        members(ports).map(|member| member.run).collect()
    }

    /// Those of the `wanted` whose routes between hosts lead over a link of the problem.
    pub fn runs_routed_over(
        &self,
        problem: &Problem,
        routes: &Routes,
        wanted: impl Fn(usize) -> bool,
    ) -> BTreeSet<usize> {
        if problem.kind.breaks_paths() {
            return self.runs_with_broken_paths(routes, wanted);
        }
        Self::exits_of(problem, routes).into_iter().flat_map(|exit| self.runs_out_of(exit, routes, &wanted)).collect()
    }

    /// The ports to other switches by which packets would meet the problem.
    fn exits_of(problem: &Problem, routes: &Routes) -> Vec<PortId> {
        let trunks = |port: PortId| {
            let switch = routes.number_of(port.guid);
            let all = switch
                .into_iter()
                .flat_map(|switch| routes.trunks(switch).map(move |(own, ..)| routes.port(switch, own)));
            all.filter(move |&own| own == port || (port.port == 0 && problem.kind == ProblemKind::SwitchDown))
        };
        match problem.kind {
            kind if kind.is_of_the_routing() => Vec::new(),
            // Only one direction is full, or stalled.
            ProblemKind::HotLink => problem.ends.iter().take(1).map(End::id).flat_map(trunks).collect(),
            ProblemKind::Congestion => {
                problem.ends.iter().take(1).chain(&problem.affected).map(End::id).flat_map(trunks).collect()
            }
            _ => problem.ends.iter().map(End::id).flat_map(trunks).collect(),
        }
    }

    /// Whether it takes the tables to tell whom the problem reaches.
    pub fn needs_routes(problem: &Problem, subnet: &Subnet) -> bool {
        let is_between_switches = problem.ends.len() > 1 && problem.ends.iter().all(|end| subnet.is_switch(end.guid));
        problem.kind.breaks_paths()
            || (!problem.kind.is_of_the_routing()
                && (is_between_switches || matches!(problem.kind, ProblemKind::SwitchDown | ProblemKind::Congestion)))
    }
}
