//! What a standby gets from its primary. It is sent as JSON, and may only gain fields.

use ibscope_common::{Guid, PortId, Rate};
use serde::{Deserialize, Serialize};

use crate::alerts::Silences;
use crate::diagnose::{Counted, Signal};
use crate::model::{AdminDisable, IsolationControl, IsolationRecord, KeptRemarks, LinkId, MonotonicTime, Problem};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Handover {
    /// Why the primary does not monitor the fabric. There is nothing else then.
    pub fault: Option<String>,
    pub fabric: String,
    /// The primary's own adapter, by which the standby tells that they are on one subnet.
    pub adapter: Option<Guid>,
    /// The times of the evidence are on this clock.
    pub clock: MonotonicTime,
    pub silences: Silences,
    pub remarks: Vec<(String, KeptRemarks)>,
    pub accepted_rates: Vec<(LinkId, Rate)>,
    pub accepted_pcie: Vec<(Guid, u64)>,
    pub retired_links: Vec<LinkId>,
    pub disabled: Vec<(PortId, AdminDisable)>,
    pub isolation: Vec<(LinkId, IsolationRecord)>,
    pub isolation_control: IsolationControl,
    pub problems: Vec<HandedProblem>,
}

impl Handover {
    pub const TOKEN_IS_REFUSED: &str = "it refuses the token; put its own in the file that `standby_token_file` names";
}

#[derive(Clone, Serialize, Deserialize)]
pub struct HandedProblem {
    pub problem: Problem,
    /// Every notifier has had it.
    pub was_told: bool,
    /// What its ends have counted.
    pub evidence: Vec<(PortId, Signal, Counted)>,
}
