//! Following by its serial each part that was in a bad link.

use ibscope_common::PortId;
use ibscope_common::physical::{Label, Module};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::baseline::UsualLight;
use crate::model::SavedMap;

/// Past this many, a part is followed only if it is to blame.
const MAX_UNBLAMED: usize = 10_000;
const MAX_PARTS: usize = 50_000;
/// A part that stays in its link for this long after a problem is no longer suspected of it.
const SUSPECTED_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);
/// A fault that has not come back this long after a part was taken out is taken to have left with it.
const PROVEN_AFTER: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PartId {
    vendor: Label,
    serial: Label,
}

impl PartId {
    /// `None` for a serial that many parts may share, such as `N/A` or zeros.
    pub fn of(module: &Module) -> Option<Self> {
        let serial = module.serial.bytes();
        let is_its_own =
            serial.len() > 3 && serial.iter().any(u8::is_ascii_digit) && serial.iter().any(|&byte| byte != serial[0]);
        is_its_own.then_some(Self { vendor: module.vendor, serial: module.serial })
    }
}

/// What an end did in the direction that was bad.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PartRole {
    Receiver,
    Sender,
    Either,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Suspicion {
    /// It was in the link, and nothing more is known.
    Involved,
    /// Its own readings show the fault.
    Blamed,
    /// The fault came with it to another port.
    Followed,
    /// The fault came back without it.
    Cleared,
}

/// It is stored as it is, so its fields are fixed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FaultyPart {
    pub module: Module,
    /// Where it was at the time.
    pub port: PortId,
    pub role: PartRole,
    /// Of the problem.
    pub kind: String,
    /// A day on which that was open.
    pub time: Timestamp,
    pub suspicion: Suspicion,
    /// When another part was first seen in its place.
    pub taken_out: Option<Timestamp>,
    /// Where it has been plugged in since, although it had failed.
    pub reused_at: Option<PortId>,
    pub(crate) sent: UsualLight,
    /// At the receiver, if error correction was working too hard.
    pub(crate) raw_ber: Option<f32>,
}

impl FaultyPart {
    pub fn has_failed(&self, now: Timestamp) -> bool {
        match self.suspicion {
            Suspicion::Blamed | Suspicion::Followed => true,
            Suspicion::Involved => self.taken_out.is_some_and(|time| now.duration_since(time) >= PROVEN_AFTER),
            Suspicion::Cleared => false,
        }
    }
}

#[derive(Clone, Default)]
pub struct Parts {
    pub(crate) faulty: SavedMap<PartId, FaultyPart>,
    /// The last of those that was taken out of each port.
    pub(crate) taken_out: SavedMap<PortId, PartId>,
}

impl Parts {
    pub fn all(&self) -> impl Iterator<Item = &FaultyPart> {
        self.faulty.values()
    }

    pub fn of(&self, module: &Module) -> Option<&FaultyPart> {
        self.faulty.get(&PartId::of(module)?)
    }

    /// The part that had a fault in this port, and was replaced lately.
    pub fn taken_out_of(&self, port: PortId, now: Timestamp) -> Option<&FaultyPart> {
        let part = self.faulty.get(self.taken_out.get(&port)?)?;
        (part.port == port && now.duration_since(part.taken_out?) < SUSPECTED_FOR).then_some(part)
    }

    /// The record of a part that has been moved is kept, since it says where the fault was before.
    pub(crate) fn note_fault(&mut self, mut new: FaultyPart) {
        let Some(id) = PartId::of(&new.module) else { return };
        match self.faulty.get(&id) {
            Some(known) if known.suspicion == Suspicion::Followed => return,
            Some(known)
                if known.suspicion == Suspicion::Cleared
                    && new.suspicion == Suspicion::Involved
                    && known.port == new.port
                    && known.taken_out.is_some() =>
            {
                return;
            }
            Some(known)
                if known.suspicion == Suspicion::Blamed
                    || (known.suspicion, known.port) == (new.suspicion, new.port) =>
            {
                if known.port != new.port || new.time.duration_since(known.time).as_hours() < 24 {
                    return;
                }
                new = FaultyPart { time: new.time, ..known.clone() };
            }
            Some(_) => {}
            None if self.faulty.len() >= if new.suspicion == Suspicion::Blamed { MAX_PARTS } else { MAX_UNBLAMED } => {
                return;
            }
            None => {}
        }
        self.faulty.insert(id, new);
    }

    /// Returns whether that was news.
    pub(crate) fn judge(&mut self, module: &Module, suspicion: Suspicion) -> bool {
        let is_news =
            self.of(module).is_some_and(|known| known.suspicion != suspicion && known.suspicion != Suspicion::Followed);
        if is_news {
            self.change(module, |part| part.suspicion = suspicion);
        }
        is_news
    }

    fn change(&mut self, module: &Module, change: impl FnOnce(&mut FaultyPart)) -> Option<&FaultyPart> {
        let (id, mut part) = (PartId::of(module)?, self.of(module)?.clone());
        change(&mut part);
        self.faulty.insert(id, part);
        self.faulty.get(&id)
    }

    pub(super) fn note_taken_out(&mut self, module: &Module, port: PortId, now: Timestamp) {
        let changed = self.change(module, |part| {
            part.reused_at.take_if(|reused| *reused == port);
            if part.port == port {
                part.taken_out = Some(now);
            }
        });
        if let Some(id) = changed.filter(|part| part.port == port).and(PartId::of(module)) {
            self.taken_out.insert(port, id);
        }
    }

    pub(super) fn note_plugged_in(&mut self, module: &Module, port: PortId, now: Timestamp) -> Option<&FaultyPart> {
        self.change(module, |part| {
            part.reused_at = part.has_failed(now).then_some(port);
            if part.port == port && part.reused_at.is_none() {
                part.taken_out = None;
            }
        })
    }

    /// An operator has said that the part is sound.
    pub(crate) fn forget(&mut self, module: &Module) {
        if let Some(id) = PartId::of(module) {
            self.faulty.remove(&id);
        }
    }

    /// Drops the parts that were only suspected, long ago, and all from before `oldest`.
    pub(crate) fn expire(&mut self, oldest: Option<Timestamp>, now: Timestamp) {
        let has_expired = |part: &FaultyPart| {
            Some(part.time) < oldest
                || (!part.has_failed(now) && now.duration_since(part.taken_out.unwrap_or(part.time)) > SUSPECTED_FOR)
        };
        let parts: Vec<PartId> = self.faulty.iter().filter(|(_, part)| has_expired(part)).map(|(&id, _)| id).collect();
        parts.iter().for_each(|id| drop(self.faulty.remove(id)));
        let ports: Vec<PortId> =
            self.taken_out.iter().filter(|(_, id)| !self.faulty.contains_key(id)).map(|(&port, _)| port).collect();
        for port in &ports {
            self.taken_out.remove(port);
        }
    }

    pub(super) fn has_unsaved(&self) -> bool {
        self.faulty.has_unsaved() || self.taken_out.has_unsaved()
    }
}
