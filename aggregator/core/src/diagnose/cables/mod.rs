//! What the registers of both ends say of a link: an early warning, or the cause of a problem that it has.

mod link_downs;
mod modules;
mod moved_parts;
mod symptoms;
mod verdict;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::physical::Health;

pub use symptoms::{Judge, LastingRise};

use self::link_downs::Explanation;
use self::moved_parts::BadLink;
use self::verdict::{Culprit, Verdict};
use super::findings::{Findings, id};
use super::view::FabricView;
use crate::model::{End, LinkId, MonotonicTime, Problem, ProblemKind, Severity, link_id};
use crate::physical::PartId;

/// It comes after the rules that find bad links.
pub fn examine(findings: &mut Findings) {
    if !findings.fabric.physical.is_on() {
        return;
    }
    let mut bad_links: BTreeMap<LinkId, Vec<usize>> = BTreeMap::new();
    for (place, finding) in findings.pass.found.iter().enumerate() {
        let problem = &finding.problem;
        let is_of_the_cable = matches!(
            problem.kind,
            ProblemKind::BitErrors | ProblemKind::Flapping | ProblemKind::LinkDown | ProblemKind::Degraded
        );
        let is_a_problem = finding.patience == Duration::ZERO || findings.prior.problems.get(&problem.id).is_some();
        if let (true, [first, ..], Some(last)) = (
            is_of_the_cable && is_a_problem && findings.rules.is_on(problem.kind),
            &problem.ends[..],
            problem.ends.last(),
        ) && problem.id != super::pcie::problem_id(first.guid)
        {
            bad_links.entry(link_id(first.id(), last.id())).or_default().push(place);
        }
    }
    let suspected =
        findings.prior.suspects.all().filter_map(|(port, _)| Some(link_id(port, findings.subnet.peer(port)?)));
    let links: BTreeSet<LinkId> = suspected.chain(bad_links.keys().copied()).collect();
    let first_own = findings.pass.found.len();
    for &link in &links {
        examine_link(findings, link, bad_links.get(&link).map_or(&[], Vec::as_slice));
    }
    let first_of_modules = findings.pass.found.len();
    modules::examine(findings);
    for place in first_of_modules..findings.pass.found.len() {
        let problem = &findings.pass.found[place].problem;
        let blamed = problem.ends.first().map(End::id).filter(|_| problem.kind == ProblemKind::ModuleFault);
        if blamed.is_some() {
            trace_parts(findings, place, false, blamed);
        }
    }
    let with_problem = bad_links.values().flatten().copied().chain(first_own..findings.pass.found.len());
    let taken: BTreeSet<PortId> =
        with_problem.flat_map(|place| findings.pass.found[place].problem.ends.iter().map(End::id)).collect();
    modules::examine_reused(findings, |port| taken.contains(&port));
    for place in bad_links.into_values().flatten().chain(first_own..findings.pass.found.len()) {
        name_parts(findings, place);
    }
}

