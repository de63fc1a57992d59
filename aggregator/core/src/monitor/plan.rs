//! Keeping up the comparison with the site's cabling plan.

use std::time::Duration;

use super::Monitor;
use crate::model::{MonotonicTime, Now};
use crate::topology::cabling;
use crate::topology::cabling::{Cabling, Differences};

/// So that a large fabric that keeps changing spends little of its time on this.
const PAUSE_FOR_EACH_CABLE: Duration = Duration::from_micros(200);

#[derive(Default)]
pub struct PlanState {
    /// `None` without a plan.
    pub differences: Option<Result<Differences, String>>,
    pub(super) is_stale: bool,
    not_before: MonotonicTime,
}

impl Monitor {
    pub fn compare_with_plan(&mut self, now: Now) {
        if now.monotonic < self.plan.not_before || !std::mem::take(&mut self.plan.is_stale) {
            return;
        }
        self.plan.differences = self.policy.plan.as_ref().map(|plan| {
            self.plan.not_before = now.monotonic + PAUSE_FOR_EACH_CABLE * plan.cable_count() as u32;
            let found = Cabling::of(&self.subnet.topology_now(), |node| self.names.all_of(node));
            let on_its_line = |line: Option<usize>| line.map(|line| format!("line {line}: ")).unwrap_or_default();
            cabling::compare(plan, &found).map_err(|mistake| on_its_line(mistake.line) + &mistake.cause)
        });
    }
}
