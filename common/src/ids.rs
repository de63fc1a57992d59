use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

/// A node or port GUID. As text it is `0x` and 16 hex digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, pattern = "^0x[0-9a-f]{16}$")]
pub struct Guid(pub u64);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a GUID, which has up to 16 hex digits, as in 0x0002c90300f9bfa0")]
pub struct NotAGuid(String);

impl FromStr for Guid {
    type Err = NotAGuid;

    /// Takes hex with or without `0x`, and the colons that sysfs prints.
    fn from_str(text: &str) -> Result<Self, NotAGuid> {
        let lower = text.to_ascii_lowercase().replace(':', "");
        let digits = lower.strip_prefix("0x").unwrap_or(&lower);
        match u64::from_str_radix(digits, 16) {
            Ok(value) if !digits.starts_with('+') => Ok(Self(value)),
            _ => Err(NotAGuid(text.to_owned())),
        }
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#018x}", self.0)
    }
}

impl fmt::Debug for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Guid {
    /// An IPoIB hardware address has twenty bytes, of which the last eight are its port's GUID.
    pub fn in_ipoib_address(address: &str) -> Option<Self> {
        address.get(12 * 3..).filter(|_| address.len() == 20 * 3 - 1)?.parse().ok()
    }
}

impl Serialize for Guid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { serializer.serialize_u64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Guid {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
        } else {
            u64::deserialize(deserializer).map(Self)
        }
    }
}

/// A local identifier: a label that the subnet manager may move to another port at any time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
pub struct Lid(pub u16);

impl Lid {
    pub const PERMISSIVE: Self = Self(0xFFFF);

    /// Whether a packet sent to this LID reaches exactly one port.
    pub fn is_unicast(self) -> bool {
        (1..0xC000).contains(&self.0)
    }
}

impl fmt::Display for Lid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The lasting identity of a port: its node's GUID and its number there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PortId {
    pub guid: Guid,
    pub port: u8,
}

impl PortId {
    pub fn new(guid: Guid, port: u8) -> Self {
        Self { guid, port }
    }
}

impl fmt::Display for PortId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.guid, self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guid_reads_in_every_spelling_that_the_tools_print() {
        for text in ["0x0002c90300f9bfa0", "0X2C90300F9BFA0", "2c90300f9bfa0", "0002:c903:00f9:bfa0"] {
            assert_eq!(text.parse::<Guid>().unwrap().to_string(), "0x0002c90300f9bfa0");
        }
        for text in ["", "0x", "0x+1", "0x10002c90300f9bfa0", "leaf01"] {
            assert!(text.parse::<Guid>().is_err(), "{text}");
        }
    }
}
