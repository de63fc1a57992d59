//! Which of two aggregators monitors, and which may change things. `docs/standby.md` gives the rules.

use std::collections::BTreeSet;
use std::time::Duration;

use ibscope_common::PortId;
use jiff::Timestamp;

use super::handover::Handover;
use super::request::{Refusal, StandbyWord};
use crate::format::RecordWriter;
use crate::model::{MonotonicTime, Now, PairRecord, PartnerFault, Role};

/// Since the primary last said that it is well.
const TAKE_OVER_AFTER: Duration = Duration::from_secs(10);
/// So that a primary that keeps failing does not take the monitoring back each time.
const HAND_BACK_AFTER: Duration = Duration::from_secs(5);
const STANDBY_SILENT_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Pair {
    role: Role,
    /// On a standby: the primary's address.
    primary: Option<String>,
    record: PairRecord,
    is_unsaved: bool,
    /// When the other was last known to be well, or else when we first looked.
    last_well: Option<MonotonicTime>,
    last_heard: Option<Timestamp>,
    /// What is wrong with the other, by its last answer or question.
    fault: Option<String>,
    /// On a standby: since when the primary has been well again.
    well_since: Option<MonotonicTime>,
    took_over: Option<Now>,
    /// On a primary: the standby has said that it does not act, and we have been well ever since.
    has_standby_yielded: bool,
    /// Whether the poller has been told to get traps.
    is_listening: Option<bool>,
}

impl Pair {
    pub fn new(primary: Option<String>, record: PairRecord) -> Self {
        let role = if primary.is_some() { Role::Following } else { Role::Primary };
        // An aggregator that is given the other role keeps nothing of the one that it had.
        let record = match role {
            Role::Primary => PairRecord { standby: record.standby, ..PairRecord::default() },
            _ => PairRecord { standby: None, ..record },
        };
        Self { role, primary, record, ..Self::default() }
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub fn is_standby(&self) -> bool {
        self.role != Role::Primary
    }

    pub fn is_following(&self) -> bool {
        self.role == Role::Following
    }

    /// The primary's address, or the standby's host.
    pub fn partner(&self) -> Option<&str> {
        self.primary.as_deref().or(self.record.standby.as_deref())
    }

    pub fn last_heard(&self) -> Option<Timestamp> {
        self.last_heard
    }

    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    /// What the primary calls the fabric.
    pub fn fabric(&self) -> Option<&str> {
        self.record.fabric.as_deref()
    }

    pub fn own_ports(&self) -> &BTreeSet<PortId> {
        &self.record.own_ports
    }

    pub fn took_over(&self) -> Option<Now> {
        self.took_over
    }

    /// Whether counters may be cleared, and links isolated.
    pub fn may_act(&self) -> bool {
        match self.role {
            Role::Primary => self.record.standby.is_none() || self.has_standby_yielded,
            role => role == Role::Promoted,
        }
    }

    pub fn why_not_to_act(&self) -> Option<String> {
        (!self.may_act()).then(|| match &self.record.standby {
            Some(standby) => format!("the standby on {standby} has not confirmed that it is passive"),
            None => "this standby has not been promoted".to_owned(),
        })
    }

    pub fn partner_fault(&self, now: MonotonicTime) -> Option<PartnerFault> {
        let since = self.last_well?;
        let cause = match self.role {
            Role::Following => None,
            Role::Primary if now.since(since) < STANDBY_SILENT_AFTER => None,
            Role::Primary => Some(self.fault.clone().unwrap_or_else(|| "it has not been heard from".to_owned())),
            Role::Watching | Role::Promoted => self.fault.clone(),
        };
        Some(PartnerFault {
            role: self.role,
            partner: self.partner()?.to_owned(),
            cause: cause?,
            since,
            may_act: self.may_act(),
        })
    }

    /// While a primary has no current view its standby takes over, and may be promoted.
    pub fn note_own_state(&mut self, is_well: bool, now: MonotonicTime) {
        self.has_standby_yielded &= is_well;
        self.last_well = self.last_well.or(Some(now));
    }

    pub fn standby_asked(&mut self, word: StandbyWord, is_well: bool, now: Now) {
        self.change_record(|record| record.standby = Some(word.host));
        self.has_standby_yielded = is_well && !word.acts;
        self.last_well = if word.fault.is_none() { Some(now.monotonic) } else { self.last_well };
        self.last_heard = Some(now.time());
        self.fault = word.fault;
    }

    /// Returns whether to follow it from now on.
    pub fn primary_is_well(&mut self, fabric: &str, now: Now) -> bool {
        self.change_record(|record| record.fabric = Some(fabric.to_owned()));
        self.last_well = Some(now.monotonic);
        self.last_heard = Some(now.time());
        let since = *self.well_since.get_or_insert(now.monotonic);
        self.role = match self.role {
            Role::Watching | Role::Promoted if now.monotonic.since(since) < HAND_BACK_AFTER => Role::Watching,
            _ => Role::Following,
        };
        self.fault = self.fault.take().filter(|_| self.role != Role::Following);
        self.is_following()
    }

    /// Returns whether to take over now.
    pub fn primary_failed(&mut self, cause: String, now: Now) -> bool {
        self.fault = Some(cause);
        self.well_since = None;
        let takes_over =
            self.is_following() && now.monotonic.since(*self.last_well.get_or_insert(now.monotonic)) >= TAKE_OVER_AFTER;
        if takes_over {
            self.role = Role::Watching;
            self.took_over = Some(now);
        }
        takes_over
    }

    /// An operator has said that the other is off.
    pub fn promote(&mut self, now: MonotonicTime) -> Result<(), Refusal> {
        let is_partner_well = match self.role {
            Role::Primary => self.partner_fault(now).is_none(),
            // One that refuses our token runs, and would not hear that we act.
            _ => {
                self.is_following()
                    || self.well_since.is_some()
                    || self.fault.as_deref().is_none_or(|fault| fault == Handover::TOKEN_IS_REFUSED)
            }
        };
        match (self.partner(), self.role) {
            (None, _) => return Err(Refusal::NoPartner),
            (Some(partner), _) if is_partner_well => return Err(Refusal::PartnerIsWell(partner.to_owned())),
            (_, Role::Primary) => self.change_record(|record| record.standby = None),
            _ => self.role = Role::Promoted,
        }
        Ok(())
    }

    /// They are about to be disabled, or their hosts drained.
    pub fn note_acting_on(&mut self, ports: &[PortId]) {
        if self.is_standby() {
            self.change_record(|record| record.own_ports.extend(ports));
        }
    }

    pub fn set_own_ports(&mut self, ports: BTreeSet<PortId>) {
        self.change_record(|record| record.own_ports = ports);
    }

    /// A subscription to traps is a Set, so a standby has none while it follows.
    pub fn take_listening_change(&mut self) -> Option<bool> {
        let wanted = !self.is_following();
        (self.is_standby() && self.is_listening.replace(wanted) != Some(wanted)).then_some(wanted)
    }

    fn change_record(&mut self, change: impl FnOnce(&mut PairRecord)) {
        let before = self.record.clone();
        change(&mut self.record);
        self.is_unsaved |= self.record != before;
    }

    pub fn has_unsaved(&self) -> bool {
        self.is_unsaved
    }

    pub fn save(&mut self, records: &mut RecordWriter) {
        if records.wants(&mut self.is_unsaved) {
            records.pair(&self.record);
        }
    }
}
