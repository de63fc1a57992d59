//! `ibscope self-test`: whether what ibscope reads and assumes is true of this fabric. It changes nothing.

mod counters;
mod cross_checks;
mod finding;
mod reader;
mod registers;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use cross_checks::Tools;
pub use finding::{CheckResult, Finding, Model, ModelFindings, SelfTest};
use ibscope_common::PortId;
use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::mad::DEFAULT_PKEY;
use ibscope_common::sysfs::Sysfs;
use ibscope_common::topology::NodeKind;
use ibscope_core::model::{End, Source};
use reader::{PortReader, Tried};

use super::scan::Scanned;
use super::settings::Settings;
use crate::api::inventory::{self, DeviceView};

/// Of each model, each on another device.
const PORTS_TRIED: usize = 3;
const NEVER_TRIED: [&str; 8] = [
    "clearing counters",
    "changing ports",
    "traps",
    "wrong keys",
    "the labels of cages",
    "the unit of xmit_wait",
    "how often modules may be read",
    "the limits for light and bit errors",
];

/// The checks that compare our readings with another program's.
const CROSS_CHECKS: [&str; 3] = [SYSFS, IBNETDISCOVER, PERFQUERY];
const SYSFS: &str = "sysfs";
const IBNETDISCOVER: &str = "ibnetdiscover";
const PERFQUERY: &str = "perfquery";

struct Tester<'a> {
    scanned: &'a Scanned,
    sysfs: Sysfs,
    tools: Tools,
}

pub fn run(settings: &Settings, scanned: &Scanned) -> SelfTest {
    let (monitor, sysfs) = (&scanned.monitor, Sysfs::new(&settings.sysfs));
    let own_port = sysfs.ports().into_iter().find(|port| port.to_string() == monitor.policy().local_port);
    // Without the keys, the tools would make each device report a violation to the subnet manager.
    let is_locked = settings.m_key_file.is_some()
        || settings.pkey != DEFAULT_PKEY
        || monitor.discovery().status().source != Source::Smp;
    let tools = match own_port {
        _ if is_locked => {
            Err("infiniband-diags are not run on a fabric with keys or partitions, or one that refuses SMPs")
        }
        _ if settings.mads_per_second > 0 => {
            Err("infiniband-diags are not run, since they would not keep to mads_per_second")
        }
        None => Err("the local port is not in sysfs"),
        Some(port) => Ok(port),
    };
    let tester = Tester { scanned, sysfs, tools: Tools(tools) };
    let mut models: BTreeMap<Model, Vec<DeviceView>> = BTreeMap::new();
    for device in inventory::of(monitor, |_| true, scanned.now) {
        let Some(node) = monitor.subnet().node(device.guid) else { continue };
        let DeviceView { kind, chip, model, psid, firmware, .. } = device.clone();
        let model = Model { kind, vendor_id: node.vendor_id, device_id: node.device_id, chip, model, psid, firmware };
        models.entry(model).or_default().push(device);
    }
    let of_model = |(model, devices): (Model, Vec<DeviceView>)| ModelFindings {
        findings: tester.model(model.kind, &devices),
        model,
        devices: devices.len(),
    };
    let mut found = SelfTest {
        version: env!("CARGO_PKG_VERSION"),
        result: CheckResult::Unknown,
        findings: tester.host_and_fabric(),
        models: models.into_iter().map(of_model).collect(),
        never_tried: &NEVER_TRIED,
    };
    let deciding = found.all().filter(|one| one.result == CheckResult::Fail || CROSS_CHECKS.contains(&one.check));
    found.result = deciding.map(|one| one.result).max().unwrap_or(CheckResult::Unknown);
    found
}

