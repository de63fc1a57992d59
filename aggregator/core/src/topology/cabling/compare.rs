//! The differences between a plan and what was found.

use std::collections::{HashMap, HashSet};
use std::fmt;

use ibscope_common::{Guid, PortId};
use serde::Serialize;

use super::identify::{Identifier, Socket};
use super::plan::{Cable, Cabling, Device, UnreadRow};
use crate::model::{End, natural_order};

/// An end of a link. A sheet may name one that nothing gives a GUID.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Plug {
    pub guid: Option<Guid>,
    pub port: u8,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub short_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
}

impl Plug {
    pub fn id(&self) -> Option<PortId> {
        Some(PortId::new(self.guid?, self.port))
    }
}

impl fmt::Display for Plug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { guid, port, name, short_name, label } = self.clone();
        End { guid: guid.unwrap_or_default(), port, name, short_name, label, location: None }.fmt(f)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub ends: [Plug; 2],
    /// Its rate on each side, as far as that gives one.
    pub planned: Option<String>,
    pub found: Option<String>,
    /// It is part of one of the swaps.
    pub swapped: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Swap {
    /// The two ports whose plugs are to be exchanged.
    pub ends: [Plug; 2],
    /// What each is cabled to now.
    pub peers: [Plug; 2],
}

