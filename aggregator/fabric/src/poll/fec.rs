//! What is read only now and then: FEC counters, and the tick that `xmit_wait` counts.

use futures_util::{StreamExt, stream};
use ibscope_common::mad::perf::{Capabilities, PortExtendedSpeedsCounters, PortSamplesControl};
use ibscope_common::mad::smp::PortInfoExtended;
use ibscope_common::mad::{Client, MadError, method};
use ibscope_common::pma::Pma;
use ibscope_core::model::{FecReadings, FecTarget};

use super::Access;
use super::lids::Lids;

/// Few, because nothing waits for this, and a look after a trap must not wait behind it.
const DEVICES_AT_ONCE: usize = 3;

pub async fn read_all(client: &Client, access: &Access, targets: Vec<FecTarget>, report: impl AsyncFn(FecReadings)) {
    let lids = Lids::of(client, access, targets.iter().map(|wanted| wanted.target.lid)).await;
    let each = async |wanted: FecTarget| {
        let mut readings = FecReadings { lid_port: wanted.target.lid_port, blocks: Vec::new(), tick: None };
        // What was read before a failure is kept, and the rest waits for the next time.
        let _ = read(client, access, &lids, &wanted, &mut readings).await;
        if !readings.blocks.is_empty() || readings.tick.is_some() {
            report(readings).await;
        }
    };
    stream::iter(targets).for_each_concurrent(DEVICES_AT_ONCE, each).await;
}

async fn read(
    client: &Client,
    access: &Access,
    lids: &Lids,
    wanted: &FecTarget,
    readings: &mut FecReadings,
) -> Result<(), MadError> {
    let target = &wanted.target;
    let mut pma = Pma::new(target.lid_port.guid, client.at_pma(target.lid));
    pma.learn_capabilities(client).await?;
    // Some drivers answer any attribute that they do not know with other data.
    let has_fec = pma.capabilities.is_some_and(|capabilities| capabilities.mask & Capabilities::FEC != 0);
    if !(has_fec || wanted.wants_tick) {
        return Ok(());
    }
    let Ok(port_guid) = lids.confirm(client, target).await else { return Ok(()) };
    if let (true, Some(&port)) = (wanted.wants_tick, target.ports.first()) {
        let request = PortSamplesControl { operation: 0, port, tick: 0 };
        readings.tick =
            client.ask(method::GET, pma.device, &pma.address, 0, &request).await.ok().map(|answer| answer.value.tick);
    }
    // Only an SMP tells which layout the FEC counters have.
    let Some(by_smp) = access.keyed(pma.address.clone(), port_guid).filter(|_| has_fec) else { return Ok(()) };
    for &port in &target.ports {
        let mode = client.get::<PortInfoExtended>(pma.device, &by_smp, port.into()).await;
        let Some(fec) = mode.inspect_err(|error| access.doubt_key(port_guid, error))?.fec() else { continue };
        let answer =
            client.ask(method::GET, pma.device, &pma.address, 0, &PortExtendedSpeedsCounters::of(port)).await?;
        if answer.value.port == port {
            readings.blocks.push((port, answer.value.blocks(fec)));
        }
    }
    Ok(())
}
