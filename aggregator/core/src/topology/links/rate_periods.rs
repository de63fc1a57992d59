//! Which link each port was part of over time, and at what rate. Samples are of ports, so this is
//! what gives a link its own history when cables are moved.

use std::collections::{BTreeSet, HashMap};

use ibscope_common::{PortId, Rate};

use super::{Link, Subnet};
use crate::model::{LinkId, Now};

/// For a link whose rate changes without end. The rate of its oldest periods is then not known.
const MAX_RATE_PERIODS: usize = 256;

/// A time in which a link had one rate. It began when its ports' period before it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RatePeriod {
    /// Milliseconds since 1970.
    pub until: i64,
    pub rate: Option<Rate>,
}

impl Link {
    pub(super) fn end_rate_period(&mut self, now: Now) {
        if self.earlier.len() == MAX_RATE_PERIODS {
            self.earlier.remove(0);
            self.earlier[0].rate = None;
        }
        self.earlier.push(RatePeriod { until: now.time().as_millisecond(), rate: self.rate });
    }
}

impl Subnet {
    /// Corrects what a wall clock that ran ahead has dated. Returns the links that this changed.
    pub fn redate_links(&mut self, now: Now) -> Vec<LinkId> {
        let present = now.time().as_millisecond();
        let mut redated = Vec::new();
        for (&id, link) in self.links.iter_mut() {
            if link.since > now.time() || link.earlier.iter().any(|period| period.until > present) {
                link.since = link.since.min(now.wall_at(link.changed));
                link.earlier.iter_mut().for_each(|period| period.until = period.until.min(present));
                redated.push(id);
            }
        }
        redated
    }
}

/// Each port's periods, oldest first.
pub struct RatePeriods(HashMap<PortId, Vec<(RatePeriod, LinkId)>>);

impl RatePeriods {
    pub fn of(subnet: &Subnet, links: &[LinkId]) -> Self {
        let mut ports: HashMap<_, Vec<_>> = links.iter().flatten().map(|&end| (end, Vec::new())).collect();
        for (&id, link) in subnet.links() {
            let present = (!link.retired).then_some(RatePeriod { until: i64::MAX, rate: link.rate });
            for end in id {
                let Some(periods) = ports.get_mut(&end) else { continue };
                periods.extend(link.earlier.iter().copied().chain(present).map(|period| (period, id)));
            }
        }
        for periods in ports.values_mut() {
            periods.sort_by_key(|(period, _)| period.until);
        }
        Self(ports)
    }

    /// Those that a time after `since` and up to `until` touches.
    pub fn during(&self, port: PortId, since: i64, until: i64) -> &[(RatePeriod, LinkId)] {
        let periods = self.0.get(&port).map_or(&[][..], Vec::as_slice);
        let first = periods.partition_point(|(period, _)| period.until <= since);
        let after_last = periods.partition_point(|(period, _)| period.until < until) + 1;
        &periods[first..after_last.clamp(first, periods.len())]
    }

    /// `None` if the link had been retired by then, or its ports were still part of others.
    pub fn at(&self, link: LinkId, time: i64) -> Option<RatePeriod> {
        let at_end =
            |end| self.during(end, time - 1, time).iter().find(|(_, own)| *own == link).map(|&(period, _)| period);
        at_end(link[1]).and(at_end(link[0]))
    }

    pub fn ports(&self) -> BTreeSet<PortId> {
        self.0.keys().copied().collect()
    }
}
