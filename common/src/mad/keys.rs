//! The keys of a locked-down subnet, and the files that hold them.
//!
//! No message quotes such a file: even a line with a mistake may hold a key.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::Guid;
use crate::text::{self, FileError, FileKind, Mistake};

/// It has no printable form, so that it cannot reach a log.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Key(pub u64);

impl Key {
    pub const NONE: Self = Self(0);

    /// Without `0x` it could be meant as hex or as decimal, and a wrong key is met with silence.
    fn parse(typed: &str) -> Option<Self> {
        let digits = typed.strip_prefix("0x").or(typed.strip_prefix("0X"))?;
        u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+')).map(Self)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(hidden)")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Keys {
    /// The M_Key of every port, unless they differ.
    pub subnet: Key,
    /// By port GUID. Empty unless they differ.
    pub by_port: HashMap<Guid, Key>,
    pub administrator: Key,
}

#[derive(Clone, Debug, Default)]
pub struct KeyFiles {
    pub m_key: Option<PathBuf>,
    pub sa_key: Option<PathBuf>,
}

impl KeyFiles {
    pub fn read(&self) -> Result<Keys, FileError> {
        let mut keys = match &self.m_key {
            Some(path) => FileKind::NodeList.parse(path, Keys::parse)?,
            None => Keys::default(),
        };
        if let Some(path) = &self.sa_key {
            keys.administrator = FileKind::Secret.parse(path, |source| one_key(source, "sa_key"))?;
        }
        Ok(keys)
    }
}

impl Keys {
    /// M_Keys: one, or OpenSM's `guid2mkey`, whose lines are a port GUID and its key.
    pub fn parse(source: &str) -> Result<Self, Mistake> {
        Self::parse_for(source, "m_key")
    }

    fn parse_for(source: &str, option: &str) -> Result<Self, Mistake> {
        let is_pair = |words: &[&str]| matches!(words, [guid, _] if Key::parse(guid).is_some());
        if !lines(source).next().is_some_and(|(_, words)| is_pair(&words)) {
            return Ok(Self { subnet: one_key(source, option)?, ..Self::default() });
        }
        let mut by_port = HashMap::new();
        for (number, words) in lines(source) {
            let Some([Some(Key(guid)), Some(key)]) = <[&str; 2]>::try_from(words).ok().map(|both| both.map(Key::parse))
            else {
                return Err(Mistake::at(
                    number,
                    "a line has a port GUID and its key, each as 0x and up to 16 hex digits",
                ));
            };
            if by_port.insert(Guid(guid), key).is_some_and(|earlier| earlier != key) {
                return Err(Mistake::at(number, "an earlier line gives this port another key"));
            }
        }
        Ok(match by_port.values().next() {
            Some(&subnet) if by_port.values().all(|&key| key == subnet) => Self { subnet, ..Self::default() },
            _ => Self { by_port, ..Self::default() },
        })
    }
}

/// The keys of the vendor class: one for the subnet, or the subnet manager's `guid2vskey`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VendorKeys(Keys);

impl VendorKeys {
    pub fn read(path: Option<&Path>) -> Result<Self, FileError> {
        path.map_or_else(|| Ok(Self::default()), |path| FileKind::NodeList.parse(path, Self::parse))
    }

    pub fn parse(source: &str) -> Result<Self, Mistake> {
        Keys::parse_for(source, "vs_key").map(Self)
    }

    /// `None` for a port that a list of keys lacks.
    pub fn of(&self, port_guid: Guid) -> Option<Key> {
        if self.0.by_port.is_empty() { Some(self.0.subnet) } else { self.0.by_port.get(&port_guid).copied() }
    }
}

fn lines(source: &str) -> impl Iterator<Item = (usize, Vec<&str>)> {
    text::numbered_lines(source)
        .map(|(number, line)| {
            (number, line.split('#').next().unwrap_or_default().split_whitespace().collect::<Vec<_>>())
        })
        .filter(|(_, words)| !words.is_empty())
}

/// A key alone, or on the line that `option` has in `opensm.conf`.
fn one_key(source: &str, option: &str) -> Result<Key, Mistake> {
    let mut candidates = lines(source).filter_map(|(number, words)| match words[..] {
        [key] if key.starts_with(|first: char| first.is_ascii_digit()) => Some((number, key)),
        [name, key] if name == option => Some((number, key)),
        _ => None,
    });
    let form = "0x and up to 16 hex digits";
    match (candidates.next(), candidates.next()) {
        (Some((number, key)), None) => Key::parse(key).ok_or_else(|| Mistake::at(number, format!("a key is {form}"))),
        (_, Some((number, _))) => Err(Mistake::at(number, "this is a second key")),
        (None, None) => {
            Err(Mistake { line: None, cause: format!("it holds no key: write {form}, alone or after {option}") })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_key_may_stand_alone_in_opensms_options_or_on_every_line_of_guid2mkey() {
        for source in [
            "0xAB\n",
            "# the key\r\n 0X00000000000000ab # since May\r\n",
            "guid 0x0000000000000000\nm_key 0x00000000000000ab\nm_key_lease_period 0\nsa_key 0x1\n",
            "0x0002c90300000001 0x00000000000000ab\n\n0x0002c90300000002\t0xab\n\n",
        ] {
            assert_eq!(Keys::parse(source), Ok(Keys { subnet: Key(0xab), ..Keys::default() }), "{source}");
        }
        assert_eq!(one_key("m_key 0x2\nsa_key 0x1\n", "sa_key"), Ok(Key(1)));
    }

    #[test]
    fn keys_that_differ_are_kept_by_port() {
        let keys = Keys::parse("0x1 0xa\n\n0x2 0xb\n").unwrap();
        assert_eq!((keys.subnet, keys.by_port[&Guid(1)], keys.by_port[&Guid(2)]), (Key::NONE, Key(0xa), Key(0xb)));
        assert!(!format!("{keys:?} {keys:x?}").contains("Key(a"));
    }

    #[test]
    fn a_mistake_names_its_line_and_quotes_nothing() {
        for (source, line) in [
            ("\n7777", Some(2)),
            ("0x7777z", Some(1)),
            ("0x7777\n0x7777", Some(2)),
            ("0x1 0x2\n0x2 7777", Some(2)),
            ("0x1 0x2\n0x1 0x7777", Some(2)),
            ("0x1 0x2\n0x7777", Some(2)),
            ("0x77777777777777777", Some(1)),
            ("key 0x7777", None),
            ("", None),
        ] {
            let mistake = Keys::parse(source).unwrap_err();
            assert!(mistake.line == line && !mistake.cause.contains("7777"), "{source}: {mistake:?}");
        }
    }
}