impl Tester<'_> {
    fn at(&self, port: PortId, check: impl FnOnce(&PortReader) -> Tried<Finding>) -> Finding {
        let reader = PortReader::new(&self.scanned.poller.client, &self.scanned.monitor, port);
        reader.and_then(|reader| check(&reader)).unwrap_or_else(|unknown| unknown)
    }

    fn host_and_fabric(&self) -> Vec<Finding> {
        let Scanned { monitor, now, .. } = self.scanned;
        let own_ports = self.sysfs.active_ports().into_iter().filter_map(|files| {
            let port = PortId::new(files.device().node_guid()?, files.number());
            monitor.subnet().is_up(port).then_some((port, files))
        });
        let own_ports: Vec<_> = own_ports.collect();
        let of_sysfs =
            own_ports.iter().map(|(port, files)| self.at(*port, |reader| cross_checks::sysfs(reader, monitor, files)));
        let own_adapter = own_ports.iter().find(|(_, files)| files.to_string() == monitor.policy().local_port);
        let own_adapter = own_adapter.and_then(|(port, _)| inventory::device(monitor, port.guid, None, *now));
        let findings = [
            Finding::of_all(
                SYSFS,
                of_sysfs
                    .chain(own_ports.is_empty().then(|| Finding::unknown("sysfs has no active port on this fabric"))),
            ),
            Finding::of_all(
                IBNETDISCOVER,
                [cross_checks::ibnetdiscover(monitor, &self.tools).unwrap_or_else(|unknown| unknown)],
            ),
            Finding::of_all("own_registers", own_adapter.map(|device| registers::served(&device, self.whole(&device)))),
        ];
        findings.into_iter().flatten().collect()
    }

    fn whole(&self, device: &DeviceView) -> End {
        self.scanned.monitor.names().node(device.guid)
    }

    fn linked_ports(&self, device: &DeviceView) -> impl Iterator<Item = PortId> {
        let subnet = self.scanned.monitor.subnet();
        subnet.cabled_ports(device.guid).map(|(own, _)| own).filter(|&own| subnet.is_up(own))
    }

    /// A counter that is 0 agrees with anything, so these have the most kinds of errors, and then the most traffic.
    fn ports_with_most_errors(&self, devices: &[DeviceView]) -> Vec<PortId> {
        let rank = |&port: &PortId| {
            let totals = self.scanned.monitor.ledger().port_totals(port)?.totals();
            Some(((totals.nonzero() & CounterSet::ERRORS).iter().count(), totals.get(Counter::XmitData)))
        };
        let mut ports: Vec<PortId> =
            devices.iter().filter_map(|device| self.linked_ports(device).max_by_key(rank)).collect();
        ports.sort_by_cached_key(|port| Reverse(rank(port)));
        ports.truncate(PORTS_TRIED);
        ports
    }

    fn model(&self, kind: NodeKind, devices: &[DeviceView]) -> Vec<Finding> {
        let (Scanned { monitor, now, .. }, ports) = (self.scanned, self.ports_with_most_errors(devices));
        let each_port = |name, check: &dyn Fn(&PortReader) -> Tried<Finding>| {
            Finding::of_all(name, ports.iter().map(|&port| self.at(port, check)))
        };
        let port_count = |reader: &PortReader| monitor.subnet().node(reader.end.guid).map_or(0, |node| node.port_count);
        let sent = |&port: &PortId| monitor.ledger().port_totals(port)?.totals().get(Counter::XmitData);
        let all_ports = || devices.iter().flat_map(|device| self.linked_ports(device));
        let update_rate = |port| {
            self.at(port, |reader| {
                counters::update_rate(reader, monitor.subnet().link_at(port).and_then(|link| link.rate))
            })
        };
        let mut findings = vec![
            each_port(PERFQUERY, &|reader| cross_checks::perfquery(reader, &self.tools)),
            each_port("wide_traffic", &|reader| counters::wide_form(reader, CounterSet::TRAFFIC)),
            each_port("wide_errors", &|reader| counters::wide_form(reader, CounterSet::ALL - CounterSet::TRAFFIC)),
            Finding::of_all("registers", devices.iter().map(|device| registers::served(device, self.whole(device)))),
            Finding::of_all("modules", all_ports().filter_map(|port| registers::module(monitor, port, *now))),
        ];
        if kind == NodeKind::Switch {
            findings.extend([
                Finding::of_all(
                    "power_supplies",
                    devices.iter().map(|device| registers::supplies(device, self.whole(device))),
                ),
                each_port("port_sums", &|reader| counters::port_sum(reader, port_count(reader))),
                Finding::of_all("counter_update_rate", all_ports().max_by_key(sent).map(update_rate)),
            ]);
        }
        findings.into_iter().flatten().collect()
    }
}
