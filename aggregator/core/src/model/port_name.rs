//! What a port is called: its number in the subnet, or the label of its cage.

use std::fmt;

use ibscope_common::topology::Node;

/// A port as people and tools write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PortName {
    Number(u8),
    /// As in `12/2`, `1/12/2` and `sw12p2`. `split` is the half of a port that a splitter cable has.
    Label {
        cage: u8,
        port: u8,
        split: Option<u8>,
    },
}

impl PortName {
    /// Also reads `P7`, `Port 7`, a spreadsheet's `7.0`, `IB1/12/2`, and `24 (1/12/2)` as it is shown.
    pub fn parse(typed: &str) -> Option<Self> {
        let lower = typed.trim().to_lowercase();
        let bare =
            lower.strip_suffix(')').and_then(|rest| rest.split_once('(')).map_or(&lower[..], |(number, _)| number);
        let part = |digits: &str| digits.trim().parse::<u8>().ok().filter(|number| (1..=254).contains(number));
        if let Some((cage, port)) = bare.strip_prefix("sw").and_then(|rest| rest.split_once('p')) {
            let (port, split) = port.split_once('s').map_or((port, None), |(port, split)| (port, Some(split)));
            return Some(Self::Label {
                cage: part(cage)?,
                port: part(port)?,
                split: split.map_or(Some(None), |split| part(split).map(Some))?,
            });
        }
        let bare = ["port", "p"]
            .iter()
            .find_map(|prefix| bare.strip_prefix(prefix))
            .unwrap_or(bare)
            .trim_start_matches([' ', '#', '_'])
            .trim_end();
        let whole = bare
            .split_once(['.', ','])
            .filter(|(_, rest)| rest.bytes().all(|digit| digit == b'0'))
            .map_or(bare, |(whole, _)| whole);
        // `ib1` alone is a host's network interface.
        let parts =
            whole.strip_prefix("ib").filter(|rest| rest.contains('/')).unwrap_or(whole).splitn(5, '/').map(part);
        Some(match parts.collect::<Option<Vec<u8>>>()?[..] {
            [number] => Self::Number(number),
            [cage, port] | [1, cage, port] => Self::Label { cage, port, split: None },
            [1, cage, port, split] => Self::Label { cage, port, split: Some(split) },
            _ => return None,
        })
    }

    pub fn cage(self) -> Option<u8> {
        match self {
            Self::Number(_) => None,
            Self::Label { cage, .. } => Some(cage),
        }
    }
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Label { cage, port, split: None } => write!(f, "{cage}/{port}"),
            Self::Label { cage, port, split: Some(split) } => write!(f, "{cage}/{port}/{split}"),
        }
    }
}

/// How a node's ports lie in its cages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FrontPanel {
    /// Not a switch, or one of which that is not known.
    #[default]
    Unknown,
    /// Up to HDR: a cage is a port, which the switch's console calls `1/N`.
    OnePort,
    /// Quantum-2.
    TwoPorts,
    /// Quantum-2 in split mode, where each port has two numbers.
    TwoSplitPorts,
    /// Quantum-3, whose console says `sw12p2`.
    TwoPortsUnderNvos,
}

impl FrontPanel {
    /// The last port of an odd count leads to the aggregation node, and has no cage.
    pub fn of(node: &Node) -> Self {
        match (node.device_id, node.port_count) {
            _ if !node.is_switch() => Self::Unknown,
            (0xd2f2, 64 | 65) => Self::TwoPorts,
            (0xd2f2, 128 | 129) => Self::TwoSplitPorts,
            (0xd2f4, 144 | 145) => Self::TwoPortsUnderNvos,
            (..0xd2f2, ..=41) => Self::OnePort,
            _ => Self::Unknown,
        }
    }

    /// The cages, and the port numbers in each.
    fn size(self) -> Option<(u8, u8)> {
        match self {
            Self::Unknown | Self::OnePort => None,
            Self::TwoPorts => Some((32, 2)),
            Self::TwoSplitPorts => Some((32, 4)),
            Self::TwoPortsUnderNvos => Some((72, 2)),
        }
    }

    /// `None` where the number says it all.
    pub fn label(self, number: u8) -> Option<String> {
        let ((cages, each), index) = (self.size()?, number.checked_sub(1)?);
        let (cage, within) = (index / each + 1, index % each);
        (cage <= cages).then(|| match self {
            Self::TwoSplitPorts => format!("1/{cage}/{}/{}", within / 2 + 1, within % 2 + 1),
            Self::TwoPortsUnderNvos => format!("sw{cage}p{}", within + 1),
            _ => format!("1/{cage}/{}", within + 1),
        })
    }

    /// `None` for a label that this node does not have.
    pub fn number(self, name: PortName) -> Option<u8> {
        let (cage, port, split) = match name {
            PortName::Number(number) => return Some(number),
            PortName::Label { cage: 1, port, split: None } if self == Self::OnePort => return Some(port),
            PortName::Label { cage, port, split } => (cage, port, split.unwrap_or(1)),
        };
        let (cages, each) = self.size()?;
        (cage <= cages && port <= 2 && split <= each / 2).then(|| (cage - 1) * each + (port - 1) * (each / 2) + split)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_its_port_and_a_label_that_a_switch_lacks_gives_none() {
        use FrontPanel::{OnePort, TwoPorts, TwoPortsUnderNvos, TwoSplitPorts, Unknown};
        for typed in [
            "24",
            "P24",
            "Port 24",
            " 24.0 ",
            "12/2",
            "1/12/2",
            "IB1/12/2",
            "ib 1/12/2",
            "sw12p2",
            "24 (1/12/2)",
            "Port 1/12/2",
        ] {
            assert_eq!(TwoPorts.number(PortName::parse(typed).unwrap()), Some(24), "{typed}");
        }
        for (panel, typed, number) in [
            (OnePort, "1/3", Some(3)),
            (TwoPorts, "1/2", Some(2)),
            (TwoSplitPorts, "1/12/2", Some(47)),
            (OnePort, "12/2", None),
            (TwoPorts, "1/3", None),
            (TwoPorts, "33/1", None),
            (TwoPorts, "1/12/2/2", None),
            (Unknown, "1/1", None),
        ] {
            assert_eq!(panel.number(PortName::parse(typed).unwrap()), number, "{typed}");
        }
        for typed in ["", "0", "255", "ib0", "ib1", "2/12/2", "1.5", "02-Jan", "1/12/2002", "swp1s0"] {
            assert_eq!(PortName::parse(typed), None, "{typed}");
        }
        for (panel, count) in [(TwoPorts, 64), (TwoSplitPorts, 128), (TwoPortsUnderNvos, 144)] {
            assert!((1..=count).all(|number| panel.number(PortName::parse(&panel.label(number).unwrap()).unwrap()) == Some(number)));
            assert_eq!([0, count + 1].map(|number| panel.label(number)), [None, None]);
        }
    }
}
