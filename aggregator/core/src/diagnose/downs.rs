//! Counting how often a link went down, leaving out what a reboot accounts for.

use std::collections::BTreeMap;

use ibscope_common::PortId;
use ibscope_common::physical::DownCause;

use super::presence::{Presence, RebootGrace};
use super::view::FabricView;
use super::{Counted, presence};
use crate::model::{LinkId, MonotonicTime};

/// No reboot takes a link down this often.
const MORE_THAN_A_REBOOT: u64 = 6;

/// Each sees some of a link's downs, at its own time. The largest count is the link's.
#[derive(Clone, Copy)]
pub enum DownSource {
    Counter {
        end: PortId,
        is_lower_bound: bool,
    },
    /// It was found down, and that made an event.
    Rescan,
    /// It was found waiting for the subnet manager again.
    Retraining,
}

/// A link's downs since it was last steady.
#[derive(Clone, Default)]
struct FlapCount {
    at_each_end: [u64; 2],
    rescanned: u64,
    retrained: u64,
    /// A counter may have missed some of those that have not been judged.
    is_lower_bound: bool,
    /// How many have been judged, and how many have had an event.
    judged: u64,
    told: u64,
    /// Of the first that has not been judged, and of the last.
    first: MonotonicTime,
    last: MonotonicTime,
    /// When any source last spoke, or the link was last seen down.
    active: MonotonicTime,
}

impl FlapCount {
    fn total(&self) -> u64 {
        self.at_each_end[0].max(self.at_each_end[1]).max(self.rescanned.saturating_add(self.retrained))
    }
}

#[derive(Clone, Default)]
pub struct Downs(BTreeMap<LinkId, FlapCount>);

/// Downs that were the link's own doing.
pub struct Involuntary {
    pub link: LinkId,
    pub downs: Counted,
    /// Those that no event has told of, because it was up again before it was rescanned.
    pub untold: u64,
}

impl Downs {
    /// Returns whether no other source has told of them.
    pub fn note(&mut self, link: LinkId, source: DownSource, count: u64, now: MonotonicTime) -> bool {
        let flaps = self.0.entry(link).or_default();
        let before = flaps.total();
        let seen = match source {
            DownSource::Counter { end, .. } => &mut flaps.at_each_end[usize::from(end != link[0])],
            DownSource::Rescan => &mut flaps.rescanned,
            DownSource::Retraining => &mut flaps.retrained,
        };
        *seen = seen.saturating_add(count);
        flaps.active = now;
        flaps.told += u64::from(matches!(source, DownSource::Rescan));
        if flaps.total() > before {
            let is_short = matches!(source, DownSource::Counter { is_lower_bound: true, .. });
            flaps.is_lower_bound = is_short || (flaps.is_lower_bound && before > flaps.judged);
            flaps.first = if before == flaps.judged { now } else { flaps.first };
            flaps.last = now;
        }
        flaps.total() > before
    }

    /// The downs so far count for nothing, even when another source tells of them later.
    pub fn disregard(&mut self, is_meant: impl Fn(&LinkId) -> bool) {
        for (_, flaps) in self.0.iter_mut().filter(|(link, _)| is_meant(link)) {
            flaps.judged = flaps.total();
        }
    }

    /// The links with downs that a reboot may yet account for, and how many each has.
    pub fn unjudged(&self) -> impl Iterator<Item = (LinkId, u64)> {
        self.0.iter().map(|(&link, flaps)| (link, flaps.total() - flaps.judged)).filter(|&(_, count)| count > 0)
    }

    pub fn is_unjudged(&self, link: LinkId) -> bool {
        self.0.get(&link).is_some_and(|flaps| flaps.total() > flaps.judged)
    }
}

/// Takes out of `downs` those that can be judged by now.
pub fn judge(
    downs: &mut Downs,
    fabric: &FabricView,
    reboot_grace: &RebootGrace,
    now: MonotonicTime,
) -> Vec<Involuntary> {
    let mut involuntary = Vec::new();
    downs.0.retain(|&link, flaps| {
        let Some(is_up) = fabric.subnet.links().get(&link).filter(|link| !link.retired).map(|link| link.up) else {
            return false;
        };
        let (total, count) = (flaps.total(), flaps.total() - flaps.judged);
        let is_own = (count > 0).then(|| is_links_own(fabric, reboot_grace, link, flaps, is_up, now)).flatten();
        if let Some(is_own) = is_own {
            let untold = total.saturating_sub(flaps.told);
            let downs = Counted {
                is_lower_bound: flaps.is_lower_bound,
                ..Counted::in_one_reading((flaps.first, flaps.last), count)
            };
            if is_own {
                involuntary.push(Involuntary { link, downs, untold });
            }
            flaps.judged = total;
            flaps.told = total;
        }
        // An end that was cut off tells its count only when the link is back.
        if !is_up {
            flaps.active = now;
        }
        total > flaps.judged || now.since(flaps.active) <= fabric.freshness
    });
    involuntary
}

/// `None` while it is too early to say.
fn is_links_own(
    fabric: &FabricView,
    reboot_grace: &RebootGrace,
    link: LinkId,
    flaps: &FlapCount,
    is_up: bool,
    now: MonotonicTime,
) -> Option<bool> {
    if flaps.total() - flaps.judged >= MORE_THAN_A_REBOOT {
        return Some(true);
    }
    if fabric.port_changes.account_for_a_down(link, flaps.first, fabric.freshness + fabric.rescan_lag) {
        return Some(false);
    }
    // An end keeps only the reason for the last one.
    if flaps.total() - flaps.judged == 1 {
        if fabric.physical.awaits_down_reason(link, fabric.subnet, flaps.last, now) {
            return None;
        } else if fabric.physical.down_reason(link, flaps.last).is_some_and(|reason| reason.cause == DownCause::Command)
        {
            return Some(false);
        }
    }
    let is_overdue = now.since(flaps.first) > fabric.rules.reboot_grace;
    let mut is_known =
        is_up && link.iter().any(|&end| fabric.subnet.read_at(end) >= Some(flaps.last + fabric.rescan_lag));
    for end in link {
        match presence::of(fabric, end.guid, now) {
            Presence::Rebooting => return Some(false),
            // Only its next word tells a crash from a cable that also carries the agent's traffic.
            Presence::Heard(heard) => is_known &= heard > flaps.first || is_overdue,
            _ if reboot_grace.is_starting(fabric, end.guid, now) => return Some(false),
            _ if fabric.subnet.is_switch(end.guid) => {}
            // Its next reading shows whether a reboot has reset its counters.
            _ => {
                is_known &= fabric.ledger.port_totals(end).is_none_or(|port_totals| port_totals.read_at() > flaps.first)
                    || is_overdue
            }
        }
    }
    is_known.then_some(true)
}
