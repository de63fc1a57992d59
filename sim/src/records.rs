//! The subnet administrator's tables, which show the subnet as its manager last swept it.

use std::collections::HashSet;

use ibscope_common::mad::forwarding::{MulticastRecord, PathRecord, UnicastBlock, UnicastRecord};
use ibscope_common::mad::sa::{BY_LID, LinkRecord, NodeRecord, PortInfoRecord, SmInfoRecord};
use ibscope_common::mad::{Attribute, DEFAULT_PKEY, Mad, Received, status};
use ibscope_common::topology::{Port, PortState, Topology};
use ibscope_common::{Guid, Lid, PortId};
use zerocopy::FromZeros;

use crate::sma::description;
use crate::subnet::Subnet;

impl Subnet {
    pub fn answer_table(&mut self, from: PortId, request: &Mad) -> Received {
        self.statistics.tables += 1;
        self.note_sweeps();
        if request.attribute.get() == UnicastRecord::ID {
            return self.answer_unicast(request);
        }
        let view = self.administrator.stale_view.as_ref().map_or(&self.topology, |(_, view)| view);
        let mask = request.sa_header().mask.get();
        let (like, wanted_lid) = (request.get::<NodeRecord>(), Lid(request.get::<NodeRecord>().lid.get()));
        let seen = reached_from(view, self.manager);
        let is_shown = |node: Guid| seen.contains(&node) && self.share_a_partition(from.guid, node);
        let lid_of = |port: PortId| view.nodes[&port.guid].lid_of(port.port).unwrap_or_default();
        let holders = view.ports().filter(|&(id, port)| {
            let is_asked = (mask & BY_LID == 0 || port.lid == wanted_lid)
                && (request.attribute.get() != NodeRecord::ID
                    || mask & NodeRecord::BY_PORT_GUID == 0
                    || port.guid.0 == like.info.port_guid.get());
            is_asked && is_shown(id.guid) && id == self.holder(id) && (id.port == 0 || port.state.has_link())
        });
        let ports_of = |(holder, _): (PortId, &Port)| {
            let last = if holder.port == 0 { view.nodes[&holder.guid].port_count } else { holder.port };
            (holder.port..=last).map(move |number| PortId::new(holder.guid, number))
        };
        match request.attribute.get() {
            NodeRecord::ID => self.table(
                request,
                holders.map(|(id, port)| {
                    let (mut record, node) = (NodeRecord::new_zeroed(), &view.nodes[&id.guid]);
                    (record.lid, record.info) = (port.lid.0.into(), self.node_info(id, node));
                    record.description = description(node);
                    record
                }),
            ),
            PortInfoRecord::ID => self.table(
                request,
                holders.flat_map(ports_of).map(|id| {
                    let (mut record, uncabled) = (PortInfoRecord::new_zeroed(), Port::new(id.guid, PortState::Down));
                    (record.lid, record.port) = (lid_of(id).0.into(), id.port);
                    record.info =
                        self.port_info(id, &view.nodes[&id.guid], id.port, view.port(id).unwrap_or(&uncabled));
                    record
                }),
            ),
            LinkRecord::ID => self.table(
                request,
                holders.flat_map(ports_of).filter_map(|near| {
                    let far =
                        view.port(near).filter(|port| port.state.has_link())?.peer.filter(|far| is_shown(far.guid))?;
                    // A switch's port gets the P_Keys of its host, and OpenSM wants the two ends to share one.
                    let is_full =
                        |end: PortId| view.nodes[&end.guid].is_switch() || self.share_a_partition(end.guid, end.guid);
                    [near, far].into_iter().all(is_full).then_some(())?;
                    let (from_lid, to_lid) = (lid_of(near).0.into(), lid_of(far).0.into());
                    Some(LinkRecord { from_lid, from_port: near.port, to_port: far.port, to_lid })
                }),
            ),
            SmInfoRecord::ID => self.table(
                request,
                holders.filter(|&(id, _)| id == self.manager).map(|(_, port)| {
                    let mut record = SmInfoRecord::new_zeroed();
                    (record.lid, record.info) = (port.lid.0.into(), self.sm_info(port));
                    record
                }),
            ),
            PathRecord::ID => {
                let wanted = Lid(request.get::<PathRecord>().destination.get());
                let paths = view.ports().filter(|&(id, port)| {
                    id == self.holder(id) && (wanted == Lid(0) || port.lids().any(|lid| lid == wanted))
                });
                self.table(
                    request,
                    paths.map(|(id, port)| {
                        let mut record: PathRecord = request.get();
                        record.destination.set(port.lid.0.max(wanted.0));
                        record.class_and_level.set(self.behaviour(id.guid).service_level.into());
                        // An MTU of 4,096 bytes, and 200 Gb/s.
                        (record.pkey, record.mtu, record.rate) = (DEFAULT_PKEY.into(), 5, 17);
                        record
                    }),
                )
            }
            MulticastRecord::ID => self.table(request, std::iter::empty::<MulticastRecord>()),
            _ => Received::Table(request.response(status::UNSUPPORTED_ATTRIBUTE), Vec::new()),
        }
    }