/// `places` are those of the link's findings so far.
fn examine_link(findings: &mut Findings, link: LinkId, places: &[usize]) {
    let place_of = |findings: &Findings, kind: ProblemKind, first: Option<PortId>| {
        places.iter().copied().find(|&place| {
            let problem = &findings.pass.found[place].problem;
            problem.kind == kind && first.is_none_or(|first| problem.ends[0].id() == first)
        })
    };
    if let Some(place) = place_of(findings, ProblemKind::LinkDown, None) {
        let ends: Vec<PortId> = findings.pass.found[place].problem.ends.iter().map(End::id).collect();
        let explanation = link_downs::of_down(findings, &ends);
        return explain(findings, place, explanation);
    }
    let flapping = place_of(findings, ProblemKind::Flapping, None);
    if let Some(place) = flapping {
        let explanation = link_downs::of_flapping(findings, link);
        explain(findings, place, explanation);
    }
    let is_up = findings.subnet.is_up(link[0]);
    let (mut traced, mut warned): (Vec<usize>, Option<ProblemKind>) = (Vec::new(), None);
    for [receiver, sender] in [link, [link[1], link[0]]].into_iter().filter(|_| is_up) {
        let errors = place_of(findings, ProblemKind::BitErrors, Some(receiver));
        let errors_since = errors.map(|place| began(findings, &findings.pass.found[place].problem));
        let Some(verdict) = verdict::of_direction(findings, receiver, sender, errors_since) else { continue };
        let has_lost_a_lane = verdict.severity() == Severity::Critical;
        let caused =
            errors.or(flapping).or(place_of(findings, ProblemKind::Degraded, None).filter(|_| has_lost_a_lane));
        // Both directions of one bent fibre, or of one bad cable, are one problem.
        let is_shared = matches!(verdict.culprit, Culprit::Fibre(_) | Culprit::Unknown(_)) && verdict.kind() == warned;
        let place = match caused.or(is_shared.then(|| findings.pass.found.len() - 1)) {
            Some(place) => add_cause(findings, place, &verdict),
            None => warn(findings, &verdict),
        };
        if verdict.is_confirmed {
            let is_own = |&kind: &ProblemKind| caused.is_none() && !is_shared && Some(kind) == verdict.kind();
            findings
                .pass
                .superseded
                .extend(verdict::KINDS.into_iter().filter(|kind| !is_own(kind)).map(|kind| id(kind, receiver)));
            warned = verdict.kind().filter(|_| caused.is_none());
        }
        if let Some(place) = place.filter(|place| verdict.is_confirmed && !traced.contains(place)) {
            trace_verdict(findings, place, &verdict);
            traced.push(place);
        }
    }
    if let Some(place) = flapping.filter(|place| !traced.contains(place)) {
        trace_parts(findings, place, false, None);
    }
}

fn began(findings: &Findings, problem: &Problem) -> MonotonicTime {
    findings.now.monotonic - Duration::try_from(findings.now.wall.duration_since(problem.since)).unwrap_or_default()
}

fn explain(findings: &mut Findings, place: usize, explanation: Explanation) {
    let finding = &mut findings.pass.found[place];
    finding.problem.evidence.extend(explanation.evidence);
    if explanation.is_commanded {
        finding.problem.severity = finding.problem.severity.min(Severity::Warning);
    }
    if let Some(action) = explanation.action {
        finding.set_action(action);
    }
}

/// Returns the finding's place.
fn warn(findings: &mut Findings, verdict: &Verdict) -> Option<usize> {
    let (summary, evidence, action) = (verdict.summary(findings), verdict.evidence(findings), verdict.action(findings));
    let patience = findings.until_confirmed(verdict.is_confirmed);
    findings
        .add(verdict.kind()?, verdict.severity(), &[verdict.receiver, verdict.sender], summary)
        .evidence(evidence)
        .since(verdict.since)
        .after(patience)
        .weight(verdict.dimming().and_then(|dimming| dimming.fall_db).unwrap_or(0.0))
        .action(action);
    Some(findings.pass.found.len() - 1)
}

fn add_cause(findings: &mut Findings, place: usize, verdict: &Verdict) -> Option<usize> {
    if !verdict.is_confirmed {
        return None;
    }
    let (summary, evidence, action) = (verdict.summary(findings), verdict.evidence(findings), verdict.action(findings));
    let (since, finding) = (findings.now.wall_at(verdict.since), &mut findings.pass.found[place]);
    let problem = &mut finding.problem;
    let says_more = !matches!(verdict.culprit, Culprit::Unknown(None)) || problem.kind != ProblemKind::BitErrors;
    problem.evidence.extend(says_more.then_some(summary));
    let new: Vec<String> = evidence.into_iter().filter(|line| !problem.evidence.contains(line)).collect();
    problem.evidence.extend(new);
    problem.severity = problem.severity.max(verdict.severity());
    problem.since = problem.since.min(since);
    match problem.kind {
        ProblemKind::Flapping => finding.set_action(format!(
            "Each flap makes the subnet manager reroute, so disable the port with `ibscope port disable PORT`. {action}"
        )),
        kind if kind.is_of_a_module() => {}
        _ => finding.set_action(action),
    }
    Some(place)
}

