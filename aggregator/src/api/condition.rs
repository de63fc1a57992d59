//! How well some links are, in one value.

use std::collections::{HashMap, HashSet};

use ibscope_common::{Guid, PortId};
use ibscope_core::model::{LinkId, Now, Severity};
use ibscope_core::monitor::Monitor;
use serde::Serialize;
use utoipa::ToSchema;

use super::links::{self, LinkState};
use super::usage::rounded_share;

/// Of some links together.
#[derive(Clone, Copy, Debug, Default, Serialize, ToSchema)]
pub struct Condition {
    pub links: usize,
    /// Of their worst problem that is not silenced.
    pub severity: Option<Severity>,
    /// Of the fullest.
    pub utilisation: Option<f64>,
    /// One of them has a problem that is silenced.
    pub silenced: bool,
    /// How many are down, or have not been made active.
    pub links_down: usize,
    /// How many are up, and have an end that has not been read lately.
    pub links_unread: usize,
}

impl Condition {
    pub fn add(&mut self, other: Self) {
        self.links += other.links;
        self.severity = self.severity.max(other.severity);
        self.utilisation = self.utilisation.into_iter().chain(other.utilisation).reduce(f64::max);
        self.silenced |= other.silenced;
        self.links_down += other.links_down;
        self.links_unread += other.links_unread;
    }
}

pub struct Conditions<'a> {
    monitor: &'a Monitor,
    now: Now,
    severities: HashMap<PortId, Severity>,
    silenced: HashSet<PortId>,
}

impl<'a> Conditions<'a> {
    pub fn new(monitor: &'a Monitor, now: Now) -> Self {
        let mut conditions = Self { monitor, now, severities: HashMap::new(), silenced: HashSet::new() };
        for problem in monitor.problems().ranked() {
            for end in &problem.ends {
                if problem.silenced.is_some() {
                    conditions.silenced.insert(end.id());
                } else {
                    let worst = conditions.severities.entry(end.id()).or_default();
                    *worst = problem.severity.max(*worst);
                }
            }
        }
        conditions
    }

    /// Only what its problems say. Port 0 stands for a whole node.
    pub fn of_port(&self, port: PortId) -> Condition {
        let (severity, silenced) = (self.severities.get(&port).copied(), self.silenced.contains(&port));
        Condition { severity, silenced, ..Condition::default() }
    }

    /// What the problems of all its ports say, also of those that have no link.
    pub fn of_node(&self, node: Guid) -> Condition {
        let mut whole = Condition::default();
        for port in 0..=self.monitor.subnet().node(node).map_or(0, |node| node.port_count) {
            whole.add(self.of_port(PortId::new(node, port)));
        }
        whole
    }

    pub fn of_link(&self, id: LinkId) -> Condition {
        let Some(link) = self.monitor.subnet().links().get(&id) else { return Condition::default() };
        let is_up = links::state(self.monitor, id, link) == LinkState::Up
            && (link.rate.is_none() || self.monitor.subnet().is_settled(id, link));
        let is_read = link.rate.is_some() && id.iter().all(|&end| self.monitor.is_read_in_full(end, self.now));
        let mut condition = Condition {
            links: 1,
            utilisation: self.monitor.utilisation(id, link, self.now).and_then(rounded_share),
            links_down: usize::from(!is_up),
            links_unread: usize::from(is_up && !is_read),
            ..self.of_port(id[0])
        };
        condition.add(self.of_port(id[1]));
        condition
    }
}
