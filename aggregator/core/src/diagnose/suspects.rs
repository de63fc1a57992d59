//! The ends and the switches whose readings show something. A pass examines only these.

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_common::PortId;

use crate::model::MonotonicTime;

/// One reading may be wrong.
const READINGS_TO_CONFIRM: u32 = 2;

/// How often, and since when, something has been seen.
#[derive(Clone, Copy, Debug)]
pub struct Sightings {
    pub first: MonotonicTime,
    last: MonotonicTime,
    count: u32,
}

impl Sightings {
    fn after(earlier: Option<Self>, now: MonotonicTime) -> Self {
        earlier.map_or(Self { first: now, last: now, count: 1 }, |earlier| Self {
            last: now,
            count: earlier.count.saturating_add(1),
            ..earlier
        })
    }

    pub fn are_confirmed(self) -> bool {
        self.count >= READINGS_TO_CONFIRM
    }
}

#[derive(Clone, Debug, Default)]
pub struct Suspect {
    /// In its module's levels, or at port 0 in its switch's health, without a break.
    pub levels: Option<Sightings>,
    /// Of error correction, with the latest in words. Rare errors do not show in every reading.
    pub strain: Option<(Sightings, String)>,
}

impl Suspect {
    pub fn since(&self) -> Option<MonotonicTime> {
        self.sightings().map(|seen| seen.first).min()
    }

    fn sightings(&self) -> impl Iterator<Item = Sightings> {
        self.levels.into_iter().chain(self.strain.as_ref().map(|&(seen, _)| seen))
    }
}

#[derive(Clone, Default)]
pub struct Suspects(BTreeMap<PortId, Suspect>);

impl Suspects {
    pub fn all(&self) -> impl Iterator<Item = (PortId, &Suspect)> {
        self.0.iter().map(|(&port, suspect)| (port, suspect))
    }

    pub fn get(&self, port: PortId) -> Option<&Suspect> {
        self.0.get(&port)
    }

    pub fn has_lasting_symptom(&self, port: PortId) -> bool {
        self.get(port).and_then(|suspect| suspect.levels).is_some_and(Sightings::are_confirmed)
    }

    /// Whether the reading at `now` has shown something for the first time.
    pub fn is_new(&self, port: PortId, now: MonotonicTime) -> bool {
        self.get(port).is_some_and(|suspect| suspect.sightings().any(|seen| seen.first == now))
    }

    /// Strain is forgotten once it has not been seen for `quiet`.
    pub fn note(
        &mut self,
        port: PortId,
        has_symptom: bool,
        strain: Option<String>,
        quiet: Duration,
        now: MonotonicTime,
    ) {
        let earlier = self.0.remove(&port).unwrap_or_default();
        let earlier_strain = earlier.strain.filter(|(seen, _)| now.since(seen.last) <= quiet);
        let suspect = Suspect {
            levels: has_symptom.then(|| Sightings::after(earlier.levels, now)),
            strain: match strain {
                Some(words) => Some((Sightings::after(earlier_strain.map(|(seen, _)| seen), now), words)),
                None => earlier_strain,
            },
        };
        if suspect.since().is_some() {
            self.0.insert(port, suspect);
        }
    }

    /// Its link has trained again, perhaps after a repair.
    pub fn forget_strain(&mut self, port: PortId) {
        if let Some(suspect) = self.0.get_mut(&port) {
            suspect.strain = None;
        }
    }

    pub fn forget(&mut self, is_meant: impl Fn(PortId) -> bool) {
        self.0.retain(|&port, _| !is_meant(port));
    }
}
