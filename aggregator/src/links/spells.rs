//! Which link each port was part of over time, and at what rate. Samples are of ports, so this is
//! what gives a link its own history when cables are moved.

use std::collections::{BTreeSet, HashMap};

use ibscope_common::{PortId, Rate};
use serde::{Deserialize, Serialize};

use super::{Link, LinkId, Subnet};
use crate::clock::Now;

/// For a link whose rate changes without end. The rate of its oldest spells is then not known.
const MAX_SPELLS: usize = 256;

/// A time in which a link had one rate. It began when its ports' spell before it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spell {
    /// Milliseconds since 1970.
    pub until: i64,
    pub rate: Option<Rate>,
}

impl Link {
    pub(super) fn end_spell(&mut self, now: Now) {
        if self.earlier.len() == MAX_SPELLS {
            self.earlier.remove(0);
            self.earlier[0].rate = None;
        }
        self.earlier.push(Spell { until: now.time().as_millisecond(), rate: self.rate });
    }
}

/// Each port's spells, oldest first.
pub struct Spells(HashMap<PortId, Vec<(Spell, LinkId)>>);

impl Spells {
    pub fn of(subnet: &Subnet, links: &[LinkId]) -> Self {
        let mut ports: HashMap<_, Vec<_>> = links.iter().flatten().map(|&end| (end, Vec::new())).collect();
        for (&id, link) in subnet.links() {
            let present = (!link.retired).then_some(Spell { until: i64::MAX, rate: link.rate });
            for end in id {
                let Some(spells) = ports.get_mut(&end) else { continue };
                spells.extend(link.earlier.iter().copied().chain(present).map(|spell| (spell, id)));
            }
        }
        ports.values_mut().for_each(|spells| spells.sort_by_key(|(spell, _)| spell.until));
        Self(ports)
    }

    /// Those that a time after `since` and up to `until` touches.
    pub fn during(&self, port: PortId, since: i64, until: i64) -> &[(Spell, LinkId)] {
        let spells = self.0.get(&port).map_or(&[][..], Vec::as_slice);
        let first = spells.partition_point(|(spell, _)| spell.until <= since);
        let after_last = spells.partition_point(|(spell, _)| spell.until < until) + 1;
        &spells[first..after_last.clamp(first, spells.len())]
    }

    pub fn ports(&self) -> BTreeSet<PortId> {
        self.0.keys().copied().collect()
    }
}
