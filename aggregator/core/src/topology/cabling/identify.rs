//! Finding the devices and ports of one source among those of another.

use std::collections::{HashMap, HashSet};

use ibscope_common::topology::NodeKind;
use ibscope_common::{Guid, PortId, StatedRate};

use super::plan::{Cabling, Detail, Device, StatedEnd, StatedPort};
use crate::model::{FrontPanel, Location, PortName};
use crate::topology::names::{Ambiguous, Candidate, Matcher};

/// A device, by its place in the list of both sources' devices, and a port's number.
pub type Socket = (usize, u8);

pub struct Identifier<'a> {
    loose: &'a Cabling,
    /// Those of the firm source, and then those of the loose one.
    pub devices: Vec<&'a Device>,
    firm_count: usize,
    matcher: Matcher<usize>,
    /// What each loose device is among the firm ones: nothing, one, or the adapters of a host.
    pub matches: Vec<Result<Vec<usize>, Ambiguous<usize>>>,
    /// How many cables each loose device has.
    cables: Vec<usize>,
}

impl<'a> Identifier<'a> {
    /// By a GUID, or else by name.
    pub fn new(loose: &'a Cabling, firm: &'a Cabling) -> Self {
        // One adapter's port may have the GUID of the next adapter. The kind that `loose` gives goes last, and wins.
        let of_kind = |is_port: bool| {
            firm.devices.iter().enumerate().flat_map(move |(place, device)| {
                device
                    .guids
                    .iter()
                    .enumerate()
                    .filter(move |(at, _)| (*at > 0) == is_port)
                    .map(move |(_, &guid)| (guid, place))
            })
        };
        let gives_ports = loose.detail == Detail::Ports;
        let by_guid: HashMap<Guid, usize> = of_kind(!gives_ports).chain(of_kind(gives_ports)).collect();
        let with_its_guid = |device: &Device| device.guids.iter().find_map(|guid| by_guid.get(guid)).copied();
        let taken: HashSet<usize> = loose.devices.iter().filter_map(with_its_guid).collect();
        let mut uses: HashMap<String, u32> = HashMap::new();
        for device in &loose.devices {
            *uses.entry(device.naming.shown.to_lowercase()).or_default() += 1;
        }
        let candidate = |(id, device): (usize, &'a Device)| Candidate {
            id,
            is_switch: is_switch(device),
            is_gone: false,
            names: device.naming.all(),
        };
        let matcher = Matcher::new(firm.devices.iter().enumerate().map(candidate));
        let find = |device: &Device| match with_its_guid(device) {
            Some(place) => Ok(vec![place]),
            None if device.guids.is_empty() => matcher.find(&device.naming.shown),
            // Its GUID has gone, so only a name that nothing else claims shows what has replaced it.
            None => {
                let found = matcher.find(&device.naming.shown).unwrap_or_default();
                let is_clear = matches!(found[..], [only] if !taken.contains(&only))
                    && uses[&device.naming.shown.to_lowercase()] == 1;
                Ok(if is_clear { found } else { Vec::new() })
            }
        };
        let mut cables = vec![0; loose.devices.len()];
        loose.cables.iter().flat_map(|cable| cable.ends).for_each(|(place, _)| cables[place] += 1);
        let matches = loose.devices.iter().map(find).collect();
        Self {
            loose,
            devices: firm.devices.iter().chain(&loose.devices).collect(),
            firm_count: firm.devices.len(),
            matcher,
            matches,
            cables,
        }
    }

    pub fn firm_socket(&self, (place, port): StatedEnd) -> Result<Socket, String> {
        Ok((place, number(self.devices[place], port)?))
    }

    pub fn loose_socket(&self, (own, port): StatedEnd) -> Result<Socket, String> {
        let name = &self.loose.devices[own].naming.shown;
        let ambiguous = |both: [usize; 2]| {
            let [one, other] = both.map(|place| self.distinct_name(place, both));
            format!("{name:?} could be {one} or {other}: write one such name, or a GUID")
        };
        let found = self.matches[own].as_ref().map_err(|&Ambiguous(both)| ambiguous(both))?;
        let has_adapters = found
            .first()
            .is_some_and(|&first| self.devices[first].node.is_some_and(|(kind, _)| kind == NodeKind::Adapter));
        if let (StatedPort::OfAdapter(number), true) = (port, has_adapters && self.loose.devices[own].guids.is_empty())
        {
            let listed = self.loose.adapters.get(usize::from(number) - 1).cloned();
            let adapter = self.matcher.find(&format!("{name} {}", listed.unwrap_or_else(|| format!("U{number}"))));
            let is_only_adapter =
                |only: usize| self.cables[own] == 1 || self.devices[only].node.is_some_and(|(_, ports)| ports > 1);
            return match (&adapter.map_err(|Ambiguous(both)| ambiguous(both))?[..], &found[..]) {
                (&[adapter], _) => Ok((adapter, 1)),
                (_, &[only]) if is_only_adapter(only) => Ok((only, number)),
                _ => Ok((self.firm_count + own, number)),
            };
        }
        match found[..] {
            [] => self.firm_socket((self.firm_count + own, port)),
            [only] => self.firm_socket((only, port)),
            [one, other, ..] => Err(ambiguous([one, other])),
        }
    }

