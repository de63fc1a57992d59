//! Whether each link has proved itself since some time.

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::settings::duration_in;
use ibscope_common::{PortId, Speed, Width};
use ibscope_core::diagnose::{PHYSICAL, allowed_errors};
use ibscope_core::model::{End, LinkId, ProblemKind, Severity, counted, link_id, rough_duration, time};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::Selection;
use ibscope_store::Window;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::links::LinkState;
use super::parameters::{Failure, Parameters, bad_request};
use super::usage::{EndUsage, Rated, Subjects, Usage, Viewpoint};
use super::{events, links};
use crate::daemon::Shared;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grade {
    Fail,
    NotObservedLongEnough,
    Pass,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Certification {
    pub since: Timestamp,
    pub until: Timestamp,
    pub needed_seconds: f64,
    /// Worst first.
    pub links: Vec<GradedLink>,
    pub firmware: Vec<OddFirmware>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct GradedLink {
    pub ends: [End; 2],
    pub result: Grade,
    pub reasons: Vec<String>,
    pub width: Option<Width>,
    pub speed: Option<Speed>,
    /// By the end that was read for less time.
    pub observed_seconds: f64,
    /// What each end sent.
    pub bytes: [Option<f64>; 2],
    pub peak_utilisation: [Option<f64>; 2],
}

/// An adapter whose firmware is not what most of its model have.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct OddFirmware {
    pub adapter: End,
    pub model: String,
    pub firmware: String,
    pub usual: String,
}

struct Judge<'a> {
    monitor: &'a Monitor,
    since: Timestamp,
    span: Duration,
    needed: Duration,
    /// Problems that opened in this time, of kinds that the samples cannot show.
    opened: BTreeMap<PortId, &'a str>,
    /// As we saw them. Not every port counts them, and a reset of its counters may hide some.
    downs: BTreeMap<LinkId, u64>,
}

impl Judge<'_> {
    fn grade(&self, id: LinkId, ends: [PortId; 2], usage: &Usage) -> GradedLink {
        let (monitor, viewpoint) = (self.monitor, Viewpoint::of(self.monitor, ends));
        let (link, used) = (&monitor.subnet().links()[&id], viewpoint.ends(usage));
        let observed = Duration::from_millis(used[0].milliseconds.min(used[1].milliseconds)).min(self.span);
        let count = |end: &EndUsage, counter| end.counts.as_ref().and_then(|counts| counts.get(counter)).unwrap_or(0);
        let most = |counter| count(used[0], counter).max(count(used[1], counter));
        let mut faults = Vec::new();
        if links::state(monitor, id, link) == LinkState::Down {
            faults.push("it is down".to_owned());
        } else if let downs @ 1.. = most(Counter::LinkDowned).max(self.downs.get(&id).copied().unwrap_or(0)) {
            faults.push(format!("it went down {}", counted(downs, "time")));
        }
        faults.extend(
            Some(most(Counter::LinkErrorRecovery))
                .filter(|&n| n > 0)
                .map(|n| format!("it had to recover {}", counted(n, "time"))),
        );
        let expected = link.rate.zip(monitor.subnet().shortfall(id, link));
        faults.extend(expected.map(|(rate, expected)| format!("it runs at {rate}, not {expected}")));
        for (end, own) in ends.into_iter().zip(used) {
            let errors = PHYSICAL.iter().map(|&counter| count(own, counter)).max().unwrap_or(0);
            let allowed =
                link.rate.map_or(0.0, |rate| allowed_errors(&monitor.policy().rules, rate, observed.max(self.needed)));
            if errors as f64 > allowed {
                faults.push(format!(
                    "{} counted {}, and the limit is {:.0}",
                    monitor.names().end(end),
                    counted(errors, "bit error"),
                    allowed.floor()
                ));
            }
        }
        faults.extend(
            ends.iter()
                .find_map(|end| self.opened.get(end))
                .filter(|_| faults.is_empty())
                .map(|&summary| summary.to_owned()),
        );

        let mut doubts = Vec::new();
        if observed < self.needed {
            doubts.push(format!(
                "it was read for {} of the {} needed",
                rough_duration(observed),
                rough_duration(self.needed)
            ));
        } else if link.since > self.since
            && link.since.duration_since(self.since).unsigned_abs() + self.needed > self.span
        {
            doubts.push(format!("it has been up only since {}", time::show(link.since)));
        }
        let physical: CounterSet =
            PHYSICAL.into_iter().chain([Counter::LinkDowned, Counter::LinkErrorRecovery]).collect();
        let is_blind = |&end: &PortId| {
            monitor
                .ledger()
                .port_totals(end)
                .is_some_and(|port_totals| !(port_totals.saturated() & physical).is_empty())
        };
        doubts.extend(
            ends.into_iter()
                .filter(is_blind)
                .map(|end| format!("{} has a saturated counter", monitor.names().end(end))),
        );
        let (result, reasons) = match (faults.is_empty(), doubts.is_empty()) {
            (false, _) => (Grade::Fail, faults),
            (true, false) => (Grade::NotObservedLongEnough, doubts),
            (true, true) => (Grade::Pass, Vec::new()),
        };
        GradedLink {
            ends: ends.map(|end| monitor.names().end(end)),
            result,
            reasons,
            width: link.rate.map(|rate| rate.width),
            speed: link.rate.map(|rate| rate.speed),
            observed_seconds: observed.as_secs_f64(),
            bytes: viewpoint.sent(usage).map(Rated::bytes),
            peak_utilisation: viewpoint.sent(usage).map(Rated::peak_share),
        }
    }
}

