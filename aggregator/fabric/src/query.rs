//! What the API asks of the fabric on demand. One query runs at a time, so that they add little load, and beside it
//! one close-up.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use futures_util::future::join_all;
use ibscope_common::mad::MadError;
use ibscope_common::mad::forwarding::{PathRecord, UnicastBlock};
use ibscope_common::{Lid, PortId};
use ibscope_core::model::NodeAddress;
use tokio::sync::{mpsc, oneshot};

use crate::poll::{CloseUpOrder, CloseUpReadings, CloseUpRefusal, Poller, PortFacts};
use crate::routing;
use crate::routing::{Crossing, Map, Trace};

type Answer<T> = oneshot::Sender<T>;

pub enum OnDemandQuery {
    /// The route that the tables give from one port to the LID of another, and the SA's record of it.
    Route {
        map: Map,
        from: (PortId, Lid),
        to: (PortId, Lid),
        answer: Answer<(Trace, Result<Option<PathRecord>, MadError>)>,
    },
    /// The hosts whose packets leave by each of these ports.
    Crossings {
        map: Map,
        exits: Vec<PortId>,
        answer: Answer<HashMap<PortId, Result<Crossing, MadError>>>,
    },
    /// The same in tables that were stored. It sends nothing.
    StoredRoute {
        map: Map,
        from: PortId,
        to: (PortId, Lid),
        answer: Answer<Trace>,
    },
    /// These blocks of each switch's unicast table.
    Unicast {
        switches: Vec<NodeAddress>,
        blocks: BTreeSet<u16>,
        answer: Answer<Vec<Option<BTreeMap<u16, UnicastBlock>>>>,
    },
    /// Of the SA's path between each two LIDs. `None` if it does not give them all.
    ServiceLevels {
        routes: Vec<(Lid, Lid)>,
        answer: Answer<Option<BTreeSet<u8>>>,
    },
    Tables {
        switch: NodeAddress,
        answer: Answer<Result<ForwardingTables, MadError>>,
    },
    /// Each port with the address of its node.
    Facts {
        ports: Vec<(PortId, NodeAddress)>,
        answer: Answer<HashMap<PortId, PortFacts>>,
    },
}

pub struct ForwardingTables {
    /// By block number.
    pub unicast: BTreeMap<u16, UnicastBlock>,
    /// Each multicast LID with each port that it is sent out of.
    pub multicast: BTreeSet<(Lid, u8)>,
}

pub struct CloseUpQuery {
    pub order: CloseUpOrder,
    pub answer: Answer<Result<CloseUpReadings, CloseUpRefusal>>,
}

/// Ends when the channel closes. A close-up that nobody waits for any more is ended.
pub async fn answer_close_ups(poller: &Poller, mut queries: mpsc::Receiver<CloseUpQuery>) {
    while let Some(CloseUpQuery { order, mut answer }) = queries.recv().await {
        let refuse_others = async {
            while let Some(other) = queries.recv().await {
                let _ = other.answer.send(Err(CloseUpRefusal::AnotherIsRunning));
            }
        };
        let read = tokio::select! {
            biased;
            () = answer.closed() => continue,
            read = poller.close_up(&order) => read,
            () = refuse_others => return,
        };
        let _ = answer.send(read);
    }
}

/// Ends when the channel closes.
pub async fn answer_all(poller: &Poller, mut queries: mpsc::Receiver<OnDemandQuery>) {
    while let Some(query) = queries.recv().await {
        answer(poller, query).await;
    }
}

/// An answer that nobody waits for any more is dropped.
async fn answer(poller: &Poller, query: OnDemandQuery) {
    match query {
        OnDemandQuery::Route { map, from: (from, source), to: (to, destination), answer } => {
            let route =
                tokio::join!(routing::trace(poller, &map, from, to, destination), poller.path(source, destination));
            let _ = answer.send(route);
        }
        OnDemandQuery::Crossings { map, exits, answer } => {
            let mut crossings = HashMap::new();
            for exit in exits {
                crossings.insert(exit, routing::crossing(poller, &map, exit).await);
            }
            let _ = answer.send(crossings);
        }
        OnDemandQuery::StoredRoute { map, from, to: (to, lid), answer } => {
            let _ = answer.send(routing::trace(poller, &map, from, to, lid).await);
        }
        OnDemandQuery::Unicast { switches, blocks, answer } => {
            let reads = switches.iter().map(async |switch| poller.unicast(switch, Some(&blocks)).await.ok());
            let _ = answer.send(join_all(reads).await);
        }
        OnDemandQuery::ServiceLevels { routes, answer } => {
            let _ = answer.send(service_levels(poller, routes).await);
        }
        OnDemandQuery::Tables { switch, answer } => {
            let _ = answer.send(tables(poller, &switch).await);
        }
        OnDemandQuery::Facts { ports, answer } => {
            let reads = ports.iter().map(async |(port, node)| (*port, poller.facts(node, port.port).await));
            let _ = answer.send(join_all(reads).await.into_iter().collect());
        }
    }
}

async fn tables(poller: &Poller, switch: &NodeAddress) -> Result<ForwardingTables, MadError> {
    Ok(ForwardingTables { unicast: poller.unicast(switch, None).await?, multicast: poller.multicast(switch).await? })
}

async fn service_levels(poller: &Poller, routes: Vec<(Lid, Lid)>) -> Option<BTreeSet<u8>> {
    let mut levels = BTreeSet::new();
    for (source, destination) in routes {
        levels.insert(poller.path(source, destination).await.ok()??.service_level());
    }
    Some(levels)
}