    fn answer_unicast(&mut self, request: &Mad) -> Received {
        let (asked, is_one) =
            (request.get::<UnicastRecord>(), request.sa_header().mask.get() & UnicastRecord::BY_BLOCK != 0);
        let switch = self
            .topology
            .ports()
            .find(|(id, port)| id.port == 0 && port.lid.0 == asked.lid.get())
            .map(|(id, _)| id.guid);
        let numbers =
            (0..=self.highest_lid() / UnicastBlock::LIDS).filter(|&number| !is_one || number == asked.number.get());
        let records: Vec<UnicastRecord> = numbers
            .filter_map(|number| {
                let mut record: UnicastRecord = request.get();
                (record.number, record.block) = (number.into(), self.unicast_block(switch?, number));
                Some(record)
            })
            .collect();
        self.table(request, records.into_iter())
    }

    fn table<R: Attribute>(&self, request: &Mad, records: impl Iterator<Item = R>) -> Received {
        let (stride, mut bytes) = (size_of::<R>().next_multiple_of(8), Vec::new());
        for record in records {
            bytes.extend(record.as_bytes());
            bytes.resize(bytes.len().next_multiple_of(stride), 0);
        }
        if let Some((_, records)) = self.administrator.cut.filter(|&(attribute, _)| attribute == R::ID) {
            bytes.truncate((records * stride as f64) as usize);
        }
        let (mut answer, mut header) = (request.response(0), request.sa_header());
        (header.key, header.stride) = (0.into(), (if bytes.is_empty() { 0 } else { stride as u16 / 8 }).into());
        answer.set_sa_header(&header);
        Received::Table(answer, bytes)
    }

    /// Call it before a link changes: the SA goes on showing what was, until the manager has swept.
    pub fn keep_stale_view(&mut self) {
        self.note_sweeps();
        let (until, sa) = (self.now() + self.administrator.sweep_time, &mut self.administrator);
        if !sa.sweep_time.is_zero() && sa.stale_view.is_none() {
            sa.stale_view = Some((until, self.topology.clone()));
        }
    }

    fn note_sweeps(&mut self) {
        let now = self.now();
        self.administrator.stale_view.take_if(|(until, _)| *until <= now);
    }
}

fn reached_from(view: &Topology, manager: PortId) -> HashSet<Guid> {
    let (mut reached, mut pending) = (HashSet::from([manager.guid]), vec![manager.guid]);
    while let Some(node) = pending.pop() {
        let peers = view.nodes[&node].ports.values().filter(|port| port.state.has_link()).filter_map(|port| port.peer);
        pending
            .extend(peers.map(|peer| peer.guid).filter(|&peer| reached.insert(peer) && view.nodes[&peer].is_switch()));
    }
    reached
}
