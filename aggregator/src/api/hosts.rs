//! Some hosts, as the API lists them.

use std::collections::BTreeSet;

use ibscope_common::PortId;
use ibscope_core::model::End;
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::hostlist;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Hosts {
    /// As a Slurm host list.
    pub list: String,
    pub count: usize,
    pub ports: Vec<End>,
}

impl Hosts {
    pub(super) fn of(monitor: &Monitor, ports: impl IntoIterator<Item = PortId>) -> Self {
        let of_hosts = ports.into_iter().filter(|port| !monitor.subnet().is_switch(port.guid));
        let mut ports: Vec<End> = of_hosts.map(|port| monitor.names().end(port)).collect();
        ports.sort_by(End::order);
        let names: BTreeSet<String> = ports.iter().map(|port| monitor.names().host(port.guid)).collect();
        Self { count: names.len(), list: hostlist::compress(names), ports }
    }
}
