//! Reading and clearing one port's counters, as both the sweep and the agent do it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Guid;
use crate::counter::{CounterSet, Reading, Values};
use crate::mad::perf::{Capabilities, ClassPortInfo, PortCounters, PortCountersExtended};
use crate::mad::{Address, Answer, Client, MadError, method};

/// A reading, and the times on its reader's own clock between which it was taken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub started: Duration,
    pub finished: Duration,
    pub purpose: Purpose,
    pub reading: Reading,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    Sample,
    /// A Set that clears these counters was sent right after this reading.
    BeforeClear(CounterSet),
    /// The read-back, right after that Set.
    AfterClear,
}

/// The performance management agent of a switch, or of one port of an adapter or router.
#[derive(Clone, Debug)]
pub struct Pma {
    pub device: Guid,
    pub address: Address,
    /// `None` when the PMA would not say. Only the counters that every PMA has are read then.
    pub capabilities: Option<Capabilities>,
}

impl Pma {
    pub fn new(device: Guid, address: Address) -> Self {
        Self { device, address, capabilities: None }
    }

    pub async fn learn_capabilities(&mut self, client: &Client) -> Result<(), MadError> {
        let info: ClassPortInfo = client.get(self.device, &self.address, 0).await?;
        self.capabilities = Some((&info).into());
        Ok(())
    }

    /// Both attributes. The failure of one loses nothing of the other, unless the first got no
    /// answer at all: a silent port is not asked twice.
    pub async fn read(&self, client: &Client, port: u8) -> Result<Snapshot, MadError> {
        let mut snapshot = match self.read_narrow(client, port).await {
            Err(MadError::Status(_) | MadError::WrongAnswer) if self.has_extended() => {
                let now = client.now();
                Snapshot { started: now, finished: now, purpose: Purpose::Sample, reading: Reading::default() }
            }
            narrow => narrow?,
        };
        match self.add_wide(client, port, &mut snapshot).await {
            Err(error) if snapshot.reading.present().is_empty() => Err(error),
            _ => Ok(snapshot),
        }
    }

    pub fn has_extended(&self) -> bool {
        self.capabilities.is_some_and(|capabilities| !capabilities.wide().is_empty())
    }

    pub async fn read_narrow(&self, client: &Client, port: u8) -> Result<Snapshot, MadError> {
        let answer = self.narrow(client, method::GET, port, CounterSet::NONE).await?;
        let reading = Reading {
            narrow: answer.value.values(self.capabilities.unwrap_or_default().narrow()),
            wide: Values::default(),
            lacks_extended: self.capabilities.is_some() && !self.has_extended(),
        };
        Ok(Snapshot { started: answer.sent, finished: answer.received, purpose: Purpose::Sample, reading })
    }

    /// PortCountersExtended alone.
    pub async fn read_wide(&self, client: &Client, port: u8) -> Result<Snapshot, MadError> {
        let request = PortCountersExtended::holding(port, &Values::default());
        let answer = client.ask(method::GET, self.device, &self.address, 0, &request).await?;
        if answer.value.port != port {
            return Err(MadError::WrongAnswer);
        }
        let reading =
            Reading { wide: answer.value.values(self.capabilities.unwrap_or_default().wide()), ..Reading::default() };
        Ok(Snapshot { started: answer.sent, finished: answer.received, purpose: Purpose::Sample, reading })
    }

    async fn add_wide(&self, client: &Client, port: u8, snapshot: &mut Snapshot) -> Result<(), MadError> {
        if self.has_extended() {
            let wide = self.read_wide(client, port).await?;
            snapshot.reading.wide = wide.reading.wide;
            snapshot.finished = wide.finished;
        }
        Ok(())
    }

    /// Reads, clears those of `ordered` that are still nearly full, and reads back. The caller
    /// must have confirmed that the address leads to this port.
    ///
    /// Returns the readings that were taken. Only they say whether the Set worked.
    pub async fn clear(&self, client: &Client, port: u8, ordered: CounterSet) -> Result<Vec<Snapshot>, MadError> {
        // Narrow only, to keep short the moment in which counts are lost.
        let mut before = self.read_narrow(client, port).await?;
        // On some hardware, clearing 32-bit traffic counters also zeroes the 64-bit ones.
        let allowed = if before.reading.lacks_extended { ordered } else { ordered - CounterSet::TRAFFIC };
        let full = before.reading.narrow.iter().filter(|&(counter, value)| counter.is_past_three_quarters(value));
        let counters = allowed & full.map(|(counter, _)| counter).collect();
        before.purpose = Purpose::BeforeClear(counters);
        if !counters.is_empty() {
            let _ = self.narrow(client, method::SET, port, counters).await;
        }
        let after = self.read(client, port).await.map(|after| Snapshot { purpose: Purpose::AfterClear, ..after });
        Ok([before].into_iter().chain(after).collect())
    }

    /// As `clear`, but for an operator: it clears both twins of each of `wanted` that has counted.
    pub async fn reset(&self, client: &Client, port: u8, wanted: CounterSet) -> Result<Vec<Snapshot>, MadError> {
        let mut before = self.read(client, port).await?;
        let [narrow, wide] = [&before.reading.narrow, &before.reading.wide].map(|twin| twin.nonzero() & wanted);
        before.purpose = Purpose::BeforeClear(narrow | wide);
        if !narrow.is_empty() {
            let _ = self.narrow(client, method::SET, port, narrow).await;
        }
        if !wide.is_empty() {
            let _ = client
                .ask(method::SET, self.device, &self.address, 0, &PortCountersExtended::selecting(port, wide))
                .await;
        }
        let after = self.read(client, port).await.map(|after| Snapshot { purpose: Purpose::AfterClear, ..after });
        Ok([before].into_iter().chain(after).collect())
    }

    async fn narrow(
        &self,
        client: &Client,
        method: u8,
        port: u8,
        selected: CounterSet,
    ) -> Result<Answer<PortCounters>, MadError> {
        let request = PortCounters::selecting(port, selected);
        let answer = client.ask(method, self.device, &self.address, 0, &request).await?;
        if answer.value.port() == port { Ok(answer) } else { Err(MadError::WrongAnswer) }
    }
}
