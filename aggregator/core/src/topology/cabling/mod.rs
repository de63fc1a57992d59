//! What is cabled to what, as a plan has it or as it is, and how two such differ.

mod compare;
mod identify;
mod plan;
mod sheet;

use ibscope_common::Guid;
use ibscope_common::text::Mistake;
use ibscope_common::topology::Topology;

use super::db_csv::Dump;
use super::names::{NameMap, Naming};
pub use compare::{Difference, Differences, Plug, compare};
pub use identify::PortFacts;
use plan::Detail;
pub use plan::{Cabling, UnreadRow};
pub use sheet::{ColumnChoices, SheetOptions};

impl Cabling {
    /// Output of ibnetdiscover or of ibdiagnet, or else a sheet.
    pub fn parse(source: &str, map: &NameMap, options: &SheetOptions) -> Result<Self, Mistake> {
        let is_dump = Dump::is_one(source);
        let parsed = if is_dump { Dump::topology_of(source) } else { Topology::parse(source) };
        let topology = match parsed {
            Err(Mistake { line: None, .. }) if !is_dump => return sheet::parse(source, options),
            parsed => parsed?,
        };
        let named = Self::of(&topology, |guid| {
            let naming = Naming::of(guid, &topology.nodes[&guid], &Default::default(), map);
            (naming.shown, naming.aliases)
        });
        let is_listing = topology.nodes.values().all(|node| node.vendor_id == 0 && node.system_guid == Guid(0));
        Ok(Self { detail: if is_listing { Detail::Ports } else { Detail::Nodes }, ..named })
    }
}

#[cfg(test)]
mod tests;
