//! When the forwarding tables are read again, and which of the findings in them have lasted.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use ibscope_common::PortId;

use crate::diagnose::{LastingFinding, REROUTING};
use crate::model::{MonotonicTime, ProblemKind, Severity};
use crate::routing::{RouteReading, RoutingFinding};

/// Most subnet managers have rerouted by then. A second reading follows when all have.
const QUIET: Duration = Duration::from_secs(3);
/// A link that keeps changing holds up a reading no longer.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// The pause after a reading, in multiples of the time that it took: for a reroute, and for hosts that come and go.
const PAUSE_FOR_A_REROUTE: u32 = 10;
const PAUSE_FOR_A_HOST: u32 = 50;
/// While paths are broken, so that a repair is seen.
const WHILE_BROKEN: Duration = Duration::from_secs(60);

type FindingKey = (ProblemKind, Option<PortId>, Option<PortId>);

#[derive(Clone, Default)]
pub struct RouteWatch {
    latest: Option<Arc<RouteReading>>,
    /// The first change between switches since the latest reading began, and the last ever.
    first_unread_reroute: Option<MonotonicTime>,
    last_reroute: Option<MonotonicTime>,
    last_host_change: Option<MonotonicTime>,
    first_seen: Arc<HashMap<FindingKey, MonotonicTime>>,
    lasting: Arc<Vec<LastingFinding>>,
}

fn key_of(finding: &RoutingFinding) -> FindingKey {
    // Any change of the tables may show another of the credit loops.
    let place = finding.ends.first().filter(|_| finding.kind != ProblemKind::CreditLoop);
    (finding.kind, place.copied(), finding.cut_off.first().copied())
}

impl RouteWatch {
    pub fn latest(&self) -> Option<&Arc<RouteReading>> {
        self.latest.as_ref()
    }

    /// Those that are not explained. `None` before the first reading.
    pub fn findings(&self) -> Option<&[LastingFinding]> {
        self.latest.as_ref().map(|_| &self.lasting[..])
    }

    /// A link between switches has changed, or the subnet manager has.
    pub fn note_reroute(&mut self, now: MonotonicTime) {
        self.first_unread_reroute.get_or_insert(now);
        self.last_reroute = Some(now);
    }

    pub fn note_host_change(&mut self, now: MonotonicTime) {
        self.last_host_change = Some(now);
    }

    /// Whether the subnet manager had had its time to reroute by then, and has had no cause since.
    pub fn was_settled_at(&self, time: MonotonicTime) -> bool {
        self.last_reroute.is_none_or(|last| time >= last + REROUTING)
    }

    pub fn take_reading(&mut self, reading: Arc<RouteReading>) {
        let started = reading.started;
        self.first_unread_reroute = self.last_reroute.filter(|&last| last >= started);
        self.latest = Some(reading.clone());
        let since = |finding: &RoutingFinding| self.first_seen.get(&key_of(finding)).copied().unwrap_or(started);
        let lasting = reading.findings.iter().filter(|finding| !finding.is_explained).map(|finding| LastingFinding {
            finding: finding.clone(),
            since: since(finding),
            is_confirmed: self.was_settled_at(started) && started.since(since(finding)) >= REROUTING,
        });
        let mut lasting: Vec<LastingFinding> = lasting.collect();
        // What was not read this time is not known to have been mended.
        if reading.caveats.iter().any(|caveat| caveat.bars_all_clear) {
            let found: HashSet<FindingKey> = lasting.iter().map(|seen| key_of(&seen.finding)).collect();
            lasting.extend(
                self.lasting
                    .iter()
                    .filter(|seen| seen.is_confirmed && !found.contains(&key_of(&seen.finding)))
                    .cloned(),
            );
        }
        self.lasting = Arc::new(lasting);
        self.first_seen = Arc::new(self.lasting.iter().map(|seen| (key_of(&seen.finding), seen.since)).collect());
    }

