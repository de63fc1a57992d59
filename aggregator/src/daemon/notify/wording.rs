//! An event in the words that a person needs to act on it from a phone.

use std::collections::BTreeSet;
use std::iter;

use ibscope_common::Guid;
use ibscope_common::PortId;
use ibscope_core::isolation::is_trunk;
use ibscope_core::model::{
    End, Event, EventKind, Problem, ProblemKind, Severity, counted, rough_duration, shorten, time, word,
};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::hostlist;

const LONGEST_HOST_LIST: usize = 200;

/// What a notification says beside its events.
pub struct Sender {
    /// It tells this aggregator from those of other subnets.
    pub fabric: String,
    /// Whether people chose that, and it is not a GUID.
    pub is_named: bool,
    /// Where people find the web page.
    pub web_url: Option<String>,
    /// `None` for a test that is sent with no aggregator.
    pub monitor: Option<Monitor>,
}

pub struct Wording {
    /// `None` for a resolution.
    pub severity: Option<Severity>,
    pub title: String,
    pub lines: Vec<String>,
    pub link: Option<String>,
}

impl Wording {
    pub fn of(event: &Event, sender: &Sender) -> Self {
        let resolved = event.problem.as_deref().filter(|problem| problem.resolved.is_some());
        let (severity, summary) = match resolved {
            Some(problem) => (None, resolution(event, problem, sender.monitor.as_ref())),
            None => (Some(event.severity), event.summary.clone()),
        };
        let worse = if event.kind == EventKind::ProblemWorsened { "Worse: " } else { "" };
        let fabric = if sender.is_named { format!("{}: ", sender.fabric) } else { String::new() };
        let title = format!("[{}] {fabric}{worse}{summary}", severity.map_or("resolved".to_owned(), word));
        let mut lines = Vec::from_iter((!sender.is_named).then(|| format!("Fabric: {}", sender.fabric)));
        match event.problem.as_deref() {
            Some(problem) => lines.extend(details(problem, sender.monitor.as_ref())),
            None => {
                lines.extend(iter::once(format!("At: {}", time::show(event.time))).chain(End::whereabouts(&event.ends)))
            }
        }
        lines.extend(command(event, sender).map(|command| format!("Type: {command}")));
        Self { severity, title, lines, link: link(event, sender) }
    }

    /// The worst first, up to `most`, and how many are left out.
    pub fn of_worst(events: &[Event], most: usize, sender: &Sender) -> (Vec<Self>, usize) {
        let ranked = ranked(events);
        (ranked.iter().take(most).map(|event| Self::of(event, sender)).collect(), ranked.len().saturating_sub(most))
    }

    pub fn text(&self, between_lines: &str) -> String {
        iter::once(&self.title)
            .chain(&self.lines)
            .chain(&self.link)
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join(between_lines)
    }
}

/// Resolutions come last, so that of a problem that has opened again is left out.
pub fn ranked(events: &[Event]) -> Vec<&Event> {
    let id = |event: &Event| event.problem.as_ref().map(|problem| problem.id.clone());
    let is_outdated = |at: usize| {
        events[at].kind == EventKind::ProblemResolved
            && events[at + 1..]
                .iter()
                .any(|later| later.kind == EventKind::ProblemOpened && id(later) == id(&events[at]))
    };
    let mut ranked: Vec<&Event> = (0..events.len()).filter(|&at| !is_outdated(at)).map(|at| &events[at]).collect();
    ranked.sort_by_key(|event| std::cmp::Reverse((event.kind != EventKind::ProblemResolved, event.severity)));
    ranked
}

pub fn more(left_out: usize) -> Option<String> {
    (left_out > 0).then(|| format!("and {left_out} more. Type: ibscope events --since 1h"))
}

pub fn link(event: &Event, sender: &Sender) -> Option<String> {
    Some(format!(
        "{}/{}",
        sender.web_url.as_ref()?.trim_end_matches('/'),
        event.ends.first().map(End::page_address).unwrap_or_default()
    ))
}

fn resolution(event: &Event, problem: &Problem, monitor: Option<&Monitor>) -> String {
    let why = event.summary.strip_prefix("Resolved, ").and_then(|rest| rest.split_once(": ")).map(|(why, _)| why);
    let is_an_outage = matches!(problem.kind, ProblemKind::LinkDown | ProblemKind::HostDown | ProblemKind::SwitchDown);
    // A problem is resolved some intervals after its link has come up.
    let link = monitor.zip(problem.ends.first()).and_then(|(monitor, end)| monitor.subnet().link_at(end.id()));
    let came_up = link
        .filter(|link| is_an_outage && link.up && (problem.since..event.time).contains(&link.since))
        .map(|link| link.since);
    let lasted =
        rough_duration(came_up.unwrap_or(event.time).duration_since(problem.since).try_into().unwrap_or_default());
    match (why, problem.summary.rsplit_once(" is down").filter(|_| is_an_outage)) {
        _ if problem.kind == ProblemKind::PrimaryDown => {
            format!("The primary is back after {lasted}, and the standby has handed back")
        }
        (None, Some((what, _))) => format!("{what} is back after {lasted}"),
        (None, None) => format!("Over after {lasted}. It was: {}", problem.summary),
        (Some(why), _) => format!("Over after {lasted} ({why}). It was: {}", problem.summary),
    }
}

