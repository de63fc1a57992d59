//! What is isolated and why, and an operator's word on it.

use std::time::Duration;

use axum::http::StatusCode;
use ibscope_common::mad::port_change::PortChange;
use ibscope_common::settings::duration_in;
use ibscope_core::isolation::IsolationMode;
use ibscope_core::model::{ChangeOutcome, End, IsolationRecord, IsolationStage, LinkId, Now, Pause, read_reason};
use ibscope_core::monitor::{IsolationRequest, Monitor, PortRequest, Reply, Request, Requester};
use ibscope_core::topology::Selection;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::parameters::{Failure, Parameters, bad_request};
use crate::daemon::Shared;

const USUAL_EXEMPTION: Duration = Duration::from_secs(86_400);
const LONGEST: Duration = Duration::from_secs(366 * 86_400);

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct IsolationView {
    #[serde(flatten)]
    pub status: IsolationStatus,
    /// The oldest first.
    pub links: Vec<IsolatedLink>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct IsolationStatus {
    pub mode: IsolationMode,
    pub pause: Option<Pause>,
    /// Why nothing is done by itself at present.
    pub stopped: Option<String>,
    pub isolated: usize,
    pub drained: usize,
    pub on_probation: usize,
    pub refused: usize,
    /// How many more links the budget allows now.
    pub budget_left: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct IsolatedLink {
    /// The first is the port that is, or would be, disabled.
    pub ends: [End; 2],
    pub stage: IsolationStage,
    pub since: Timestamp,
    /// The summary of its problem, and the evidence then.
    pub cause: String,
    pub evidence: Vec<String>,
    /// Why the next step is not taken.
    pub refusal: Option<String>,
    /// The host that is, or would be, drained for it.
    pub host: Option<String>,
    pub failed_probations: u32,
    /// When it is enabled after a new part, is cleared if it stays sound, or is no longer left alone.
    pub until: Option<Timestamp>,
}

pub fn status(monitor: &Monitor, now: Now) -> IsolationStatus {
    let (isolation, settings) = (monitor.isolation(), monitor.policy().isolation);
    let count = |stage| isolation.records().values().filter(|record| record.stage == stage).count();
    let used = isolation.budget(false, now.wall);
    IsolationStatus {
        mode: settings.mode,
        pause: isolation.pause(now.wall).cloned(),
        stopped: monitor.isolation_stop(now).filter(|_| settings.mode != IsolationMode::Off),
        isolated: count(IsolationStage::Isolated),
        drained: count(IsolationStage::Drained),
        on_probation: count(IsolationStage::Probation),
        refused: count(IsolationStage::Refused),
        budget_left: (settings.per_hour as usize)
            .saturating_sub(used.in_the_last_hour)
            .min((settings.at_most as usize).saturating_sub(used.at_present)),
    }
}

fn view(monitor: &Monitor, link: LinkId, record: &IsolationRecord, now: Now) -> IsolatedLink {
    let IsolationRecord {
        port,
        stage,
        since,
        cause,
        evidence,
        refusal,
        failed_probations,
        repair,
        exempt_until,
        drain,
        ..
    } = record.clone();
    let settings = monitor.policy().isolation;
    let until = match stage {
        IsolationStage::Isolated => repair.and(since.checked_add(settings.wait_after(failed_probations)).ok()),
        IsolationStage::Probation => monitor
            .isolation()
            .timers(link)
            .sound_since
            .map(|start| now.wall_at(start + settings.probation_after(failed_probations))),
        _ => exempt_until,
    };
    let ends = if port == link[0] { link } else { [link[1], link[0]] };
    IsolatedLink {
        ends: ends.map(|end| monitor.names().end(end)),
        stage,
        since,
        cause,
        evidence,
        refusal,
        host: drain.map(|drain| drain.host),
        failed_probations,
        until,
    }
}

pub fn of(monitor: &Monitor, selection: &Selection, now: Now) -> IsolationView {
    let selected =
        monitor.isolation().records().iter().filter(|(link, _)| link.iter().any(|&end| selection.contains(end)));
    let mut links: Vec<IsolatedLink> = selected.map(|(&link, record)| view(monitor, link, record, now)).collect();
    links.sort_by_key(|link| link.since);
    IsolationView { status: status(monitor, now), links }
}

pub fn list(shared: &Shared, parameters: &Parameters) -> Result<IsolationView, Failure> {
    let monitor = shared.monitor();
    Ok(of(&monitor, &parameters.selection(&monitor)?, shared.clock.now()))
}

pub(super) fn change(shared: &Shared, parameters: &Parameters) -> Result<IsolationView, Failure> {
    let (user, now) = (parameters.user(), shared.clock.now().time());
    let length = parameters.one("for", |typed| duration_in(typed, Duration::from_secs(1)..=LONGEST))?;
    let after = |length: Duration| now.checked_add(length).unwrap_or(Timestamp::MAX);
    let selection = || parameters.selectors("select").and_then(|_| parameters.selection(&shared.monitor()));
    let request = match parameters.all("action").concat().as_str() {
        "undo" => IsolationRequest::Undo { selection: selection()?, until: after(length.unwrap_or(USUAL_EXEMPTION)) },
        "repaired" => IsolationRequest::Repaired(selection()?),
        "pause" => IsolationRequest::Pause { until: length.map(after), reason: parameters.one("reason", read_reason)? },
        "resume" => IsolationRequest::Resume,
        _ => return Err(bad_request("`action` must be undo, repaired, pause or resume")),
    };
    match shared.request(Request::Isolation { user: user.clone(), request })?? {
        Reply::PortsToEnable(ports) if ports.is_empty() => {}
        Reply::PortsToEnable(ports) => enable(
            shared,
            PortRequest {
                ports,
                change: PortChange::Enable,
                requester: Requester::Operator { user, force: false },
                reason: None,
                dry_run: false,
            },
        )?,
        other => return Err(other.into()),
    }
    list(shared, parameters)
}

fn enable(shared: &Shared, request: PortRequest) -> Result<(), Failure> {
    let changed = match shared.request(Request::ChangePorts(request))?? {
        Reply::PortsChanged(changed) => changed,
        other => return Err(other.into()),
    };
    changed.outcomes.into_iter().try_for_each(|(port, outcome)| match outcome {
        ChangeOutcome::Applied | ChangeOutcome::Unchanged => Ok(()),
        ChangeOutcome::Failed(cause) | ChangeOutcome::Unknown(cause) => Err(Failure(
            StatusCode::BAD_GATEWAY,
            format!(
                "{} may still be disabled: {cause}. Try again, or look at: ibscope isolation",
                shared.monitor().names().end(port)
            ),
        )),
    })
}