/// A node that has its planned name, but another GUID.
#[derive(Clone, Debug, Serialize)]
pub struct Replacement {
    pub name: String,
    pub planned: Guid,
    pub found: Guid,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Differences {
    pub missing: Vec<Difference>,
    pub unexpected: Vec<Difference>,
    pub changed: Vec<Difference>,
    pub swaps: Vec<Swap>,
    pub replaced: Vec<Replacement>,
    /// While there is any, the two cannot be said to agree.
    pub unread: Vec<UnreadRow>,
}

impl Differences {
    pub fn is_empty(&self) -> bool {
        self.missing.is_empty() && self.unexpected.is_empty() && self.changed.is_empty()
    }
}

/// Both sides' devices in one list.
struct Common<'a> {
    devices: Vec<&'a Device>,
    /// For the plan and for what was found: the cable in each port, and its other end.
    sides: [HashMap<Socket, (Socket, &'a Cable)>; 2],
}

impl<'a> Common<'a> {
    fn plug(&self, (place, port): Socket) -> Plug {
        let Device { guids, naming, .. } = self.devices[place];
        Plug {
            guid: guids.first().copied(),
            port,
            name: naming.shown.clone(),
            short_name: naming.short.clone(),
            label: naming.front_panel.label(port),
        }
    }

    /// Fails if one of its ports has another cable.
    fn add(&mut self, side: usize, [one, other]: [Socket; 2], cable: &'a Cable) -> Result<(), String> {
        let both_ways = [(one, other), (other, one)];
        let conflict = both_ways
            .iter()
            .find_map(|&(near, far)| Some(near).zip(self.sides[side].get(&near).filter(|(known, _)| *known != far)));
        if let Some((near, (_, earlier))) = conflict {
            return Err(format!(
                "{} has another cable on line {}, under another of its names",
                self.plug(near),
                earlier.line
            ));
        }
        // Or else the rate of only the first would be compared.
        if let Some((_, earlier)) =
            self.sides[side].get(&one).filter(|(_, earlier)| earlier.rate.and(cable.rate) != Some(earlier.rate))
        {
            return Err(format!("the same cable is on line {} under other names, and without this rate", earlier.line));
        }
        for (near, far) in both_ways {
            self.sides[side].entry(near).or_insert((far, cable));
        }
        Ok(())
    }

    fn peer(&self, side: usize, socket: Socket) -> Option<Socket> {
        Some(self.sides[side].get(&socket)?.0)
    }

    /// If `a`-`b` and `c`-`d` are on `side`, and `a`-`d` and `c`-`b` on the other, this gives `c` and `d`.
    fn swapped_with(&self, side: usize, [a, b]: [Socket; 2]) -> Option<[Socket; 2]> {
        let (d, c) = (self.peer(1 - side, a)?, self.peer(1 - side, b)?);
        (d != b && self.peer(side, d) == Some(c)).then_some([c, d])
    }
}

fn rate(cable: &Cable) -> Option<String> {
    (!cable.rate.is_empty()).then(|| cable.rate.to_string())
}

pub fn compare(plan: &Cabling, found: &Cabling) -> Differences {
    let (both, loose) = ([plan, found], usize::from(!plan.is_vaguer_than(found)));
    let identifier = Identifier::new(both[loose], both[1 - loose]);
    let mut common = Common { devices: identifier.devices.clone(), sides: Default::default() };
    let mut differences = Differences::default();
    for (device, known) in both[loose].devices.iter().zip(&identifier.matches) {
        let other = known
            .iter()
            .flatten()
            .next()
            .map(|&place| common.devices[place])
            .filter(|other| !device.guids.iter().any(|guid| other.guids.contains(guid)));
        if let Some((&own, &theirs)) = device.guids.first().zip(other.and_then(|other| other.guids.first())) {
            let [planned, found] = if loose == 0 { [own, theirs] } else { [theirs, own] };
            differences.replaced.push(Replacement { name: device.naming.shown.clone(), planned, found });
        }
    }

    let (mut cables, mut in_doubt) = (Vec::new(), HashSet::new());
    for (side, source) in both.into_iter().enumerate() {
        let socket = |end| if side == loose { identifier.loose_socket(end) } else { identifier.firm_socket(end) };
        let is_of_plan = side == 0;
        differences.unread.extend(source.unread.iter().map(|row| UnreadRow { is_of_plan, ..row.clone() }));
        in_doubt.extend(source.ends_of_unread.iter().filter_map(|&end| Some((side, socket(end).ok()?))));
        for cable in &source.cables {
            let [one, other] = cable.ends.map(socket);
            let ends = one.clone().and_then(|one| Ok([one, other.clone()?]));
            match ends.and_then(|ends| common.add(side, ends, cable).map(|()| ends)) {
                Ok(ends) => cables.push((side, ends, cable)),
                Err(cause) => {
                    in_doubt.extend([one, other].into_iter().flatten().map(|end| (side, end)));
                    differences.unread.push(UnreadRow { line: cable.line, cause, is_of_plan });
                }
            }
        }
    }
    for (side, ends, cable) in cables {
        // A row that was not read may be this very link.
        let is_in_doubt =
            ends.iter().any(|&end| in_doubt.contains(&(1 - side, end)) && common.peer(1 - side, end).is_none());
        if std::ptr::eq(common.sides[side][&ends[0]].1, cable) && !is_in_doubt {
            note(&common, side, ends, cable, &mut differences);
        }
    }

    differences.unread.sort_by_key(|row| (!row.is_of_plan, row.line));
    let order = |one: &Plug, other: &Plug| natural_order(&one.name, &other.name).then(one.port.cmp(&other.port));
    for list in [&mut differences.missing, &mut differences.unexpected, &mut differences.changed] {
        list.sort_by(|one, other| order(&one.ends[0], &other.ends[0]));
    }
    differences.swaps.sort_by(|one, other| order(&one.ends[0], &other.ends[0]));
    differences
}

fn note(common: &Common, side: usize, [a, b]: [Socket; 2], cable: &Cable, differences: &mut Differences) {
    let difference =
        |planned, found, swapped| Difference { ends: [a, b].map(|end| common.plug(end)), planned, found, swapped };
    let partner = common.swapped_with(side, [a, b]);
    match (common.sides[1 - side].get(&a).filter(|(peer, _)| *peer == b), side) {
        (Some((_, other)), 0) if cable.rate.and(other.rate).is_none() => {
            differences.changed.push(difference(rate(cable), rate(other), false));
        }
        (Some(_), _) => {}
        (None, 0) => differences.missing.push(difference(rate(cable), None, partner.is_some())),
        (None, _) => differences.unexpected.push(difference(None, rate(cable), partner.is_some())),
    }
    if let Some([c, d]) = partner.filter(|&[c, d]| side == 0 && a.min(b) < c.min(d)) {
        // Either pair of plugs mends it, and two on one device are nearest to each other.
        let (ends, peers) = if b.0 == d.0 && a.0 != c.0 { ([b, d], [c, a]) } else { ([a, c], [d, b]) };
        differences
            .swaps
            .push(Swap { ends: ends.map(|end| common.plug(end)), peers: peers.map(|end| common.plug(end)) });
    }
}
