//! Reading one port: through umad while that works, and from sysfs otherwise.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use ibscope_common::counter::CounterSet;
use ibscope_common::mad::perf::Capabilities;
use ibscope_common::mad::{Class, Client, DEFAULT_PKEY, Key, Limits, MadError};
use ibscope_common::physical::{PhysicalQuery, PhysicalReading, ReadFailure};
use ibscope_common::pma::{Pma, Purpose, Snapshot};
use ibscope_common::registers::RegisterReader;
use ibscope_common::sysfs::{CounterFiles, PortFiles};
use ibscope_common::topology::PortState;
use ibscope_common::wire::Access;
use ibscope_common::{Guid, Lid, PortId, uptime};

use crate::Opener;

const FIRST_RETRY: Duration = Duration::from_secs(5);
const SLOWEST_RETRY: Duration = Duration::from_secs(600);

/// The samplers for a primary and its standby read the same adapter. They take turns, so that it has one MAD at a time.
fn turns_at(adapter: Option<Guid>) -> Arc<Mutex<()>> {
    static ALL: Mutex<BTreeMap<Option<Guid>, Arc<Mutex<()>>>> = Mutex::new(BTreeMap::new());
    ALL.lock().unwrap_or_else(PoisonError::into_inner).entry(adapter).or_default().clone()
}

pub struct LocalPort {
    pub files: PortFiles,
    pub node_guid: Option<Guid>,
    pub link_layer: String,
    /// The port's GUID, if its adapter is planarized.
    pub planarized_guid: Option<Guid>,
    pub state: Option<PortState>,
    pub lid: Option<Lid>,
    counter_files: CounterFiles,
    /// `None` if the agent is set to read only sysfs.
    open: Option<Opener>,
    /// Kept only while umad works.
    capabilities: Option<Capabilities>,
    umad_failures: u32,
    next_umad_try: Duration,
    registers: RegisterReader,
}

impl LocalPort {
    pub fn new(files: PortFiles, node_guid: Option<Guid>, open: Option<Opener>) -> Self {
        Self {
            link_layer: files.link_layer(),
            planarized_guid: files.guid().filter(|_| files.leaves_smps_to_another_device()),
            files,
            node_guid,
            state: None,
            lid: None,
            counter_files: CounterFiles::default(),
            open,
            capabilities: None,
            umad_failures: 0,
            next_umad_try: Duration::ZERO,
            registers: RegisterReader::default(),
        }
    }

    /// `None` for a port that no aggregator could place in an InfiniBand subnet.
    pub fn id(&self) -> Option<PortId> {
        let guid = self.node_guid.filter(|_| self.link_layer == "InfiniBand")?;
        Some(PortId::new(guid, self.files.number()))
    }

    /// Whether the port's state is not what the last reading found.
    pub fn has_changed(&self) -> bool {
        // A file that fails is not read so often: some drivers log every try.
        self.state.is_some() && self.files.state() != self.state
    }

    pub fn has_umad(&self) -> bool {
        self.capabilities.is_some()
    }

    /// Without `may_probe`, umad is used only if it worked the last time.
    pub fn read(&mut self, may_probe: bool) -> (Access, Snapshot) {
        if let Some(snapshot) = self.with_pma(may_probe, |client, pma, port| client.run(pma.read(client, port))) {
            return (Access::Umad, snapshot);
        }
        let started = uptime();
        let reading = self.counter_files.read(&self.files, started);
        (Access::Sysfs, Snapshot { started, finished: uptime(), purpose: Purpose::Sample, reading })
    }

    pub fn clear(&mut self, counters: CounterSet) -> Vec<Snapshot> {
        self.with_pma(false, |client, pma, port| client.run(pma.clear(client, port, counters))).unwrap_or_default()
    }

    pub fn reset(&mut self) -> Vec<Snapshot> {
        self.with_pma(false, |client, pma, port| client.run(pma.reset(client, port, CounterSet::ALL)))
            .unwrap_or_default()
    }

    /// Only where umad works for the counters. On any failure the aggregator reads the adapter itself.
    pub fn read_physical(&mut self, query: &PhysicalQuery) -> PhysicalReading {
        let lid = self
            .files
            .lid()
            .filter(|lid| lid.is_unicast() && self.has_umad() && self.files.state() == Some(PortState::Active));
        let turns = turns_at(self.node_guid);
        let _turn = turns.lock().unwrap_or_else(PoisonError::into_inner);
        let transport = lid.and(self.open.as_ref()).and_then(|open| open(&self.files, &[Class::Performance]).ok());
        let Some((lid, transport)) = lid.zip(transport) else { return PhysicalReading::failed(ReadFailure::LocalPort) };
        let client = Client::new(transport, Limits::default());
        client.run(self.registers.read(
            &client,
            self.node_guid.unwrap_or_default(),
            &client.at_lid(lid),
            Key::NONE,
            query,
        ))
    }

