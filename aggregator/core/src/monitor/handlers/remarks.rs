//! Acknowledging problems, and noting things on them.

use crate::model::{Event, EventKind, Now, Problem};
use crate::monitor::Monitor;
use crate::monitor::request::Remark;

impl Monitor {
    /// Returns those of the problems that are still open, as they now are.
    pub(super) fn remark_on(&mut self, problems: &[String], user: &str, remark: &Remark, now: Now) -> Vec<Problem> {
        let open = |monitor: &Self| -> Vec<Problem> {
            problems.iter().filter_map(|id| Some(monitor.problems().get(id)?.problem.clone())).collect()
        };
        let (kind, verb) = match remark.acknowledges {
            Some(true) => (EventKind::ProblemAcknowledged, "acknowledged"),
            Some(false) => (EventKind::ProblemAcknowledged, "took back the acknowledgement of"),
            None => (EventKind::ProblemNoted, "made a note on"),
        };
        let ticket = remark.ticket.as_ref().map(|ticket| format!(". Ticket: {ticket}")).unwrap_or_default();
        let note = remark.note.as_ref().map(|note| format!(". Note: {note}")).unwrap_or_default();
        for Problem { id, summary, ends, .. } in open(self) {
            self.remarks.add(&id, user, remark, now.time());
            self.event_log.append_unthrottled(
                Event::new(kind, now.time(), ends, format!("{user} {verb} \"{summary}\"{ticket}{note}")),
                now,
            );
        }
        self.add_remarks_to_problems();
        self.event_log.refresh_notifiers_soon();
        self.commits.hurry();
        open(self)
    }

    pub(in crate::monitor) fn add_remarks_to_problems(&mut self) {
        for (id, remarks) in self.remarks.all() {
            if let Some(problem) = self.diagnosis.problem_mut(id) {
                problem.set_remarks(remarks);
            }
        }
    }
}
