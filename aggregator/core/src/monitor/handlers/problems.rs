//! Running the diagnosis, and telling of the problems that it opens and resolves.

use std::time::Duration;

use crate::diagnose::{Change, FabricView, Open, PowerSaving};
use crate::model::{Event, EventKind, Now, Problem, counted, word};
use crate::monitor::Monitor;
use crate::monitor::agent_connections::AgentConnections;
use crate::monitor::counters::Counters;
use crate::monitor::discovery::Discovery;
use crate::monitor::inventory::Inventory;
use crate::monitor::isolation::Isolation;
use crate::monitor::observation::ObservedTimes;
use crate::monitor::policy::Policy;
use crate::monitor::port_control::PortControl;
use crate::monitor::route_watch::RouteWatch;
use crate::physical::PhysicalLayer;

/// It takes the parts one by one, so that the diagnosis can change while they are borrowed.
fn view_of<'a>(
    policy: &'a Policy,
    inventory: &'a Inventory,
    discovery: &Discovery,
    counters: &'a Counters,
    connections: &'a AgentConnections,
    port_control: &'a PortControl,
    (observed, physical, routes, power_saving, isolation): (
        &ObservedTimes,
        &'a PhysicalLayer,
        &'a RouteWatch,
        &'a PowerSaving,
        &'a Isolation,
    ),
) -> FabricView<'a> {
    let last_sweep = counters.sweeps().last.as_ref();
    FabricView {
        rules: &policy.rules,
        one_pass: policy.one_pass,
        mad_retries: policy.mad_retries,
        interval: policy.interval,
        local_port: &policy.local_port,
        blindness: discovery.blindness(inventory.subnet()),
        has_seen_fabric: observed.last_in_this_run().is_some(),
        unlinked_ports: counters.unlinked_ports(),
        subnet: inventory.subnet(),
        names: inventory.names(),
        agents: connections.agents(),
        pcie: connections.pcie(),
        physical,
        ledger: counters.ledger(),
        throughput: counters.throughput(),
        fec_blocks: counters.fec_blocks(),
        read_errors: counters.read_errors(),
        last_sweep,
        masters: discovery.masters(inventory.subnet(), last_sweep),
        plan_differences: inventory.plan_differences(),
        port_changes: port_control.changes(),
        routing: if policy.routing_interval.is_some() { routes.findings() } else { Some(&[]) },
        power_saving,
        isolation: isolation.records(),
        partner_fault: None,
        sweep_period: counters.sweep_period(policy),
        freshness: counters.freshness(policy),
        rescan_lag: discovery.rescan_lag(),
    }
}

impl Monitor {
    /// All that is wrong now, worst first, with no waiting: for a scan, which has only one pass.
    pub fn examine_once(&mut self, now: Now) -> Vec<Problem> {
        self.compare_with_plan(now);
        self.diagnosis.findings(&self.view(), now).into_problems()
    }

    fn compare_with_plan(&mut self, now: Now) {
        self.inventory.compare_with_plan(&self.policy, self.connections.agents(), now.monotonic);
        self.update_reach();
    }

