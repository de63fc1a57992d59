//! The messages of all versions, each as an envelope, which is how version 2 sends it.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::frame::DECODE_LIMIT;
use super::v1::{AgentMessage, AggregatorMessage};
use crate::PortId;
use crate::check::RailReport;
use crate::codec::DecodeError;
use crate::envelope::{Envelope, Fields};
use crate::physical::{PhysicalQuery, PhysicalReading};
use crate::sysfs::PciePaths;

/// Its serde form is that of version 1, which has only the first variant. Later versions add to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, from = "AgentMessage")]
#[doc(hidden)]
pub enum FromAgent {
    V1(AgentMessage),
    /// It comes before the inventory that it belongs to.
    PciePaths(PciePaths),
    /// It answers `ReadPhysical`, and is neither acknowledged nor spooled.
    Physical {
        port: PortId,
        reading: Box<PhysicalReading>,
    },
    /// Asks whether the host is fit. The rate is as it was typed.
    Check {
        id: u64,
        rate: Option<String>,
    },
}

/// The same in the other direction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, from = "AggregatorMessage")]
#[doc(hidden)]
pub enum ToAgent {
    V1(AggregatorMessage),
    /// Read the vendor registers of this port's adapter.
    ReadPhysical {
        port: PortId,
        query: PhysicalQuery,
    },
    /// It answers `Check`.
    Checked {
        id: u64,
        report: RailReport,
    },
}

impl From<AgentMessage> for FromAgent {
    fn from(message: AgentMessage) -> Self {
        Self::V1(message)
    }
}

impl From<AggregatorMessage> for ToAgent {
    fn from(message: AggregatorMessage) -> Self {
        Self::V1(message)
    }
}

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

impl Message for FromAgent {
    type Opposite = ToAgent;
    const TAGS: &[&str] = &["hello", "batch", "goodbye", "pcie_paths", "physical", "check"];
    const TAGS_IN_V1: usize = 3;

    fn to_envelope(&self) -> Envelope {
        match self {
            Self::V1(AgentMessage::Hello { software, host_name, boot }) => {
                Envelope::new("hello", &(software, host_name, boot))
            }
            Self::V1(AgentMessage::Batch { sent, offset, batch }) => Envelope::new("batch", &(sent, offset, batch)),
            Self::V1(AgentMessage::Goodbye) => Envelope::new("goodbye", &()),
            Self::PciePaths(paths) => Envelope::new("pcie_paths", paths),
            Self::Physical { port, reading } => Envelope::new("physical", &(port, reading)),
            Self::Check { id, rate } => Envelope::new("check", &(id, rate)),
        }
    }

    fn from_fields(tag: &str, fields: &mut Fields<DECODE_LIMIT>) -> Result<Option<Self>, DecodeError> {
        Ok(Some(match tag {
            "hello" => Self::V1(AgentMessage::Hello {
                software: fields.read()?,
                host_name: fields.read()?,
                boot: fields.read()?,
            }),
            "batch" => {
                Self::V1(AgentMessage::Batch { sent: fields.read()?, offset: fields.read()?, batch: fields.read()? })
            }
            "goodbye" => Self::V1(AgentMessage::Goodbye),
            "pcie_paths" => Self::PciePaths(fields.read()?),
            "physical" => Self::Physical { port: fields.read()?, reading: fields.read()? },
            "check" => Self::Check { id: fields.read()?, rate: fields.read()? },
            _ => return Ok(None),
        }))
    }
}

impl Message for ToAgent {
    type Opposite = FromAgent;
    const TAGS: &[&str] = &["welcome", "stored", "clear", "read", "ignore", "reset", "read_physical", "checked"];
    const TAGS_IN_V1: usize = 6;

    fn to_envelope(&self) -> Envelope {
        match self {
            Self::V1(AggregatorMessage::Welcome { interval, clock }) => Envelope::new("welcome", &(interval, clock)),
            Self::V1(AggregatorMessage::Stored { batch, clock }) => Envelope::new("stored", &(batch, clock)),
            Self::V1(AggregatorMessage::Clear { port, counters }) => Envelope::new("clear", &(port, counters)),
            Self::V1(AggregatorMessage::Read { trap }) => Envelope::new("read", trap),
            Self::V1(AggregatorMessage::Ignore { ports }) => Envelope::new("ignore", ports),
            Self::V1(AggregatorMessage::Reset { port }) => Envelope::new("reset", port),
            Self::ReadPhysical { port, query } => Envelope::new("read_physical", &(port, query)),
            Self::Checked { id, report } => Envelope::new("checked", &(id, report)),
        }
    }

    fn from_fields(tag: &str, fields: &mut Fields<DECODE_LIMIT>) -> Result<Option<Self>, DecodeError> {
        Ok(Some(match tag {
            "welcome" => Self::V1(AggregatorMessage::Welcome { interval: fields.read()?, clock: fields.read()? }),
            "stored" => Self::V1(AggregatorMessage::Stored { batch: fields.read()?, clock: fields.read()? }),
            "clear" => Self::V1(AggregatorMessage::Clear { port: fields.read()?, counters: fields.read()? }),
            "read" => Self::V1(AggregatorMessage::Read { trap: fields.read()? }),
            "ignore" => Self::V1(AggregatorMessage::Ignore { ports: fields.read()? }),
            "reset" => Self::V1(AggregatorMessage::Reset { port: fields.read()? }),
            "read_physical" => Self::ReadPhysical { port: fields.read()?, query: fields.read()? },
            "checked" => Self::Checked { id: fields.read()?, report: fields.read()? },
            _ => return Ok(None),
        }))
    }
}
