//! The downs that the throttle has held back. A summed event does not say how many it holds, or when.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::format::RecordWriter;
use crate::model::LinkId;

/// The newest, for one link.
const MAX_DOWNS: usize = 1_000;

#[derive(Clone, Default)]
pub struct FoldedDowns {
    times: BTreeMap<LinkId, Vec<Timestamp>>,
    unsaved: BTreeSet<LinkId>,
}

impl FoldedDowns {
    pub(super) fn new(times: BTreeMap<LinkId, Vec<Timestamp>>) -> Self {
        Self { times, unsaved: BTreeSet::new() }
    }

    /// Each link's, oldest first, and whether older ones may have been dropped.
    pub fn all(&self) -> impl Iterator<Item = (LinkId, &[Timestamp], bool)> {
        self.times.iter().map(|(&link, times)| (link, &times[..], times.len() >= MAX_DOWNS))
    }

    pub(super) fn note(&mut self, link: LinkId, time: Timestamp) {
        let times = self.times.entry(link).or_default();
        if times.len() >= MAX_DOWNS {
            times.remove(0);
        }
        times.push(time);
        self.unsaved.insert(link);
    }

    pub(super) fn expire(&mut self, before: Timestamp) {
        let expired = self.times.extract_if(.., |_, times| times.iter().all(|&time| time < before));
        self.unsaved.extend(expired.map(|(link, _)| link));
    }

    pub(super) fn has_unsaved(&self) -> bool {
        !self.unsaved.is_empty()
    }

    pub(super) fn save(&mut self, records: &mut RecordWriter) {
        for link in records.wanted(self.times.keys().copied(), &mut self.unsaved) {
            records.folded_downs(link, self.times.get(&link));
        }
    }
}
