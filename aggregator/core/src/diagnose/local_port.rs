//! The aggregator's own port, when the fabric cannot be seen through it.

use std::time::Duration;

use super::findings::Findings;
use crate::model::{ProblemKind, Severity};

/// The problem is open within this time, or three intervals.
const OPEN_WITHIN: Duration = Duration::from_secs(10);
/// For the queries that show it to time out.
const TIME_TO_NOTICE: Duration = Duration::from_secs(6);

pub fn examine(findings: &mut Findings) {
    let fabric = findings.fabric;
    let Some(cause) = &fabric.blindness else { return };
    // As long as that allows, so that a driver's reset opens nothing. A second sweep is proof enough.
    let allowed = OPEN_WITHIN.max(3 * fabric.interval).saturating_sub(fabric.interval + TIME_TO_NOTICE);
    let patience =
        if fabric.has_seen_fabric { allowed.min(fabric.interval + TIME_TO_NOTICE / 2) } else { Duration::ZERO };
    let origin = findings.subnet.info().origin;
    let name = origin.map_or_else(
        || fabric.local_port.to_owned(),
        |origin| format!("{} ({})", findings.name(origin), fabric.local_port),
    );
    let summary = format!("ibscope cannot see the fabric through its own port, {name}: {cause}");
    findings.add(ProblemKind::FabricUnreachable, Severity::Critical, origin.as_slice(), summary).keyed("local").evidence(["Until it can, no fault is found and none is seen to end".to_owned()]).after(patience).action("Check this host's adapter, driver and cable with `ibstat`. To use another port, name it with --ca and --port");
}