    pub(super) fn view(&self) -> FabricView<'_> {
        view_of(
            &self.policy,
            &self.inventory,
            &self.discovery,
            &self.counters,
            &self.connections,
            &self.port_control,
            (&self.observed, &self.physical, &self.routes, &self.power_saving, &self.isolation),
        )
    }

    pub(super) fn diagnose(&mut self, now: Now) {
        if self.policy.one_pass || !self.diagnosis.take_pass_turn(self.policy.interval, now.monotonic) {
            return;
        }
        self.event_log.release_held_back(now);
        if let Some(error) = self.commits.timeout_error(now.monotonic) {
            self.diagnosis.set_commit_error(Some(error));
        }
        if self.diagnosis.tidy_if_due(&self.policy.rules, now.monotonic) {
            self.port_control.expire(now.monotonic);
            self.expire_jobs(now);
            self.remove_long_retired_nodes(now);
            self.remove_what_has_expired(now);
        }
        if self.pair.is_following() {
            return;
        }
        self.hold_inherited_problems(now);
        let is_blind = self.blindness().is_some();
        self.discovery.note_sight(is_blind, self.observed.is_unbroken());
        if is_blind {
            self.observed.note_blindness();
        }
        // A link of ours that is seen to go down is examined as any other. One that was down at the start is not.
        let sees_fabric = self.observed.last_in_this_run().is_some()
            && self.discovery.status().fabric_error.is_none()
            && !(self.pair.is_standby() && self.discovery.is_outdated());
        if sees_fabric {
            self.compare_with_plan(now);
        }
        let Self {
            policy,
            inventory,
            discovery,
            counters,
            connections,
            port_control,
            diagnosis,
            observed,
            physical,
            routes,
            power_saving,
            isolation,
            pair,
            ..
        } = self;
        let fabric = view_of(
            policy,
            inventory,
            discovery,
            counters,
            connections,
            port_control,
            (observed, physical, routes, power_saving, isolation),
        );
        let fabric = FabricView { partner_fault: pair.partner_fault(now.monotonic), ..fabric };
        let downs = if sees_fabric { diagnosis.judge_downs(&fabric, now.monotonic) } else { Vec::new() };
        let (changes, part_notes) = if sees_fabric {
            diagnosis.pass(&fabric, now)
        } else {
            (diagnosis.pass_without_fabric(&fabric, now), Vec::new())
        };
        for down in downs.iter().filter(|down| down.untold > 0) {
            let what =
                format!("went down {}{} between two readings", down.downs.at_least(), counted(down.untold, "time"));
            self.record_link_event(EventKind::LinkBounced, down.link, &what, now);
        }
        self.add_jobs_to_problems();
        self.add_isolation_to_problems();
        self.record_changes(changes, now);
        self.note_parts(part_notes, now);
        self.announce_problems(now);
        self.advance_isolation(now);
    }

    /// The wall clock may be wrong at a start, and what has expired does no harm meanwhile.
    fn remove_what_has_expired(&mut self, now: Now) {
        const AFTER_A_START: Duration = Duration::from_secs(3_600);
        if self.observed.first_in_this_run().is_none_or(|first| now.monotonic.since(first) < AFTER_A_START) {
            return;
        }
        self.event_log.expire_silences(now.wall);
        self.remarks.expire(now.wall);
        let oldest = self.policy.keep_retired.and_then(|time| now.wall.checked_sub(time).ok());
        self.physical.parts.expire(oldest, now.wall);
        if let Some(before) = oldest {
            self.event_log.expire_folded_downs(before);
        }
    }

    /// Returns how many were closed.
    pub(super) fn close_problems(&mut self, why: &'static str, is_meant: impl Fn(&Problem) -> bool, now: Now) -> usize {
        let changes = self.diagnosis.close(why, is_meant);
        let count = changes.len();
        self.record_changes(changes, now);
        count
    }

    /// Offers to the notifiers each problem that they have not had, unless it is silenced.
    pub(super) fn announce_problems(&mut self, now: Now) {
        for event in self.diagnosis.take_untold(self.event_log.silences(), now) {
            self.event_log.offer(&event, now.monotonic);
        }
    }

    fn record_changes(&mut self, changes: Vec<Change>, now: Now) {
        for change in &changes {
            match change {
                Change::Opened(id) | Change::Worsened(id) => self.remarks.problem_changed(id, None),
                Change::Resolved(open, _) => self.remarks.problem_changed(&open.problem.id, Some(now.time())),
            }
        }
        self.add_remarks_to_problems();
        for change in changes {
            match change {
                Change::Opened(id) => self.record_open(EventKind::ProblemOpened, &id, now),
                Change::Worsened(id) => self.record_open(EventKind::ProblemWorsened, &id, now),
                Change::Resolved(open, why) => self.record_resolved(*open, why, now),
            }
        }
    }

    fn record_open(&mut self, kind: EventKind, id: &str, now: Now) {
        let Some(problem) = self.problems().get(id).map(|open| open.problem.clone()) else { return };
        tracing::warn!("{} {}: {}", word(problem.severity), word(problem.kind), problem.summary);
        let event = self.event_log.append(Event::of_problem(kind, 0, problem, now.time()));
        self.diagnosis.note_event(id, kind, event);
    }

    fn record_resolved(&mut self, open: Open, why: Option<&str>, now: Now) {
        let problem = Problem { resolved: Some(now.time()), recovering: false, ..open.problem };
        let mut event = Event::of_problem(EventKind::ProblemResolved, 0, problem, now.time());
        event.summary = format!("Resolved{}: {}", why.map(|why| format!(", {why}")).unwrap_or_default(), event.summary);
        tracing::info!("{}", event.summary);
        // Whoever was told of it is told that it is over, even if it has been silenced since.
        if open.was_told {
            self.event_log.append_and_offer(event, now.monotonic);
        } else {
            self.event_log.append(event);
        }
    }
}
