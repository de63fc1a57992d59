//! The node name map that the infiniband-diags tools and OpenSM read.

use std::collections::HashMap;

use ibscope_common::text::Mistake;
use ibscope_common::{Guid, text};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NameMap(HashMap<Guid, String>);

impl NameMap {
    /// Lines of `GUID "name"`. The quotes are optional, and the first line for a GUID wins.
    pub fn parse(source: &str) -> Result<Self, Mistake> {
        let mut names = HashMap::new();
        for (number, line) in
            text::numbered_lines(source).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        {
            let (guid, rest) = line.split_at(line.find(|c: char| c.is_whitespace() || c == '"').unwrap_or(line.len()));
            let guid: Guid = guid.parse().map_err(|error| Mistake::at(number, error))?;
            let name = match rest.trim_start().strip_prefix(['"', '“']) {
                Some(quoted) => {
                    quoted.split_once(['"', '”']).ok_or(Mistake::at(number, "the closing quote is missing"))?.0
                }
                None => rest.split('#').next().unwrap_or_default(),
            };
            if name.trim().is_empty() {
                return Err(Mistake::at(number, "the name is missing: a line reads GUID \"name\""));
            }
            names.entry(guid).or_insert_with(|| text::printable(name.trim()));
        }
        Ok(Self(names))
    }

    pub fn get(&self, guid: Guid) -> Option<&str> {
        self.0.get(&guid).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_are_optional_and_the_first_line_wins() {
        let map = NameMap::parse("# racks\r\n0x1 \"leaf #1\" # top\n\n 0X0002\tspine 2 # x\n0x1 other\n0x3 “rack 3”\n")
            .unwrap();
        assert_eq!([1, 2, 3].map(|guid| map.get(Guid(guid)).unwrap()), ["leaf #1", "spine 2", "rack 3"]);
    }

    #[test]
    fn a_mistake_names_its_line() {
        for source in ["0x1 a\nleaf 0x2", "0x1 a\n0x2", "0x1 a\n0x2 \"open"] {
            assert_eq!(NameMap::parse(source).unwrap_err().line, Some(2));
        }
    }
}
