//! The subnet, the names of its nodes, and how it differs from the cabling plan.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ibscope_common::Guid;
use ibscope_common::{PortId, Rate};

use super::policy::Policy;
use crate::format::RecordWriter;
use crate::model::{DiscoveryResult, LinkId, MonotonicTime, Now, link_id};
use crate::topology::cabling::{Cabling, Differences, PortFacts};
use crate::topology::{
    Agents, Annotations, Changes, Expectation, ExpectedRate, NameMap, Names, Selection, Subnet, cabling,
};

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
    names: Names,
    naming: Refresh,
    plan_differences: Option<Arc<Differences>>,
    /// The selectors of `expect` that match nothing.
    unmatched_expectations: Vec<String>,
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
    pub fn plan_differences(&self) -> Option<&Differences> {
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

    /// Retires what the primary has, and accepts the rates that it does.
    pub fn follow(&mut self, retired: &[LinkId], accepted_rates: Vec<(LinkId, Rate)>, now: Now) {
        let is_gone = |id: &&LinkId| {
            self.subnet
                .links()
                .get(*id)
                .is_some_and(|link| !link.retired && (!link.up || !self.subnet.is_reachable(id[0])))
        };
        let gone: Vec<PortId> = retired.iter().filter(is_gone).map(|id| id[0]).collect();
        if !gone.is_empty() {
            self.forget(&Selection::of_ports(gone), now);
        }
        self.subnet.set_accepted_rates(accepted_rates);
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
        let locations = self.names.locations.clone();
        self.names = Names::of(&self.subnet, agents, map);
        self.names.locations = locations;
        self.naming.is_stale = false;
        self.comparing.is_stale = true;
        true
    }

    /// Takes the locations and the expected rates afresh too.
    pub fn compare_with_plan(&mut self, policy: &Policy, agents: &Agents, now: MonotonicTime) {
        if !self.comparing.is_due(now) {
            return;
        }
        let plan = policy.plan.as_deref();
        let cables = plan.map_or(0, Cabling::cable_count).max(if policy.expectations.is_empty() {
            0
        } else {
            self.subnet.links().len() / 10
        });
        self.comparing = Refresh { is_stale: false, not_before: now + PAUSE_FOR_EACH_CABLE * cables as u32 };
        let cabling = |topology| Cabling::of(&topology, |node| self.names.all_of(node));
        self.plan_differences = plan.map(|plan| Arc::new(cabling::compare(plan, &cabling(self.subnet.topology_now()))));
        // A place matters most when its link is down.
        let sheet = plan.filter(|plan| plan.reading().is_some());
        let facts =
            sheet.map(|sheet| PortFacts::of(sheet, &cabling(self.subnet.topology_as_cabled()))).unwrap_or_default();
        self.names.locations = Arc::new(facts.locations);

        let planned = facts
            .rates
            .into_iter()
            .map(|(port, (peer, rate))| (link_id(port, peer), ExpectedRate { rate, is_from_plan: true }));
        let mut rates: HashMap<LinkId, ExpectedRate> = planned.collect();
        self.unmatched_expectations.clear();
        for &Expectation { ref select, rate } in &policy.expectations {
            let (selection, unmatched) = Selection::resolve_leniently(select, &self.subnet, &self.names, agents);
            let links = self
                .subnet
                .links()
                .keys()
                .filter(|&&id| id.iter().any(|&end| selection.contains(end)) && !self.subnet.is_internal(id));
            rates.extend(links.map(|&id| (id, ExpectedRate { rate, is_from_plan: false })));
            self.unmatched_expectations.extend(unmatched);
        }
        self.subnet.set_expected_rates(rates);
    }

    pub fn unmatched_expectations(&self) -> &[String] {
        &self.unmatched_expectations
    }

    pub fn has_unsaved(&self) -> bool {
        let Annotations { accepted_rates, successors } = &self.subnet.annotations;
        accepted_rates.has_unsaved()
            || successors.has_unsaved()
            || self.is_info_unsaved
            || !self.unsaved_nodes.is_empty()
            || !self.unsaved_links.is_empty()
    }

    pub fn save(&mut self, records: &mut RecordWriter) {
        records.annotations(&mut self.subnet.annotations);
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
