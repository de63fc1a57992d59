//! What differs from one reading of the tables to the next, which is how they are stored.

use std::sync::Arc;

use ibscope_common::Guid;
use ibscope_common::mad::forwarding::UnicastBlock;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::tables::{SwitchLinks, SwitchTable, Tables};

/// Fewer unchanged entries than this cost less than a new run does.
const SHORTEST_GAP: usize = 4;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TableChange {
    removed: Vec<Guid>,
    switches: Vec<SwitchChange>,
}

#[derive(Debug, Serialize, Deserialize)]
struct SwitchChange {
    switch: Guid,
    /// `None` if they are as before.
    links: Option<SwitchLinks>,
    /// `None` if the table could not be read.
    length: Option<u16>,
    /// The new ports, each run from its first LID.
    runs: Vec<(u16, ByteBuf)>,
}

fn runs(before: &[u8], after: &[u8]) -> Vec<(u16, ByteBuf)> {
    let differs = |&lid: &usize| after[lid] != before.get(lid).copied().unwrap_or(UnicastBlock::NO_ROUTE);
    let changed: Vec<usize> = (0..after.len()).filter(differs).collect();
    let run = |lids: &[usize]| (lids[0] as u16, ByteBuf::from(&after[lids[0]..=lids[lids.len() - 1]]));
    changed.chunk_by(|one, next| next - one <= SHORTEST_GAP).map(run).collect()
}

impl TableChange {
    pub fn between(before: &Tables, after: &Tables) -> Self {
        let change = |(&switch, new): (&Guid, &Arc<SwitchTable>)| {
            let old = before.get(&switch);
            let old_exits = old.and_then(|old| old.exits.as_deref()).unwrap_or_default();
            (old != Some(new)).then(|| SwitchChange {
                switch,
                links: Some(&new.links).filter(|&links| old.is_none_or(|old| old.links != *links)).cloned(),
                length: new.exits.as_ref().map(|exits| exits.len() as u16),
                runs: runs(old_exits, new.exits.as_deref().unwrap_or_default()),
            })
        };
        Self {
            removed: before.keys().copied().filter(|switch| !after.contains_key(switch)).collect(),
            switches: after.iter().filter_map(change).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.switches.is_empty()
    }

    pub fn apply_to(self, tables: &mut Tables) {
        for switch in &self.removed {
            tables.remove(switch);
        }
        for SwitchChange { switch, links, length, runs } in self.switches {
            let table = Arc::make_mut(tables.entry(switch).or_default());
            if let Some(links) = links {
                table.links = links;
            }
            let mut exits = table.exits.take().unwrap_or_default();
            exits.resize(length.unwrap_or(0).into(), UnicastBlock::NO_ROUTE);
            for (first, ports) in runs {
                for (exit, port) in exits.iter_mut().skip(first.into()).zip(ports) {
                    *exit = port;
                }
            }
            table.exits = length.map(|_| exits);
        }
    }
}
