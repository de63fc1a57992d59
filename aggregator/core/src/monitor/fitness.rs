//! Whether a host is fit for a job, by both ends of each of its links. It reads only what is in memory.

use std::collections::BTreeSet;

use ibscope_common::check::RailReport;
use ibscope_common::{Guid, PortId, StatedRate};

use super::Monitor;
use crate::model::{Now, Problem, ProblemKind, Severity, link_id, some_of};

/// What a problem at an end of a link says of that link.
#[derive(PartialEq)]
enum Bearing {
    Fault,
    Doubt,
    None,
}

fn bearing(problem: &Problem) -> Bearing {
    use ProblemKind::*;
    match problem.kind {
        Saturated | RivalClaim | DuplicateGuid => Bearing::Doubt,
        _ if problem.severity == Severity::Info => Bearing::None,
        // These are judged as they are now, which a problem lags behind.
        LinkDown | HostDown | StuckInInit | ZeroLid => Bearing::None,
        Degraded if problem.recovering => Bearing::None,
        // Load ends with the job that made it.
        Congestion | HotLink | FailedPart => Bearing::None,
        kind if kind.is_of_the_routing() => Bearing::None,
        kind if kind.disturbs_traffic() || kind.is_of_a_module() => Bearing::Fault,
        _ => Bearing::None,
    }
}

impl Monitor {
    /// `adapters` are all those of one host.
    pub fn check_rails(&self, adapters: &[Guid], needed_rate: Option<StatedRate>, now: Now) -> RailReport {
        let subnet = self.subnet();
        if let Some(stale) = self.staleness(now) {
            return RailReport { is_of_a_pair: self.pair.is_following(), ..RailReport::of_doubt(stale.text) };
        }
        let rails: Vec<[PortId; 2]> =
            adapters.iter().flat_map(|&adapter| subnet.cabled_ports(adapter)).map(Into::into).collect();
        if rails.is_empty() {
            return RailReport::of_doubt("It has no link that ibscope knows".to_owned());
        }
        if rails.iter().any(|&[own, _]| subnet.is_up(own) && !subnet.is_reachable(own))
            && !subnet.reaches_most_switches()
        {
            return RailReport::of_doubt("The aggregator is cut off from it, and from most of the fabric".to_owned());
        }
        let (mut report, mut active) = (RailReport::default(), BTreeSet::new());
        for &[own, peer] in &rails {
            match self.fault_of_state([own, peer], now) {
                Some(fault) => report.faults.push(fault),
                None => {
                    active.insert(subnet.counted_port(own));
                    report.faults.extend(self.fault_of_rate([own, peer], needed_rate));
                    report.doubts.extend(self.doubt_of_readings([own, peer], now));
                }
            }
        }
        let is_here =
            |problem: &&Problem| problem.ends.iter().any(|end| rails.iter().flatten().any(|&port| port == end.id()));
        let mut open: Vec<&Problem> =
            self.problems().all().values().map(|open| &open.problem).filter(is_here).collect();
        open.sort_by_key(|problem| (std::cmp::Reverse(problem.severity), problem.kind));
        // The rate of a link has been judged above, and that of PCIe has not.
        let is_told = |problem: &Problem| {
            problem.kind == ProblemKind::Degraded
                && !adapters.iter().any(|&adapter| problem.id == crate::diagnose::pcie_problem_id(adapter))
        };
        for problem in open.into_iter().filter(|problem| !is_told(problem)) {
            match bearing(problem) {
                Bearing::Fault => report.faults.push(problem.summary.clone()),
                Bearing::Doubt => report.doubts.push(problem.summary.clone()),
                Bearing::None => {}
            }
        }
        let unconfirmed = self
            .problems()
            .unconfirmed()
            .filter(is_here)
            .filter(|problem| !is_told(problem) && bearing(problem) == Bearing::Fault);
        report.doubts.extend(unconfirmed.map(|problem| format!("Not confirmed yet: {}", problem.summary)));
        let rails = rails.iter().map(|&[own, _]| own).collect();
        RailReport {
            active_ports: Some(active.len() as u32),
            rails,
            is_of_a_pair: self.pair.partner().is_some(),
            ..report
        }
    }

