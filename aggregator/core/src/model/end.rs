use std::cmp::Ordering;

use super::port_name::PortName;
use ibscope_common::{Guid, PortId};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// One end of a link, as people and programs are told of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct End {
    pub guid: Guid,
    pub port: u8,
    pub name: String,
    /// As in `leaf01` for `MF0;leaf01:MQM9700/U1`. It is left out where it would be the name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub short_name: Option<String>,
    /// What the switch calls the port, as in `1/12/2`, where that is not its number. Stored events lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// From the cabling sheet. Stored events lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Box<Location>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Location {
    pub rack: Option<String>,
    pub unit: Option<String>,
    /// The label on the cable.
    pub cable: Option<String>,
}

impl Location {
    /// As in "rack A1, U40".
    pub fn place(&self) -> Option<String> {
        let parts =
            [self.rack.as_ref().map(|rack| format!("rack {rack}")), self.unit.as_ref().map(|unit| format!("U{unit}"))];
        parts.into_iter().flatten().reduce(|rack, unit| format!("{rack}, {unit}"))
    }
}

impl End {
    /// With only what its name tells.
    pub fn named(port: PortId, name: String) -> Self {
        let short_name = split_switch_name(&name).filter(|&(_, chip)| chip == "U1").map(|(bare, _)| bare.to_owned());
        Self { guid: port.guid, port: port.port, name, short_name, label: None, location: None }
    }

    /// What people call its node.
    pub fn node_name(&self) -> &str {
        self.short_name.as_ref().unwrap_or(&self.name)
    }

    /// Its node as a whole.
    pub fn node(&self) -> Self {
        Self { port: 0, label: None, ..self.clone() }
    }

    /// With the full name and no label, for a value that programs read.
    pub fn long_form(&self) -> String {
        if self.port == 0 { self.name.clone() } else { format!("{}/{}", self.name, self.port) }
    }

    /// Where to walk to, if a cage, a rack or the cable's label is known for these ends.
    pub fn whereabouts(ends: &[Self]) -> Option<String> {
        let describe = |end: &Self| {
            let cage = end
                .label
                .as_deref()
                .and_then(PortName::parse)
                .and_then(PortName::cage)
                .map(|cage| format!("cage {cage} of "));
            let place = end.location.as_ref().and_then(|location| location.place()).map(|place| format!(" ({place})"));
            (cage.is_some() || place.is_some())
                .then(|| format!("{}{}{}", cage.unwrap_or_default(), end.node_name(), place.unwrap_or_default()))
        };
        let places = ends.iter().take(2).filter_map(describe).reduce(|one, other| format!("{one} and {other}"));
        match (ends.iter().find_map(|end| end.location.as_ref()?.cable.as_ref()), places) {
            (Some(cable), Some(places)) => Some(format!("Look for the cable {cable} at {places}")),
            (Some(cable), None) => Some(format!("Look for the cable {cable}")),
            (None, places) => Some(format!("Look at {}", places?)),
        }
    }

    /// A selector that a shell leaves as it is: by name where that is plain, and else by GUID.
    pub fn as_argument(&self) -> String {
        let name = self.node_name();
        let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        let node = if is_plain { name.to_owned() } else { self.guid.to_string() };
        if self.port == 0 { node } else { format!("{node}/{}", self.port) }
    }

    /// Of its web page. It goes by GUID, so that it still leads there when the name has changed.
    pub fn page_address(&self) -> String {
        if self.port == 0 { format!("node?select={}", self.guid) } else { format!("link?select={}", self.id()) }
    }

    pub fn id(&self) -> PortId {
        PortId::new(self.guid, self.port)
    }

    /// By name as people count, then by port.
    pub fn order(&self, other: &Self) -> Ordering {
        natural_order(&self.name, &other.name).then(self.id().cmp(&other.id()))
    }
}

/// As a selector takes it. Port 0 stands for a whole switch.
impl std::fmt::Display for End {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.port, &self.label) {
            (0, _) => f.write_str(self.node_name()),
            (port, None) => write!(f, "{}/{port}", self.node_name()),
            (port, Some(label)) => write!(f, "{}/{port} ({label})", self.node_name()),
        }
    }
}

/// The switch's own name and the chip in it, of "MF0;leaf01:MQM8700/U1" and "MF0;core:CS7500/L01/U1".
pub fn split_switch_name(name: &str) -> Option<(&str, &str)> {
    let (bare, model) = name.split_once(';')?.1.split_once(':')?;
    (!bare.is_empty()).then_some((bare, model.split_once('/').map_or("U1", |(_, chip)| chip)))
}

/// Orders `leaf2` before `leaf10`.
pub fn natural_order(one: &str, other: &str) -> Ordering {
    fn parts(name: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run))
    }
    if one == other { Ordering::Equal } else { parts(one).cmp(parts(other)) }
}

/// The two ports of a link, the lesser first.
pub type LinkId = [PortId; 2];

pub fn link_id(one: PortId, other: PortId) -> LinkId {
    [one.min(other), one.max(other)]
}