    fn distinct_name(&self, place: usize, both: [usize; 2]) -> String {
        let (device, [one, other]) = (self.devices[place], both.map(|place| &self.devices[place].naming.shown));
        let guid = device.guids.first().filter(|_| one == other).map(|guid| format!(" ({guid})"));
        format!("{:?}{}", device.naming.shown, guid.unwrap_or_default())
    }
}

fn is_switch(device: &Device) -> bool {
    device.node.is_some_and(|(kind, _)| kind == NodeKind::Switch)
}

fn number(device: &Device, port: StatedPort) -> Result<u8, String> {
    let name = device.naming.short.as_ref().unwrap_or(&device.naming.shown);
    match port {
        // A label of a node that was not found only has to be shown.
        StatedPort::Named(label) if device.node.is_none() => {
            let panels = [FrontPanel::TwoPortsUnderNvos, FrontPanel::TwoSplitPorts, FrontPanel::OnePort];
            panels
                .into_iter()
                .find_map(|panel| panel.number(label))
                .ok_or_else(|| format!("no switch has a port {label}"))
        }
        StatedPort::Named(label) => {
            let of_adapter = match label {
                PortName::Label { cage: 1, port, split: None } if !is_switch(device) => Some(port),
                _ => None,
            };
            device
                .naming
                .front_panel
                .number(label)
                .or(of_adapter)
                .ok_or_else(|| format!("{name} has no port labelled {label}: write its number, as ibnetdiscover does"))
        }
        StatedPort::OfAdapter(number) => Ok(number),
        StatedPort::Unstated if device.node.is_none_or(|(_, ports)| ports == 1) => Ok(1),
        StatedPort::Unstated if !is_switch(device) && device.guids.len() <= 2 => Ok(1),
        StatedPort::Unstated => Err(format!("{name} has several ports, and the row names none")),
    }
}

/// What a sheet says of the fabric's ports, whether or not they are cabled as it says.
#[derive(Default)]
pub struct PortFacts {
    /// Port 0 has its node's rack and unit.
    pub locations: HashMap<PortId, Location>,
    /// With the other end that it is meant for.
    pub rates: HashMap<PortId, (PortId, StatedRate)>,
}

impl PortFacts {
    pub fn of(sheet: &Cabling, fabric: &Cabling) -> Self {
        let (identifier, mut facts) = (Identifier::new(sheet, fabric), Self::default());
        let port = |end| {
            let (place, number) = identifier.loose_socket(end).ok()?;
            Some(PortId::new(*fabric.devices.get(place)?.guids.first()?, number))
        };
        for cable in &sheet.cables {
            let ports = cable.ends.map(port);
            if let ([Some(one), Some(other)], false) = (ports, cable.rate.is_empty()) {
                facts.rates.extend([(one, (other, cable.rate)), (other, (one, cable.rate))]);
            }
            for (port, location) in ports.into_iter().zip(cable.locations.iter().flat_map(|both| both.iter())) {
                let Some(port) = port else { continue };
                if location.place().is_some() {
                    facts
                        .locations
                        .entry(PortId::new(port.guid, 0))
                        .or_insert_with(|| Location { cable: None, ..location.clone() });
                }
                facts.locations.insert(port, location.clone());
            }
        }
        // A sheet may give a switch's rack in its first row only.
        let places: HashMap<Guid, Location> = facts
            .locations
            .iter()
            .filter(|(port, _)| port.port == 0)
            .map(|(port, place)| (port.guid, place.clone()))
            .collect();
        for (port, location) in facts.locations.iter_mut().filter(|(_, location)| location.place().is_none()) {
            *location =
                Location { cable: location.cable.take(), ..places.get(&port.guid).cloned().unwrap_or_default() };
        }
        facts.locations.retain(|_, location| *location != Location::default());
        facts
    }
}