    fn with_pma<T>(
        &mut self,
        may_probe: bool,
        job: impl FnOnce(&Client, &Pma, u8) -> Result<T, MadError>,
    ) -> Option<T> {
        // Asking the device for its LID just before using it confirms that the LID is still ours.
        (self.state, self.lid) = (self.files.state(), self.files.lid());
        let usable = self.link_layer == "InfiniBand" && self.state == Some(PortState::Active);
        let lid = self.lid.filter(|lid| usable && lid.is_unicast())?;
        let open = self.open.as_ref().filter(|_| self.has_umad() || (may_probe && uptime() >= self.next_umad_try))?;
        let turns = turns_at(self.node_guid);
        let _turn = turns.lock().unwrap_or_else(PoisonError::into_inner);
        // umad is closed again after each job: the driver cannot be reloaded while it is open.
        let outcome = self.reach_pma(open, lid).and_then(|(client, pma)| {
            let result = job(&client, &pma, self.files.number()).map_err(|error| error.to_string())?;
            Ok((result, pma.capabilities))
        });
        self.note(outcome.as_ref().err());
        self.capabilities = outcome.as_ref().ok().and_then(|&(_, capabilities)| capabilities);
        outcome.ok().map(|(result, _)| result)
    }

    fn reach_pma(&self, open: &Opener, lid: Lid) -> Result<(Client, Pma), String> {
        let transport = open(&self.files, &[Class::Performance])?;
        // A limited member may not talk to itself, and each try would count as a P_Key violation.
        if transport.membership(DEFAULT_PKEY).map_or_else(|| self.files.is_first_pkey_limited(), |own| !own.is_full) {
            return Err("the port is only a limited member of its partition, so it sends no MAD".to_owned());
        }
        let client = Client::new(transport, Limits::default());
        let mut pma =
            Pma { capabilities: self.capabilities, ..Pma::new(self.node_guid.unwrap_or_default(), client.at_lid(lid)) };
        if pma.capabilities.is_none() {
            client.run(pma.learn_capabilities(&client)).map_err(|error| error.to_string())?;
        }
        Ok((client, pma))
    }

    fn note(&mut self, failure: Option<&String>) {
        match (failure, self.umad_failures) {
            (Some(cause), 0) => tracing::info!("{}: reading sysfs, because umad failed: {cause}", self.files),
            (None, 1..) => tracing::info!("{}: reading through umad again", self.files),
            _ => {}
        }
        self.next_umad_try = uptime() + (FIRST_RETRY * (1 << self.umad_failures.min(8))).min(SLOWEST_RETRY);
        self.umad_failures = if failure.is_some() { self.umad_failures.saturating_add(1) } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ibscope_common::counter::Counter;
    use ibscope_common::sysfs::Sysfs;
    use ibscope_sim::{Fabric, FatTree, Time};

    fn simulated(root: &std::path::Path) -> (Fabric, LocalPort) {
        let own = FatTree::host(1);
        let topology = FatTree { spines: 0, leaves: 1, hosts_per_leaf: 2 }.topology();
        let fabric = Fabric::new(topology, FatTree::host(2), Time::Virtual, 1);
        fabric.write_sysfs(own.guid, "mlx5_0", root).unwrap();
        let attached = fabric.clone();
        let open: Opener = std::sync::Arc::new(move |_, _| Ok(Box::new(attached.attach(own))));
        (fabric, LocalPort::new(Sysfs::new(root).ports().remove(0), Some(own.guid), Some(open)))
    }

    #[test]
    fn umad_is_open_only_during_a_reading_or_a_clear() {
        let root = tempfile::tempdir().unwrap();
        let (fabric, mut port) = simulated(root.path());
        for queries in [3, 2] {
            assert_eq!(port.read(true).0, Access::Umad);
            assert_eq!((fabric.take_statistics().pma_queries, fabric.open_ports()), (queries, 0));
        }
        fabric.count(FatTree::host(1), Counter::SymbolErrors, 60_000);
        assert_eq!(port.clear(CounterSet::ERRORS).len(), 2);
        assert_eq!((fabric.narrow(FatTree::host(1), Counter::SymbolErrors), fabric.open_ports()), (0, 0));
    }

    #[test]
    fn a_limited_member_sends_no_mad() {
        let root = tempfile::tempdir().unwrap();
        let (fabric, mut port) = simulated(root.path());
        fabric.set_pkeys(FatTree::host(1).guid, &[0x7FFF]);
        assert_eq!((port.read(true).0, fabric.take_statistics().pma_queries), (Access::Sysfs, 0));
    }
}
