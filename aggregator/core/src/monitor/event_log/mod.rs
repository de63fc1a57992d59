//! Numbering the events, keeping them until they are stored, and offering them to the notifiers.

mod folded_downs;
mod throttle;

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::sync::Arc;

use folded_downs::FoldedDowns;
use jiff::Timestamp;

use self::throttle::Throttle;
use crate::alerts::{DeliveryFailure, Group, NotifierPolicy, Outbox, Silence, SilenceError, Silences};
use crate::format::RecordWriter;
use crate::model::{CopyOnWrite, Event, LinkId, MonotonicTime, Now};
use crate::topology::{Agents, Names, Selection, Subnet};
use ibscope_common::Guid;

/// While the store cannot be written: about 30 MB.
const MAX_UNSAVED_EVENTS: usize = 100_000;
/// So that a client that follows the events does not wait for the disk.
const STORED_EVENTS_KEPT: u64 = 1_000;

#[derive(Clone, Default)]
pub struct EventLog {
    last_id: u64,
    throttle: CopyOnWrite<Throttle>,
    folded_downs: CopyOnWrite<FoldedDowns>,
    silences: CopyOnWrite<Silences>,
    outbox: Outbox,
    /// The newest events with no gap between them, oldest first: all that are unsaved, and some before those.
    recent: CopyOnWrite<VecDeque<Arc<Event>>>,
    /// The id of the newest event that the store has.
    last_stored: u64,
    dropped: u64,
    are_silences_unsaved: bool,
    /// A standby that follows records its events, and offers them to nobody.
    is_muted: bool,
}

impl EventLog {
    pub fn new(
        last_id: u64,
        silences: Silences,
        outbox: Outbox,
        folded_downs: BTreeMap<LinkId, Vec<Timestamp>>,
    ) -> Self {
        Self {
            last_id,
            folded_downs: FoldedDowns::new(folded_downs).into(),
            last_stored: last_id,
            silences: silences.into(),
            outbox,
            ..Self::default()
        }
    }

    /// The id of the newest event, or 0.
    pub fn last_id(&self) -> u64 {
        self.last_id
    }

    /// The events that the store does not have yet, oldest first.
    pub fn unsaved(&self) -> impl Iterator<Item = &Event> {
        self.recent.iter().map(Arc::as_ref).skip_while(|event| event.id <= self.last_stored)
    }

    /// Every event after that id, oldest first. `None` if only the store has some of them.
    pub fn all_after(&self, id: u64) -> Option<impl Iterator<Item = &Event>> {
        let before_first = self.last_id - self.recent.len() as u64;
        let skipped = id.min(self.last_id).checked_sub(before_first)?;
        Some(self.recent.range(skipped as usize..).map(Arc::as_ref))
    }

