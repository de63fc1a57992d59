//! The links that stand out at this moment.

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_common::counter::Counter;
use ibscope_core::diagnose::Counted;
use ibscope_core::model::LinkId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::links::LinkView;
use super::{Failure, Parameters, links};
use crate::daemon::Shared;

const USUAL_LINKS: u32 = 10;
const MAX_LINKS: u32 = 1_000;
const RECENT: Duration = Duration::from_secs(3_600);
/// Less would be shown as nothing.
const LEAST_STALL: f64 = 0.005;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Top {
    pub busiest: Vec<TopLink>,
    pub most_stalled: Vec<TopLink>,
    pub most_errors: Vec<TopLink>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TopLink {
    #[serde(flatten)]
    pub link: LinkView,
    /// What each end has counted in about the last hour, but for benign counters and while it trained.
    pub recent_errors: [BTreeMap<Counter, u64>; 2],
    /// Those of them that may be short.
    pub recent_lower_bounds: [Vec<Counter>; 2],
}

impl TopLink {
    fn new(link: LinkView, recent: [BTreeMap<Counter, Counted>; 2]) -> Self {
        let ends = recent.each_ref();
        Self {
            link,
            recent_errors: ends.map(|end| end.iter().map(|(&counter, seen)| (counter, seen.count)).collect()),
            recent_lower_bounds: ends
                .map(|end| end.iter().filter(|(_, seen)| seen.is_lower_bound).map(|(&counter, _)| counter).collect()),
        }
    }
}

pub fn top(shared: &Shared, parameters: &Parameters) -> Result<Top, Failure> {
    let (limit, monitor, now) = (parameters.limit(USUAL_LINKS, MAX_LINKS)?, shared.monitor(), shared.clock.now());
    let selection = parameters.selection(&monitor)?;
    let recent = |end| monitor.diagnosis().evidence().errors_after(end, now.monotonic - RECENT);
    // The bits of a positive number sort as it does.
    let falling = |share: f64| std::cmp::Reverse(share.to_bits());
    let (mut busy, mut stalled, mut erring) = (Vec::new(), Vec::new(), Vec::new());
    for (&id, link) in monitor.subnet().links() {
        if link.retired || !id.iter().any(|&end| selection.contains(end)) {
            continue;
        }
        busy.push((falling(monitor.utilisation(id, link, now).unwrap_or(0.0)), id));
        let stall = id.iter().filter_map(|&end| monitor.stalled(end, now)).fold(0.0, f64::max);
        if link.up && stall >= LEAST_STALL {
            stalled.push((falling(stall), id));
        }
        let badness = links::badness(id.into_iter().flat_map(recent).map(|(counter, seen)| (counter, seen.count)));
        if badness.0 != [0, 0] {
            erring.push((badness, id));
        }
    }
    let describe = |ranked: Vec<LinkId>| {
        let cables = ranked.into_iter().filter(|&id| !monitor.subnet().is_internal(id)).take(limit);
        let one = |id| {
            let ends = links::shown_ends(&monitor, id, &selection);
            TopLink::new(links::view(&monitor, ends, &monitor.subnet().links()[&id], now), ends.map(recent))
        };
        cables.map(one).collect()
    };
    Ok(Top {
        busiest: describe(ranked(busy)),
        most_stalled: describe(ranked(stalled)),
        most_errors: describe(ranked(erring)),
    })
}

fn ranked<K: Ord>(mut scored: Vec<(K, LinkId)>) -> Vec<LinkId> {
    scored.sort_unstable();
    scored.into_iter().map(|(_, id)| id).collect()
}