fn details(problem: &Problem, monitor: Option<&Monitor>) -> Vec<String> {
    let mut lines = vec![format!("Since: {}", time::show(problem.since))];
    let whereabouts = End::whereabouts(&problem.ends);
    if problem.resolved.is_none() {
        lines.extend(whereabouts.clone());
        lines.extend(
            monitor.filter(|_| problem.kind.is_of_hardware()).into_iter().flat_map(|monitor| parts(problem, monitor)),
        );
        lines.extend(monitor.filter(|_| problem.kind.disturbs_traffic()).and_then(|monitor| hosts(problem, monitor)));
    } else if problem.kind.is_of_the_aggregator() {
        lines.extend(problem.fault_lines().filter(|_| problem.kind == ProblemKind::PrimaryDown).cloned());
    }
    lines.extend(problem.jobs_line().into_iter().chain(problem.handling_lines()).cloned());
    let action =
        whereabouts.and_then(|place| problem.action.strip_prefix(&format!("{place}. "))).unwrap_or(&problem.action);
    lines.extend(problem.resolved.is_none().then(|| format!("Next: {action}")));
    lines
}

fn parts(problem: &Problem, monitor: &Monitor) -> Vec<String> {
    let fitted: Vec<_> =
        problem.ends.iter().filter_map(|end| Some((end, monitor.physical().module(end.id())?.to_string()))).collect();
    match &fitted[..] {
        [(_, one), (_, other)] if one == other => vec![format!("Cable: {one}")],
        _ => fitted.iter().map(|(end, module)| format!("In {end}: {module}")).collect(),
    }
}

/// Those on its links, and those whose packets are routed over them.
fn hosts(problem: &Problem, monitor: &Monitor) -> Option<String> {
    let subnet = monitor.subnet();
    let mut ports: BTreeSet<PortId> = problem.involved().map(End::id).collect();
    if let Some((link, reading)) = problem.link().filter(|&link| is_trunk(subnet, link)).zip(monitor.routes().latest())
    {
        for flow in link.into_iter().flat_map(|exit| reading.routes.flows_out_of(exit, |_| true)) {
            ports.insert(flow.destination.host);
        }
    }
    let adapters: BTreeSet<Guid> =
        ports.into_iter().map(|port| port.guid).filter(|&node| !subnet.is_switch(node)).collect();
    let hosts: BTreeSet<&str> = adapters.iter().filter_map(|&adapter| monitor.names().known_host(adapter)).collect();
    let list = shorten(&hostlist::compress(hosts.iter().map(|&host| host.to_owned())), LONGEST_HOST_LIST);
    let nameless = adapters.iter().filter(|&&adapter| monitor.names().known_host(adapter).is_none()).count();
    let parts = [
        (!hosts.is_empty()).then(|| format!("{list} ({})", counted(hosts.len(), "host"))),
        (nameless > 0).then(|| format!("{} with no host name", counted(nameless, "adapter"))),
    ];
    parts
        .into_iter()
        .flatten()
        .reduce(|named, others| format!("{named}, and {others}"))
        .map(|all| format!("Hosts hit: {all}"))
}

/// One that changes the fabric shows what it would do, and asks.
pub fn command(event: &Event, sender: &Sender) -> Option<String> {
    let monitor = sender.monitor.as_ref()?;
    let Some(problem) = event.problem.as_deref() else {
        return event.kind.is_told_as_a_problem().then(|| "ibscope isolation".to_owned());
    };
    let place = problem.ends.first().map(|end| selector(end, monitor));
    let is_on_a_trunk = problem.link().is_some_and(|link| is_trunk(monitor.subnet(), link));
    Some(match (problem.kind, place) {
        _ if problem.resolved.is_some() => return None,
        (kind, _) if kind.is_of_the_aggregator() => "ibscope status".to_owned(),
        (kind, _) if kind.is_of_the_routing() => "ibscope routing".to_owned(),
        (_, None) => "ibscope problems".to_owned(),
        (ProblemKind::Flapping | ProblemKind::BitErrors, Some(place))
            if is_on_a_trunk && problem.severity == Severity::Critical =>
        {
            format!("ibscope port disable {place}")
        }
        (ProblemKind::Isolated, Some(place)) => format!("ibscope isolation repaired {place}"),
        (_, Some(place)) => format!("ibscope show {place}"),
    })
}

/// A node chooses its own name, so that is used only if a shell takes it as it is, and it stands for nothing else.
fn selector(end: &End, monitor: &Monitor) -> String {
    let with_port = |node: &str| if end.port == 0 { node.to_owned() } else { format!("{node}/{}", end.port) };
    let is_plain = |name: &&str| {
        name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
    };
    let is_only_it = |typed: &String| {
        monitor.select(std::slice::from_ref(typed)).is_ok_and(|found| found.named().all(|(node, _)| node == end.guid))
    };
    let names = [end.node_name(), &monitor.names().host(end.guid)].map(str::to_owned);
    names
        .iter()
        .map(String::as_str)
        .filter(is_plain)
        .map(with_port)
        .find(is_only_it)
        .unwrap_or_else(|| with_port(&end.guid.to_string()))
}