fn trace_verdict(findings: &mut Findings, place: usize, verdict: &Verdict) {
    let has_direction = findings.pass.found[place].problem.ends[0].id() == verdict.receiver
        && findings.pass.found[place].problem.kind != ProblemKind::Flapping;
    match verdict.culprit {
        Culprit::Transmitter(_) => trace_parts(findings, place, has_direction, Some(verdict.sender)),
        // A fibre has no serial, and a bend or heat is no fault of a part.
        Culprit::Fibre(_) | Culprit::Module(_) => {}
        Culprit::Receiver | Culprit::Unknown(_) => trace_parts(findings, place, has_direction, None),
    }
}

fn trace_parts(findings: &mut Findings, place: usize, has_direction: bool, blamed: Option<PortId>) {
    let problem = &findings.pass.found[place].problem;
    let [one, other] = &problem.ends[..] else { return };
    let trace = moved_parts::trace(
        findings,
        &BadLink { problem: &problem.id, ends: [one.id(), other.id()], has_direction, blamed },
    );
    findings.pass.part_notes.extend(trace.notes);
    explain(findings, place, Explanation { evidence: trace.evidence, action: trace.action, is_commanded: false });
}

/// So that the right part can be ordered from the problem alone.
fn name_parts(findings: &mut Findings, place: usize) {
    let physical = findings.fabric.physical;
    let problem = &mut findings.pass.found[place].problem;
    let fitted: Vec<_> = problem.ends.iter().filter_map(|end| Some((end, physical.module(end.id())?))).collect();
    let lines = match fitted[..] {
        [(_, one), (_, other)] if PartId::of(one).is_some() && PartId::of(one) == PartId::of(other) => {
            vec![format!("The link has the {one}")]
        }
        _ => fitted.iter().map(|(end, module)| format!("{end} has the {module}")).collect(),
    };
    problem.evidence.extend(lines);
}

/// Whether it cannot be told at present if a problem that the registers have shown is still there.
pub fn is_unseen(fabric: &FabricView, problem: &Problem, now: MonotonicTime) -> bool {
    let physical = fabric.physical;
    if problem.kind.is_of_a_chassis() {
        let tells_of_it = |health: &Health| match problem.kind {
            ProblemKind::Fan => !health.fans.is_empty(),
            ProblemKind::PowerSupply => !health.supplies.is_empty(),
            _ => !health.sensors.is_empty(),
        };
        let is_fresh = |end: &End| {
            physical
                .device(end.guid)
                .and_then(|device| device.health.as_ref())
                .is_some_and(|(health, read_at)| now.since(*read_at) <= physical.freshness() && tells_of_it(health))
        };
        return physical.is_on() && !problem.ends.iter().any(is_fresh);
    }
    let needs_link = verdict::KINDS.contains(&problem.kind);
    let is_unread = |end: &End| match (physical.port(end.id()), physical.fresh_port(end.id(), now)) {
        (None, _) => false,
        (Some(_), None) => true,
        (_, Some(known)) if known.is_module_unread => true,
        (_, Some(known)) => {
            // After a retrain or a restart, a rise takes a round to count again.
            let is_rising = known.risen_since.is_some_and(|since| now.since(since) < physical.freshness());
            needs_link
                && (known.rate.is_none()
                    || is_rising
                    || !fabric.subnet.is_up(end.id())
                    || (known.errors.is_some() && known.rates.is_none()))
        }
    };
    let is_still_cabled =
        !matches!(&problem.ends[..], [one, other] if fabric.subnet.peer(one.id()) != Some(other.id()));
    let mut ends = problem.ends.iter().take(if needs_link { 2 } else { 1 });
    problem.kind.is_of_a_module() && problem.kind != ProblemKind::FailedPart && is_still_cabled && ends.any(is_unread)
}
