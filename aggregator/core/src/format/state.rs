//! Reading the records of a store.

use std::collections::BTreeMap;

use ibscope_common::codec::DecodeError;
use ibscope_common::envelope::Envelope;
use ibscope_common::topology::Node;
use ibscope_common::wire::BootId;
use ibscope_common::{Guid, PortId, codec};
use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::commit::{DECODE_LIMIT, Format, Record, decode};
use super::v1::Key;
use super::{physical, tagged, v1};
use crate::alerts::{Outbox, Silences};
use crate::counters::{Ledger, PortTotals};
use crate::diagnose::{Evidence, Tracker, UnlinkedPort};
use crate::jobs::{JobRun, RunKey, SlurmProgress};
use crate::model::IsolationControl;
use crate::model::IsolationRecord;
use crate::model::KeptRemarks;
use crate::model::PairRecord;
use crate::model::SavedMap;
use crate::model::{AdminDisable, LastReset, LinkId, MonotonicTime, Now, PortIntent};
use crate::physical::PhysicalLayer;
use crate::topology::{Agents, Annotations, HostPcie, Link, SubnetInfo};

/// Where the monitor stood at a commit.
#[derive(Clone, Copy)]
pub struct Progress {
    /// The aggregator's own, for its clock to resume from.
    pub boot: BootId,
    pub now: Now,
    pub next_event: u64,
}

impl Progress {
    /// An aggregator that did not stop cleanly may have told of events that it never stored. Their ids are
    /// passed over: more than it can have made at once, and a thousand for each second since.
    pub fn skip_unstored_events(&mut self, now: MonotonicTime) {
        const AT_ONCE: u64 = 100_000;
        self.next_event = self.next_event.saturating_add(AT_ONCE + now.since(self.now.monotonic).as_millis() as u64);
    }
}

/// All that the records of a store say.
#[derive(Default)]
pub struct State {
    /// `None` in a new store.
    pub progress: Option<Progress>,
    pub info: SubnetInfo,
    pub began: Option<Timestamp>,
    pub nodes: BTreeMap<Guid, Node>,
    pub links: BTreeMap<LinkId, Link>,
    pub ledger: Ledger,
    pub agents: Agents,
    pub problems: Tracker,
    pub evidence: Evidence,
    pub silences: Silences,
    pub outbox: Outbox,
    pub disabled: BTreeMap<PortId, AdminDisable>,
    pub port_intents: BTreeMap<PortId, PortIntent>,
    pub resets: BTreeMap<PortId, LastReset>,
    /// Since when gaps have been recorded, and when the fabric was last observed.
    pub observed: Option<(Timestamp, Timestamp)>,
    /// The end of each, by its start.
    pub gaps: BTreeMap<Timestamp, Timestamp>,
    pub unlinked_ports: BTreeMap<PortId, UnlinkedPort>,
    pub folded_downs: BTreeMap<LinkId, Vec<Timestamp>>,
    pub annotations: Annotations,
    pub pcie: HostPcie,
    pub physical: PhysicalLayer,
    pub running_jobs: SavedMap<RunKey, JobRun>,
    pub slurm: SlurmProgress,
    pub isolation: SavedMap<LinkId, IsolationRecord>,
    pub isolation_control: IsolationControl,
    pub remarks: SavedMap<String, KeptRemarks>,
    pub pair: PairRecord,
    /// What a later version has written. It is kept for when that runs again.
    pub unknown: Vec<Record>,
}

impl State {
    pub fn decode(mut records: Vec<Record>) -> Result<Self, DecodeError> {
        let mut state = Self::default();
        // A tagged record may add to one of version 1.
        records.sort_by_key(|record| record.format);
        for record in records {
            let Some(value) = &record.value else { continue };
            let is_known = match record.format {
                Format::V1 => state.take_v1(&record.key, value)?,
                Format::Tagged => state.take_tagged(&record.key, &decode(value)?)?,
            };
            if !is_known {
                state.unknown.push(record);
            }
        }
        Ok(state)
    }

