//! Telling a node that does not answer from one that the routes do not lead to.

use futures_util::{StreamExt, stream};
use ibscope_common::PortId;
use ibscope_common::mad::smp::NodeInfo;
use ibscope_common::mad::{Address, Client};
use ibscope_common::pma::Pma;
use ibscope_core::model::{NodeAddress, Probe};

use super::access::Access;

/// Few, because a rescan after a trap must not wait behind them.
const DEVICES_AT_ONCE: usize = 3;

pub async fn probe_all(client: &Client, access: &Access, targets: Vec<(NodeAddress, u8)>) -> Vec<(PortId, Probe)> {
    let each = async |(node, port): (NodeAddress, u8)| (node.lid_port, probe(client, access, &node, port).await);
    stream::iter(targets).map(each).buffer_unordered(DEVICES_AT_ONCE).collect().await
}

async fn probe(client: &Client, access: &Access, node: &NodeAddress, port: u8) -> Probe {
    let guid = node.lid_port.guid;
    let answers =
        async |address: Address| client.get::<NodeInfo>(guid, &address, 0).await.is_ok_and(|info| info.guid() == guid);
    if !access.uses_smps_alone() || !answers(client.along(node.path.clone())).await {
        return Probe::NodeAtFault;
    }
    if !answers(client.at_lid(node.lid)).await {
        return Probe::Unrouted;
    }
    if Pma::new(guid, client.at_pma(node.lid)).read_narrow(client, port).await.is_ok() {
        return Probe::Answers;
    }
    // The route may have failed just then.
    if answers(client.at_lid(node.lid)).await { Probe::NodeAtFault } else { Probe::Unrouted }
}
