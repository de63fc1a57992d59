//! Slurm host lists, as in `node[001-016,020],login[1-2]`.
//!
//! The crates for this either drop the zero padding or expand without a limit.

use std::collections::{BTreeMap, BTreeSet};

/// Four times the hosts that one subnet can address.
pub const MAX_HOSTS: usize = 200_000;
const MAX_NAME_BYTES: usize = 255;

#[derive(Debug, thiserror::Error)]
#[error("{list:?} is not a host list: {cause}")]
pub struct HostListError {
    list: String,
    cause: String,
}

pub fn expand(list: &str) -> Result<Vec<String>, HostListError> {
    let mut hosts = Vec::new();
    for item in split(list) {
        let room = MAX_HOSTS - hosts.len();
        hosts.extend(expand_item(item, room).map_err(|cause| HostListError { list: list.to_owned(), cause })?);
    }
    Ok(hosts)
}

/// The shortest list of this form that names each once, as `scontrol show hostlist` would.
pub fn compress(names: impl IntoIterator<Item = String>) -> String {
    let mut groups: BTreeMap<(String, String), BTreeSet<(usize, u32)>> = BTreeMap::new();
    let mut items = BTreeSet::new();
    for name in names {
        let suffix = name.trim_end_matches(|last: char| !last.is_ascii_digit());
        let stem = suffix.trim_end_matches(|last: char| last.is_ascii_digit());
        match suffix[stem.len()..].parse() {
            Ok(number) if !name.contains([' ', '[', ']', ',']) => {
                let key = (stem.to_owned(), name[suffix.len()..].to_owned());
                groups.entry(key).or_default().insert((suffix.len() - stem.len(), number));
            }
            _ => drop(items.insert(name)),
        }
    }
    for ((stem, rest), numbers) in groups {
        let numbers: Vec<(usize, u32)> = numbers.into_iter().collect();
        let shown = |&(width, number): &(usize, u32)| format!("{number:0width$}");
        let follows = |&(width, number): &(usize, u32), next: &(usize, u32)| {
            number.checked_add(1).is_some_and(|after| shown(&(width, after)) == shown(next))
        };
        let range = |run: &[(usize, u32)]| match run {
            [first, .., last] => format!("{}-{}", shown(first), shown(last)),
            _ => run.iter().map(shown).collect(),
        };
        let ranges = numbers.chunk_by(follows).map(range).collect::<Vec<_>>().join(",");
        items.insert(if numbers.len() == 1 {
            format!("{stem}{ranges}{rest}")
        } else {
            format!("{stem}[{ranges}]{rest}")
        });
    }
    Vec::from_iter(items).join(",")
}

/// The items between the commas that are outside brackets.
pub fn split(list: &str) -> impl Iterator<Item = &str> {
    let mut inside = false;
    let at_comma = move |character| {
        inside = character == '[' || (inside && character != ']');
        character == ',' && !inside
    };
    list.split(at_comma).map(str::trim).filter(|item| !item.is_empty())
}

fn expand_item(item: &str, room: usize) -> Result<Vec<String>, String> {
    let too_many = || format!("it names more than the limit of {MAX_HOSTS} hosts");
    let (mut names, mut rest) = (vec![String::new()], item);
    while let Some((literal, after)) = rest.split_once('[') {
        let (ranges, after) = after.split_once(']').ok_or("a '[' is never closed")?;
        let mut numbers = Vec::new();
        for range in ranges.split(',') {
            let (low, high) = range.split_once('-').unwrap_or((range, range));
            let (width, first, last) = (low.trim().len(), number(low)?, number(high)?);
            let count = last.checked_sub(first).ok_or_else(|| format!("the range {range} runs backwards"))?;
            if (count as usize + 1 + numbers.len()).saturating_mul(names.len()) > room {
                return Err(too_many());
            }
            if names[0].len() + literal.len() + width + after.split('[').next().unwrap_or_default().len()
                > MAX_NAME_BYTES
            {
                return Err(format!("a name is longer than the limit of {MAX_NAME_BYTES} bytes"));
            }
            numbers.extend((first..=last).map(|number| format!("{number:0width$}")));
        }
        names = names
            .iter()
            .flat_map(|name| numbers.iter().map(move |number| format!("{name}{literal}{number}")))
            .collect();
        rest = after;
    }
    if rest.contains(']') {
        return Err("a ']' is never opened".to_owned());
    }
    if names.len() > room { Err(too_many()) } else { Ok(names.into_iter().map(|name| name + rest).collect()) }
}

fn number(digits: &str) -> Result<u32, String> {
    digits.trim().parse().map_err(|_| format!("{digits:?} is not a number"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compressed_list_expands_to_the_same_hosts() {
        for list in ["gpu[008-010,012]-ib,login,node[8-11,13]", "n[1,01-02]", "r1n[1-2],r2n7", "x99999999999"] {
            assert_eq!(compress(expand(list).unwrap().into_iter().rev().chain(expand(list).unwrap())), list);
        }
    }

    #[test]
    fn padding_lists_and_several_brackets_expand_as_in_slurm() {
        assert_eq!(expand("n[008-010,7], gpu_a").unwrap(), ["n008", "n009", "n010", "n7", "gpu_a"]);
        assert_eq!(expand("r[1-2]n[9-10]-ib").unwrap(), ["r1n9-ib", "r1n10-ib", "r2n9-ib", "r2n10-ib"]);
    }

    #[test]
    fn mistakes_and_excess_are_refused_by_cause() {
        for (list, cause) in [
            ("n[1-2", "never closed"),
            ("n1]", "never opened"),
            ("n[5-1]", "backwards"),
            ("n[a-c]", "not a number"),
            ("n[0-4000000000]", "limit"),
            ("a[0-9999]b[0-9999]", "limit"),
            (&format!("n[{}1]", "0".repeat(70_000)), "limit"),
        ] {
            assert!(expand(list).unwrap_err().to_string().contains(cause), "{list}");
        }
    }
}
