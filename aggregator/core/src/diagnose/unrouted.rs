//! Nodes that are sound, but that the routes do not lead to. They are part of whatever broke the routes.

use std::time::Duration;

use ibscope_common::PortId;

use super::evidence::Signal;
use super::findings::{Findings, id};
use super::pass::Finding;
use crate::model::{End, Problem, ProblemKind, Severity, counted, link_id};

/// What was routed over a lost link is lost until the subnet manager has routed around it.
pub const REROUTING: Duration = Duration::from_secs(30);

impl Findings<'_> {
    fn is_trunk(&self, port: PortId) -> bool {
        self.subnet.is_switch(port.guid) && self.subnet.peer(port).is_some_and(|peer| self.subnet.is_switch(peer.guid))
    }

    /// Whether the port's link has its problem for flapping, and has only just gone down again.
    pub fn is_flapping_now(&self, port: PortId) -> bool {
        self.subnet
            .peer(port)
            .map(|peer| link_id(port, peer)[0])
            .is_some_and(|lesser| self.is_open(ProblemKind::Flapping, lesser) && self.has_just_been_down(lesser))
    }

    fn has_just_been_down(&self, lesser_end: PortId) -> bool {
        self.prior.evidence.after(lesser_end, Signal::Downs, self.now.monotonic - REROUTING).is_some()
    }

    pub fn is_rerouting(&self) -> bool {
        let (subnet, now) = (self.subnet, self.now.monotonic);
        subnet.links().iter().any(|(ends, link)| {
            // A link that we have changed may not have been seen down yet.
            let is_ours = ends.iter().any(|&end| self.fabric.port_changes.changed_within(end, REROUTING, now));
            let has_been_down = (!link.up && now.since(link.changed) < REROUTING) || self.has_just_been_down(ends[0]);
            (is_ours || has_been_down) && self.is_trunk(ends[0])
        })
    }
}

pub fn examine(findings: &mut Findings, nodes: &[PortId]) {
    if nodes.is_empty() {
        return;
    }
    let (fabric, now) = (findings.fabric, findings.now);
    for &node in nodes {
        findings.pass.superseded.insert(id(ProblemKind::Unresponsive, node));
    }
    // A node's own link is no cause, so there is nothing to add to its problem.
    let nodes: Vec<PortId> =
        nodes.iter().copied().filter(|&node| node.port == 0 || !findings.is_explained(node)).collect();
    if nodes.is_empty() {
        return;
    }
    let first_silence = nodes.iter().filter_map(|node| fabric.read_errors.get(node)).map(|unread| unread.since).min();
    let earliest = first_silence.unwrap_or(now.monotonic) - fabric.freshness - REROUTING;
    let earliest_cause = now.wall_at(earliest);
    let is_cause = |finding: &Finding| {
        let problem = &finding.problem;
        // Nobody would hear of them as part of a silenced one.
        let is_open = findings.prior.problems.get(&problem.id).is_some_and(|open| open.problem.silenced.is_none());
        let is_of_a_trunk = problem.ends.first().is_some_and(|end| findings.is_trunk(end.id()));
        is_open
            && match problem.kind {
                ProblemKind::NoMasterSm => true,
                ProblemKind::Flapping => {
                    is_of_a_trunk
                        && problem
                            .ends
                            .iter()
                            .any(|end| findings.prior.evidence.after(end.id(), Signal::Downs, earliest).is_some())
                }
                ProblemKind::LinkDown => is_of_a_trunk && problem.since >= earliest_cause,
                ProblemKind::SwitchDown => problem.since >= earliest_cause,
                _ => false,
            }
    };
    let count = counted(nodes.len(), "device");
    if let Some(place) = findings.pass.found.iter().position(is_cause) {
        let cause = &mut findings.pass.found[place].problem;
        cause.evidence.push(format!("The subnet manager has not rerouted, so there is no way to {count}"));
        cause.affected.extend(
            nodes
                .iter()
                .take(Problem::MAX_AFFECTED.saturating_sub(cause.affected.len()))
                .map(|&node| fabric.names.end(node)),
        );
        cause.affected.sort_by(End::order);
        return;
    }
    let is_most = nodes.len() > 3.max(fabric.last_sweep.map_or(0, |sweep| sweep.devices) / 2);
    let patience = (findings.confirmation() * 2).max(REROUTING);
    findings
        .add(
            ProblemKind::MadLoss,
            if is_most { Severity::Critical } else { Severity::Warning },
            &[],
            format!("The routes do not lead to {count}"),
        )
        .keyed("routes")
        .evidence(["Each answers by directed route and not at its LID, so no node is at fault".to_owned()])
        .affected(nodes)
        .after(patience)
        .action("See where a route ends with `ibscope route`, and have the subnet manager sweep");
}
