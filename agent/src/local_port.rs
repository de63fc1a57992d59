//! Reading one port: through umad while that works, and from sysfs otherwise.

use std::time::Duration;

use ibscope_common::counter::CounterSet;
use ibscope_common::mad::{Class, Client, Limits};
use ibscope_common::pma::{Pma, Purpose, Snapshot};
use ibscope_common::sysfs::{CounterFiles, PortFiles};
use ibscope_common::topology::PortState;
use ibscope_common::wire::Access;
use ibscope_common::{Guid, Lid, PortId, uptime};

use crate::Opener;

const FIRST_RETRY: Duration = Duration::from_secs(5);
const SLOWEST_RETRY: Duration = Duration::from_secs(600);

pub struct LocalPort {
    pub files: PortFiles,
    pub node_guid: Option<Guid>,
    pub link_layer: String,
    /// The port's GUID, if its adapter is planarized.
    pub planarized_guid: Option<Guid>,
    pub state: Option<PortState>,
    pub lid: Option<Lid>,
    counter_files: CounterFiles,
    /// Kept only while it works.
    umad: Option<(Client, Pma)>,
    umad_failures: u32,
    next_umad_try: Duration,
}

impl LocalPort {
    pub fn new(files: PortFiles, node_guid: Option<Guid>) -> Self {
        Self {
            link_layer: files.link_layer(),
            planarized_guid: files.guid().filter(|_| files.leaves_smps_to_another_device()),
            files,
            node_guid,
            state: None,
            lid: None,
            counter_files: CounterFiles::default(),
            umad: None,
            umad_failures: 0,
            next_umad_try: Duration::ZERO,
        }
    }

    /// `None` for a port that no aggregator could place in an InfiniBand subnet.
    pub fn id(&self) -> Option<PortId> {
        let guid = self.node_guid.filter(|_| self.link_layer == "InfiniBand")?;
        Some(PortId::new(guid, self.files.number()))
    }

    /// Whether the port's state or LID is not what the last reading found.
    pub fn has_changed(&self) -> bool {
        // A file that fails is not read so often: some drivers log every try.
        self.state.is_some() && self.lid.is_some() && (self.files.state(), self.files.lid()) != (self.state, self.lid)
    }

    pub fn has_umad(&self) -> bool {
        self.umad.is_some()
    }

    /// Without `open`, umad is used only if it is already open.
    pub fn read(&mut self, open: Option<&Opener>) -> (Access, Snapshot) {
        if let Some(snapshot) = self.with_pma(open, |client, pma, port| client.run(pma.read(client, port))) {
            return (Access::Umad, snapshot);
        }
        let started = uptime();
        let reading = self.counter_files.read(&self.files, started);
        (Access::Sysfs, Snapshot { started, finished: uptime(), purpose: Purpose::Sample, reading })
    }

    pub fn clear(&mut self, counters: CounterSet) -> Vec<Snapshot> {
        self.with_pma(None, |client, pma, port| client.run(pma.clear(client, port, counters))).unwrap_or_default()
    }

    pub fn reset(&mut self) -> Vec<Snapshot> {
        self.with_pma(None, |client, pma, port| client.run(pma.reset(client, port, CounterSet::ALL)))
            .unwrap_or_default()
    }

    fn with_pma<T, E: ToString>(
        &mut self,
        open: Option<&Opener>,
        job: impl FnOnce(&Client, &Pma, u8) -> Result<T, E>,
    ) -> Option<T> {
        // Asking the device for its LID just before using it confirms that the LID is still ours.
        (self.state, self.lid) = (self.files.state(), self.files.lid());
        let usable = self.link_layer == "InfiniBand" && self.state == Some(PortState::Active);
        let lid = self.lid.filter(|lid| usable && lid.is_unicast())?;
        let opened = match self.umad.take() {
            Some(umad) => Ok(umad),
            None => self.open(open.filter(|_| uptime() >= self.next_umad_try)?, lid),
        };
        let outcome = opened.and_then(|(client, mut pma)| {
            pma.address = client.at_lid(lid);
            let result = job(&client, &pma, self.files.number()).map_err(|error| error.to_string())?;
            self.umad = Some((client, pma));
            Ok(result)
        });
        self.note(outcome.as_ref().err());
        outcome.ok()
    }

    fn open(&self, open: &Opener, lid: Lid) -> Result<(Client, Pma), String> {
        let client = Client::new(open(&self.files, &[Class::Performance])?, Limits::default());
        let mut pma = Pma::new(self.node_guid.unwrap_or_default(), client.at_lid(lid));
        client.run(pma.learn_capabilities(&client)).map_err(|error| error.to_string())?;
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
