//! The PCIe links of each adapter, as its agent reports them, and the rates that an operator has accepted.

use std::borrow::Cow;

use ibscope_common::Guid;
use ibscope_common::sysfs::{MAX_PCIE_LINKS, PcieLink, PciePaths};
use ibscope_common::wire::{HostPort, MAX_PORTS};

use super::agents::sanitize;
use crate::model::SavedMap;

#[derive(Clone, Default)]
pub struct HostPcie {
    /// By the agent's name.
    pub(crate) paths: SavedMap<String, PciePaths>,
    /// The bits a second that the slowest link of each adapter's path may fall to.
    pub(crate) accepted: SavedMap<Guid, u64>,
}

impl HostPcie {
    pub fn set_paths(&mut self, agent: &str, paths: PciePaths) {
        let bounded = |(adapter, path): (Guid, Vec<PcieLink>)| {
            let links =
                path.into_iter().take(MAX_PCIE_LINKS).map(|link| PcieLink { address: sanitize(&link.address), ..link });
            (adapter, links.collect())
        };
        self.paths.insert(agent.to_owned(), paths.into_iter().take(MAX_PORTS).map(bounded).collect());
    }

    /// The card's own link first. An agent of 0.1.0 reports only that, and gives it no address.
    pub fn path(&self, agent: &str, port: &HostPort) -> Cow<'_, [PcieLink]> {
        // A virtual function reports no lanes.
        let Some(card) = port.pcie.filter(|pcie| pcie.lanes > 0) else { return Cow::default() };
        let card = PcieLink::new(String::new(), card);
        let reported = self.paths.get(agent).and_then(|paths| paths.get(&port.id.guid));
        match reported.filter(|path| path.first().is_some_and(|first| first.trained == card.trained)) {
            Some(path) => path.into(),
            None => vec![card].into(),
        }
    }

    /// What the slowest link of the port's path carries.
    pub fn bits_per_second(&self, agent: &str, port: &HostPort) -> Option<u64> {
        self.path(agent, port).iter().map(|link| link.trained.bits_per_second()).min()
    }

    pub fn accepted(&self, adapter: Guid) -> Option<u64> {
        self.accepted.get(&adapter).copied()
    }

    pub fn accept(&mut self, agent: &str, port: &HostPort) {
        if let Some(bits) = self.bits_per_second(agent, port) {
            self.accepted.insert(port.id.guid, bits);
        }
    }

    /// An adapter that has risen above what was accepted is expected to stay there.
    pub fn drop_acceptance_if_exceeded(&mut self, agent: &str, port: &HostPort) {
        if self.accepted(port.id.guid).is_some_and(|accepted| self.bits_per_second(agent, port) > Some(accepted)) {
            self.accepted.remove(&port.id.guid);
        }
    }

    pub fn has_unsaved(&self) -> bool {
        self.paths.has_unsaved() || self.accepted.has_unsaved()
    }
}
