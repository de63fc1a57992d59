//! What the forwarding tables show, as one problem for each kind: one mistake of the subnet manager shows in many places.

use std::collections::{BTreeMap, BTreeSet};

use ibscope_common::topology::NodeKind;

use super::findings::Findings;
use super::view::LastingFinding;
use crate::model::{ProblemKind, counted};

const FINDINGS_SHOWN: usize = 5;

pub fn examine(findings: &mut Findings) {
    let mut by_kind: BTreeMap<ProblemKind, Vec<&LastingFinding>> = BTreeMap::new();
    for seen in findings.fabric.routing.unwrap_or_default() {
        by_kind.entry(seen.finding.kind).or_default().push(seen);
    }
    for (kind, mut all) in by_kind {
        all.sort_by_key(|seen| !seen.is_confirmed);
        let (worst, others) = (all[0], &all[1..]);
        let unlisted = others.len().saturating_sub(FINDINGS_SHOWN);
        let more = (unlisted > 0).then(|| format!("To see {}: ibscope routing", counted(unlisted, "more finding")));
        let evidence = others.iter().take(FINDINGS_SHOWN).map(|seen| seen.finding.summary.clone()).chain(more);
        let mut cut_off: BTreeSet<_> = all.iter().flat_map(|seen| seen.finding.cut_off.iter().copied()).collect();
        // Each host of a switch with a broken table has packets that it cannot send.
        let (subnet, broken) = (findings.fabric.subnet, all.iter().filter(|_| kind == ProblemKind::Unroutable));
        let peers = broken.flat_map(|seen| &seen.finding.ends).flat_map(|end| subnet.cabled_ports(end.guid));
        cut_off.extend(peers.map(|(_, peer)| peer).filter(|peer| subnet.kind(peer.guid) == Some(NodeKind::Adapter)));
        let patience = findings.until_confirmed(worst.is_confirmed);
        findings
            .add(kind, worst.finding.severity(), &worst.finding.ends, worst.finding.summary.clone())
            .keyed("subnet")
            .evidence(evidence)
            .affected(cut_off)
            .since(worst.since)
            .after(patience)
            .action(worst.finding.action());
    }
}
