//! The subnet, the names of its nodes, and how it differs from the cabling plan.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ibscope_common::Guid;

use crate::format::RecordWriter;
use crate::model::{DiscoveryResult, LinkId, MonotonicTime, Now};
use crate::topology::cabling::{Cabling, Differences};
use crate::topology::{Agents, Changes, NameMap, Names, Selection, Subnet, cabling};

/// Each new agent changes a name, and all names are then made afresh.
const PAUSE_FOR_1000_NAMES: Duration = Duration::from_millis(100);
/// So that a large fabric that keeps changing spends little of its time on the plan.
const PAUSE_FOR_EACH_CABLE: Duration = Duration::from_micros(200);
/// Four IPoIB addresses for each LID.
const MAX_NEIGHBOURS: usize = 200_000;

/// Work that is done again after a change, but not too often.
#[derive(Clone, Copy, Default)]
struct Refresh {
    is_stale: bool,
    not_before: MonotonicTime,
}

impl Refresh {
    fn is_due(self, now: MonotonicTime) -> bool {
        self.is_stale && now >= self.not_before
    }
}

#[derive(Clone, Default)]
pub struct Inventory {
    subnet: Subnet,
    names: Arc<Names>,
    naming: Refresh,
    plan_differences: Option<Arc<Result<Differences, String>>>,
    comparing: Refresh,
    is_info_unsaved: bool,
    unsaved_nodes: BTreeSet<Guid>,
    unsaved_links: BTreeSet<LinkId>,
}

impl Inventory {
    pub fn new(subnet: Subnet) -> Self {
        Self { subnet, naming: Refresh { is_stale: true, ..Refresh::default() }, ..Self::default() }
    }

    pub fn subnet(&self) -> &Subnet {
        &self.subnet
    }

    pub fn names(&self) -> &Names {
        &self.names
    }

    /// `None` without a plan.
    pub fn plan_differences(&self) -> Option<&Result<Differences, String>> {
        self.plan_differences.as_deref()
    }

    pub fn merge(&mut self, discovery: DiscoveryResult, now: Now) -> Changes {
        self.is_info_unsaved |= discovery.origin.is_some();
        let changes = self.subnet.merge(discovery, now);
        self.naming.is_stale |= changes.renamed;
        self.comparing.is_stale |= !changes.links.is_empty();
        self.unsaved_nodes.extend(&changes.nodes);
        self.unsaved_links.extend(&changes.links);
        changes
    }

    /// Returns whether more ports now share a LID.
    pub fn update_reach(&mut self) -> bool {
        self.subnet.update_reach()
    }

    /// Returns the links that were retired, and those whose present rate was accepted.
    pub fn forget(&mut self, selection: &Selection, now: Now) -> (Vec<LinkId>, Vec<LinkId>) {
        let (retired, accepted) = self.subnet.forget(|port| selection.contains(port), now);
        self.unsaved_links.extend(retired.iter().chain(&accepted));
        self.naming.is_stale = true;
        (retired, accepted)
    }

    pub fn remove_nodes(&mut self, nodes: &BTreeSet<Guid>) {
        let links = self.subnet.remove_nodes(nodes);
        self.unsaved_links.extend(links);
        self.unsaved_nodes.extend(nodes);
        self.naming.is_stale = true;
    }

    pub fn redate_links(&mut self, now: Now) {
        let redated = self.subnet.redate_links(now);
        self.unsaved_links.extend(redated);
    }

    pub fn forget_best_rate(&mut self, link: LinkId) {
        self.subnet.forget_best_rate(link);
        self.unsaved_links.insert(link);
    }

    /// Addresses are remembered after the kernel has dropped them.
    pub fn add_neighbours(&mut self, found: Vec<(IpAddr, Guid)>) {
        if self.subnet.neighbours.len() > MAX_NEIGHBOURS {
            self.subnet.neighbours.clear();
        }
        self.subnet.neighbours.extend(found);
    }

    pub fn mark_names_stale(&mut self) {
        self.naming.is_stale = true;
    }

    /// Returns whether the names are stale and it is time to make them, which starts the next pause.
    pub fn take_naming_turn(&mut self, now: MonotonicTime) -> bool {
        if !self.naming.is_due(now) {
            return false;
        }
        self.naming.not_before = now + PAUSE_FOR_1000_NAMES * (self.subnet.nodes().len() / 1_000) as u32;
        true
    }

    /// Returns whether the names were stale.
    pub fn refresh_names(&mut self, agents: &Agents, map: &NameMap) -> bool {
        if !self.naming.is_stale {
            return false;
        }
        self.names = Arc::new(Names::of(&self.subnet, agents, map));
        self.naming.is_stale = false;
        self.comparing.is_stale = true;
        true
    }

    pub fn compare_with_plan(&mut self, plan: Option<&Cabling>, now: MonotonicTime) {
        if !self.comparing.is_due(now) {
            return;
        }
        let pause = PAUSE_FOR_EACH_CABLE * plan.map_or(0, Cabling::cable_count) as u32;
        self.comparing = Refresh { is_stale: false, not_before: now + pause };
        self.plan_differences = plan.map(|plan| {
            let found = Cabling::of(&self.subnet.topology_now(), |node| self.names.all_of(node));
            let on_its_line = |line: Option<usize>| line.map(|line| format!("line {line}: ")).unwrap_or_default();
            Arc::new(cabling::compare(plan, &found).map_err(|mistake| on_its_line(mistake.line) + &mistake.cause))
        });
    }

    pub fn has_unsaved(&self) -> bool {
        self.is_info_unsaved || !self.unsaved_nodes.is_empty() || !self.unsaved_links.is_empty()
    }

    pub fn save(&mut self, records: &mut RecordWriter) {
        if records.wants(&mut self.is_info_unsaved) {
            records.subnet_info(self.subnet.info());
        }
        for guid in records.wanted(self.subnet.nodes().keys().copied(), &mut self.unsaved_nodes) {
            records.node(guid, self.subnet.node(guid));
        }
        for id in records.wanted(self.subnet.links().keys().copied(), &mut self.unsaved_links) {
            records.link(id, self.subnet.links().get(&id));
        }
    }
}

#[cfg(test)]
mod tests {
    use ibscope_common::topology::PortState;

    use super::*;
    use crate::fixtures::{at, discovery, host, leaf, port_down};
    use crate::format::State;
    use crate::model::link_id;

    fn saved(inventory: &mut Inventory) -> State {
        let mut records = RecordWriter::new(false);
        inventory.save(&mut records);
        State::decode(records.finish()).unwrap()
    }

    #[test]
    fn only_what_a_merge_changed_is_saved_and_named_again() {
        let mut inventory = Inventory::default();
        let refresh = |inventory: &mut Inventory| inventory.refresh_names(&Agents::default(), &NameMap::default());
        inventory.merge(discovery(), at(1));
        assert!(refresh(&mut inventory));
        assert_eq!(inventory.names().joined(&[leaf(1, 2), host(2)]), "leaf01/2 and node002 HCA-1/1");
        assert_eq!(saved(&mut inventory).links.len(), 8);
        assert!(!inventory.has_unsaved());

        let link = link_id(leaf(1, 2), host(2));
        assert_eq!(inventory.merge(port_down(leaf(1, 2), PortState::Down, at(2)), at(2)).went_down, [link]);
        assert!(!refresh(&mut inventory));
        let State { nodes, links, .. } = saved(&mut inventory);
        assert_eq!(Vec::from_iter(nodes.into_keys()), [leaf(1, 0).guid]);
        assert_eq!(Vec::from_iter(links.into_keys()), [link]);
    }
}
