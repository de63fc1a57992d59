//! Whether each link has proved itself since some time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytesize::ByteSize;
use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::settings::duration_in;
use ibscope_common::{PortId, Speed, Width};
use ibscope_core::diagnose::{PHYSICAL, Signal, allowed_errors, fatal_errors};
use ibscope_core::model::{
    Caveat, End, Event, EventKind, LinkId, Now, ProblemKind, Severity, at_least, counted, rough_duration, scaled,
    some_of, time,
};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::Selection;
use ibscope_store::Window;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::links::LinkState;
use super::parameters::{Failure, Parameters, bad_request};
use super::physical::{self, ModuleView};
use super::usage::{EndUsage, Rated, Subjects, Usage, Viewpoint};
use super::{caveats, events, inventory, links};
use crate::daemon::Shared;

/// Management packets alone stay far below this share of a link's rate.
const IDLE_BELOW: f64 = 0.001;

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
    /// Of adapters.
    pub firmware: Vec<OddFirmware>,
    /// The same for switches, each in the field `adapter`.
    #[serde(default)]
    pub switch_firmware: Vec<OddFirmware>,
    /// What was asked about and is not among the links, in words. Nothing passes as a whole while there is any.
    #[serde(default)]
    pub unseen: Vec<String>,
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
    /// It carried next to nothing either way, and so has not been tried under load.
    #[serde(default)]
    pub idle: bool,
    /// What was plugged in at each end when it was graded.
    #[serde(default)]
    pub modules: [Option<ModuleView>; 2],
}

/// An adapter or a switch whose firmware is not what most of its model have.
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
    /// Problems that opened in this time or went on losing FEC blocks, which the samples cannot show.
    opened: BTreeMap<PortId, &'a str>,
    /// The open problems that the vendor registers show, by each of their ends.
    of_modules: BTreeMap<PortId, &'a str>,
    /// As we saw them. Not every port counts them, and a reset of its counters may hide some.
    downs: BTreeMap<LinkId, SeenDowns>,
    min_traffic: Option<u64>,
    now: Now,
}

#[derive(Default)]
struct SeenDowns {
    times: BTreeSet<Timestamp>,
    is_lower_bound: bool,
}

impl Judge<'_> {
    fn grade(&self, id: LinkId, ends: [PortId; 2], usage: &Usage) -> GradedLink {
        let (monitor, viewpoint) = (self.monitor, Viewpoint::of(self.monitor, ends));
        let (link, used) = (&monitor.subnet().links()[&id], viewpoint.ends(usage));
        let observed = Duration::from_millis(used[0].milliseconds.min(used[1].milliseconds)).min(self.span);
        let count = |end: &EndUsage, counter| end.counts.as_ref().and_then(|counts| counts.get(counter)).unwrap_or(0);
        let most = |counter| count(used[0], counter).max(count(used[1], counter));
        let mut faults = Vec::new();
        let (seen, is_seen_short) =
            self.downs.get(&id).map_or((0, false), |seen| (seen.times.len() as u64, seen.is_lower_bound));
        let is_counter_short = used.iter().any(|end| end.inexact.contains(Counter::LinkDowned));
        let (downs, is_short) = if seen > most(Counter::LinkDowned) {
            (seen, is_seen_short)
        } else {
            (most(Counter::LinkDowned), is_counter_short)
        };
        // While our own link is down, every other seems to be.
        let is_down =
            if monitor.blindness().is_some() { !link.up } else { links::state(monitor, id, link) == LinkState::Down };
        if is_down {
            faults.push("it is down".to_owned());
        } else if link.rate.is_some() && !monitor.subnet().is_settled(id, link) {
            faults.push("the subnet manager has not made it active".to_owned());
        }
        if downs > u64::from(is_down) {
            faults.push(format!("it went down {}{}", at_least(is_short), counted(downs, "time")));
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

        faults.extend(ends.iter().find_map(|end| self.of_modules.get(end)).map(|&summary| summary.to_owned()));
        let mut doubts = Vec::from_iter(link.rate.is_none().then(|| "its rate could not be read".to_owned()));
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
        let (modules, now) = (monitor.physical(), self.now.monotonic);
        let is_stale = |&end: &PortId| modules.module(end).is_some() && modules.fresh_port(end, now).is_none();
        doubts.extend(
            ends.into_iter()
                .filter(is_stale)
                .map(|end| format!("the module in {} has not been read lately", monitor.names().end(end))),
        );
        let is_suspect = |&end: &PortId| {
            monitor
                .diagnosis()
                .suspects()
                .get(end)
                .is_some_and(|suspect| suspect.levels.is_some_and(|seen| !seen.are_confirmed()))
        };
        doubts.extend(
            ends.into_iter().filter(is_suspect).map(|end| {
                format!("the module in {} is being read again, after a bad reading", monitor.names().end(end))
            }),
        );
        let unread = ends.into_iter().filter(|&end| !monitor.is_read_in_full(end, self.now));
        let unread: Vec<String> =
            unread.map(|end| format!("{} has not been read in full lately", monitor.names().end(end))).collect();
        if doubts.is_empty() {
            doubts = unread;
        }
        let (bytes, peak_utilisation) =
            (viewpoint.sent(usage).map(Rated::bytes), viewpoint.sent(usage).map(Rated::peak_share));
        let least = bytes.map(|bytes| bytes.unwrap_or(0.0)).into_iter().fold(f64::INFINITY, f64::min);
        let too_little = self.min_traffic.filter(|&needed| least < needed as f64);
        doubts.extend(too_little.map(|needed| {
            format!("one direction carried {} of the {} needed", scaled(least, "B"), scaled(needed as f64, "B"))
        }));
        let idle = peak_utilisation.iter().any(Option::is_some)
            && peak_utilisation.iter().flatten().all(|&peak| peak < IDLE_BELOW);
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
            bytes,
            peak_utilisation,
            idle,
            modules: ends.map(|end| physical::module(monitor, end, self.now)),
        }
    }
}

