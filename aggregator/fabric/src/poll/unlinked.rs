//! Reading ports that have no link, with one query each.

use futures_util::{StreamExt, stream};
use ibscope_common::mad::{Client, MadError};
use ibscope_common::pma::Pma;
use ibscope_core::model::{NodeReadings, ReadError, Target};

const SWITCHES_AT_ONCE: usize = 16;

pub async fn read_all(client: &Client, targets: Vec<Target>) -> Vec<NodeReadings> {
    stream::iter(targets).map(|target| read(client, target)).buffer_unordered(SWITCHES_AT_ONCE).collect().await
}

async fn read(client: &Client, target: Target) -> NodeReadings {
    let pma = Pma::new(target.lid_port.guid, client.at_pma(target.lid));
    let mut readings = NodeReadings { lid_port: target.lid_port, snapshots: Vec::new(), confirmed: false, error: None };
    for number in target.ports {
        match pma.read_narrow(client, number).await {
            Ok(snapshot) => readings.snapshots.push((number, snapshot)),
            // A switch may refuse a port that it does not have in its present split.
            Err(MadError::Status(_) | MadError::WrongAnswer) => {}
            Err(error) => return NodeReadings { error: Some(ReadError::Failed(error)), ..readings },
        }
    }
    readings
}
