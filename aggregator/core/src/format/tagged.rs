//! The tags of the records and events that this version writes. A tag is never given a new meaning.

use ibscope_common::Speed;
use ibscope_common::mad::port_change::PortChange;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::PortIntent;

/// An event, or a problem's, of a kind that version 1 lacks.
pub const EVENT: &str = "event";
/// An open problem of such a kind, by its id.
pub const PROBLEM: &str = "problem";
/// Such an event in a notifier's queue, by the notifier's name and a number.
pub const NOTIFICATION: &str = "notification";
/// A change of a port whose outcome is not known yet, by the port.
pub const PORT_INTENT: &str = "port_intent";
/// Why a port was disabled, by the port. It has the time of its `Hold`, which 0.1.0 may have replaced.
pub const DISABLE_REASON: &str = "disable_reason";
/// Since when gaps have been recorded, and when the fabric was last observed.
pub const OBSERVED: &str = "observed";
/// The end of a time in which it was not, by its start.
pub const GAP: &str = "gap";
/// Whether an operator has dismissed the errors of a port that has had no link, by the port.
pub const UNLINKED_PORT: &str = "unlinked_port";
/// The times of the downs that had no event of their own, by the link.
pub const FOLDED_DOWNS: &str = "folded_downs";

/// The rate that an operator has accepted, by the link.
pub const ACCEPTED_RATE: &str = "accepted_rate";
/// The bits a second of PCIe that an operator has accepted, by the adapter.
pub const ACCEPTED_PCIE: &str = "accepted_pcie";
/// The PCIe links of each adapter, by the agent's name.
pub const PCIE_PATHS: &str = "pcie_paths";
/// The node that has taken a node's place, by the earlier one.
pub const SUCCESSOR: &str = "successor";
/// The module and the baseline of each port, by the node.
pub const MODULES: &str = "modules";
/// What a device has said of itself, and which supplies it should have, by the node.
pub const DEVICE: &str = "device";
/// A part that was in a bad link, by its vendor and serial.
pub const FAULTY_PART: &str = "faulty_part";
/// The last of those that was taken out of a port, by the port.
pub const TAKEN_OUT: &str = "taken_out";
/// A run of a job: as a record while it runs, by its id and start, and then in the journal.
pub const JOB: &str = "job";
/// How far Slurm has been read, and the hosts that it has powered down.
pub const SLURM: &str = "slurm";
/// What automatic isolation has made of a bad link, by the link.
pub const ISOLATION: &str = "isolation";
/// Its pause, and the acts of the last hour.
pub const ISOLATION_CONTROL: &str = "isolation_control";
/// The acknowledgement, ticket and notes of a problem, by its id.
pub const REMARKS: &str = "remarks";
/// What an aggregator knows of the other of its pair.
pub const PAIR: &str = "pair";
/// In the journal: a change of the forwarding tables.
pub const ROUTES: &str = "routes";
/// In the journal: the time of such a change that holds all the tables.
pub const WHOLE_ROUTES: &str = "whole_routes";

#[derive(Serialize, Deserialize)]
pub struct Intent {
    action: String,
    /// With the action `speed`: the fastest to enable, or `None` for all.
    speed: Option<String>,
    user: String,
    reason: Option<String>,
    since: Timestamp,
}

impl Intent {
    pub fn of(intent: &PortIntent) -> Self {
        let PortIntent { change, user, reason, since } = intent.clone();
        let (action, speed) = match change {
            PortChange::Disable => ("disable", None),
            PortChange::Enable => ("enable", None),
            PortChange::Reset => ("reset", None),
            PortChange::Speed(speed) => ("speed", speed.map(|speed| speed.to_string())),
        };
        Self { action: action.to_owned(), speed, user, reason, since }
    }

    /// `None` for a change that only a later version knows.
    pub fn known(self) -> Option<PortIntent> {
        let Self { action, speed, user, reason, since } = self;
        let change = match (action.as_str(), speed) {
            ("disable", _) => PortChange::Disable,
            ("enable", _) => PortChange::Enable,
            ("reset", _) => PortChange::Reset,
            ("speed", None) => PortChange::Speed(None),
            ("speed", Some(name)) => PortChange::Speed(Some(Speed::from_name(&name)?)),
            _ => return None,
        };
        Some(PortIntent { change, user, reason, since })
    }
}
