//! Which part is to blame for one direction of a link, from what both its ends measure.

use ibscope_common::PortId;

use super::symptoms::{self, Dimming, Judge};
use crate::diagnose::findings::{Findings, id};
use crate::diagnose::suspects::Sightings;
use crate::model::MonotonicTime;
use crate::model::ProblemKind;
use crate::physical::PhysicalPort;

pub const KINDS: [ProblemKind; 4] =
    [ProblemKind::WeakTransmitter, ProblemKind::FibreLoss, ProblemKind::BadReceiver, ProblemKind::WeakSignal];

/// A receiver is blamed only if it gets so much more light than its alarm asks for.
const AMPLE_DB: f64 = 3.0;

#[derive(Clone, Copy, Debug)]
pub enum Culprit {
    /// With what it sends.
    Transmitter(Dimming),
    /// With what arrives.
    Fibre(Dimming),
    Receiver,
    /// Too hot, or outside its own limits. It has a problem of its own.
    Module(PortId),
    /// With what arrives, if that is too little.
    Unknown(Option<Dimming>),
}

pub struct Verdict {
    pub receiver: PortId,
    pub sender: PortId,
    pub culprit: Culprit,
    /// Why error correction is working too hard, if it is.
    pub strain: Option<String>,
    pub since: MonotonicTime,
    /// It has been seen twice, and the other end has been read since the first time or cannot be.
    pub is_confirmed: bool,
}

impl Verdict {
    pub fn dimming(&self) -> Option<Dimming> {
        match self.culprit {
            Culprit::Transmitter(dimming) | Culprit::Fibre(dimming) => Some(dimming),
            Culprit::Unknown(dimming) => dimming,
            Culprit::Receiver | Culprit::Module(_) => None,
        }
    }
}

/// `errors_since` is when the standard counters began to show errors at the receiver, if they do.
pub fn of_direction(
    findings: &Findings,
    receiver: PortId,
    sender: PortId,
    errors_since: Option<MonotonicTime>,
) -> Option<Verdict> {
    let (physical, suspects, now) = (findings.fabric.physical, findings.prior.suspects, findings.now.monotonic);
    let [at_receiver, at_sender] =
        [receiver, sender].map(|end| physical.fresh_port(end, now).filter(|known| known.rate.is_some()));
    // A problem that was judged from both ends is not judged again from one.
    let is_stale =
        |end| physical.port(end).is_some_and(|known| known.is_of_this_run) && physical.fresh_port(end, now).is_none();
    let has_problem = KINDS.into_iter().any(|kind| findings.prior.problems.get(&id(kind, receiver)).is_some());
    if has_problem && (is_stale(receiver) || is_stale(sender)) {
        return None;
    }
    let judge = |end| Judge { rules: findings.rules, is_lasting: suspects.has_lasting_symptom(end) };
    let seen = |end| suspects.get(end).and_then(|suspect| suspect.levels);
    let strain = suspects.get(receiver).and_then(|suspect| suspect.strain.clone());

    let weak_sending = at_sender.and_then(|end| judge(sender).weak_sending(end)).zip(seen(sender));
    let weak_reception = at_receiver.and_then(|end| judge(receiver).weak_reception(end, at_sender)).zip(seen(receiver));
    let sightings = || {
        [weak_sending, weak_reception]
            .into_iter()
            .flatten()
            .map(|(_, seen)| seen)
            .chain(strain.as_ref().map(|&(seen, _)| seen))
    };
    let since = sightings().map(|seen| seen.first).chain(errors_since).min()?;
    at_receiver.or(at_sender)?;

    let culprit = match (weak_sending, weak_reception) {
        (Some((dimming, _)), _) => Culprit::Transmitter(dimming),
        (None, Some((dimming, _))) => blame_for_light(findings, dimming, at_sender),
        (None, None) => blame_for_errors(findings, [receiver, sender], [at_receiver, at_sender]),
    };
    let are_both_read = [at_receiver, at_sender].into_iter().flatten().all(|end| end.read_at >= since)
        || now.since(since) > physical.freshness() / 6;
    let is_confirmed = findings.fabric.one_pass
        || (are_both_read && (errors_since.is_some() || sightings().any(Sightings::are_confirmed)));
    Some(Verdict { receiver, sender, culprit, strain: strain.map(|(_, words)| words), since, is_confirmed })
}

/// Too little arrives, and the sender is within its limits.
fn blame_for_light(findings: &Findings, arriving: Dimming, sender: Option<&PhysicalPort>) -> Culprit {
    let Some((sender, sent)) = sender.and_then(|sender| Some((sender, symptoms::worst(symptoms::sent(sender))?)))
    else {
        return Culprit::Unknown(Some(arriving));
    };
    // Any lane of the sender counts, since a cable may cross them.
    match (arriving.fall_db.filter(|&fall| fall >= findings.rules.light_fade_db / 2.0), sent.fall_db) {
        (Some(fall), Some(own_fall)) if own_fall >= fall / 2.0 => Culprit::Transmitter(sent),
        (Some(_), Some(_)) => Culprit::Fibre(arriving),
        _ if symptoms::loss_db(arriving, sender).is_some_and(|loss| loss >= findings.rules.light_loss_db * 0.75) => {
            Culprit::Fibre(arriving)
        }
        _ => Culprit::Unknown(Some(arriving)),
    }
}

/// There are errors, and no lane is dim enough to be a problem by itself.
fn blame_for_errors(findings: &Findings, ends: [PortId; 2], read: [Option<&PhysicalPort>; 2]) -> Culprit {
    let judge = Judge { rules: findings.rules, is_lasting: true };
    let is_unwell =
        |end: &PhysicalPort| judge.heat(&end.levels).is_some() || symptoms::module_fault(&end.levels).is_some();
    if let Some((end, _)) = ends.into_iter().zip(read).find(|&(end, read)| {
        read.is_some_and(is_unwell) && findings.prior.suspects.get(end).is_some_and(|suspect| suspect.levels.is_some())
    }) {
        return Culprit::Module(end);
    }
    let [Some(receiver), sender] = read else { return Culprit::Unknown(None) };
    let arriving = symptoms::received(receiver);
    let (Some(worst), Some(sender)) = (symptoms::worst(arriving.clone()), sender) else {
        return Culprit::Unknown(None);
    };
    if worst.fall_db.is_some_and(|fall| fall >= judge.fade_db([receiver, sender])) {
        return blame_for_light(findings, worst, Some(sender));
    }
    let is_ample = |&lane: &Dimming| {
        lane.alarm_dbm.is_some_and(|alarm| lane.dbm >= alarm + AMPLE_DB)
            && symptoms::loss_db(lane, sender).is_some_and(|loss| loss < findings.rules.light_loss_db * 0.75)
    };
    if arriving.iter().all(is_ample) { Culprit::Receiver } else { Culprit::Unknown(None) }
}
