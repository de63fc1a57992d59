//! Finding the nodes that a name means, for selectors, silences and cabling sheets alike.

use std::collections::HashMap;
use std::hash::Hash;

use crate::model::split_switch_name;

/// A node as the matcher is told of it.
pub struct Candidate<'a, Id> {
    pub id: Id,
    pub is_switch: bool,
    /// One that has no link any more gives way to a namesake that has.
    pub is_gone: bool,
    /// A host's name is among them only if it really is one.
    pub names: Vec<&'a str>,
}

/// Two nodes that a name fits equally well.
#[derive(Debug, PartialEq, Eq)]
pub struct Ambiguous<Id>(pub [Id; 2]);

#[derive(Clone)]
struct Entry<Id> {
    id: Id,
    is_switch: bool,
    is_gone: bool,
    /// Empty in the table of whole names.
    host: String,
    /// The adapter in its host, or the chip in its switch.
    device: Option<String>,
}

pub struct Matcher<Id> {
    by_name: HashMap<String, Vec<Entry<Id>>>,
    /// By the short name of the host, or of the switch.
    by_host: HashMap<String, Vec<Entry<Id>>>,
}

fn normalised(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

fn without_domain(host: &str) -> &str {
    host.split_once('.')
        .map(|(short, _)| short)
        .filter(|short| !short.bytes().all(|byte| byte.is_ascii_digit()))
        .unwrap_or(host)
}

/// Whether one is the other, or a shorter form of it.
fn is_same_host(one: &str, other: &str) -> bool {
    let extends = |long: &str, short: &str| {
        long.strip_prefix(short)
            .is_some_and(|rest| rest.is_empty() || (rest.starts_with('.') && rest.contains(char::is_alphabetic)))
    };
    extends(one, other) || extends(other, one)
}

/// Who numbers adapters that way, and its place from 1: the driver's `mlx5_0` is `HCA-1` to OFED and `U1` to ibdiagnet.
fn ordinal(device: &str) -> Option<(&str, u32)> {
    let scheme = device.trim_end_matches(|c: char| c.is_ascii_digit());
    let number: u32 = device[scheme.len()..].parse().ok()?;
    match scheme.trim_end_matches(['-', '_', ' ']) {
        "mlx4" | "mlx5" | "mthca" | "qib" => Some(("driver", number.checked_add(1)?)),
        scheme @ ("hca" | "u") => Some((scheme, number)),
        _ => None,
    }
}

impl<Id: Copy + Ord + Hash> Matcher<Id> {
    pub fn new<'a>(candidates: impl IntoIterator<Item = Candidate<'a, Id>>) -> Self {
        let mut matcher = Self { by_name: HashMap::new(), by_host: HashMap::new() };
        for Candidate { id, is_switch, is_gone, names } in candidates {
            let mut names: Vec<String> = names.into_iter().map(normalised).collect();
            names.sort_unstable();
            names.dedup();
            let entry = |host: &str, device: Option<&str>| Entry {
                id,
                is_switch,
                is_gone,
                host: host.to_owned(),
                device: device.map(str::to_owned),
            };
            let parts = names.iter().filter_map(|name| {
                let of_adapter = || name.split_once(' ').filter(|&(host, _)| names.iter().any(|known| known == host));
                if is_switch { split_switch_name(name) } else { of_adapter() }
            });
            let mut entries: Vec<Entry<Id>> = parts.map(|(host, device)| entry(host, Some(device))).collect();
            // The longest first, so that a short form adds nothing.
            for name in names.iter().rev().filter(|name| !name.contains([' ', ';', '/'])) {
                if !entries.iter().any(|known| is_same_host(&known.host, name)) {
                    entries.push(entry(name, None));
                }
            }
            for name in &names {
                matcher.by_name.entry(name.clone()).or_default().push(entry("", None));
            }
            for entry in entries {
                matcher.by_host.entry(without_domain(&entry.host).to_owned()).or_default().push(entry);
            }
        }
        matcher
    }

    /// Every name in lower case, with the nodes that have it.
    pub fn names(&self) -> impl Iterator<Item = (&str, impl Iterator<Item = Id>)> {
        self.by_name.iter().map(|(name, entries)| (name.as_str(), entries.iter().map(|entry| entry.id)))
    }

    /// One node; or the adapters of one host, or the chips of one switch; or nothing.
    pub fn find(&self, typed: &str) -> Result<Vec<Id>, Ambiguous<Id>> {
        let typed = normalised(typed);
        let members = self.of_host(&typed);
        if !members.is_empty() {
            return preferring_present(members, one_host);
        }
        let entries = match (self.by_name.get(&typed), typed.split_once([' ', ':', '/'])) {
            (Some(entries), _) => entries.iter().collect(),
            (None, Some((host, device))) => {
                with_device(self.of_host(host), device.trim_matches([' ', ':', '/', '(', ')']))
            }
            (None, None) => Vec::new(),
        };
        preferring_present(entries, one_node)
    }

    fn of_host(&self, typed: &str) -> Vec<&Entry<Id>> {
        // Or else "node01.example mlx5_0" would be the host node01 in a longer domain.
        if typed.contains([' ', ':', '/', ',', '*', '?', '[']) {
            return Vec::new();
        }
        self.by_host
            .get(without_domain(typed))
            .into_iter()
            .flatten()
            .filter(|entry| is_same_host(&entry.host, typed))
            .collect()
    }
}

