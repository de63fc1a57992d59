//! Reads what `ibnetdiscover` prints: plain, grouped (`-g`), as ports (`-p`), or in ibdiagnet's
//! dialect. Lines of other kinds, such as warnings and shell prompts, are passed over.

use std::path::Path;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::{Node, NodeKind, Port, PortState, Topology};
use crate::text::{self, FileError, FileKind, Mistake};
use crate::{Guid, Lid, PortId, Rate, Speed, Width};

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the patterns are constants")
}

static NODE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)^(Switch|Ca|Hca|Rt)\s*(\d+)\s*"([^"]*)"\s*(?:#[^"]*"(.*)"([^"]*))?"#));
static LINK: LazyLock<Regex> = LazyLock::new(|| pattern(r#"^\[(\d+)\]([^"]*)"([^"]*)"\s*\[(\d+)\]"#));
static PORT_GUID: LazyLock<Regex> = LazyLock::new(|| pattern(r"\(([0-9a-fA-F]{6,16})\)"));
static OWN_LID: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)lid\s+(\d+)\s+lmc\s+(\d)"));
static RATE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\b(\d+)x\s*([A-Z]DR(?:10)?)\b"));
static PORT_ROW: LazyLock<Regex> = LazyLock::new(|| {
    let end = r"(SW|CA|RT)\s+(\d+)\s+(\d+)\s+(0x[0-9a-f]+)";
    pattern(&format!(r"(?i)^{end}\s+(\S+\s+\S+)\s+-\s+{end}\s+\(\s*'(.*)'\s+-\s+'(.*)'\s*\)"))
});

impl Topology {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        FileKind::Topology.parse(path, Self::parse)
    }

    pub fn parse(source: &str) -> Result<Self, Mistake> {
        let mut parser = Parser::default();
        for (number, line) in text::numbered_lines(source) {
            parser.line(number, line).map_err(|cause| Mistake::at(number, cause))?;
        }
        parser.finish()
    }
}

#[derive(Default)]
struct Parser {
    topology: Topology,
    current: Option<Guid>,
    vendor_id: u32,
    device_id: u16,
    system_guid: Guid,
    /// Kept until the end, because a link may name a node that comes later.
    links: Vec<(usize, [PortId; 2], Option<Rate>)>,
}

impl Parser {
    fn line(&mut self, number: usize, line: &str) -> Result<(), String> {
        if line.starts_with('[') {
            return match LINK.captures(line) {
                Some(link) => self.link(number, &link, &line[link[0].len()..]),
                None if is_broken_link(line) => Err("a port line should read [PORT] \"PEER\"[PORT]".to_owned()),
                None => Ok(()),
            };
        }
        if let Some((key, value)) = line.split_once("=0x").filter(|(key, _)| !key.contains(' ')) {
            let digits = value.split(|c: char| !c.is_ascii_hexdigit()).next().unwrap_or_default();
            let value = u64::from_str_radix(digits, 16).unwrap_or(0);
            match key.to_ascii_lowercase().as_str() {
                "vendid" => self.vendor_id = value as u32,
                "devid" => self.device_id = value as u16,
                "sysimgguid" => self.system_guid = Guid(value),
                _ => {}
            }
        } else if let Some(node) = NODE.captures(line) {
            self.node(&node)?;
        } else if let Some(row) = PORT_ROW.captures(line) {
            self.port_row(number, &row)?;
        }
        Ok(())
    }

    fn node(&mut self, found: &Captures) -> Result<(), String> {
        let guid = node_id(&found[3])?;
        let description = found.get(4).map_or("", |text| text.as_str().trim());
        let mut node = Node::new(kind(&found[1]), description, port_number(&found[2])?);
        node.vendor_id = std::mem::take(&mut self.vendor_id);
        node.device_id = std::mem::take(&mut self.device_id);
        node.system_guid = std::mem::take(&mut self.system_guid);
        node.recognise_aggregation();
        if node.is_switch() {
            node.ports.insert(0, addressed_port(guid, found.get(5).map_or("", |text| text.as_str())));
        }
        self.topology.nodes.entry(guid).or_insert(node);
        self.current = Some(guid);
        Ok(())
    }

    fn link(&mut self, number: usize, found: &Captures, rest: &str) -> Result<(), String> {
        let guid = self.current.ok_or("a port line comes before any Switch or Ca line")?;
        let near = PortId::new(guid, port_number(&found[1])?);
        let far = PortId::new(node_id(&found[3])?, port_number(&found[4])?);
        // A description may hold anything, so what it is quoted between is read apart from it.
        let before = rest.split('"').next().unwrap_or_default();
        let after = rest.rsplit('"').next().unwrap_or_default();
        if let Some(node) = self.topology.nodes.get_mut(&guid).filter(|node| !node.is_switch()) {
            let port_guid = PORT_GUID.captures(&found[2]).and_then(|digits| digits[1].parse().ok());
            node.ports.insert(near.port, addressed_port(port_guid.unwrap_or(guid), before));
        }
        self.links.push((number, [near, far], rate(after)));
        Ok(())
    }

    /// A line of `ibnetdiscover -p`. It names an adapter by its port GUID, so each port becomes a node.
    fn port_row(&mut self, number: usize, row: &Captures) -> Result<(), String> {
        let mut end = |at: usize, description: &str| -> Result<PortId, String> {
            let guid: Guid = row[at + 3].parse().map_err(|error| format!("{error}"))?;
            let port = port_number(&row[at + 2])?;
            let node =
                self.topology.nodes.entry(guid).or_insert_with(|| Node::new(kind(&row[at]), description.trim(), 0));
            node.recognise_aggregation();
            node.port_count = node.port_count.max(port);
            let lid = Lid(row[at + 1].parse().unwrap_or(0));
            node.ports.insert(node.lid_holder(port), Port { lid, ..Port::new(guid, PortState::Active) });
            Ok(PortId::new(guid, port))
        };
        let ends = [end(1, &row[10])?, end(6, &row[11])?];
        self.links.push((number, ends, rate(&row[5])));
        Ok(())
    }

    fn finish(mut self) -> Result<Topology, Mistake> {
        if self.links.is_empty() {
            return Err(Mistake {
                line: None,
                cause: "no links were found: is this output of ibnetdiscover?".to_owned(),
            });
        }
        for (line, ends, rate) in self.links {
            for (end, peer) in [(ends[0], ends[1]), (ends[1], ends[0])] {
                let Some(node) = self.topology.nodes.get(&end.guid) else {
                    return Err(Mistake::at(
                        line,
                        format!("node {} is never described: is the file cut short?", end.guid),
                    ));
                };
                if end == peer || !(1..=node.port_count).contains(&end.port) {
                    return Err(Mistake::at(
                        line,
                        format!("{end} cannot be an end of this link: the node has {} ports", node.port_count),
                    ));
                }
                if let Some(other) = self.topology.port(end).and_then(|port| port.peer).filter(|&other| other != peer) {
                    return Err(Mistake::at(line, format!("{end} is cabled to both {other} and {peer}")));
                }
            }
            self.topology.connect(ends, rate);
        }
        Ok(self.topology)
    }
}

/// Prompts such as `[root@head ~]#` and log stamps such as `[12.5]` start with a bracket too.
fn is_broken_link(line: &str) -> bool {
    line[1..].split_once(']').is_some_and(|(inside, rest)| inside.parse::<u8>().is_ok() && rest.contains('"'))
}

fn kind(word: &str) -> NodeKind {
    match word.to_ascii_lowercase().as_str() {
        "switch" | "sw" => NodeKind::Switch,
        "rt" => NodeKind::Router,
        _ => NodeKind::Adapter,
    }
}

fn node_id(id: &str) -> Result<Guid, String> {
    let guid = id.split_once('-').filter(|(letter, _)| letter.len() == 1).and_then(|(_, digits)| digits.parse().ok());
    guid.ok_or_else(|| format!("{id:?} is not a node id such as \"S-0002c903007b78b0\""))
}

fn port_number(digits: &str) -> Result<u8, String> {
    digits
        .parse()
        .ok()
        .filter(|&port| port < 255)
        .ok_or_else(|| format!("{digits} is above the highest port number, 254"))
}

fn addressed_port(guid: Guid, comment: &str) -> Port {
    let mut port = Port::new(guid, PortState::Active);
    if let Some(found) = OWN_LID.captures(comment) {
        port.lid = Lid(found[1].parse().unwrap_or(0));
        port.lmc = found[2].parse().unwrap_or(0).min(7);
    }
    port
}

fn rate(comment: &str) -> Option<Rate> {
    let found = RATE.captures(comment)?;
    Some(Rate::new(Width::from_lanes(found[1].parse().ok()?)?, Speed::from_name(&found[2])?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "vendid=0x2c9\ndevid=0xd2f0\nswitchguid=0xa0(a0)\n\
        Switch\t41 \"S-00000000000000a0\"\t\t# \"leaf \"one\"\" enhanced port 0 lid 3 lmc 0\n\
        [1]\t\"H-00000000000000b0\"[2](1000b2) \t\t# \"4xSDR lid 9 lmc 0\" lid 8 2xHDR\n\
        [5]\t\"S-00000000000000a0\"[6]\t\t# \"leaf\" lid 3 4xFDR10\n\
        [6]\t\"S-00000000000000a0\"[5]\t\t# \"leaf\" lid 3 4xFDR10\n\n\
        caguid=0xb0\nCa\t2 \"H-00000000000000b0\"\t\t# \"node1 mlx5_0 \"\n\
        [2](1000b2) \t\"S-00000000000000a0\"[1]\t\t# lid 8 lmc 2 \"leaf\" lid 3 2xHDR\n";

    #[test]
    fn nodes_links_and_addresses_are_read() {
        let topology = Topology::parse(CLEAN).unwrap();
        let (switch, host) = (&topology.nodes[&Guid(0xa0)], &topology.nodes[&Guid(0xb0)]);
        assert_eq!(
            (&switch.description[..], switch.device_id, switch.lid_of(5)),
            (&b"leaf \"one\""[..], 0xd2f0, Some(Lid(3)))
        );
        assert_eq!(switch.ports[&5].rate.unwrap().to_string(), "4x FDR10");
        let port = &host.ports[&2];
        assert_eq!(
            (port.guid, port.lids().count(), port.rate.unwrap().to_string()),
            (Guid(0x1000b2), 4, "2x HDR".into())
        );
        assert_eq!((&host.description[..], topology.links().count()), (&b"node1 mlx5_0"[..], 2));
    }

    #[test]
    fn files_as_people_save_them_give_the_same_topology() {
        for saved in [
            CLEAN.replace('\n', "\r\n"),
            CLEAN.replace('\t', "    "),
            CLEAN.replace('\t', ""),
            format!(
                "Last login: today\n[root@head ~]# ibnetdiscover\nibwarn: [42] mad_rpc: failed\n{CLEAN}[root@head ~]# "
            ),
            CLEAN.replace("[1]\t", "[1](1/1/1)\t").replace("[2](", "[2](B143D0F0/0/0/1)("),
            CLEAN.replace("[5]\t", "[5][ext 2]\t"),
        ] {
            assert_eq!(Topology::parse(&saved), Topology::parse(CLEAN), "{saved}");
        }
    }

    #[test]
    fn the_port_listing_is_read() {
        let listing = "SW 4 7 0x00a0 4x ??? 'leaf'\nCA 79  1 0x00b1 4x QDR - SW 4 28 0x00a0 ( 'n1 qib0' - 'leaf' )\n";
        let topology = Topology::parse(listing).unwrap();
        assert_eq!(topology.links().collect::<Vec<_>>(), [[PortId::new(Guid(0xa0), 28), PortId::new(Guid(0xb1), 1)]]);
        assert_eq!(topology.nodes[&Guid(0xb1)].lid_of(1), Some(Lid(79)));
    }

    #[test]
    fn a_file_that_cannot_be_right_names_the_line() {
        for (broken, line, cause) in [
            (CLEAN[..CLEAN.find("caguid").unwrap()].to_owned(), Some(5), "cut short"),
            (
                CLEAN.replace("[6]\t\"S-00000000000000a0\"[5]", "[7]\t\"S-00000000000000a0\"[5]"),
                Some(7),
                "cabled to both",
            ),
            (CLEAN.replace("\"[6]", "\"[60]"), Some(6), "has 41 ports"),
            (CLEAN.replace("a0\"[6]", "a0"), Some(6), "should read"),
            ("nothing here".to_owned(), None, "no links"),
        ] {
            let mistake = Topology::parse(&broken).unwrap_err();
            assert!(mistake.line == line && mistake.cause.contains(cause), "{mistake:?}");
        }
    }
}
