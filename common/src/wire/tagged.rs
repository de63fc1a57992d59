//! Each message as an envelope, which is how version 2 sends it.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::frame::DECODE_LIMIT;
use super::v1::{AgentMessage, AggregatorMessage};
use crate::codec::DecodeError;
use crate::envelope::{Envelope, Fields};

/// What one side of a connection sends.
pub trait Message: Serialize + DeserializeOwned {
    /// What the other side sends.
    type Opposite: Message;
    /// The first is that of the greeting.
    const TAGS: &[&str];
    /// How many of those, from the first, version 1 has.
    const TAGS_IN_V1: usize;

    fn to_envelope(&self) -> Envelope;

    /// `None` for a tag that is not known.
    fn from_fields(tag: &str, fields: &mut Fields<DECODE_LIMIT>) -> Result<Option<Self>, DecodeError>;
}

impl Message for AgentMessage {
    type Opposite = AggregatorMessage;
    const TAGS: &[&str] = &["hello", "batch", "goodbye", "pcie_paths", "physical", "check"];
    const TAGS_IN_V1: usize = 3;

    fn to_envelope(&self) -> Envelope {
        match self {
            Self::Hello { software, host_name, boot } => Envelope::new("hello", &(software, host_name, boot)),
            Self::Batch { sent, offset, batch } => Envelope::new("batch", &(sent, offset, batch)),
            Self::Goodbye => Envelope::new("goodbye", &()),
            Self::PciePaths(paths) => Envelope::new("pcie_paths", paths),
            Self::Physical { port, reading } => Envelope::new("physical", &(port, reading)),
            Self::Check { id, rate } => Envelope::new("check", &(id, rate)),
        }
    }

    fn from_fields(tag: &str, fields: &mut Fields<DECODE_LIMIT>) -> Result<Option<Self>, DecodeError> {
        Ok(Some(match tag {
            "hello" => Self::Hello { software: fields.read()?, host_name: fields.read()?, boot: fields.read()? },
            "batch" => Self::Batch { sent: fields.read()?, offset: fields.read()?, batch: fields.read()? },
            "goodbye" => Self::Goodbye,
            "pcie_paths" => Self::PciePaths(fields.read()?),
            "physical" => Self::Physical { port: fields.read()?, reading: fields.read()? },
            "check" => Self::Check { id: fields.read()?, rate: fields.read()? },
            _ => return Ok(None),
        }))
    }
}

impl Message for AggregatorMessage {
    type Opposite = AgentMessage;
    const TAGS: &[&str] = &["welcome", "stored", "clear", "read", "ignore", "reset", "read_physical", "checked"];
    const TAGS_IN_V1: usize = 6;

    fn to_envelope(&self) -> Envelope {
        match self {
            Self::Welcome { interval, clock } => Envelope::new("welcome", &(interval, clock)),
            Self::Stored { batch, clock } => Envelope::new("stored", &(batch, clock)),
            Self::Clear { port, counters } => Envelope::new("clear", &(port, counters)),
            Self::Read { trap } => Envelope::new("read", trap),
            Self::Ignore { ports } => Envelope::new("ignore", ports),
            Self::Reset { port } => Envelope::new("reset", port),
            Self::ReadPhysical { port, query } => Envelope::new("read_physical", &(port, query)),
            Self::Checked { id, report } => Envelope::new("checked", &(id, report)),
        }
    }

    fn from_fields(tag: &str, fields: &mut Fields<DECODE_LIMIT>) -> Result<Option<Self>, DecodeError> {
        Ok(Some(match tag {
            "welcome" => Self::Welcome { interval: fields.read()?, clock: fields.read()? },
            "stored" => Self::Stored { batch: fields.read()?, clock: fields.read()? },
            "clear" => Self::Clear { port: fields.read()?, counters: fields.read()? },
            "read" => Self::Read { trap: fields.read()? },
            "ignore" => Self::Ignore { ports: fields.read()? },
            "reset" => Self::Reset { port: fields.read()? },
            "read_physical" => Self::ReadPhysical { port: fields.read()?, query: fields.read()? },
            "checked" => Self::Checked { id: fields.read()?, report: fields.read()? },
            _ => return Ok(None),
        }))
    }
}
