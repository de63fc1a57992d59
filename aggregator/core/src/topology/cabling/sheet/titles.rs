//! What the title of a column says: what is in it, and of which end of the cable.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Name,
    Guid,
    Adapter,
    Port,
    Rack,
    Location,
    Unit,
    Cable,
    Rate,
    State,
    Internal,
    Protocol,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    From,
    To,
}

#[derive(Clone, Copy, Debug)]
pub struct Title {
    pub content: Content,
    pub side: Option<Side>,
    /// What kind of node it is about, as in "leaf".
    pub kind: Option<&'static str>,
    /// It has no word but those known here, unlike "Project name".
    pub is_plain: bool,
    /// It says "name", unlike "Device".
    pub says_name: bool,
    /// NVIDIA's "HCA/Port", whose numbers count a host's adapters.
    pub counts_adapters: bool,
}

const FROM: &[&str] = &["a", "from", "source", "src", "start", "local", "near", "origin"];
const TO: &[&str] = &[
    "b",
    "z",
    "to",
    "destination",
    "dest",
    "dst",
    "remote",
    "peer",
    "far",
    "target",
    "connected",
    "connects",
    "other",
    "neighbor",
    "neighbour",
];
const HOSTS: &[&str] = &["host", "server", "compute", "machine"];
const SWITCHES: &[&str] = &["leaf", "spine", "core", "tor", "switch", "sw"];
const NODES: &[&str] = &["name", "node", "device", "dev", "system", "equipment", "fqdn"];
const ADAPTERS: &[&str] = &["hca", "adapter", "adaptor", "nic", "ca", "card", "ibdev"];
const PORTS: &[&str] = &["port", "interface", "intf", "termination"];
const RATES: &[&str] = &["rate", "speed", "width", "bandwidth", "gbps"];
const RACKS: &[&str] = &["rack", "cabinet"];
const UNITS: &[&str] = &["u", "ru", "unit", "elevation"];
const CABLES: &[&str] = &["cable", "label", "tag"];
const FILLERS: &[&str] = &[
    "end",
    "side",
    "id",
    "no",
    "nr",
    "num",
    "number",
    "fields",
    "ib",
    "infiniband",
    "link",
    "height",
    "position",
    "1",
    "2",
    "planned",
    "expected",
];
const SINGLE_WORDS: &[&str] = &["guid", "location", "state", "status", "internal", "protocol", "transport"];
/// A column with one of these says something about a cable's end, or is of another network.
const ASIDES: &[&str] = &[
    "type",
    "model",
    "serial",
    "count",
    "length",
    "notes",
    "note",
    "comment",
    "lid",
    "ip",
    "mac",
    "mgmt",
    "management",
    "bmc",
    "ipmi",
    "pdu",
    "power",
    "console",
    "eth",
    "ethernet",
    "vendor",
    "role",
    "firmware",
    "slot",
    "max",
    "error",
    "fan",
];
const ALL: [&[&str]; 14] =
    [FROM, TO, HOSTS, SWITCHES, NODES, ADAPTERS, PORTS, RATES, RACKS, UNITS, CABLES, FILLERS, SINGLE_WORDS, ASIDES];

/// The known words that make up the whole run, as in "switchport". There are none in "reported".
fn known_words(run: &str, most: usize) -> Option<Vec<&'static str>> {
    let all = || ALL.into_iter().flatten().copied();
    if let Some(word) = all().find(|&word| run == word || (word.len() > 3 && run.strip_suffix('s') == Some(word))) {
        return Some(vec![word]);
    }
    all()
        .filter(|_| most > 1)
        .find_map(|first| Some([vec![first], known_words(run.strip_prefix(first)?, most - 1)?].concat()))
}

/// Split at anything but letters, and where a capital follows a small letter. An unknown word is `None`.
fn words(title: &str) -> Vec<Option<&'static str>> {
    let characters: Vec<char> = title.chars().collect();
    let is_one_word = |one: &char, next: &char| {
        (one.is_alphabetic() && next.is_alphabetic() && !(one.is_lowercase() && next.is_uppercase()))
            || (one.is_numeric() && next.is_numeric())
    };
    let runs = characters
        .chunk_by(is_one_word)
        .filter(|run| run[0].is_alphanumeric())
        .map(|run| String::from_iter(run).to_lowercase());
    runs.flat_map(|run| known_words(&run, 3).map_or(vec![None], |words| words.into_iter().map(Some).collect()))
        .collect()
}

impl Title {
    pub fn read(title: &str) -> Self {
        const MAX_BYTES: usize = 80;
        // "leaf01" and "Port 17" are cells of a row.
        let is_a_value = title.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() > 1);
        let words = if title.len() > MAX_BYTES || is_a_value { Vec::new() } else { words(title) };
        let first_of = |list: &[&'static str]| list.iter().copied().find(|&word| words.contains(&Some(word)));
        let has = |list: &[&'static str]| first_of(list).is_some();
        let is_plain = !words.contains(&None);
        let side = if has(FROM) { Some(Side::From) } else { (has(TO) || has(&["end"])).then_some(Side::To) };
        let names_a_node = has(HOSTS) || has(SWITCHES) || has(NODES);
        let content = match () {
            () if has(ASIDES) => Content::Other,
            () if has(&["guid"]) => Content::Guid,
            () if has(RATES) => Content::Rate,
            () if has(&["state", "status"]) => Content::State,
            () if has(UNITS) && is_plain => Content::Unit,
            () if has(RACKS) => Content::Rack,
            () if has(&["location"]) => Content::Location,
            () if has(CABLES) && is_plain && !has(PORTS) && (has(&["cable"]) || !names_a_node) => Content::Cable,
            () if has(CABLES) || has(&["position"]) => Content::Other,
            () if has(PORTS) => Content::Port,
            () if has(ADAPTERS) => Content::Adapter,
            () if names_a_node => Content::Name,
            () if words == [Some("internal")] => Content::Internal,
            () if has(&["protocol", "transport"]) => Content::Protocol,
            () if side.is_some() && is_plain && !has(&["id", "height"]) => Content::Name,
            () => Content::Other,
        };
        let kind = first_of(SWITCHES)
            .map(|kind| if kind == "sw" { "switch" } else { kind })
            .or((has(HOSTS) || has(ADAPTERS)).then_some("host"));
        Self {
            content,
            side,
            kind,
            is_plain,
            says_name: has(&["name"]),
            counts_adapters: has(ADAPTERS) && has(PORTS) && title.contains('/'),
        }
    }
}
