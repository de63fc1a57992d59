//! What each notifier has still to send, and when it may.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::filter::NotifierPolicy;
use crate::model::{CopyOnWrite, Event, MonotonicTime, Now, ProblemKind, TokenBucket};
use crate::topology::Selection;

/// For one notifier. Past this the oldest are dropped.
const MAX_WAITING: usize = 10_000;
const MAX_GROUP: usize = 500;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct NotifierStatus {
    pub name: String,
    pub waiting: usize,
    /// Events, since the aggregator started.
    pub sent: u64,
    pub dropped: u64,
    /// Why the last delivery failed, if it did.
    pub error: Option<String>,
    pub last_success: Option<Timestamp>,
    /// Its selectors that match nothing at present.
    pub unmatched: Vec<String>,
}

/// Events that go out together, oldest first.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// The notifier's name.
    pub notifier: String,
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeliveryFailure {
    pub cause: String,
    /// How many of the group's first events were delivered all the same.
    pub sent: usize,
    /// How many after those the receiver will never take. They must not hold up later ones.
    pub refused: usize,
    /// As the receiver has asked.
    pub retry_after: Option<Duration>,
}

impl<E: std::fmt::Display> From<E> for DeliveryFailure {
    fn from(error: E) -> Self {
        Self { cause: ibscope_common::text::printable(format!("{error:#}")), sent: 0, refused: 0, retry_after: None }
    }
}

#[derive(Clone, Default)]
struct Queue {
    /// `None` for a queue from the store, or one with a delivery under way, whose notifier is gone.
    notifier: Option<Arc<NotifierPolicy>>,
    selection: CopyOnWrite<Selection>,
    /// The ids of the open problems that it has been told of. Whom a problem affects may change before it is resolved.
    told_of: CopyOnWrite<BTreeSet<String>>,
    /// By a number that rises through all queues.
    waiting: CopyOnWrite<BTreeMap<u64, Event>>,
    /// The numbers of the events that are being delivered.
    in_flight: Option<Vec<u64>>,
    not_before: MonotonicTime,
    next_refresh: MonotonicTime,
    failures: u32,
    bucket: TokenBucket,
    status: NotifierStatus,
}

impl Queue {
    fn wants(&self, event: &Event) -> bool {
        let is_for_any_selection = event.problem.as_ref().is_some_and(|problem| {
            matches!(problem.kind, ProblemKind::FabricUnreachable | ProblemKind::PrimaryDown)
                || problem.may_affect_any_port()
                || self.told_of.contains(&problem.id)
        });
        self.notifier.as_ref().is_some_and(|notifier| notifier.wants(event))
            && (is_for_any_selection || self.selection.concerns(event.involved()))
    }
}

#[derive(Clone, Default)]
pub struct Outbox {
    queues: BTreeMap<String, Queue>,
    next_number: u64,
    /// Entries that differ from what is stored.
    pub changed: BTreeSet<(String, u64)>,
}

impl Outbox {
    pub fn restore(&mut self, name: String, number: u64, event: Event) {
        let waiting = &mut self.queues.entry(name).or_default().waiting;
        // 0.1.0 does not see a tagged entry, and may have given its number to another.
        let number = if waiting.contains_key(&number) { self.next_number } else { number };
        waiting.insert(number, event);
        self.next_number = self.next_number.max(number.saturating_add(1));
    }

    pub fn entry(&self, name: &str, number: u64) -> Option<&Event> {
        self.queues.get(name)?.waiting.get(&number)
    }

    pub fn entries(&self) -> impl Iterator<Item = (String, u64)> {
        self.queues.iter().flat_map(|(name, queue)| queue.waiting.keys().map(|&number| (name.clone(), number)))
    }

    /// A notifier that keeps its name keeps what was waiting for it, and tries again at once.
    pub fn configure(&mut self, notifiers: &[Arc<NotifierPolicy>]) {
        for queue in self.queues.values_mut() {
            queue.notifier = None;
        }
        for notifier in notifiers {
            let queue = self.queues.entry(notifier.name.clone()).or_default();
            queue.notifier = Some(notifier.clone());
            queue.not_before = MonotonicTime::default();
            queue.next_refresh = MonotonicTime::default();
        }
        for (name, queue) in self.queues.iter_mut().filter(|(_, queue)| queue.notifier.is_none()) {
            if !queue.waiting.is_empty() {
                tracing::warn!(
                    "there is no notifier {name:?} any more, so its {} waiting events are dropped",
                    queue.waiting.len()
                );
            }
            self.changed.extend(std::mem::take(&mut *queue.waiting).into_keys().map(|number| (name.clone(), number)));
        }
    }

    /// `select` gives what the selectors match, and those that match nothing.
    pub fn resolve_selectors(&mut self, select: impl Fn(&[String]) -> (Selection, Vec<String>)) {
        for queue in self.queues.values_mut() {
            let (selection, unmatched) = select(queue.notifier.as_ref().map_or(&[], |notifier| &notifier.select));
            queue.selection = selection.into();
            queue.status.unmatched = unmatched;
        }
    }

