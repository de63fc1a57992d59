//! How the topology is kept up to date: discoveries, rescans, traps and the subnet managers.

mod managers;
mod rescans;
mod schedule;
mod storms;

use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::mad::Traps;
use ibscope_common::mad::notice::{Details, Trap};
use ibscope_common::subscription::SubscribeError;
use jiff::Timestamp;

use self::rescans::Rescans;
use self::schedule::DiscoverySchedule;
use self::storms::Storms;
use super::policy::Policy;
use crate::format::RecordWriter;
use crate::model::{DiscoveryError, DiscoveryResult, Job, LinkId, MonotonicTime, Now, OtherManager, Source};
use crate::topology::Subnet;

const RETRY_DISCOVERY_AFTER: Duration = Duration::from_secs(5);
/// Whole tables are costly to the SA.
const RETRY_TABLES_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default)]
pub struct TrapStatus {
    /// `None` before the first try, and when traps are off.
    pub subscription: Option<Result<(), SubscribeError>>,
    pub received: u64,
    pub dropped: u64,
}

/// What is known of the way to the fabric.
#[derive(Clone, Debug, Default)]
pub struct DiscoveryStatus {
    /// The last whole discovery since the aggregator started.
    pub discovered: Option<Timestamp>,
    /// The first discovery ever.
    pub began: Option<Timestamp>,
    pub source: Source,
    /// Active ports whose peer the SA does not show.
    pub hidden_peers: usize,
    /// Why the local port cannot be used, while it cannot.
    pub fabric_error: Option<String>,
    /// Why the last discovery failed, if the counters can still be read.
    pub discovery_error: Option<String>,
    /// The subnet managers other than the one that our port names.
    pub other_managers: Vec<OtherManager>,
    pub sa_capabilities: Option<Vec<&'static str>>,
    pub traps: TrapStatus,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Sight {
    #[default]
    Unbroken,
    Lost,
    /// Until a discovery has shown what changed meanwhile.
    Regained,
    /// Until that and a sweep have been examined.
    Rediscovered,
}

#[derive(Clone, Default)]
pub struct Discovery {
    status: DiscoveryStatus,
    schedule: DiscoverySchedule,
    rescans: Rescans,
    storms: Storms,
    sight: Sight,
    is_asking_managers: bool,
    /// Since the last discovery, which a change of manager brings.
    has_asked_sa: bool,
    is_began_unsaved: bool,
}

impl Discovery {
    pub fn new(began: Option<Timestamp>) -> Self {
        Self { status: DiscoveryStatus { began, ..DiscoveryStatus::default() }, ..Self::default() }
    }

    pub fn status(&self) -> &DiscoveryStatus {
        &self.status
    }

    /// Why the fabric cannot be seen, while it cannot.
    pub fn blindness(&self, subnet: &Subnet) -> Option<String> {
        let is_alone = self.status.discovered.is_some() && subnet.reachable_lid_ports().nth(1).is_none();
        let why_alone = || {
            if subnet.silent_peers().is_empty() {
                "the local port has no link"
            } else {
                "what the local port is cabled to does not answer"
            }
            .to_owned()
        };
        self.status.fabric_error.clone().or_else(|| is_alone.then(why_alone))
    }

    /// Traps are lost while the fabric cannot be seen, so a discovery follows.
    pub fn note_sight(&mut self, is_blind: bool, has_swept: bool) {
        match self.sight {
            _ if is_blind => self.sight = Sight::Lost,
            Sight::Lost => {
                self.sight = Sight::Regained;
                self.schedule.hurry();
            }
            Sight::Rediscovered if has_swept => self.sight = Sight::Unbroken,
            Sight::Unbroken | Sight::Regained | Sight::Rediscovered => {}
        }
    }

    /// Whether the topology is from before a time in which the fabric could not be seen.
    pub fn is_outdated(&self) -> bool {
        self.sight != Sight::Unbroken
    }

    /// The first discovery was at `time` or before, whatever a wrong clock said then.
    pub fn redate_beginning(&mut self, time: Timestamp) {
        self.status.began = self.status.began.map(|began| began.min(time));
        self.is_began_unsaved = true;
    }

    /// A LID may have moved, so a discovery comes soon.
    pub fn suspect_lids(&mut self) {
        self.schedule.suspect_lids();
    }

    pub fn are_lids_suspect(&self) -> bool {
        self.schedule.are_lids_suspect()
    }

    pub fn due_jobs(&mut self, subnet: &Subnet, policy: &Policy, now: MonotonicTime) -> Vec<Job> {
        let mut jobs = Vec::new();
        if self.schedule.start_if_due(now) {
            jobs.push(Job::Discover(subnet.hints()));
        }
        // Paths from the store are not used before a discovery has confirmed them.
        if self.status.discovered.is_some() {
            let targets = self.due_rescans(subnet, policy.interval, now);
            jobs.extend(targets.into_iter().map(|target| Job::Rescan(target, subnet.hints())));
        }
        jobs
    }

