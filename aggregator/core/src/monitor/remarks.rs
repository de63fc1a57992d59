//! The acknowledgement, the ticket and the notes of each problem.

use jiff::{SignedDuration, Timestamp};

use super::request::Remark;
use crate::format::RecordWriter;
use crate::model::{Acknowledgement, KeptRemarks, Note, Remarks, SavedMap};

/// Past this the oldest go. The events still have them.
const MAX_NOTES: usize = 20;
/// A problem that comes back this soon has its ticket and notes again.
const KEEP_AFTER_RESOLUTION: SignedDuration = SignedDuration::from_hours(7 * 24);

/// By the problem's id.
#[derive(Clone, Default)]
pub struct ProblemRemarks(SavedMap<String, KeptRemarks>);

impl ProblemRemarks {
    pub fn new(kept: SavedMap<String, KeptRemarks>) -> Self {
        Self(kept)
    }

    pub fn all(&self) -> impl Iterator<Item = (&String, Remarks)> {
        self.0.iter().map(|(problem, kept)| (problem, kept.clone().into()))
    }

    pub fn kept(&self) -> Vec<(String, KeptRemarks)> {
        self.0.to_vec()
    }

    pub fn is_acknowledged(&self, problem: &str) -> bool {
        self.0.get(problem).is_some_and(|kept| kept.acknowledged.is_some())
    }

    pub fn add(&mut self, problem: &str, user: &str, remark: &Remark, time: Timestamp) {
        let mut kept = self.0.get(problem).cloned().unwrap_or_default();
        if let Some(acknowledges) = remark.acknowledges {
            kept.acknowledged = acknowledges.then(|| Acknowledgement { user: user.to_owned(), time });
        }
        kept.ticket = remark.ticket.clone().or(kept.ticket);
        kept.notes.extend(remark.note.clone().map(|text| Note { user: user.to_owned(), time, text }));
        kept.notes.drain(..kept.notes.len().saturating_sub(MAX_NOTES));
        self.0.insert(problem.to_owned(), KeptRemarks { resolved: None, ..kept });
    }

    /// The second problem goes on from the first, with its ticket and notes.
    pub fn pass_on(&mut self, from: &str, to: &str) {
        if let Some(kept) = self.0.get(from).cloned() {
            self.0.insert(to.to_owned(), KeptRemarks { acknowledged: None, ..kept });
        }
    }

    /// The problem has opened or worsened, or else was `resolved`. Whoever acknowledged it did not know that.
    pub fn problem_changed(&mut self, problem: &String, resolved: Option<Timestamp>) {
        self.0.change(problem, |kept| {
            kept.acknowledged = None;
            kept.resolved = resolved;
        });
    }

    pub fn expire(&mut self, now: Timestamp) {
        self.0.retain(|_, kept| {
            kept.resolved.is_none_or(|resolved| now.duration_since(resolved) < KEEP_AFTER_RESOLUTION)
        });
    }

    pub fn follow(&mut self, primarys: Vec<(String, KeptRemarks)>) {
        self.0.replace_all(primarys);
    }

    pub fn has_unsaved(&self) -> bool {
        self.0.has_unsaved()
    }

    pub fn save(&mut self, records: &mut RecordWriter) {
        records.remarks(&mut self.0);
    }
}
