//! Muting the notifications of some ports or kinds for a time.

use std::collections::BTreeMap;

use clap::ValueEnum;
use ibscope_common::Guid;
use ibscope_common::text::printable;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::End;
use crate::model::{Event, EventKind, MAX_REASON_CHARACTERS, Problem, ProblemKind, read_reason, word};
use crate::topology::Selection;

const MAX_SILENCES: usize = 1_000;

#[derive(Debug, thiserror::Error)]
pub enum SilenceError {
    #[error("there is no silence {0}; `ibscope silence --list` shows those that there are")]
    Unknown(u64),
    #[error("there is no kind of problem or event {0:?}; the nearest is {1}")]
    Kind(String, String),
    #[error("a silence needs a reason, of at most {MAX_REASON_CHARACTERS} characters")]
    Reason,
    #[error("a silence needs a selector or a kind; '*' selects every node")]
    Everything,
    #[error("a silence must end in the future, and after its start")]
    Past,
    #[error("there are already the limit of {MAX_SILENCES} silences")]
    TooMany,
}

// The command line of 0.1.0 refuses a silence with any further field.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Silence {
    pub id: u64,
    /// As typed. They stand for the ports that they matched then.
    pub select: Vec<String>,
    /// Of problems and of events. None means all.
    pub kinds: Vec<String>,
    pub reason: String,
    /// It mutes nothing before then. Any time that has passed means now.
    pub since: Timestamp,
    pub until: Timestamp,
}

impl Silence {
    pub fn scope(&self) -> String {
        let kinds = if self.kinds.is_empty() { "everything".to_owned() } else { self.kinds.join(", ") };
        if self.select.is_empty() { kinds } else { format!("{kinds} on {}", self.select.join(" ")) }
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Silences {
    pub(crate) all: BTreeMap<u64, (Silence, Selection)>,
    pub(crate) last_id: u64,
}

impl Silences {
    pub fn add(&mut self, asked: Silence, selection: Selection, now: Timestamp) -> Result<Silence, SilenceError> {
        let known: Vec<String> = ProblemKind::value_variants()
            .iter()
            .map(word)
            .chain(EventKind::value_variants().iter().map(word))
            .collect();
        if let Some(unknown) = asked.kinds.iter().find(|kind| !known.contains(kind)) {
            let nearest = ibscope_common::text::nearest(unknown, known.iter().map(String::as_str));
            return Err(SilenceError::Kind(unknown.clone(), nearest.unwrap_or_default().to_owned()));
        }
        let reason = read_reason(&asked.reason).map_err(|_| SilenceError::Reason)?;
        if asked.select.is_empty() && asked.kinds.is_empty() {
            return Err(SilenceError::Everything);
        } else if asked.until <= now.max(asked.since) {
            return Err(SilenceError::Past);
        } else if self.active(now).count() >= MAX_SILENCES {
            return Err(SilenceError::TooMany);
        }
        self.last_id += 1;
        let select = asked.select.iter().map(printable).collect();
        let silence = Silence { id: self.last_id, select, reason, since: now.max(asked.since), ..asked };
        self.all.insert(silence.id, (silence.clone(), selection));
        Ok(silence)
    }

    pub fn remove(&mut self, id: u64) -> Result<Silence, SilenceError> {
        self.all.remove(&id).map(|(silence, _)| silence).ok_or(SilenceError::Unknown(id))
    }

    /// A silence is of a place, whatever is put there.
    pub fn follow_replacement(&mut self, earlier: Guid, later: Guid) {
        self.all.values_mut().for_each(|(_, selection)| selection.add_same_ports(earlier, later));
    }

    /// Returns whether any has ended.
    pub fn expire(&mut self, now: Timestamp) -> bool {
        self.all.extract_if(.., |_, (silence, _)| silence.until <= now).count() > 0
    }

    /// With those that are still to start.
    pub fn active(&self, now: Timestamp) -> impl Iterator<Item = &Silence> {
        self.all.values().map(|(silence, _)| silence).filter(move |silence| silence.until > now)
    }

    /// Only by its ends: silencing one host must not mute the dead switch that it hangs on.
    pub fn reason_for_problem(&self, problem: &Problem, now: Timestamp) -> Option<&str> {
        self.reason(problem.kind, |selection| selection.covers(&problem.ends), now)
    }

    /// Of a silence of any kinds that names one of the ends: somebody may be working there.
    pub fn reason_at(&self, ends: &[End], now: Timestamp) -> Option<&str> {
        let applies = |(silence, selection): &&(Silence, Selection)| {
            (silence.since..silence.until).contains(&now) && !selection.is_everything() && selection.covers(ends)
        };
        self.all.values().find(applies).map(|(silence, _)| silence.reason.as_str())
    }

    pub fn reason_for_event(&self, event: &Event, now: Timestamp) -> Option<&str> {
        self.reason(event.kind, |selection| selection.covers(&event.ends), now)
    }

    fn reason(
        &self,
        kind: impl Serialize + Copy,
        is_selected: impl Fn(&Selection) -> bool,
        now: Timestamp,
    ) -> Option<&str> {
        let applies = |(silence, selection): &&(Silence, Selection)| {
            (silence.since..silence.until).contains(&now)
                && is_selected(selection)
                && (silence.kinds.is_empty() || silence.kinds.contains(&word(kind)))
        };
        self.all.values().find(applies).map(|(silence, _)| silence.reason.as_str())
    }
}
