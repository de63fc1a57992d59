//! The primary and its standby.

use ibscope_common::text::printable;
use ibscope_core::model::{Role, shorten};
use ibscope_core::monitor::{Handover, Monitor, Request, StandbyWord};
use ibscope_core::topology::sanitize;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use utoipa::ToSchema;

use super::budget::Budget;
use super::parameters::Answer;
use super::parameters::{Failure, Parameters};
use crate::daemon::Shared;
use axum::Json;
use axum::response::IntoResponse;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PairStatus {
    pub role: Role,
    /// The primary's address, or the standby's host. `None` for an aggregator that is alone.
    pub partner: Option<String>,
    pub last_heard: Option<Timestamp>,
    /// What is wrong with the partner.
    pub fault: Option<String>,
    /// Whether this one clears counters and isolates links, as its settings say.
    pub acts: bool,
    /// When a standby last took over.
    pub took_over: Option<Timestamp>,
}

/// It is for a standby alone to read.
#[derive(Serialize, ToSchema)]
#[schema(value_type = Object)]
pub struct HandoverView(Handover);

pub fn status(monitor: &Monitor) -> PairStatus {
    let pair = monitor.pair();
    PairStatus {
        role: pair.role(),
        partner: pair.partner().map(str::to_owned),
        last_heard: pair.last_heard(),
        fault: pair.fault().map(str::to_owned),
        acts: pair.may_act(),
        took_over: pair.took_over().map(|then| then.time()),
    }
}

fn handover(shared: &Shared, parameters: &Parameters) -> Result<HandoverView, Failure> {
    let request = match parameters.all("standby").pop() {
        Some(host) => Request::NoteStandby(StandbyWord {
            host: sanitize(&host),
            acts: parameters.flag("acts")?,
            fault: parameters.all("fault").pop().map(|fault| shorten(&printable(fault), 300)),
        }),
        None => Request::Ping,
    };
    // An engine that hangs does not reply, and the standby then takes over.
    shared.request(request)??;
    Ok(HandoverView(shared.monitor().handover(shared.fabric_label(), shared.clock.now())))
}

pub(super) fn promote(shared: &Shared, parameters: &Parameters) -> Result<PairStatus, Failure> {
    shared.request(Request::Promote { user: parameters.user() })??;
    Ok(status(&shared.monitor()))
}

pub(super) async fn unqueued_handover(shared: Arc<Shared>, parameters: Parameters, _: Budget) -> Answer {
    static OWN_BUDGET: LazyLock<Budget> = LazyLock::new(|| Budget::new(2, Duration::from_secs(10)));
    OWN_BUDGET.spend(move || Ok(Json(handover(&shared, &parameters)?).into_response())).await
}