/// The majority is that of the whole fabric.
fn odd_firmware(monitor: &Monitor, selection: &Selection, now: Now) -> Vec<OddFirmware> {
    let is_selected =
        |node| monitor.subnet().cabled_ports(node).flat_map(<[PortId; 2]>::from).any(|end| selection.contains(end));
    let odd = inventory::of(monitor, is_selected, now).into_iter().filter_map(|device| {
        let told = monitor
            .agents()
            .owner(device.guid)
            .and_then(|(_, agent)| agent.own_ports().find(|port| port.id.guid == device.guid))
            .map(|port| [port.model.clone(), port.board.clone()]);
        Some(OddFirmware {
            usual: device.usual_firmware?,
            firmware: device.firmware?,
            adapter: monitor.names().node(device.guid),
            model: told.unwrap_or([device.model, device.psid]).into_iter().flatten().collect::<Vec<_>>().join(" "),
        })
    });
    let mut odd: Vec<OddFirmware> = odd.collect();
    odd.sort_by(|one, other| one.adapter.order(&other.adapter));
    odd
}

/// Each has an event, or else its time is kept beside the throttle. One that has both has one time.
fn downs_since(
    shared: &Shared,
    monitor: &Monitor,
    since: Timestamp,
    until: Timestamp,
) -> Result<BTreeMap<LinkId, SeenDowns>, Failure> {
    let mut downs = BTreeMap::<LinkId, SeenDowns>::new();
    for (link, times, may_lack_older) in monitor.event_log().folded_downs().all() {
        let seen = downs.entry(link).or_default();
        seen.times.extend(times.iter().filter(|&&time| since <= time && time <= until));
        seen.is_lower_bound = may_lack_older && times.first() >= Some(&since);
    }
    let kept: BTreeSet<LinkId> = downs.keys().copied().collect();
    let is_wanted = |event: &Event| event.kind.is_a_down() || (event.kind == EventKind::LinkUp && event.count > 1);
    for event in events::in_window(shared, monitor, Window::new(Some(since), None), is_wanted)? {
        let Some(link) = event.link() else { continue };
        // 0.1.0 kept no times, so its summed event stands for at least one down.
        let hides_downs = event.count > 1 && !kept.contains(&link);
        let seen = downs.entry(link).or_default();
        seen.times.extend((event.kind.is_a_down() || hides_downs).then_some(event.time));
        seen.is_lower_bound |= hides_downs || event.kind == EventKind::LinkBounced;
    }
    Ok(downs)
}

