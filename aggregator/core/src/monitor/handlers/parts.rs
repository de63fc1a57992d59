//! What follows when a module is exchanged, and what the problems teach of each part.

use ibscope_common::PortId;
use ibscope_common::physical::BerKind;

use crate::diagnose::{PartNote, PartVerdict};
use crate::model::{End, EventKind, Now, Problem, ProblemKind};
use crate::monitor::Monitor;
use crate::physical::{FaultyPart, ModuleChange, PartId, PartRole};
use crate::topology::Selection;

impl Monitor {
    pub(super) fn module_changed(&mut self, port: PortId, &ModuleChange { earlier, later }: &ModuleChange, now: Now) {
        let past = self
            .physical
            .parts()
            .of(&later)
            .map(|part| format!(". It had {} in {}", part.kind, self.names().end(part.port)));
        if earlier.is_none() && past.is_none() {
            return;
        }
        let peer = self.subnet().peer(port);
        if earlier.is_some() && past.is_none() {
            self.note_new_part(port, format!("{} has got the {later}", self.names().end(port)));
        }
        let ends: Vec<PortId> = self.subnet().with_peer(port).collect();
        let is_second_end = peer
            .and_then(|peer| self.physical.module(peer))
            .is_some_and(|other| PartId::of(other) == PartId::of(&later));
        if !is_second_end {
            let name = self.names().end(port);
            let what = earlier.map_or_else(
                || format!("{name} has got the {later}"),
                |earlier| format!("In {name} the {earlier}, was replaced by the {later}"),
            );
            tracing::info!("{what}");
            self.record_event(EventKind::CableReplaced, &ends, what + &past.unwrap_or_default(), now);
        }
        // The other end's own module, and the link being down, are as they were.
        let is_of_the_part = |problem: &Problem| match problem.kind {
            ProblemKind::BitErrors
            | ProblemKind::Flapping
            | ProblemKind::BadReceiver
            | ProblemKind::WeakSignal
            | ProblemKind::FibreLoss => problem.ends.iter().any(|end| end.id() == port),
            ProblemKind::WeakTransmitter => problem.ends.last().is_some_and(|sender| sender.id() == port),
            ProblemKind::HotModule | ProblemKind::ModuleFault => {
                problem.ends.first().is_some_and(|end| end.id() == port)
            }
            _ => false,
        };
        self.close_problems("its part was replaced", is_of_the_part, now);
        self.diagnosis.forget_evidence(ends.iter().copied());
        self.diagnosis.forget_downs(&Selection::of_port(port));
        self.diagnosis.forget_suspects(|end| end == port);
        self.diagnosis.save_evidence_soon();
        if let Some(peer) = peer {
            self.diagnosis.forget_strain(peer);
            self.physical.restart_baseline(peer, false, now.monotonic);
        }
        for module in earlier.iter().chain([&later]) {
            let fault = self.physical.parts().of(module).and_then(|part| match part.role {
                PartRole::Receiver => Some((port, part.raw_ber?)),
                PartRole::Sender => peer.zip(part.raw_ber),
                PartRole::Either => None,
            });
            if let Some((receiver, raw_ber)) = fault {
                self.physical.expect_fault(receiver, raw_ber);
            }
        }
    }

    pub(super) fn note_parts(&mut self, notes: Vec<PartNote>, now: Now) {
        for PartNote { problem, module, port, verdict } in notes {
            match verdict {
                PartVerdict::Fault(role, suspicion) => {
                    let Some((open, known)) = self.problems().get(&problem).zip(self.physical.port(port)) else {
                        continue;
                    };
                    let (kind, sent) = (open.problem.kind.name().to_owned(), known.baseline.sending());
                    let is_strained = |&end: &PortId| {
                        self.diagnosis.suspects().get(end).is_some_and(|suspect| suspect.strain.is_some())
                    };
                    let receiver = open.problem.ends.first().map(End::id).filter(is_strained);
                    let raw_ber = receiver
                        .and_then(|end| self.physical.port(end)?.rates)
                        .map(|rates| rates.ber(BerKind::Raw) as f32);
                    let part = FaultyPart {
                        module,
                        port,
                        role,
                        kind,
                        time: now.time(),
                        suspicion,
                        taken_out: None,
                        reused_at: None,
                        sent,
                        raw_ber,
                    };
                    self.physical.parts.note_fault(part);
                }
                PartVerdict::Traced(suspicion, words) => {
                    if self.physical.parts.judge(&module, suspicion) {
                        self.record_event(
                            EventKind::FaultTraced,
                            &self.subnet().with_peer(port).collect::<Vec<_>>(),
                            words,
                            now,
                        );
                    }
                }
            }
        }
    }

    /// An operator has said that the selected links are repaired, or as they should be.
    pub(super) fn accept_physical_state(&mut self, selection: &Selection, now: Now) {
        let subnet = self.inventory.subnet();
        let is_meant = |port: PortId| {
            if port.port == 0 {
                selection.contains_whole(port)
            } else {
                subnet.with_peer(port).any(|end| selection.contains(end))
            }
        };
        // The light of a sound link is still held to what it was.
        let suspected = |port: PortId| subnet.with_peer(port).any(|end| self.diagnosis.suspects().get(end).is_some());
        let ports: Vec<_> = self
            .physical
            .all_ports()
            .filter(|&(port, _)| is_meant(port))
            .map(|(port, known)| (port, known.module().copied(), suspected(port)))
            .collect();
        for (port, module, is_suspected) in ports {
            module.iter().for_each(|module| self.physical.parts.forget(module));
            if is_suspected {
                self.physical.restart_baseline(port, true, now.monotonic);
            }
        }
        for (whole, _) in self.diagnosis.suspects().all().filter(|&(port, _)| port.port == 0 && is_meant(port)) {
            self.physical.dismiss_supplies(whole.guid);
        }
        self.diagnosis.forget_suspects(is_meant);
    }
}