    pub fn discovery_ended(&mut self, result: &Result<DiscoveryResult, DiscoveryError>, policy: &Policy, now: Now) {
        let wait = match result {
            Ok(_) => Duration::MAX,
            Err(DiscoveryError::CutShort(_) | DiscoveryError::SaFailed(..)) => RETRY_TABLES_AFTER,
            Err(_) => RETRY_DISCOVERY_AFTER,
        };
        self.schedule.end(result.is_ok(), wait.min(policy.discover_every), now.monotonic);
        match result {
            Ok(discovery) => self.discovery_succeeded(discovery, now),
            Err(error) => self.discovery_failed(error),
        }
    }

    fn discovery_succeeded(&mut self, discovery: &DiscoveryResult, now: Now) {
        let status = &mut self.status;
        if discovery.source != status.source {
            tracing::info!("the topology now comes {}", discovery.source);
        }
        status.source = discovery.source;
        status.hidden_peers = discovery.hidden;
        status.fabric_error = None;
        status.discovery_error = None;
        status.discovered = Some(now.time());
        self.is_began_unsaved |= status.began.is_none();
        status.began = status.began.or(status.discovered);
        self.has_asked_sa = false;
        if self.sight != Sight::Unbroken {
            self.sight = Sight::Rediscovered;
        }
    }

    fn discovery_failed(&mut self, error: &DiscoveryError) {
        let status = &mut self.status;
        if status.discovered.is_none() || matches!(error, DiscoveryError::Port(_) | DiscoveryError::SmpsIgnored) {
            status.fabric_error = Some(error.to_string());
            status.discovery_error = None;
        } else {
            status.discovery_error = Some(error.to_string());
        }
    }

    pub fn subscribed(&mut self, result: Result<(), SubscribeError>) {
        match &result {
            Ok(()) => tracing::info!("subscribed to traps"),
            Err(error) => tracing::warn!("not subscribed to traps, so changes are found by polling: {error}"),
        }
        self.status.traps.subscription = Some(result);
    }

    pub fn count_traps(&mut self, traps: &Traps) {
        self.status.traps.dropped += traps.dropped;
        self.status.traps.received += traps.counted.iter().map(|(_, times)| times).sum::<u64>();
    }

    /// `source` is the port that has the LID of the trap's sender, if that is known.
    pub fn trapped(&mut self, trap: Trap, source: Option<PortId>, times: u64, now: MonotonicTime) {
        match (source, trap.details) {
            (
                _,
                Details::Multicast { .. } | Details::BadKey { .. } | Details::BadManagementKey { .. } | Details::Other,
            ) => {}
            (Some(source), _) => self.storms.trapped(source, times, now),
            // What is new is found from the switch that it hangs on, which traps too.
            (None, Details::Reachability { .. }) => {}
            (None, _) => self.suspect_lids(),
        }
    }

    /// Both ends have sent a trap, even if none came.
    pub fn link_retrained(&mut self, subnet: &Subnet, link: LinkId, now: MonotonicTime) {
        for end in link {
            self.storms.changed(subnet.lid_port(end), now);
        }
    }

    /// Rescans the sources of traps whose turn it is, and returns them.
    pub fn rescan_trap_sources(&mut self, subnet: &Subnet, now: MonotonicTime) -> Vec<PortId> {
        let sources = self.storms.take_due(now);
        for &lid_port in &sources {
            self.rescan_node(subnet, lid_port);
        }
        sources
    }

    /// The sources whose traps the subnet manager may be holding back.
    pub fn watched_sources(&self, now: MonotonicTime) -> impl Iterator<Item = PortId> {
        self.storms.watched(now)
    }

    pub fn save(&mut self, records: &mut RecordWriter) {
        if records.wants(&mut self.is_began_unsaved) {
            records.began(self.status.began);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{at, discovery, host, leaf, policy, subnet};
    use crate::model::RescanTarget;

    fn rescans(part: &mut Discovery, second: u64) -> Vec<RescanTarget> {
        let jobs = part.due_jobs(&subnet(), &policy(), at(second).monotonic).into_iter();
        jobs.filter_map(|job| if let Job::Rescan(target, _) = job { Some(target) } else { None }).collect()
    }

    #[test]
    fn a_switch_has_one_rescan_at_a_time_and_none_before_a_discovery() {
        let (mut part, subnet) = (Discovery::default(), subnet());
        part.rescan_link(&subnet, host(3));
        assert!(rescans(&mut part, 1).is_empty());
        part.discovery_ended(&Ok(discovery()), &policy(), at(2));
        let [first] = &rescans(&mut part, 2)[..] else { panic!("only the switch can be asked") };
        assert_eq!((first.switch, &first.ports), (leaf(2, 0).guid, &[(1, true)].into()));

        part.rescan_link(&subnet, host(4));
        assert!(rescans(&mut part, 3).is_empty());
        part.rescan_ended(first);
        assert_eq!(rescans(&mut part, 3)[0].ports, [(2, true)].into());
    }

    #[test]
    fn lids_that_stay_suspect_are_discovered_ever_more_rarely() {
        let (mut part, subnet, mut started) = (Discovery::default(), subnet(), Vec::new());
        for second in 1..40 {
            if !part.due_jobs(&subnet, &policy(), at(second).monotonic).is_empty() {
                started.push(second);
                part.discovery_ended(&Ok(discovery()), &policy(), at(second));
            }
            part.suspect_lids();
        }
        assert_eq!(started, [1, 2, 4, 8, 16, 32]);
    }
}
