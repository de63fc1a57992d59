//! Whether a fault has followed a part that was moved, or has stayed where the part was.

use ibscope_common::PortId;
use ibscope_common::physical::Module;

use crate::diagnose::findings::Findings;
use crate::diagnose::pass::{PartNote, PartVerdict};
use crate::physical::{FaultyPart, PartId, PartRole, Suspicion};

/// A bad link, as far as its parts are concerned.
pub struct BadLink<'a> {
    pub problem: &'a str,
    /// The receiver first, if it has a direction.
    pub ends: [PortId; 2],
    pub has_direction: bool,
    /// The end whose module the readings blame.
    pub blamed: Option<PortId>,
}

#[derive(Default)]
pub struct Trace {
    pub evidence: Vec<String>,
    pub action: Option<String>,
    pub notes: Vec<PartNote>,
}

impl BadLink<'_> {
    fn roles(&self) -> [(PortId, PartRole); 2] {
        let roles = if self.has_direction { [PartRole::Receiver, PartRole::Sender] } else { [PartRole::Either; 2] };
        [(self.ends[0], roles[0]), (self.ends[1], roles[1])]
    }
}

fn is_alike(one: PartRole, other: PartRole) -> bool {
    one == other || [one, other].contains(&PartRole::Either)
}

pub fn trace(findings: &Findings, link: &BadLink) -> Trace {
    let (physical, mut trace) = (findings.fabric.physical, Trace::default());
    let holds = |port: PortId, module: &Module| physical.module(port).and_then(PartId::of) == PartId::of(module);
    let note =
        |module: &Module, port, verdict| PartNote { problem: link.problem.to_owned(), module: *module, port, verdict };

    let mut followed: Vec<(PortId, &FaultyPart)> = Vec::new();
    for (end, role) in link.roles() {
        let Some(module) = physical.module(end) else { continue };
        let has_moved = |part: &&FaultyPart| {
            let is_elsewhere = if link.has_direction && part.role != PartRole::Either {
                part.port != end
            } else {
                !link.ends.contains(&part.port)
            };
            let is_turned_round = module.medium.is_one_piece() && link.ends.contains(&part.port);
            is_elsewhere
                && is_alike(part.role, role)
                && part.suspicion != Suspicion::Cleared
                && (is_turned_round || !holds(part.port, module))
        };
        let is_second_end = end == link.ends[1] && holds(link.ends[0], module);
        match physical.parts().of(module).filter(has_moved) {
            _ if is_second_end => {}
            Some(part) if link.blamed.is_none_or(|blamed| holds(blamed, module)) => followed.push((end, part)),
            _ if link.blamed.is_some_and(|blamed| holds(blamed, module)) => {
                trace.notes.push(note(module, end, PartVerdict::Fault(role, Suspicion::Blamed)))
            }
            _ if link.blamed.is_none() => {
                trace.notes.push(note(module, end, PartVerdict::Fault(role, Suspicion::Involved)))
            }
            _ => {}
        }
    }
    match followed[..] {
        [(end, part)] => {
            let words = format!(
                "The fault has followed the {} from {} to {}",
                part.module,
                findings.name(part.port),
                findings.name(end)
            );
            trace.notes = vec![note(&part.module, end, PartVerdict::Traced(Suspicion::Followed, words.clone()))];
            trace.evidence.push(words);
            trace.action = Some(format!("Replace {}", findings.part_in(end)));
            return trace;
        }
        [_, _] => trace.evidence.push(
            "The fault has followed one of the two modules, which were both moved. Swap only one to tell which"
                .to_owned(),
        ),
        _ => {}
    }
    for (end, role) in link.roles() {
        let Some(part) = physical.parts().taken_out_of(end, findings.now.wall) else { continue };
        // Nothing is known of a part whose successor has a fault of its own.
        if !is_alike(part.role, role)
            || holds(end, &part.module)
            || link.blamed.is_some()
            || part.suspicion == Suspicion::Followed
        {
            continue;
        }
        let words = format!(
            "The fault has stayed with {}, although the {} was taken out of it",
            findings.name(end),
            part.module
        );
        trace.notes.retain(|note| note.port != end);
        trace.notes.push(note(&part.module, end, PartVerdict::Traced(Suspicion::Cleared, words.clone())));
        trace.evidence.push(words);
        let first = if part.module.medium.is_one_piece() {
            "A port is at fault, so"
        } else {
            "Replace the fibre and the other end's transceiver, one at a time. If it stays,"
        };
        trace.action = Some(format!("{first} move the cable from {} to another port", findings.name(link.ends[0])));
    }
    trace
}