/// The majority is that of the whole fabric. Only agents know an adapter's firmware.
fn odd_firmware(monitor: &Monitor, selection: &Selection) -> Vec<OddFirmware> {
    let mut models: BTreeMap<String, BTreeMap<&str, BTreeMap<_, bool>>> = BTreeMap::new();
    for port in monitor.agents().claimed_ports() {
        let Some(firmware) = &port.firmware else { continue };
        let model = [&port.model, &port.board].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
        let is_selected =
            [Some(port.id), monitor.subnet().peer(port.id)].into_iter().flatten().any(|end| selection.contains(end));
        *models.entry(model).or_default().entry(firmware).or_default().entry(port.id.guid).or_default() |= is_selected;
    }
    let mut odd = Vec::new();
    for (model, versions) in &models {
        let Some((&usual, _)) = versions.iter().max_by_key(|(_, adapters)| adapters.len()) else { continue };
        for (&firmware, adapters) in versions.iter().filter(|(firmware, _)| **firmware != usual) {
            odd.extend(adapters.iter().filter(|(_, is_selected)| **is_selected).map(|(&guid, _)| OddFirmware {
                adapter: monitor.names().end(PortId::new(guid, 0)),
                model: model.clone(),
                firmware: firmware.to_owned(),
                usual: usual.to_owned(),
            }));
        }
    }
    odd.sort_by(|one, other| one.adapter.order(&other.adapter));
    odd
}

fn downs_since(shared: &Shared, since: Timestamp) -> Result<BTreeMap<LinkId, u64>, Failure> {
    let asked = Parameters::default().with("since", since).with("kind", "link_down").with("limit", events::MAX_EVENTS);
    let mut downs = BTreeMap::new();
    for event in events::events(shared, &asked)? {
        if let [one, other] = &event.ends[..] {
            *downs.entry(link_id(one.id(), other.id())).or_default() += 1;
        }
    }
    Ok(downs)
}

pub fn certify(shared: &Shared, parameters: &Parameters) -> Result<Certification, Failure> {
    let (selectors, since) = (parameters.all("select"), parameters.one("since", time::parse_local)?);
    let needed = parameters
        .one("observe", |typed| duration_in(typed, Duration::from_secs(1)..=Duration::from_secs(86_400 * 365)))?;
    let until = shared.clock.now().time();
    let since =
        since.filter(|&since| since < until).ok_or_else(|| bad_request("`since` must be a time in the past"))?;
    let monitor = shared.monitor();
    let (selection, subnet) = (monitor.select(&selectors)?, monitor.subnet());
    let mut cables = links::selected(&monitor, &selection);
    cables.retain(|&id| !subnet.links()[&id].retired && !subnet.is_internal(id));
    let subjects = Subjects::new(&monitor, cables.clone(), Window::new(Some(since), None));
    let (mut usage, downs) = (subjects.usage(&shared.archive, false)?, downs_since(shared, since)?);

    let problems = monitor.problems().ranked().into_iter();
    let opened = problems.filter(|problem| {
        problem.since >= since && matches!(problem.kind, ProblemKind::BitErrors | ProblemKind::Flapping)
    });
    let judge = Judge {
        monitor: &monitor,
        since,
        downs,
        span: until.duration_since(since).unsigned_abs(),
        needed: needed.unwrap_or(monitor.policy().rules.bit_error_window),
        opened: opened
            .filter(|problem| problem.severity == Severity::Critical)
            .filter_map(|problem| Some((problem.ends.first()?.id(), problem.summary.as_str())))
            .collect(),
    };
    let grade =
        |id| judge.grade(id, links::shown_ends(&monitor, id, &selection), &usage.remove(&id).unwrap_or_default());
    let mut links: Vec<GradedLink> = cables.into_iter().map(grade).collect();
    links.sort_by(|one, other| one.result.cmp(&other.result).then(one.ends[0].order(&other.ends[0])));
    Ok(Certification {
        since,
        until,
        needed_seconds: judge.needed.as_secs_f64(),
        links,
        firmware: odd_firmware(&monitor, &selection),
    })
}