/// What was selected and has no link to grade.
fn without_links(monitor: &Monitor, selection: &Selection) -> Option<Caveat> {
    let subnet = monitor.subnet();
    let has_died = |&port: &PortId| {
        selection.contains(port) && monitor.ledger().port_totals(port).and_then(fatal_errors).is_some()
    };
    let dead = monitor
        .counters()
        .unlinked_ports()
        .iter()
        .filter(|(_, known)| !known.is_dismissed)
        .map(|(&port, _)| port)
        .filter(has_died);
    let named = selection.named().map(|(guid, number)| PortId::new(guid, number.unwrap_or(0)));
    let ports: BTreeSet<PortId> = named
        .filter(|&port| if port.port == 0 { !monitor.has_any_link(port.guid) } else { subnet.peer(port).is_none() })
        .chain(dead)
        .collect();
    (!ports.is_empty()).then(|| {
        Caveat::unseen(format!("No known link: {}", some_of(ports.iter().map(|&port| monitor.names().end(port)))))
    })
}

fn read_traffic(typed: &str) -> Result<u64, String> {
    // A bare number, meant as gigabytes, would let any link pass.
    let size = typed.parse::<ByteSize>().ok().filter(|_| typed.ends_with(char::is_alphabetic));
    size.map(|size| size.as_u64()).ok_or_else(|| format!("{typed:?} is not an amount with its unit, as in 500GB"))
}

pub fn certify(shared: &Shared, parameters: &Parameters) -> Result<Certification, Failure> {
    let (since, now) = (parameters.time("since")?, shared.clock.now());
    let min_traffic = parameters.one("min_traffic", read_traffic)?;
    let needed = parameters
        .one("observe", |typed| duration_in(typed, Duration::from_secs(1)..=Duration::from_secs(86_400 * 365)))?;
    let until = now.time();
    let since =
        since.filter(|&since| since < until).ok_or_else(|| bad_request("`since` must be a time in the past"))?;
    let monitor = shared.monitor();
    let (selection, subnet) = (parameters.selection(&monitor)?, monitor.subnet());
    parameters.caveats.add(
        [without_links(&monitor, &selection), monitor.unread_unlinked_ports(&selection), caveats::of_damage(&monitor)]
            .into_iter()
            .flatten(),
    );
    let window = parameters.window()?.unwrap_or(Window::ALL);
    // Counters go on counting through a gap, and `observe` says how long is enough.
    parameters
        .caveats
        .add(caveats::of_window(shared, &monitor, window).into_iter().map(|caveat| Caveat::note(caveat.text)));
    let mut cables = links::selected(&monitor, &selection);
    cables.retain(|&id| !subnet.links()[&id].retired && !subnet.is_internal(id));
    let unread = cables.iter().flatten().filter(|&&end| monitor.physical().module(end).is_none()).count();
    parameters.caveats.add((unread > 0).then(|| {
        Caveat::note(format!("Light and FEC are not known at {} of {}", unread, counted(2 * cables.len(), "end")))
    }));
    let subjects = Subjects::new(&monitor, cables.clone(), window);
    let (mut usage, downs) = (subjects.usage(&shared.archive, false)?, downs_since(shared, &monitor, since, until)?);

    let problems = monitor.problems().ranked().into_iter();
    let span = until.duration_since(since).unsigned_abs();
    let has_lost_blocks = |end: &End| {
        monitor.diagnosis().evidence().after(end.id(), Signal::UncorrectableBlocks, now.monotonic - span).is_some()
    };
    let opened = problems
        .filter(|problem| matches!(problem.kind, ProblemKind::BitErrors | ProblemKind::Flapping))
        .filter(|problem| problem.since >= since || problem.ends.iter().any(has_lost_blocks));
    let of_modules = monitor.problems().ranked().into_iter().rev().filter(|problem| problem.kind.is_of_a_module());
    let judge = Judge {
        monitor: &monitor,
        of_modules: of_modules
            .flat_map(|problem| problem.ends.iter().map(|end| (end.id(), problem.summary.as_str())))
            .collect(),
        since,
        downs,
        min_traffic,
        now,
        span,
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
    let (switch_firmware, firmware) =
        odd_firmware(&monitor, &selection, now).into_iter().partition(|odd| subnet.is_switch(odd.adapter.guid));
    Ok(Certification {
        since,
        until,
        needed_seconds: judge.needed.as_secs_f64(),
        links,
        firmware,
        switch_firmware,
        unseen: parameters.caveats.unseen(),
    })
}
