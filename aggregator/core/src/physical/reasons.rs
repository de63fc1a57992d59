//! What one end says of why its link went down.

use ibscope_common::PortId;
use ibscope_common::physical::{DownCause, DownReason};

use crate::topology::Names;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StatedReason {
    pub end: PortId,
    pub cause: DownCause,
    pub code: u8,
    /// It passes on what the other end told it.
    pub is_remote: bool,
}

impl StatedReason {
    pub fn of(end: PortId, reason: DownReason) -> Option<Self> {
        reason.best().map(|(cause, code, is_remote)| Self { end, cause, code, is_remote })
    }

    /// The other end can tell more.
    pub fn is_second_hand(self) -> bool {
        self.is_remote || DownReason { local: self.code, remote: 0 }.is_peer_disabled()
    }

    /// As in "because of the cable being unplugged, says leaf01/3".
    pub fn clause(self, names: &Names) -> String {
        let whose = if self.is_remote { "the other end to " } else { "" };
        format!("because of {}, says {whose}{}", DownReason::words(self.code), names.end(self.end))
    }
}
