//! Ports that are given far more than their share of a switch's routes.

use super::finding::RoutingFinding;
use super::reach::{Reach, TrunkUse};
use super::routes::Routes;
use crate::model::{ProblemKind, counted};
use crate::topology::Names;

/// One of two uplinks that has all the routes has twice its share.
const FACTOR: f64 = 1.75;
/// Routes cannot be split, so with few of them some port always has more.
const LEAST_EXCESS: f64 = 2.0;

/// For the worst port of each switch, worst first.
pub fn findings(routes: &Routes, reach: &Reach, names: &Names) -> Vec<RoutingFinding> {
    let excess = |trunk: &TrunkUse| f64::from(trunk.lids) - trunk.even_share;
    // A port that is on no shortest path has no share: an engine that avoids credit loops takes detours.
    let is_overloaded = |trunk: &TrunkUse| {
        trunk.even_share > 0.0
            && f64::from(trunk.lids) >= FACTOR * trunk.even_share.max(1.0)
            && excess(trunk) >= LEAST_EXCESS
    };
    let worst_of = |(switch, ports): (usize, &Vec<TrunkUse>)| {
        let overloaded = (0..=u8::MAX).zip(ports).filter(|(_, trunk)| is_overloaded(trunk));
        let (port, trunk) = overloaded.max_by(|one, other| excess(one.1).total_cmp(&excess(other.1)))?;
        Some((routes.port(switch, port), *trunk))
    };
    let mut worst: Vec<_> = reach.trunks.iter().enumerate().filter_map(worst_of).collect();
    worst.sort_by(|one, other| excess(&other.1).total_cmp(&excess(&one.1)));
    let finding = |(port, trunk): (_, TrunkUse)| {
        let (lids, share) = (counted(trunk.lids, "LID"), trunk.even_share.max(1.0));
        let summary = format!("{} has the routes to {lids}, and an even share is {share:.0}", names.end(port));
        RoutingFinding::new(ProblemKind::Imbalance, vec![port], summary)
    };
    worst.into_iter().map(finding).collect()
}