    /// How many events were dropped because the store could not take them.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    pub fn silences(&self) -> &Silences {
        &self.silences
    }

    pub fn outbox(&self) -> &Outbox {
        &self.outbox
    }

    /// Appends the event and offers it to the notifiers, unless there are too many like it.
    pub fn record(&mut self, event: Event, now: Now) {
        let down = event.link().filter(|_| event.kind.is_a_down()).zip(Some(event.time));
        match (self.throttle.admit(event, now.monotonic), down) {
            (Some(event), _) => self.record_admitted(event, now),
            (None, Some((link, time))) => self.folded_downs.note(link, time),
            (None, None) => {}
        }
    }

    pub fn folded_downs(&self) -> &FoldedDowns {
        &self.folded_downs
    }

    pub fn expire_folded_downs(&mut self, before: Timestamp) {
        self.folded_downs.expire(before);
    }

    pub fn release_held_back(&mut self, now: Now) {
        for event in self.throttle.release(now.monotonic) {
            self.record_admitted(event, now);
        }
    }

    /// For when the aggregator is stopping.
    pub fn release_all_held_back(&mut self, now: Now) {
        for event in self.throttle.release_all() {
            self.record_admitted(event, now);
        }
    }

    /// For what an operator does to many problems at once.
    pub fn append_unthrottled(&mut self, event: Event, now: Now) {
        self.record_admitted(event, now);
    }

    fn record_admitted(&mut self, mut event: Event, now: Now) {
        if event.count > 1 {
            event.summary = format!("{}, the last of {} such events", event.summary, event.count);
        }
        tracing::debug!("{}", event.summary);
        if self.silences.reason_for_event(&event, now.wall).is_none() {
            self.append_and_offer(event, now.monotonic);
        } else {
            self.append(event);
        }
    }

    /// Gives the event its id, and returns that. No notifier is told.
    pub fn append(&mut self, event: Event) -> u64 {
        if self.recent.len() == MAX_UNSAVED_EVENTS {
            let oldest = self.recent.pop_front();
            self.dropped += u64::from(oldest.is_some_and(|oldest| oldest.id > self.last_stored));
        }
        self.last_id += 1;
        self.recent.push_back(Arc::new(Event { id: self.last_id, ..event }));
        self.last_id
    }

    /// Whatever the silences say.
    pub fn append_and_offer(&mut self, event: Event, now: MonotonicTime) {
        self.append(event);
        if let Some(numbered) = self.recent.back().filter(|_| !self.is_muted) {
            self.outbox.offer(numbered, now);
        }
    }

    /// For an event that was appended earlier.
    pub fn offer(&mut self, event: &Event, now: MonotonicTime) {
        if !self.is_muted {
            self.outbox.offer(event, now);
        }
    }

    pub fn add_silence(
        &mut self,
        asked: Silence,
        selection: Selection,
        now: Timestamp,
    ) -> Result<Silence, SilenceError> {
        let silence = self.silences.add(asked, selection, now)?;
        self.are_silences_unsaved = true;
        Ok(silence)
    }

    pub fn end_silence(&mut self, id: u64) -> Result<Silence, SilenceError> {
        let silence = self.silences.remove(id)?;
        self.are_silences_unsaved = true;
        Ok(silence)
    }

    pub fn follow_silences(&mut self, primarys: Silences) {
        self.are_silences_unsaved |= *self.silences != primarys;
        self.silences = primarys.into();
    }

    pub fn set_muted(&mut self, is_muted: bool) {
        self.is_muted = is_muted;
    }

    pub fn refresh_notifiers_soon(&mut self) {
        self.outbox.refresh_soon();
    }

    pub fn follow_replacement(&mut self, earlier: Guid, later: Guid) {
        self.silences.follow_replacement(earlier, later);
        self.are_silences_unsaved = true;
    }

    pub fn expire_silences(&mut self, now: Timestamp) {
        self.are_silences_unsaved |= self.silences.expire(now);
    }

    pub fn configure_notifiers(&mut self, notifiers: &[Arc<NotifierPolicy>]) {
        self.outbox.configure(notifiers);
    }

    pub fn resolve_selectors(&mut self, subnet: &Subnet, names: &Names, agents: &Agents) {
        self.outbox.resolve_selectors(|selectors| Selection::resolve_leniently(selectors, subnet, names, agents));
    }

    /// `firing` gives an event for each open problem.
    pub fn due_notifications(&mut self, firing: impl Fn() -> Vec<Event>, now: MonotonicTime) -> Vec<Group> {
        self.outbox.take_due(firing, now)
    }

    pub fn notified(&mut self, notifier: &str, result: Result<(), DeliveryFailure>, now: Now) {
        self.outbox.delivered(notifier, result, now);
    }

    pub fn has_unsaved(&self) -> bool {
        self.are_silences_unsaved
            || self.folded_downs.has_unsaved()
            || self.last_stored < self.last_id
            || !self.outbox.changed.is_empty()
    }

    /// The events stay unsaved until `stored` is called.
    pub fn save(&mut self, records: &mut RecordWriter) {
        self.folded_downs.save(records);
        if records.wants(&mut self.are_silences_unsaved) {
            records.silences(&self.silences);
        }
        let mut changed = mem::take(&mut self.outbox.changed);
        for (notifier, number) in records.wanted(self.outbox.entries(), &mut changed) {
            records.notification(&notifier, number, self.outbox.entry(&notifier, number));
        }
    }

    /// The store has the events up to and with `last_id`.
    pub fn stored(&mut self, last_id: u64) {
        self.last_stored = self.last_stored.max(last_id);
        self.recent.retain(|event| event.id + STORED_EVENTS_KEPT > self.last_stored);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::at;
    use crate::model::EventKind;

    #[test]
    fn a_storm_is_summed_up_with_nothing_lost_and_events_stay_until_they_are_stored() {
        let mut log = EventLog::new(100, Silences::default(), Outbox::default(), BTreeMap::new());
        for kind in [EventKind::LinkDown, EventKind::LinkUp].repeat(500) {
            log.record(Event::new(kind, at(1).wall, Vec::new(), "It changed".to_owned()), at(1));
        }
        log.release_held_back(at(1));
        assert_eq!(log.last_id(), 140);
        log.release_held_back(at(61));
        assert_eq!(log.unsaved().map(|event| event.count).sum::<u64>(), 1_000);

        log.stored(140);
        let left: Vec<_> = log.unsaved().map(|event| (event.id, event.kind, event.summary.as_str())).collect();
        assert_eq!(left, [(141, EventKind::LinkUp, "It changed, the last of 960 such events")]);
        let count_after = |id| log.all_after(id).map(Iterator::count);
        assert_eq!([99, 100, 140, 141, 999].map(count_after), [None, Some(41), Some(1), Some(0), Some(0)]);
    }
}
