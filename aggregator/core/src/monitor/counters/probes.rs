//! Asking in other ways the nodes that do not answer about their counters, before any is blamed.

use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::mad::MadError;

use super::Counters;
use crate::model::{Job, MonotonicTime, Probe, ReadError, UnreadNode};
use crate::topology::Subnet;

/// After each sweep. SMPs share their few places with the rescans.
const MAX_PROBES: usize = 16;
const MAX_PROBES_OF_A_SCAN: usize = 32;
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

impl Counters {
    /// The longer a node has been silent, the less often it is probed.
    pub fn due_probe_job(&mut self, subnet: &Subnet, is_only_pass: bool, now: MonotonicTime) -> Option<Job> {
        if self.is_probing {
            return None;
        }
        let is_due = |unread: &UnreadNode| {
            let pause = (now.since(unread.since) / 4).min(LONGEST_PAUSE);
            unread.silent_sweeps > 0
                && unread.error == ReadError::Failed(MadError::Timeout)
                && unread.probe.is_none_or(|(_, ended)| now.since(ended) >= pause)
        };
        let mut due: Vec<_> = self.read_errors.iter().filter(|(_, unread)| is_due(unread)).collect();
        due.sort_by_key(|(_, unread)| unread.probe.map(|(_, ended)| ended));
        let target = |(&lid_port, _)| Some((subnet.address(lid_port)?, *subnet.counted_ports(lid_port).first()?));
        let targets: Vec<_> = due
            .into_iter()
            .filter_map(target)
            .take(if is_only_pass { MAX_PROBES_OF_A_SCAN } else { MAX_PROBES })
            .collect();
        self.is_probing = !targets.is_empty();
        self.is_probing.then_some(Job::Probe(targets))
    }

    pub fn probed(&mut self, probes: Vec<(PortId, Probe)>, now: MonotonicTime) {
        self.is_probing = false;
        for (lid_port, probe) in probes {
            if probe == Probe::Answers {
                self.node_was_read(lid_port);
            } else if let Some(unread) = self.read_errors.get_mut(&lid_port) {
                unread.probe = Some((probe, now));
            }
        }
    }
}
