//! A verdict as a problem: its kind, what was seen, and which part to clean or replace.

use ibscope_common::PortId;
use ibscope_common::physical::{BerKind, Medium};

use super::symptoms::{self, Dimming};
use super::verdict::{Culprit, Verdict};
use crate::diagnose::findings::Findings;
use crate::model::{ProblemKind, Severity};

impl Findings<'_> {
    pub(super) fn medium(&self, port: PortId) -> Medium {
        let of = |end| Some(self.fabric.physical.module(end)?.medium).filter(|&medium| medium != Medium::Unknown);
        of(port)
            .or_else(|| self.subnet.peer(port).and_then(of).filter(|medium| medium.is_one_piece()))
            .unwrap_or_default()
    }

    /// As in "the transceiver in leaf01/3".
    pub(super) fn part_in(&self, port: PortId) -> String {
        format!("the {} in {}", self.medium(port).noun(), self.name(port))
    }
}

impl Verdict {
    /// `None` if the culprit has a problem of its own.
    pub fn kind(&self) -> Option<ProblemKind> {
        Some(match self.culprit {
            Culprit::Transmitter(_) => ProblemKind::WeakTransmitter,
            Culprit::Fibre(_) => ProblemKind::FibreLoss,
            Culprit::Receiver => ProblemKind::BadReceiver,
            Culprit::Unknown(_) => ProblemKind::WeakSignal,
            Culprit::Module(_) => return None,
        })
    }

    pub fn severity(&self) -> Severity {
        if self.dimming().is_some_and(Dimming::is_alarming) { Severity::Critical } else { Severity::Warning }
    }

    pub fn summary(&self, findings: &Findings) -> String {
        let (from, to) = (findings.name(self.sender), findings.name(self.receiver));
        match self.culprit {
            Culprit::Transmitter(sent) => {
                format!("The transmitter of {from} is weak towards {to}: it sends {}", sent.words())
            }
            Culprit::Fibre(arriving) => {
                format!("The fibre from {from} to {to} loses light, and delivers {}", arriving.words())
            }
            Culprit::Receiver => {
                format!("The receiver of {to} makes errors, although the light from {from} is in order")
            }
            Culprit::Module(end) => {
                format!("The likely cause is {}, which is outside its limits", findings.part_in(end))
            }
            Culprit::Unknown(Some(arriving)) => {
                format!("Too little light from {from} reaches {to}: {}", arriving.words())
            }
            Culprit::Unknown(None) => format!("The signal from {from} to {to} is weak"),
        }
    }

    pub fn evidence(&self, findings: &Findings) -> Vec<String> {
        let [receiver, sender] =
            [self.receiver, self.sender].map(|end| findings.fabric.physical.fresh_port(end, findings.now.monotonic));
        let (from, to) = (findings.name(self.sender), findings.name(self.receiver));
        let listed = |lanes: Vec<Dimming>| {
            lanes.iter().map(|lane| format!("{:.1}", lane.dbm)).reduce(|all, next| format!("{all}, {next}"))
        };
        let (sent, received) =
            (sender.map(symptoms::sent).and_then(listed), receiver.map(symptoms::received).and_then(listed));
        let light = match (sent, received) {
            (Some(sent), Some(received)) => {
                Some(format!("By lane, {from} sends {sent} dBm, and {to} receives {received} dBm"))
            }
            (None, Some(received)) => {
                Some(format!("By lane, {to} receives {received} dBm. What {from} sends is not known"))
            }
            (Some(sent), None) => Some(format!("By lane, {from} sends {sent} dBm. What {to} receives is not known")),
            (None, None) => None,
        };
        let alarm = self
            .dimming()
            .and_then(|dimming| dimming.alarm_dbm)
            .map(|alarm| format!("The module's own alarm is at {alarm:.1} dBm"));
        let strain = self.strain.as_ref().map(|words| format!("{to} {words}"));
        let worst_lane = receiver.and_then(|end| end.rates).filter(|_| self.strain.is_some()).and_then(|rates| {
            let (lane, &count) = (1..).zip(&rates.raw_by_lane).max_by_key(|&(_, count)| count)?;
            let share = count as f64 / rates.errors(BerKind::Raw) as f64;
            (share >= 0.75 && receiver?.active_lanes() > 1)
                .then(|| format!("Lane {lane} has {:.0}% of the raw errors", share * 100.0))
        });
        let doubt = matches!(self.culprit, Culprit::Unknown(_))
            .then(|| "The readings cannot tell which part is at fault".to_owned());
        [light, alarm, strain, worst_lane, doubt].into_iter().flatten().collect()
    }

    pub fn action(&self, findings: &Findings) -> String {
        let (from, to, medium) =
            (findings.name(self.sender), findings.name(self.receiver), findings.medium(self.receiver));
        let (sending, receiving) = (findings.part_in(self.sender), findings.part_in(self.receiver));
        match self.culprit {
            Culprit::Module(end) => format!("See to {} first: `ibscope problems` lists it too", findings.part_in(end)),
            Culprit::Transmitter(_) => format!("Replace {sending}"),
            Culprit::Fibre(_) if medium.is_one_piece() => {
                format!("Undo any tight bend in the {}. If the light does not come back, replace it", medium.noun())
            }
            Culprit::Fibre(_) => format!(
                "Clean the fibre's connectors at both ends, and undo any tight bend. If the light does not come back, replace the fibre, and then {receiving}"
            ),
            Culprit::Receiver if medium.is_one_piece() => {
                format!("Replace the {}. If the errors stay, the port {to} is at fault", medium.noun())
            }
            Culprit::Receiver => {
                format!("Replace {receiving}. If the errors stay, try {sending}, and then another port")
            }
            Culprit::Unknown(_) if medium.is_one_piece() => format!(
                "Reseat both plugs. If that does not help, swap the {} with a sound one: a fault that follows it is the cable's, and one that stays is that of {to} or {from}",
                medium.noun()
            ),
            Culprit::Unknown(_) => format!(
                "Clean both ends of the fibre. If that does not help, swap {sending} with a sound one, and then {receiving}: ibscope says whether the fault follows the part"
            ),
        }
    }
}