    /// `interval` is the longest time between two readings.
    pub fn is_due(&self, interval: Duration, now: MonotonicTime) -> bool {
        let Some(latest) = &self.latest else { return true };
        let (started, took) = (latest.started, latest.reading_time + latest.analysis_time);
        let after_a_reroute = self
            .first_unread_reroute
            .zip(self.last_reroute)
            .map(|(first, last)| (last + QUIET).min(first + LONGEST_WAIT));
        let once_settled = self.last_reroute.filter(|_| !self.was_settled_at(started)).map(|last| last + REROUTING);
        // A port that has only just come up is not active yet, so one more reading follows when it has had its time.
        let for_hosts = self.last_host_change.filter(|&last| started < last + REROUTING).map(|last| {
            let earliest = started + (took * PAUSE_FOR_A_HOST).max(QUIET);
            earliest.max((last + REROUTING).min(started + REROUTING))
        });
        let to_confirm = self.lasting.iter().any(|seen| !seen.is_confirmed).then_some(started + REROUTING);
        let is_broken = self.lasting.iter().any(|seen| seen.finding.severity() == Severity::Critical)
            || latest.caveats.iter().any(|caveat| caveat.bars_all_clear);
        let to_see_a_repair = is_broken.then_some(started + (took * PAUSE_FOR_A_HOST).max(WHILE_BROKEN));
        let reasons = [after_a_reroute, once_settled, for_hosts, to_confirm, to_see_a_repair, Some(started + interval)];
        now >= started + (took * PAUSE_FOR_A_REROUTE).max(QUIET.min(interval))
            && reasons.into_iter().flatten().any(|due| due <= now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{at, leaf};
    use crate::model::Caveat;

    const HOUR: Duration = Duration::from_secs(3_600);

    /// The seconds at which it reads. `happen` is called each second, and returns what a reading would find.
    fn readings(
        watch: &mut RouteWatch,
        took: u64,
        until: u64,
        happen: impl Fn(&mut RouteWatch, u64) -> Vec<RoutingFinding>,
    ) -> Vec<u64> {
        let read = |&second: &u64| {
            let (findings, started) = (happen(watch, second), at(second).monotonic);
            let is_due = watch.is_due(HOUR, started);
            if is_due {
                watch.take_reading(Arc::new(RouteReading {
                    started,
                    reading_time: Duration::from_secs(took),
                    findings,
                    ..RouteReading::default()
                }));
            }
            is_due
        };
        (0..until).filter(read).collect()
    }

    #[test]
    fn a_reroute_is_read_at_once_and_again_when_it_has_settled_and_a_quiet_fabric_each_hour() {
        let happen = |watch: &mut RouteWatch, second| {
            if second == 100 {
                watch.note_reroute(at(second).monotonic);
            }
            Vec::new()
        };
        assert_eq!(readings(&mut RouteWatch::default(), 0, 4_000, happen), [0, 103, 130, 3_730]);
    }

    #[test]
    fn a_link_that_never_rests_keeps_the_switches_busy_for_a_tenth_of_the_time_at_most() {
        let happen = |watch: &mut RouteWatch, second| {
            watch.note_reroute(at(second).monotonic);
            Vec::new()
        };
        assert_eq!(readings(&mut RouteWatch::default(), 20, 700, happen), [0, 200, 400, 600]);
    }

    #[test]
    fn only_the_same_finding_in_two_readings_is_confirmed() {
        let confirmed = |port: fn(u64) -> u8| {
            let mut watch = RouteWatch::default();
            readings(&mut watch, 0, 35, |_, second| {
                vec![RoutingFinding::new(ProblemKind::Unroutable, vec![leaf(1, port(second))], String::new())]
            });
            watch.findings().unwrap()[0].is_confirmed
        };
        assert_eq!([confirmed(|_| 1), confirmed(|second| second as u8)], [true, false]);
    }

    #[test]
    fn a_host_that_comes_up_is_looked_for_again_when_its_port_has_had_time_to_become_active() {
        let happen = |watch: &mut RouteWatch, second| {
            if second == 100 {
                watch.note_host_change(at(second).monotonic);
            }
            Vec::new()
        };
        assert_eq!(readings(&mut RouteWatch::default(), 0, 400, happen), [0, 100, 130]);
    }

    #[test]
    fn a_confirmed_finding_outlasts_a_reading_that_did_not_see_all() {
        let mut watch = RouteWatch::default();
        readings(&mut watch, 0, 35, |_, _| {
            vec![RoutingFinding::new(ProblemKind::CreditLoop, Vec::new(), String::new())]
        });
        let mut left_after = |caveats| {
            watch.take_reading(Arc::new(RouteReading {
                started: at(90).monotonic,
                caveats,
                ..RouteReading::default()
            }));
            watch.findings().unwrap().len()
        };
        assert_eq!([left_after(vec![Caveat::unseen(String::new())]), left_after(Vec::new())], [1, 0]);
    }
}