    /// Returns whether the record is known.
    fn take_v1(&mut self, key: &[u8], value: &[u8]) -> Result<bool, DecodeError> {
        if codec::take::<u32, DECODE_LIMIT>(&mut &key[..])? >= Key::VARIANTS {
            return Ok(false);
        }
        match decode(key)? {
            Key::Progress => {
                let v1::Progress { boot, uptime, monotonic, wall, next_event } = decode(value)?;
                self.progress = Some(Progress { boot, now: Now { uptime, monotonic, wall }, next_event });
            }
            Key::Outline => self.info = decode::<v1::Outline>(value)?.into(),
            Key::Node(guid) => drop(self.nodes.insert(guid, decode::<v1::Node>(value)?.into())),
            Key::Link(link) => drop(self.links.insert(link, decode::<v1::Link>(value)?.into())),
            Key::Accounts(guid) => {
                for (port, totals) in decode::<Vec<(u8, Box<PortTotals>)>>(value)? {
                    self.ledger.restore(PortId::new(guid, port), totals);
                }
            }
            Key::Agent(name) => self.agents.restore(name, decode::<v1::Agent>(value)?.into()),
            Key::Problem(_) => self.problems.restore(decode::<v1::Open<u32>>(value)?.into()),
            Key::Evidence(port) => self.evidence.restore(port, decode::<v1::Evidence>(value)?.into()),
            Key::Silences => self.silences = decode::<v1::Silences>(value)?.into(),
            Key::Notification(name, number) => {
                self.outbox.restore(name, number, decode::<v1::Event<u32>>(value)?.into())
            }
            Key::Began => self.began = Timestamp::from_millisecond(decode(value)?).ok(),
            Key::Hold(port) => {
                let v1::Hold { user, since } = decode(value)?;
                self.disabled.insert(port, AdminDisable { user, since, reason: None });
            }
            Key::Reset(port) => {
                let v1::Reset { time, by_ibscope } = decode(value)?;
                self.resets.insert(port, LastReset { time, by_ibscope });
            }
        }
        Ok(true)
    }

    /// Returns whether the record is known.
    fn take_tagged(&mut self, key: &[u8], envelope: &Envelope) -> Result<bool, DecodeError> {
        let mut fields = envelope.fields::<DECODE_LIMIT>();
        match envelope.tag() {
            tagged::PROBLEM => self.problems.restore(fields.read::<v1::Open<String>>()?.into()),
            tagged::NOTIFICATION => {
                let (name, number) = after_tag(key)?;
                self.outbox.restore(name, number, fields.read::<v1::Event<String>>()?.into());
            }
            tagged::PORT_INTENT => {
                let Some(intent) = fields.read::<tagged::Intent>()?.known() else { return Ok(false) };
                self.port_intents.insert(after_tag(key)?, intent);
            }
            tagged::DISABLE_REASON => {
                let (since, reason): (Timestamp, String) = fields.read()?;
                if let Some(disable) = self.disabled.get_mut(&after_tag(key)?).filter(|disable| disable.since == since)
                {
                    disable.reason = Some(reason);
                }
            }
            tagged::OBSERVED => self.observed = Some(fields.read()?),
            tagged::GAP => drop(self.gaps.insert(after_tag(key)?, fields.read()?)),
            tagged::UNLINKED_PORT => {
                self.unlinked_ports.insert(after_tag(key)?, UnlinkedPort { is_dismissed: fields.read()? });
            }
            tagged::FOLDED_DOWNS => drop(self.folded_downs.insert(after_tag(key)?, fields.read()?)),
            tagged::ACCEPTED_RATE => self.annotations.accepted_rates.restore(after_tag(key)?, fields.read()?),
            tagged::SUCCESSOR => self.annotations.successors.restore(after_tag(key)?, fields.read()?),
            tagged::PCIE_PATHS => self.pcie.paths.restore(after_tag(key)?, fields.read()?),
            tagged::ACCEPTED_PCIE => self.pcie.accepted.restore(after_tag(key)?, fields.read()?),
            tagged::MODULES => physical::restore_ports(&mut self.physical, after_tag(key)?, fields.read()?),
            tagged::DEVICE => physical::restore_device(&mut self.physical, after_tag(key)?, fields.read()?),
            tagged::FAULTY_PART => self.physical.parts.faulty.restore(after_tag(key)?, fields.read()?),
            tagged::TAKEN_OUT => self.physical.parts.taken_out.restore(after_tag(key)?, fields.read()?),
            tagged::JOB => self.running_jobs.restore(after_tag(key)?, fields.read()?),
            tagged::SLURM => self.slurm = fields.read()?,
            tagged::ISOLATION => self.isolation.restore(after_tag(key)?, fields.read()?),
            tagged::ISOLATION_CONTROL => self.isolation_control = fields.read()?,
            tagged::REMARKS => self.remarks.restore(after_tag(key)?, fields.read()?),
            tagged::PAIR => self.pair = fields.read()?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn after_tag<T: DeserializeOwned>(key: &[u8]) -> Result<T, DecodeError> {
    Ok(decode::<(String, T)>(key)?.1)
}
