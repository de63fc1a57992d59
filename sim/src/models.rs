//! The kinds of PMA and SA that can be simulated, and the state of the SA and of the keys.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::Duration;

use ibscope_common::mad::notice::Trap;
use ibscope_common::mad::perf::Capabilities;
use ibscope_common::mad::{Address, Key, Mad};
use ibscope_common::topology::Topology;
use ibscope_common::{Guid, Lid, PortId};

/// The kinds of PMA that are met in the field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PmaModel {
    /// 32-bit counters only, and no XmitWait.
    Old,
    /// 64-bit traffic counters, which clearing the 32-bit ones zeroes too.
    WideTraffic,
    /// Every counter in 64 bits as well.
    #[default]
    Modern,
    /// Claims to be modern, but its 64-bit error counters stay 0.
    DeadWideErrors,
    /// The same, and refuses to clear, as a PMA that wants a key does.
    RefusesClears,
    /// Claims to be modern, but never answers PortCountersExtended.
    MuteExtended,
    /// Modern, on another queue pair.
    Redirecting,
    /// Answers nothing, as a virtual function does. Its SMA still works.
    Absent,
}

impl PmaModel {
    pub(crate) fn capabilities(self) -> Capabilities {
        match self {
            Self::Old => Capabilities::default(),
            Self::WideTraffic => Capabilities { mask: 0x5A00, mask_2: 0 },
            _ => Capabilities { mask: 0xD300, mask_2: 2 },
        }
    }
}

/// How a switch answers for all its ports at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SumModel {
    #[default]
    Right,
    AlwaysZero,
    Mute,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SaModel {
    /// Stops forwarding a trap that keeps coming.
    #[default]
    OpenSm,
    ForwardsAll,
    RefusesSubscriptions,
}

#[derive(Default)]
pub struct Administrator {
    pub model: SaModel,
    /// Each subscriber's port, and the one issuer that it wants, if not all.
    pub subscriptions: BTreeMap<PortId, Option<Lid>>,
    /// Ports on which a program has claimed Report.
    pub listeners: HashSet<PortId>,
    pub reports: HashMap<PortId, VecDeque<(Address, Mad)>>,
    /// How often each trap has come without a pause, and when last.
    pub repeats: HashMap<Trap, (u32, Duration)>,
    pub transactions: u32,
    /// How long the tables take to show a change.
    pub sweep_time: Duration,
    /// What they show meanwhile, and until when.
    pub stale_view: Option<(Duration, Topology)>,
    /// A table that is cut short, and after how many records.
    pub cut: Option<(u16, f64)>,
}

impl Administrator {
    pub fn restart(&mut self) {
        self.subscriptions.clear();
        self.repeats.clear();
        self.transactions = 0;
    }
}

#[derive(Default)]
pub struct Locks {
    /// By port GUID. A port that has one is at protection level 2.
    pub m_keys: HashMap<Guid, Key>,
    /// If there is one, the SA answers nobody without it.
    pub sa_key: Key,
    /// The P_Key table of each node that has more or less than the default partition in full.
    pub tables: HashMap<Guid, Vec<u16>>,
}
