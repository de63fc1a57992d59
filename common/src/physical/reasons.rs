//! The firmware's codes for why a link went down, and why it does not come up.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DownReason {
    pub local: u8,
    /// What the other end told this one, once the link was up again.
    pub remote: u8,
}

/// In the order in which one end's word is preferred to the other's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DownCause {
    Unplugged,
    /// Somebody told a sound link to go down.
    Command,
    /// A module, or its power or heat.
    Module,
    Signal,
    /// It only followed the other end.
    Peer,
    Other,
}

impl DownReason {
    /// The more telling of its two codes. `None` if it has none.
    pub fn best(self) -> Option<(DownCause, u8, bool)> {
        let codes = [(self.local, false), (self.remote, true)].into_iter().filter(|&(code, _)| code > 1);
        codes.map(|(code, is_remote)| (Self::cause_of(code), code, is_remote)).min_by_key(|&(cause, ..)| cause)
    }

    fn cause_of(code: u8) -> DownCause {
        match code {
            23 => DownCause::Unplugged,
            15 | 17 | 22 | 33 | 34 => DownCause::Command,
            24..=27 | 35 => DownCause::Module,
            2..=11 | 13 | 16 | 18 | 28..=30 => DownCause::Signal,
            20 | 21 | 32 | 36 | 37 => DownCause::Peer,
            _ => DownCause::Other,
        }
    }

    /// Whether the other end has said that it is disabled.
    pub fn is_peer_disabled(self) -> bool {
        matches!(self.local, 33 | 34)
    }

    pub fn words(code: u8) -> String {
        match code {
            2 => "too many bit errors",
            3 => "loss of block lock",
            4 => "loss of lane alignment",
            5 => "loss of FEC synchronisation",
            6 => "loss of PLL lock",
            7 => "a FIFO overflow",
            8 => "a false skip",
            9 => "too many minor errors",
            10 => "a retransmission timeout",
            11 => "heartbeat errors",
            12 | 31 => "the credit watchdog",
            13 => "too many link integrity errors",
            14 => "a buffer overrun",
            15 => "a command on the device",
            16 => "a command on the device, while the link had many bit errors",
            17 => "a command over the fabric",
            18 => "a command over the fabric, while the link had many bit errors",
            20 => "a fault at the other end",
            21 => "retraining by the other end",
            22 => "a management command",
            23 => "the cable being unplugged",
            24 => "a module that could not be accessed",
            25 => "an overheated module",
            26 => "a module that drew too much current",
            27 => "the power budget",
            28 => "fast recovery from a high raw BER",
            29 => "fast recovery from a high effective BER",
            30 => "fast recovery from a high symbol BER",
            32 => "the other end going to sleep",
            33 | 34 => "the other end being disabled",
            35 => "the other end overheating",
            36 => "the other end being forced down",
            37 => "a reset of the other end",
            other => return format!("reason {other}"),
        }
        .to_owned()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkStatus {
    pub code: u16,
    /// The firmware's own.
    pub text: String,
}

impl LinkStatus {
    pub fn is_closed_by_command(&self) -> bool {
        matches!(self.code, 1 | 1033 | 1034)
    }

    pub fn is_unplugged(&self) -> bool {
        self.code == 1024
    }

    /// Whether the module at this end is what keeps the link down.
    pub fn blames_module(&self) -> bool {
        matches!(self.code, 1025..=1029 | 1031 | 1042 | 1050..=1053)
    }

    pub fn is_overheated(&self) -> bool {
        self.code == 1030
    }
}

impl fmt::Display for LinkStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.code {
            0 => "it sees no fault",
            1 | 1033 | 1034 => "the port was closed by a command",
            15 => "the signal is too bad",
            57 => "no signal arrives",
            1024 => "the cable is unplugged",
            1029 => "the cable is not supported",
            1030 => "the module has shut down from heat",
            1032 => "the module needs more power than the port allows",
            code if self.text.is_empty() => return write!(f, "status {code}"),
            code => return write!(f, "{} (status {code})", self.text.trim_end_matches('.')),
        })
    }
}
