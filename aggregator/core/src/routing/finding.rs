use ibscope_common::PortId;

use crate::model::{ProblemKind, Severity};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoutingFinding {
    pub kind: ProblemKind,
    pub summary: String,
    /// Where the fault is.
    pub ends: Vec<PortId>,
    /// The ports of hosts that cannot be reached because of it.
    pub cut_off: Vec<PortId>,
    /// It follows from links that are down or slow, which have problems of their own.
    pub is_explained: bool,
}

impl RoutingFinding {
    pub fn new(kind: ProblemKind, ends: Vec<PortId>, summary: String) -> Self {
        Self { kind, summary, ends, cut_off: Vec::new(), is_explained: false }
    }

    pub fn severity(&self) -> Severity {
        match self.kind {
            ProblemKind::Unroutable | ProblemKind::ForwardingLoop => Severity::Critical,
            ProblemKind::CreditLoop => Severity::Warning,
            _ => Severity::Info,
        }
    }

    pub fn action(&self) -> &'static str {
        match self.kind {
            ProblemKind::Unroutable | ProblemKind::ForwardingLoop => {
                "Read the subnet manager's log, and make it sweep again: pkill -HUP opensm"
            }
            ProblemKind::CreditLoop => {
                "This can stop all traffic on those links. Use a routing engine that avoids credit loops, such as updn or ftree"
            }
            ProblemKind::Imbalance => {
                "Check in the subnet manager's log that it has not fallen back to another routing engine"
            }
            _ if self.is_explained => {
                "Repair or enable its uplinks that are down, disabled or slow: ibscope links --errors"
            }
            ProblemKind::OddRails => "Move the cables to match, or turn the rule off with `off` under [rules]",
            _ => "Add the missing uplinks, or turn the rule off with `off` under [rules]",
        }
    }
}
