//! The differences between a plan and what was found.

use std::collections::{HashMap, HashSet};
use std::fmt;

use ibscope_common::text::Mistake;
use ibscope_common::{Guid, PortId};
use serde::Serialize;

use super::{Cable, Cabling, Detail, Device, Socket};
use crate::model::natural_order;

/// An end of a link. A sheet may name one that nothing gives a GUID.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Plug {
    pub guid: Option<Guid>,
    pub port: u8,
    pub name: String,
}

impl Plug {
    pub fn id(&self) -> Option<PortId> {
        Some(PortId::new(self.guid?, self.port))
    }
}

impl fmt::Display for Plug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.name, self.port)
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
}

impl Differences {
    pub fn is_empty(&self) -> bool {
        self.missing.is_empty() && self.unexpected.is_empty() && self.changed.is_empty()
    }
}

/// For each of `loose`, which of `firm` it is: by a GUID, or else by a name that only one has.
fn identify(Cabling { devices: loose, detail, .. }: &Cabling, firm: &[Device]) -> Result<Vec<Option<usize>>, Mistake> {
    // One adapter's port may have the GUID of the next adapter. The kind that `loose` gives goes last, and wins.
    let of_kind = |is_port: bool| {
        firm.iter().enumerate().flat_map(move |(place, device)| {
            device
                .guids
                .iter()
                .enumerate()
                .filter(move |(at, _)| (*at > 0) == is_port)
                .map(move |(_, &guid)| (guid, place))
        })
    };
    let gives_ports = *detail == Detail::Ports;
    let by_guid: HashMap<Guid, usize> = of_kind(!gives_ports).chain(of_kind(gives_ports)).collect();
    let mut places: Vec<Option<usize>> =
        loose.iter().map(|device| device.guids.iter().find_map(|guid| by_guid.get(guid)).copied()).collect();
    let taken: HashSet<usize> = places.iter().flatten().copied().collect();
    let mut by_name: HashMap<String, Vec<usize>> = HashMap::new();
    for (place, device) in firm.iter().enumerate() {
        for name in &device.aliases {
            by_name.entry(name.to_lowercase()).or_default().push(place);
        }
    }
    by_name.values_mut().for_each(Vec::dedup);
    let mut uses: HashMap<String, u32> = HashMap::new();
    for device in loose.iter() {
        *uses.entry(device.name.to_lowercase()).or_default() += 1;
    }
    for (device, place) in loose.iter().zip(&mut places).filter(|(_, place)| place.is_none()) {
        let name = device.name.to_lowercase();
        match (by_name.get(&name).map_or(&[][..], Vec::as_slice), device.line) {
            (&[only], _) if device.guids.is_empty() || (uses[&name] == 1 && !taken.contains(&only)) => {
                *place = Some(only)
            }
            (&[one, other, ..], Some(line)) if device.guids.is_empty() => {
                let (name, one, other) = (&device.name, &firm[one].name, &firm[other].name);
                return Err(Mistake::at(
                    line,
                    format!("{name:?} could be {one:?} or {other:?}: write one such name, or a GUID"),
                ));
            }
            _ => {}
        }
    }
    Ok(places)
}

/// Both sides' devices in one list.
struct Common<'a> {
    devices: Vec<&'a Device>,
    /// For the plan and for what was found: the cable in each port, and its other end.
    sides: [HashMap<Socket, (Socket, &'a Cable)>; 2],
}

impl Common<'_> {
    fn plug(&self, (place, port): Socket) -> Plug {
        Plug { guid: self.devices[place].guids.first().copied(), port, name: self.devices[place].name.clone() }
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
    let parts = [cable.width.map(|width| width.to_string()), cable.speed.map(|speed| speed.to_string())];
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(" ")).filter(|rate| !rate.is_empty())
}

fn differ<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
    one.zip(other).is_some_and(|(one, other)| one != other)
}

/// A mistake is on a line of whichever of the two is a sheet.
pub fn compare(plan: &Cabling, found: &Cabling) -> Result<Differences, Mistake> {
    let (both, loose) = ([plan, found], usize::from(!plan.is_vaguer_than(found)));
    let mut common = Common { devices: both[1 - loose].devices.iter().collect(), sides: Default::default() };
    let (mut differences, mut places) = (Differences::default(), Vec::new());
    for (device, known) in both[loose].devices.iter().zip(identify(both[loose], &both[1 - loose].devices)?) {
        let other = known
            .map(|place| common.devices[place])
            .filter(|other| !device.guids.iter().any(|guid| other.guids.contains(guid)));
        if let Some((&own, &theirs)) = device.guids.first().zip(other.and_then(|other| other.guids.first())) {
            let [planned, found] = if loose == 0 { [own, theirs] } else { [theirs, own] };
            differences.replaced.push(Replacement { name: device.name.clone(), planned, found });
        }
        places.push(known.unwrap_or(common.devices.len()));
        if known.is_none() {
            common.devices.push(device);
        }
    }
    let ends = |side: usize, cable: &Cable| {
        cable.ends.map(|(place, port)| (if side == loose { places[place] } else { place }, port))
    };
    for (side, cable) in (0..2).flat_map(|side| both[side].cables.iter().map(move |cable| (side, cable))) {
        let [one, other] = ends(side, cable);
        for (at, (near, far)) in [(one, other), (other, one)].into_iter().enumerate() {
            if common.sides[side].insert(near, (far, cable)).is_some_and(|(known, _)| known != far) {
                let line = both[side].devices[cable.ends[at].0].line;
                return Err(Mistake {
                    line,
                    cause: format!("{} has two cables, under two of its names", common.plug(near)),
                });
            }
        }
    }
    for (side, cable) in (0..2).flat_map(|side| both[side].cables.iter().map(move |cable| (side, cable))) {
        let [a, b] = ends(side, cable);
        if std::ptr::eq(common.sides[side][&a].1, cable) {
            note(&common, side, [a, b], cable, &mut differences);
        }
    }
    let order = |one: &Plug, other: &Plug| natural_order(&one.name, &other.name).then(one.port.cmp(&other.port));
    for list in [&mut differences.missing, &mut differences.unexpected, &mut differences.changed] {
        list.sort_by(|one, other| order(&one.ends[0], &other.ends[0]));
    }
    differences.swaps.sort_by(|one, other| order(&one.ends[0], &other.ends[0]));
    Ok(differences)
}

fn note(common: &Common, side: usize, [a, b]: [Socket; 2], cable: &Cable, differences: &mut Differences) {
    let difference =
        |planned, found, swapped| Difference { ends: [a, b].map(|end| common.plug(end)), planned, found, swapped };
    let partner = common.swapped_with(side, [a, b]);
    match (common.sides[1 - side].get(&a).filter(|(peer, _)| *peer == b), side) {
        (Some((_, other)), 0) if differ(cable.width, other.width) || differ(cable.speed, other.speed) => {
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
