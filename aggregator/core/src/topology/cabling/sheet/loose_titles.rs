//! Finding the columns by parts of their titles, as in `lhost,lport,rhost,rport`. 0.1.0 read every sheet so, and those must still open.

use std::cmp::Reverse;
use std::ops::Range;

use csv::StringRecord;

use super::columns::Columns;

const DEVICE_WORDS: [&str; 9] = ["name", "node", "device", "switch", "host", "system", "hca", "adapter", "server"];
const SIDE_WORDS: [&str; 15] =
    ["", "end", "a", "b", "z", "from", "to", "source", "src", "destination", "dest", "dst", "local", "remote", "peer"];
const RATE_WORDS: [&str; 3] = ["speed", "width", "rate"];
/// A column with one of these says something about an end, but not which it is.
const OTHER_WORDS: [&str; 10] =
    ["type", "rack", "model", "cable", "label", "location", "serial", "state", "status", "count"];

/// It needs exactly two ports. Each end's name comes before its port, or else each follows its port.
pub fn columns(header: &StringRecord) -> Option<Columns> {
    let titles: Vec<String> = header.iter().map(str::to_lowercase).collect();
    let has = |at: usize, words: &[&str]| words.iter().any(|word| titles[at].contains(word));
    let those = |is_meant: &dyn Fn(usize) -> bool| Vec::from_iter((0..titles.len()).filter(|&at| is_meant(at)));
    let is_plain = |at| !has(at, &OTHER_WORDS) && !has(at, &RATE_WORDS) && !has(at, &["guid"]);
    let [first, second] = those(&|at| is_plain(at) && has(at, &["port"]))[..] else { return None };
    let is_a_side = |at: usize| titles[at].split(|c: char| !c.is_alphabetic()).all(|word| SIDE_WORDS.contains(&word));
    let name_and_guid = |port: usize, among: Range<usize>| {
        let guid = among.clone().find(|&at| has(at, &["guid"]));
        let names =
            among.filter(|&at| is_plain(at) && !titles[at].is_empty() && (has(at, &DEVICE_WORDS) || is_a_side(at)));
        let name = names.max_by_key(|&at| (has(at, &["name"]), has(at, &DEVICE_WORDS), Reverse(at.abs_diff(port))));
        name.or(guid).map(|_| (name, guid))
    };
    let before = name_and_guid(first, 0..first).zip(name_and_guid(second, first + 1..second));
    let (one, other) =
        before.or(name_and_guid(first, first + 1..second).zip(name_and_guid(second, second + 1..titles.len())))?;
    Some(Columns {
        name: [one.0, other.0],
        guid: [one.1, other.1],
        port: [Some(first), Some(second)],
        rates: those(&|at| has(at, &RATE_WORDS)),
        states: those(&|at| titles[at] == "state"),
        internal: those(&|at| titles[at] == "internal").pop(),
        ..Columns::default()
    })
}