    pub fn offer(&mut self, event: &Event, now: MonotonicTime) {
        for (name, queue) in self.queues.iter_mut().filter(|(_, queue)| queue.wants(event)) {
            if let (true, Some(notifier)) = (queue.waiting.is_empty(), &queue.notifier) {
                queue.not_before = queue.not_before.max(now + notifier.group_wait);
            }
            if queue.waiting.len() == MAX_WAITING {
                self.changed.extend(queue.waiting.pop_first().map(|(number, _)| (name.clone(), number)));
                queue.status.dropped += 1;
            }
            match &event.problem {
                Some(problem) if problem.resolved.is_some() => drop(queue.told_of.remove(&problem.id)),
                Some(problem) if !queue.selection.is_everything() => drop(queue.told_of.insert(problem.id.clone())),
                _ => {}
            }
            queue.waiting.insert(self.next_number, event.clone());
            self.changed.insert((name.clone(), self.next_number));
            self.next_number += 1;
        }
    }

    /// One delivery at a time for each notifier. `firing` gives an event for each open problem,
    /// which Alertmanager must be told of again and again.
    pub fn take_due(&mut self, firing: impl Fn() -> Vec<Event>, now: MonotonicTime) -> Vec<Group> {
        let mut groups = Vec::new();
        for queue in self.queues.values_mut().filter(|queue| queue.in_flight.is_none() && now >= queue.not_before) {
            let Some(notifier) = queue.notifier.clone() else { continue };
            let refresh = notifier.refresh_every.filter(|_| now >= queue.next_refresh);
            if (queue.waiting.is_empty() && refresh.is_none()) || !queue.bucket.spend(notifier.limit, now) {
                continue;
            }
            let mut events: Vec<Event> = queue.waiting.values().take(MAX_GROUP).cloned().collect();
            let numbers = queue.waiting.keys().take(events.len()).copied().collect();
            if let Some(every) = refresh {
                queue.next_refresh = now + every;
                events.extend(firing().into_iter().filter(|event| queue.wants(event)));
            }
            if !events.is_empty() {
                queue.in_flight = Some(numbers);
                groups.push(Group { notifier: notifier.name.clone(), events });
            }
        }
        groups
    }

    pub fn delivered(&mut self, name: &str, result: Result<(), DeliveryFailure>, now: Now) {
        let Some((queue, numbers)) =
            self.queues.get_mut(name).and_then(|queue| queue.in_flight.take().map(|at| (queue, at)))
        else {
            return;
        };
        let error = result.as_ref().err().map(|failure| failure.cause.clone());
        match &error {
            Some(cause) if error != queue.status.error => tracing::warn!("the notifier {name:?} failed: {cause}"),
            None if queue.status.error.is_some() => tracing::info!("the notifier {name:?} works again"),
            _ => {}
        }
        queue.status.error = error;
        let (sent, refused) =
            result.as_ref().map_or_else(|failure| (failure.sent, failure.refused), |()| (numbers.len(), 0));
        for (place, &number) in numbers.iter().enumerate().take(sent.saturating_add(refused)) {
            if queue.waiting.remove(&number).is_some() {
                *if place < sent { &mut queue.status.sent } else { &mut queue.status.dropped } += 1;
                self.changed.insert((name.to_owned(), number));
            }
        }
        if result.is_ok() || sent > 0 {
            queue.status.last_success = Some(now.time());
        }
        if result.is_ok() || sent + refused > 0 {
            queue.failures = 0;
        }
        if let Err(DeliveryFailure { refused: 0, retry_after, .. }) = result {
            let backoff = (FIRST_RETRY * (1 << queue.failures.min(8))).min(SLOWEST_RETRY);
            queue.not_before = now.monotonic + retry_after.map_or(backoff, |asked| asked.max(FIRST_RETRY));
            queue.failures = queue.failures.saturating_add(1);
            queue.next_refresh = MonotonicTime::default();
        }
    }

    /// Those that are told again of each open problem are told at once.
    pub fn refresh_soon(&mut self) {
        self.queues.values_mut().for_each(|queue| queue.next_refresh = MonotonicTime::default());
    }

    /// The ids of the problems of which some notifier has still to hear.
    pub fn waiting_problems(&self) -> BTreeSet<&str> {
        let events = self.queues.values().flat_map(|queue| queue.waiting.values());
        events.filter_map(|event| Some(event.problem.as_ref()?.id.as_str())).collect()
    }

    pub fn status(&self) -> Vec<NotifierStatus> {
        let configured = self.queues.iter().filter(|(_, queue)| queue.notifier.is_some());
        configured
            .map(|(name, queue)| NotifierStatus {
                name: name.clone(),
                waiting: queue.waiting.len(),
                ..queue.status.clone()
            })
            .collect()
    }
}
