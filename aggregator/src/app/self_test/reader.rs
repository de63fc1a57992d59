//! Reading single ports again, after the scan.

use std::time::Duration;

use ibscope_common::mad::Client;
use ibscope_common::mad::perf::PortCounters;
use ibscope_common::pma::{Pma, Snapshot};
use ibscope_common::{Lid, PortId};
use ibscope_core::model::End;
use ibscope_core::monitor::Monitor;

use super::finding::Finding;

pub struct PortReader<'a> {
    client: &'a Client,
    pub pma: Pma,
    pub end: End,
    pub lid: Lid,
}

/// The error is why nothing can be told.
pub type Tried<T> = Result<T, Finding>;

fn unread(cause: impl std::fmt::Display) -> Finding {
    Finding::unknown(format!("the counters could not be read: {cause}"))
}

impl<'a> PortReader<'a> {
    pub fn new(client: &'a Client, monitor: &Monitor, port: PortId) -> Tried<Self> {
        let lid = monitor.subnet().node(port.guid).and_then(|node| node.lid_of(port.port));
        let lid = lid.filter(|lid| lid.is_unicast()).ok_or_else(|| unread("the port has no LID"))?;
        let mut pma = Pma::new(port.guid, client.at_pma(lid));
        client.run(pma.learn_capabilities(client)).map_err(unread)?;
        Ok(Self { client, pma, end: monitor.names().end(port), lid })
    }

    pub fn read(&self) -> Tried<Snapshot> {
        self.client.run(self.pma.read(self.client, self.end.port)).map_err(unread)
    }

    /// PortCounters of any port of the same switch, or with `None` of all together.
    pub fn read_narrow(&self, port: Option<u8>) -> Tried<Snapshot> {
        self.client.run(self.pma.read_narrow(self.client, port.unwrap_or(PortCounters::ALL_PORTS))).map_err(unread)
    }

    pub fn wait(&self, time: Duration) {
        self.client.run(self.client.sleep_until(self.client.now() + time));
    }
}
