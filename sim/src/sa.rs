//! The subnet administrator: its subscriptions, and the traps that it forwards or withholds.

use std::time::Duration;

use ibscope_common::mad::notice::{InformInfo, Notice};
use ibscope_common::mad::sa::SaInfo;
use ibscope_common::mad::{Address, Attribute, Mad, Received, Route, method, status};
use ibscope_common::{Lid, PortId};

use crate::models::SaModel;
use crate::sma::reply;
use crate::subnet::Subnet;

/// As OpenSM does: after this many identical traps it forwards no more, until none has come for a while.
const MUTE_AFTER: u32 = 10;
const MUTE_FOR: Duration = Duration::from_secs(5);
const NO_RESOURCES: u16 = 0x100;

impl Subnet {
    pub fn answer_sa(&mut self, from: PortId, at: PortId, request: &Mad) -> Option<Received> {
        (at == self.manager && self.masters.contains(&at)).then(|| match request.method {
            method::GET_TABLE => self.answer_table(from, request),
            method::GET if request.attribute.get() == SaInfo::ID => {
                let mut info: SaInfo = request.get();
                info.capabilities.set(1 << 8);
                Received::Mad(reply(request, &info))
            }
            _ => Received::Mad(self.answer_subscription(from, request)),
        })
    }

    fn answer_subscription(&mut self, from: PortId, request: &Mad) -> Mad {
        let (asked, sa): (InformInfo, _) = (request.get(), &mut self.administrator);
        if (request.method, request.attribute.get()) != (method::SET, InformInfo::ID) {
            return request.response(status::UNSUPPORTED_ATTRIBUTE);
        } else if sa.model == SaModel::RefusesSubscriptions {
            return request.response(NO_RESOURCES);
        } else if asked.subscribe == 0 {
            sa.subscriptions.remove(&from);
        } else {
            sa.subscriptions.insert(from, Some(Lid(asked.first_lid.get())).filter(|lid| lid.is_unicast()));
        }
        reply(request, &asked)
    }

    /// A trap reaches the manager, and goes on to each subscriber that can be reached.
    pub fn trap(&mut self, notice: &Notice) {
        let (now, manager) = (self.now(), self.manager);
        let Some(trap) = notice.trap().filter(|_| self.masters.contains(&manager)) else { return };
        let (repeats, last) = self.administrator.repeats.entry(trap).or_default();
        (*repeats, *last) = (if now >= *last + MUTE_FOR { 1 } else { repeats.saturating_add(1) }, now);
        if *repeats > MUTE_AFTER && self.administrator.model == SaModel::OpenSm {
            return;
        }
        let from = self.address_of(manager);
        for (port, issuer) in self.administrator.subscriptions.clone() {
            let mut report = Mad::request(method::REPORT, &from, 0, notice);
            self.administrator.transactions += 1;
            report.set_transaction(self.administrator.transactions);
            let arrives =
                self.route(manager, &self.address_of(port), &report).is_some() && self.random.f64() >= self.loss;
            if arrives && issuer.is_none_or(|lid| lid == trap.issuer) && self.administrator.listeners.contains(&port) {
                self.statistics.reports += 1;
                self.administrator.reports.entry(port).or_default().push_back((from.clone(), report));
            }
        }
    }

    /// Trap 128, if the port is on a switch that has a way to the manager.
    pub fn trap_link_change(&mut self, port: PortId) {
        let Some(lid) = self.topology.port(PortId::new(port.guid, 0)).map(|management| management.lid) else { return };
        let (notice, to) = (Notice::new(128, lid, &lid.0.to_be_bytes()), self.address_of(self.manager));
        if self.route(PortId::new(port.guid, 0), &to, &Mad::request(method::GET, &to, 0, &notice)).is_some() {
            self.trap(&notice);
        }
    }

    fn address_of(&self, port: PortId) -> Address {
        Address::new(Route::Lid(self.topology.port(port).map(|port| port.lid).unwrap_or_default()), 0)
    }
}
