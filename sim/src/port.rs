use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use ibscope_common::mad::{
    Address, Class, LocalPortInfo, Mad, Membership, Received, Transport, TransportError, method,
};
use ibscope_common::topology::PortState;
use ibscope_common::{Guid, PortId};

use crate::Fabric;
use crate::subnet::{Subnet, travelling_class};

/// A port of a simulated node, in the place of its umad device.
pub struct SimPort {
    fabric: Fabric,
    port: PortId,
    classes: Vec<Class>,
    is_listening: bool,
    /// By the time at which each comes back, then in the order of sending.
    outstanding: BTreeMap<(Duration, u32), Box<Outstanding>>,
    /// How many of them are SMPs, and how many are at each node.
    smps: usize,
    at_nodes: BTreeMap<Option<Guid>, usize>,
}

struct Outstanding {
    is_smp: bool,
    node: Option<Guid>,
    outcome: Received,
}

impl Fabric {
    pub fn attach(&self, port: PortId) -> SimPort {
        self.attach_for(port, &Class::ALL)
    }

    /// A device that refuses all other classes.
    pub fn attach_for(&self, port: PortId, classes: &[Class]) -> SimPort {
        SimPort::new(self.clone(), port, classes)
    }
}

impl SimPort {
    pub(crate) fn new(fabric: Fabric, port: PortId, classes: &[Class]) -> Self {
        fabric.subnet().open_ports += 1;
        Self {
            fabric,
            port,
            classes: classes.to_vec(),
            is_listening: false,
            outstanding: BTreeMap::new(),
            smps: 0,
            at_nodes: BTreeMap::new(),
        }
    }

    fn check_present(&mut self) -> Result<(), TransportError> {
        if self.fabric.subnet().behaviour(self.port.guid).removed {
            (self.outstanding, self.smps, self.at_nodes) = Default::default();
            return Err(TransportError::Gone("the simulated device was removed".to_owned()));
        }
        Ok(())
    }
}

impl Drop for SimPort {
    fn drop(&mut self) {
        self.fabric.subnet().open_ports -= 1;
        if self.is_listening {
            let administrator = &mut self.fabric.subnet().administrator;
            administrator.listeners.remove(&self.port);
            administrator.reports.remove(&self.port);
        }
    }
}

impl Transport for SimPort {
    fn send(&mut self, to: &Address, mad: &Mad, timeout: Duration) -> Result<(), TransportError> {
        self.check_present()?;
        if !travelling_class(mad).is_some_and(|class| self.classes.contains(&class)) {
            return Err(TransportError::Refused("the simulated device may not send this MAD".to_owned()));
        }
        let mut subnet = self.fabric.subnet();
        if mad.method == method::REPORT_RESPONSE {
            subnet.statistics.report_responses += 1;
            return Ok(());
        }
        let at = subnet.route(self.port, to, mad);
        let latency = subnet.latency + at.map_or(Duration::ZERO, |at| subnet.behaviour(at.guid).extra_latency);
        // Like the kernel, drop an answer that comes after its request has timed out.
        let (delay, outcome) =
            match at.and_then(|at| subnet.answer(self.port, at, to, mad)).filter(|_| latency < timeout) {
                Some(answer) => (latency, answer),
                None => (timeout, Received::Unanswered(mad.clone())),
            };
        let (is_smp, node) = (mad.class().is_some_and(Class::is_smp), at.map(|at| at.guid));
        self.outstanding
            .insert((subnet.now() + delay, mad.transaction()), Box::new(Outstanding { is_smp, node, outcome }));
        self.smps += usize::from(is_smp);
        let at_node = *self.at_nodes.entry(node).and_modify(|count| *count += 1).or_insert(1);

        if mad.class() == Some(Class::Administration) && mad.method != method::SET {
            return Ok(());
        }
        let Subnet { statistics, vendor_statistics, .. } = &mut *subnet;
        let alike = if is_smp { self.smps } else { self.outstanding.len() - self.smps };
        let (total, most) = match is_smp {
            true => (&mut statistics.smps, &mut statistics.most_smps),
            false if mad.is_vendors() => (&mut vendor_statistics.mads, &mut statistics.most_pma_queries),
            false => (&mut statistics.pma_queries, &mut statistics.most_pma_queries),
        };
        (*total, *most) = (*total + 1, alike.max(*most));
        statistics.most_at_one_node = statistics.most_at_one_node.max(node.map_or(0, |_| at_node));
        Ok(())
    }

    fn receive(&mut self, wait: Duration) -> Result<Option<Received>, TransportError> {
        let due = self.outstanding.keys().next().map(|&(due, _)| due);
        let now = self.now();
        if self.is_listening && due.is_none_or(|due| due > now) {
            let report = self.fabric.subnet().administrator.reports.get_mut(&self.port).and_then(VecDeque::pop_front);
            if let Some((sender, report)) = report {
                return Ok(Some(Received::Report(sender, report)));
            }
        }
        self.fabric.pass(due.map_or(wait, |due| due.saturating_sub(now).min(wait)));
        if due.is_none_or(|due| due > self.now()) {
            return Ok(None);
        }
        self.check_present()?;
        let Some((_, first)) = self.outstanding.pop_first() else { return Ok(None) };
        self.smps -= usize::from(first.is_smp);
        if *self.at_nodes.entry(first.node).and_modify(|count| *count -= 1).or_default() == 0 {
            self.at_nodes.remove(&first.node);
        }
        Ok(Some(first.outcome))
    }

    fn listen(&mut self) -> Result<(), TransportError> {
        self.check_present()?;
        self.is_listening = self.is_listening || self.fabric.subnet().administrator.listeners.insert(self.port);
        self.is_listening
            .then_some(())
            .ok_or(TransportError::Refused("another program is receiving reports".to_owned()))
    }

    fn reopen(&mut self) -> Result<(), TransportError> {
        self.check_present()
    }

    fn membership(&self, pkey: u16) -> Option<Membership> {
        Membership::find(pkey, self.fabric.subnet().pkeys(self.port.guid).iter().copied())
    }

    fn standing(&self) -> Option<LocalPortInfo> {
        let subnet = self.fabric.subnet();
        let own = subnet.topology.port(self.port).filter(|own| own.state == PortState::Active)?;
        Some(LocalPortInfo {
            port_guid: own.guid,
            lid: own.lid,
            manager: subnet.topology.port(subnet.manager)?.lid,
            service_level: 0,
        })
    }

    fn now(&self) -> Duration {
        self.fabric.now()
    }
}