    /// The rate is as it was typed on that host.
    pub fn check_host_of_agent(&self, agent: &str, needed_rate: Option<&str>, now: Now) -> RailReport {
        const MAX_RATE_BYTES: usize = 100;
        let read = |typed: &str| typed.parse::<StatedRate>().ok().filter(|_| typed.len() <= MAX_RATE_BYTES).ok_or(());
        let Ok(needed_rate) = needed_rate.map(read).transpose() else {
            return RailReport::of_doubt("The aggregator does not know that rate".to_owned());
        };
        let own: BTreeSet<Guid> = self.agents().ports_of(agent).into_iter().map(|port| port.guid).collect();
        let adapters: BTreeSet<Guid> =
            own.into_iter().flat_map(|adapter| self.names().adapters_of_host(adapter)).collect();
        self.check_rails(&Vec::from_iter(adapters), needed_rate, now)
    }

    /// Whether an agent has told the PCIe links of these adapters.
    pub fn knows_pcie_of(&self, adapters: &[Guid]) -> bool {
        adapters.iter().any(|&adapter| self.agents().owner(adapter).is_some())
    }

    fn fault_of_state(&self, [own, peer]: [PortId; 2], now: Now) -> Option<String> {
        let (subnet, link) = (self.subnet(), self.subnet().link_at(own)?);
        let state = if !link.up && self.power_saving.accounts_for(own.guid, now.wall_at(link.changed)) {
            "is down, since Slurm has powered the host down"
        } else if !link.up {
            "is down"
        } else if !subnet.is_reachable(own) {
            "is cut off from the fabric"
        } else if !subnet.is_settled(link_id(own, peer), link) {
            "has not been made active by the subnet manager"
        } else {
            return None;
        };
        Some(format!("The link between {} {state}", self.names().joined(&[own, peer])))
    }

    fn fault_of_rate(&self, [own, peer]: [PortId; 2], needed: Option<StatedRate>) -> Option<String> {
        let (subnet, link) = (self.subnet(), self.subnet().link_at(own)?);
        let (shortfall, counted) =
            (subnet.shortfall(link_id(own, peer), link), subnet.counted_rate(subnet.counted_port(own))?);
        // A rate is stated for all planes of a port together, among which a slow one would not show.
        let is_a_slow_plane = shortfall.is_some() && link.rate != Some(counted);
        let (rate, expected) = match needed.filter(|_| !is_a_slow_plane) {
            Some(needed) => {
                // A speed alone, such as NDR, means the width that the link should have.
                let needed = needed.completed_by(shortfall.unwrap_or(counted));
                (counted, Some(needed).filter(|needed| needed.bits_per_second() > counted.bits_per_second())?)
            }
            None => (link.rate?, shortfall?),
        };
        Some(format!("The link between {} runs at {rate}, not {expected}", self.names().joined(&[own, peer])))
    }

    fn doubt_of_readings(&self, ends: [PortId; 2], now: Now) -> Option<String> {
        let physical = self.physical();
        let has_stale_module = |end: PortId| {
            physical.is_on() && physical.module(end).is_some() && physical.fresh_port(end, now.monotonic).is_none()
        };
        let [counters, modules] =
            [&|end| !self.is_read_in_full(end, now), &has_stale_module as &dyn Fn(PortId) -> bool].map(|is_unread| {
                some_of(ends.into_iter().filter(|&end| is_unread(end)).map(|end| self.names().end(end)))
            });
        [("counters", counters), ("cable", modules)]
            .into_iter()
            .find(|(_, ends)| !ends.is_empty())
            .map(|(what, ends)| format!("No recent reading of the {what} of {ends}"))
    }
}
