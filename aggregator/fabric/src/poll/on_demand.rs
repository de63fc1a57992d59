//! What is asked of the fabric only when an operator wants it: tables, and a port's particulars.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use ibscope_common::Lid;
use ibscope_common::mad::forwarding::{
    FIRST_MULTICAST_LID, MulticastBlock, MulticastRecord, PathRecord, SwitchInfo, UnicastBlock, UnicastRecord,
};
use ibscope_common::mad::perf::{Causes, DiscardDetails, ReceiveDetails};
use ibscope_common::mad::smp::{NodeInfo, PartitionBlock};
use ibscope_common::mad::{Address, Attribute, MadError, method};
use ibscope_core::model::NodeAddress;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Poller;

/// Real tables have up to 128 entries.
const MAX_PARTITION_BLOCKS: u16 = 8;

/// Each is `None` if the device did not say.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct PortFacts {
    /// P_Keys as in `0xffff`, whose top bit is full membership.
    pub partitions: Option<Vec<String>>,
    /// These two are the hardware's 16-bit counts since its last reset.
    pub error_details: Option<BTreeMap<String, u16>>,
    pub discard_details: Option<BTreeMap<String, u16>>,
}

impl Poller {
    /// An address at which the node has just answered. `None` if it may not be sent SMPs.
    pub(super) async fn reach(&self, address: &NodeAddress) -> Result<Option<(Address, NodeInfo)>, MadError> {
        let Some(to) = self.access.keyed(self.client.along(address.path.clone()), address.port_guid) else {
            return Ok(None);
        };
        let answer = self.client.get::<NodeInfo>(address.lid_port.guid, &to, 0).await;
        let info = answer.inspect_err(|error| self.access.doubt_key(address.port_guid, error))?;
        if info.guid() == address.lid_port.guid { Ok(Some((to, info))) } else { Err(MadError::WrongAnswer) }
    }

    /// The blocks of a switch's unicast table that are `wanted`, or all. One that is left out has no routes.
    pub async fn unicast(
        &self,
        switch: &NodeAddress,
        wanted: Option<&BTreeSet<u16>>,
    ) -> Result<BTreeMap<u16, UnicastBlock>, MadError> {
        let is_wanted = |number: &u16| wanted.is_none_or(|wanted| wanted.contains(number));
        let Some((to, _)) = self.reach(switch).await? else {
            let only = wanted.filter(|wanted| wanted.len() == 1).and_then(BTreeSet::first).copied();
            let records = self.access.sa.table(&self.client, &UnicastRecord::of(switch.lid, only)).await?;
            return Ok(records
                .iter()
                .map(|record| (record.number.get(), record.block))
                .filter(|(n, _)| is_wanted(n))
                .collect());
        };
        let top = self.client.get::<SwitchInfo>(switch.lid_port.guid, &to, 0).await?.unicast_top.get();
        let reads = (0..=top / UnicastBlock::LIDS).filter(is_wanted).map(async |number| {
            let mut block: UnicastBlock = self.client.get(switch.lid_port.guid, &to, number.into()).await?;
            let in_use = usize::from(top - number * UnicastBlock::LIDS) + 1;
            for port in block.0.iter_mut().skip(in_use) {
                *port = UnicastBlock::NO_ROUTE;
            }
            Ok::<_, MadError>((number, block))
        });
        Ok(try_join_all(reads).await?.into_iter().collect())
    }

    /// Each multicast LID with each port that it is sent out of.
    pub async fn multicast(&self, switch: &NodeAddress) -> Result<BTreeSet<(Lid, u8)>, MadError> {
        let Some((to, node)) = self.reach(switch).await? else {
            let records = self.access.sa.table(&self.client, &MulticastRecord::of(switch.lid)).await?;
            return Ok(records.iter().flat_map(MulticastRecord::entries).collect());
        };
        let entries = self.client.get::<SwitchInfo>(node.guid(), &to, 0).await?.multicast_entries();
        let parts = (0..entries.div_ceil(MulticastBlock::LIDS))
            .flat_map(|block| (0..=node.port_count / 16).map(move |position| (position, block)));
        let reads = parts.map(async |(position, block)| {
            let answer =
                self.client.get::<MulticastBlock>(node.guid(), &to, MulticastBlock::modifier(position, block)).await;
            answer.map(|masks| masks.entries(position, block))
        });
        let all = try_join_all(reads).await?.into_iter().flatten();
        Ok(all.filter(|(lid, _)| lid.0 < FIRST_MULTICAST_LID + entries).collect())
    }

    pub async fn path(&self, source: Lid, destination: Lid) -> Result<Option<PathRecord>, MadError> {
        let paths = self.access.sa.table(&self.client, &PathRecord::between(source, destination)).await?;
        Ok(paths.into_iter().next())
    }

    /// Our own adapter's driver would answer about the details with other data, so it is not asked.
    pub async fn facts(&self, address: &NodeAddress, port: u8) -> PortFacts {
        let Ok(reached) = self.reach(address).await else { return PortFacts::default() };
        let partitions = async {
            let (to, node) = reached?;
            let capacity = if address.lid_port.port == 0 && port != 0 {
                self.client.get::<SwitchInfo>(node.guid(), &to, 0).await.ok()?.partition_capacity
            } else {
                node.partition_capacity
            };
            let of_port = if address.lid_port.port == 0 { u32::from(port) << 16 } else { 0 };
            let reads = (0..capacity.get().div_ceil(32).clamp(1, MAX_PARTITION_BLOCKS))
                .map(|block| self.client.get::<PartitionBlock>(node.guid(), &to, of_port | u32::from(block)));
            let pkeys = try_join_all(reads).await.ok()?.into_iter().flat_map(|block| block.0).map(|pkey| pkey.get());
            Some(pkeys.filter(|pkey| pkey & 0x7FFF != 0).map(|pkey| format!("{pkey:#06x}")).collect())
        };
        let (partitions, error_details, discard_details) = tokio::join!(
            partitions,
            self.causes::<{ ReceiveDetails::ID }>(address, port),
            self.causes::<{ DiscardDetails::ID }>(address, port)
        );
        PortFacts { partitions, error_details, discard_details }
    }

    async fn causes<const ID: u16>(&self, address: &NodeAddress, port: u8) -> Option<BTreeMap<String, u16>> {
        let to =
            (address.lid.is_unicast() && !address.path.hops().is_empty()).then(|| self.client.at_lid(address.lid))?;
        let causes =
            self.client.ask(method::GET, address.lid_port.guid, &to, 0, &Causes::<ID>::of(port)).await.ok()?.value;
        (causes.port == port).then(|| causes.named().map(|(name, count)| (name.to_owned(), count)).collect())
    }
}