fn with_device<'a, Id>(mut members: Vec<&'a Entry<Id>>, typed: &str) -> Vec<&'a Entry<Id>> {
    let ordinal_of = |entry: &&'a Entry<Id>| ordinal(entry.device.as_deref()?);
    let wanted = ordinal(typed);
    let is_it = |entry: &&'a Entry<Id>| {
        entry.device.as_deref() == Some(typed) || (wanted.is_some() && ordinal_of(entry) == wanted)
    };
    if members.iter().any(is_it) {
        members.retain(is_it);
        return members;
    }
    let Some((scheme, place)) = wanted else { return Vec::new() };
    // Another scheme's order is taken only where the host does not use the one that was typed.
    let uses_scheme = members.iter().filter_map(ordinal_of).any(|(own, _)| own == scheme);
    let is_alone = members.len() == 1;
    members.retain(|entry| match ordinal_of(entry) {
        Some((_, own)) => !uses_scheme && !entry.is_switch && own == place,
        None => is_alone && entry.device.is_none() && place == 1,
    });
    members
}

type Check<Id> = fn(&[&Entry<Id>]) -> Result<(), Ambiguous<Id>>;

fn preferring_present<Id: Copy + Ord>(
    mut entries: Vec<&Entry<Id>>,
    check: Check<Id>,
) -> Result<Vec<Id>, Ambiguous<Id>> {
    entries.sort_by_key(|entry| entry.id);
    if check(&entries).is_err() && entries.iter().any(|entry| !entry.is_gone) {
        entries.retain(|entry| !entry.is_gone);
    }
    check(&entries)?;
    entries.dedup_by_key(|entry| entry.id);
    Ok(entries.iter().map(|entry| entry.id).collect())
}

fn one_node<Id: Copy + Ord>(entries: &[&Entry<Id>]) -> Result<(), Ambiguous<Id>> {
    entries
        .iter()
        .find(|other| other.id != entries[0].id)
        .map_or(Ok(()), |other| Err(Ambiguous([entries[0].id, other.id])))
}

fn one_host<Id: Copy + Ord>(entries: &[&Entry<Id>]) -> Result<(), Ambiguous<Id>> {
    let Some(longest) = entries.iter().rev().max_by_key(|entry| entry.host.len()) else { return Ok(()) };
    let mut chips = HashMap::new();
    for entry in entries {
        if entry.id != longest.id && (entry.is_switch != longest.is_switch || !is_same_host(&entry.host, &longest.host))
        {
            return Err(Ambiguous([longest.id, entry.id]));
        }
        if entry.is_switch
            && let Some(twin) =
                chips.insert(entry.device.as_deref().unwrap_or("u1"), entry.id).filter(|&twin| twin != entry.id)
        {
            return Err(Ambiguous([twin, entry.id]));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_finds_one_node_or_one_host_and_never_one_of_two() {
        let nodes: [&[&str]; 12] = [
            &["gpu01.hpc.example mlx5_0", "gpu01.hpc.example", "gpu01"],
            &["gpu01 mlx5_1", "gpu01"],
            &["gpu02 HCA-1", "gpu02"],
            &["gpu02 HCA-2", "gpu02"],
            &["n1.east mlx5_0", "n1.east", "n1"],
            &["n1.west mlx5_0", "n1.west", "n1"],
            &["store"],
            &["localhost HCA-1"],
            &["localhost HCA-1"],
            &["MF0;leaf01:MQM9700/U1", "leaf01"],
            &["MF0;core:CS7500/L01/U1", "core"],
            &["MF0;core:CS7500/L02/U1", "core"],
        ];
        let candidate = |(id, names): (usize, &&[&'static str])| Candidate {
            id,
            is_switch: id >= 9,
            is_gone: false,
            names: names.to_vec(),
        };
        let matcher = Matcher::new(nodes.iter().enumerate().map(candidate));
        for (spellings, meant) in [
            (&["gpu01", "GPU01.hpc", "gpu01.hpc.example"][..], &[0, 1][..]),
            (
                &[
                    "gpu01 mlx5_0",
                    "gpu01:mlx5_0",
                    "GPU01/MLX5_0",
                    "gpu01  HCA-1",
                    "gpu01/U1",
                    "gpu01.hpc.example mlx5_0",
                ],
                &[0],
            ),
            (&["gpu02 mlx5_1", "gpu02 hca2", "gpu02.hpc.example/HCA-2"], &[3]),
            (&["n1.west", "n1.west mlx5_0"], &[5]),
            (&["store mlx5_0", "Store"], &[6]),
            (&["leaf01", "leaf01.mgmt.example", "leaf01/U1", "mf0;leaf01:mqm9700/u1"], &[9]),
            (&["core"], &[10, 11]),
            (&["core/L02/U1"], &[11]),
            (
                &[
                    "gpu01 mlx5_2",
                    "gpu0",
                    "n1.north",
                    "localhost",
                    "store mlx5_1",
                    "leaf01/1",
                    "leaf01.7",
                    "leaf01 HCA-1",
                    "",
                ],
                &[],
            ),
        ] {
            for typed in spellings {
                assert_eq!(matcher.find(typed), Ok(meant.to_vec()), "{typed}");
            }
        }
        for (typed, both) in [("n1", [4, 5]), ("n1 mlx5_0", [4, 5]), ("localhost HCA-1", [7, 8])] {
            assert_eq!(matcher.find(typed), Err(Ambiguous(both)), "{typed}");
        }
    }
}
