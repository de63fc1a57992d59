//! What the ends of a link say of why it went down, and of why it stays down.

use ibscope_common::PortId;
use ibscope_common::physical::{DownCause, Lane, Level};

use crate::diagnose::findings::Findings;
use crate::model::{LinkId, MonotonicTime};
use crate::physical::PhysicalPort;

#[derive(Default)]
pub struct Explanation {
    pub evidence: Vec<String>,
    pub action: Option<String>,
    /// Somebody has told a port to stay down.
    pub is_commanded: bool,
}

pub fn of_flapping(findings: &Findings, link: LinkId) -> Explanation {
    let reason = findings.fabric.physical.down_reason(link, MonotonicTime(i64::MIN));
    let action = reason.and_then(|reason| match reason.cause {
        DownCause::Unplugged => Some(format!(
            "Unless somebody is working on it, the plug in {} is loose: push it in until it latches",
            findings.name(reason.end)
        )),
        DownCause::Command => Some("The cable may be sound: find out who or what keeps resetting the port".to_owned()),
        _ => None,
    });
    let evidence = reason.map(|reason| format!("It last went down {}", reason.clause(findings.fabric.names)));
    Explanation { evidence: Vec::from_iter(evidence), action, is_commanded: false }
}

/// `ends` has only one port for a link that died before it was first seen.
pub fn of_down(findings: &Findings, ends: &[PortId]) -> Explanation {
    let (physical, names) = (findings.fabric.physical, findings.fabric.names);
    let since = findings.subnet.link_at(ends[0]).map_or(MonotonicTime(i64::MIN), |link| link.changed);
    let is_since = |known: &&PhysicalPort| known.rate.is_none() && known.read_at >= since;
    let read: Vec<(PortId, &PhysicalPort)> = ends
        .iter()
        .filter_map(|&end| Some((end, physical.fresh_port(end, findings.now.monotonic).filter(is_since)?)))
        .collect();

    let reason = physical.down_reason([ends[0], ends[ends.len() - 1]], since);
    let mut evidence = Vec::from_iter(reason.map(|reason| format!("It went down {}", reason.clause(names))));
    for &(end, known) in &read {
        let status =
            known.status.as_ref().map(ToString::to_string).or(known.is_empty.then(|| "its cage is empty".to_owned()));
        evidence.extend(status.map(|status| format!("{} says that {status}", names.end(end))));
    }
    let is_closed = |known: &PhysicalPort| known.status.as_ref().is_some_and(|status| status.is_closed_by_command());
    let is_peer_disabled = |known: &PhysicalPort| {
        known.last_down.is_some_and(|(reason, asked)| asked >= since && reason.is_peer_disabled())
    };
    // An end that has been read says for itself whether it is still disabled.
    let is_commanded = read
        .iter()
        .any(|&(_, known)| is_closed(known) || (read.len() == 1 && !known.is_empty && is_peer_disabled(known)));
    let action = if is_commanded {
        Some("The cable is not at fault: a command has closed a port. Enable it if that was not meant".to_owned())
    } else {
        read.iter().find_map(|&(end, known)| of_module(findings, end, known)).or_else(|| of_light(findings, &read))
    };
    Explanation { evidence, action, is_commanded }
}

fn of_module(findings: &Findings, end: PortId, known: &PhysicalPort) -> Option<String> {
    let status = known.status.as_deref();
    if known.is_empty || status.is_some_and(|status| status.is_unplugged()) {
        Some(format!("The cable is out of {}: plug it in until it latches", findings.name(end)))
    } else if status?.is_overheated() {
        Some(format!("Check the airflow at {}, let it cool, and reseat it", findings.part_in(end)))
    } else {
        status?.blames_module().then(|| {
            format!(
                "Reseat {}. If that does not help, replace it with one that the device supports",
                findings.part_in(end)
            )
        })
    }
}

/// A transmitter that is dark on every lane may only have been turned off, so it is not blamed.
fn of_light(findings: &Findings, read: &[(PortId, &PhysicalPort)]) -> Option<String> {
    let &[one, other] = read else { return None };
    let dark_lanes = |known: &PhysicalPort, light: fn(&Lane) -> Option<Level>| {
        let levels: Vec<Level> = known.levels.lanes.iter().filter_map(light).collect();
        (levels.iter().filter(|level| level.is_dark()).count(), levels.len())
    };
    [(one, other), (other, one)].into_iter().find_map(|((from, sender), (to, receiver))| {
        match (dark_lanes(sender, |lane| lane.sent), dark_lanes(receiver, |lane| lane.received)) {
            ((dark, all), _) if dark > 0 && dark < all => {
                Some(format!("A laser has gone dark: replace {}", findings.part_in(from)))
            }
            ((0, 1..), (1.., _)) if findings.medium(to).is_one_piece() => {
                Some(format!("The light of {} does not arrive: replace the cable", findings.name(from)))
            }
            ((0, 1..), (1.., _)) => Some(format!(
                "The light of {} does not arrive: plug the fibre in at both transceivers, or replace it",
                findings.name(from)
            )),
            _ => None,
        }
    })
}
