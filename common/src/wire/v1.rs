//! The messages of version 1. A batch has these bytes in every later version, in the spool and in the store too.
//!
//! bincode is not self-describing, so no field may be added, removed or moved here. Anything new is
//! a message of its own in `tagged.rs`.

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::counter::CounterSet;
use crate::ids::{Lid, PortId};
use crate::pma::Snapshot;
use crate::rate::Rate;
use crate::sysfs::Pcie;
use crate::topology::PortState;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AgentMessage {
    /// First, and only then.
    Hello { software: String, host_name: String, boot: BootId },
    Batch {
        /// The agent's uptime as it sent this, which bounds its clock from the other side.
        sent: Duration,
        /// The offset now, where the batch has the one that was known when it was made.
        offset: ClockOffset,
        batch: Batch,
    },
    /// The agent is stopping on purpose, perhaps because its host is. Batches may follow.
    Goodbye,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AggregatorMessage {
    /// First. `clock` is the aggregator's, in microseconds.
    Welcome { interval: Duration, clock: i64 },
    /// This batch, and all that were sent before it, are on disk.
    Stored { batch: BatchId, clock: i64 },
    /// Read, clear these counters, and read back.
    Clear { port: PortId, counters: CounterSet },
    /// Read all ports now, because of this trap or else a change on one of their links.
    Read { trap: Option<u16> },
    /// These ports are not cabled to this subnet. Do not read them for it, until another such list comes.
    Ignore { ports: Vec<PortId> },
    /// Read, clear every counter however little it holds, and read back.
    Reset { port: PortId },
}

/// The kernel's id for one boot of a host. Uptimes compare only within one boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BootId(pub u128);

/// Microseconds to add to an agent's uptime to get the aggregator's clock.
///
/// It is measured from a message that took time to arrive, so it errs only on the low side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockOffset {
    pub micros: i64,
    /// The agent's uptime when it was measured.
    pub measured: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchId {
    /// Random, and new each time that the agent starts.
    pub run: u64,
    pub sequence: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    pub id: BatchId,
    pub boot: BootId,
    /// `None` if the agent had not yet reached the aggregator in that boot.
    pub offset: Option<ClockOffset>,
    /// How many batches this run has dropped, for want of room or as unreadable.
    pub dropped: u64,
    /// All of the host's ports, when anything about them has changed.
    pub inventory: Option<Vec<HostPort>>,
    pub readings: Vec<PortReading>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PortReading {
    pub port: PortId,
    pub access: Access,
    pub snapshot: Snapshot,
}

/// How an agent read a port. The two may see different traffic, and only umad can clear.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Umad,
    Sysfs,
}

/// What only the host knows about one of its ports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostPort {
    pub id: PortId,
    pub device: String,
    pub state: Option<PortState>,
    pub lid: Option<Lid>,
    pub rate: Option<Rate>,
    pub firmware: Option<String>,
    pub model: Option<String>,
    pub board: Option<String>,
    #[serde(with = "pcie")]
    pub pcie: Option<Pcie>,
    pub addresses: Vec<IpAddr>,
    /// Raw values from the driver's `hw_counters`.
    pub retransmissions: Vec<(String, u64)>,
}

/// [`Pcie`] is also JSON, where it may gain fields.
mod pcie {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use crate::sysfs::Pcie;

    type Layout = (f32, u8, f32, u8);

    pub fn serialize<S: Serializer>(pcie: &Option<Pcie>, serializer: S) -> Result<S::Ok, S::Error> {
        let layout = |pcie: Pcie| -> Layout {
            (pcie.gigatransfers_per_second, pcie.lanes, pcie.max_gigatransfers_per_second, pcie.max_lanes)
        };
        pcie.map(layout).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Pcie>, D::Error> {
        let pcie = |(gigatransfers_per_second, lanes, max_gigatransfers_per_second, max_lanes): Layout| Pcie {
            gigatransfers_per_second,
            lanes,
            max_gigatransfers_per_second,
            max_lanes,
        };
        Ok(Option::deserialize(deserializer)?.map(pcie))
    }
}
