//! Recording events. What keeps happening is summed up, so that a storm cannot fill the log.

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_common::PortId;
use jiff::Timestamp;

use super::Monitor;
use crate::model::{Event, EventKind, MonotonicTime, Now, RateLimit, TokenBucket};

const OF_A_PORT: RateLimit = RateLimit { burst: 40, period: Duration::from_secs(60) };
const OF_A_TRAP: RateLimit = RateLimit { burst: 10, period: Duration::from_secs(60) };
const OF_ALL_TRAPS: RateLimit = RateLimit { burst: 2_000, period: Duration::from_secs(1) };

/// A link's ups and downs are one topic, so that the last event recorded is its present state.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Topic(EventKind, Option<u16>, Option<PortId>);

#[derive(Default)]
pub struct Throttle {
    buckets: BTreeMap<Topic, TokenBucket>,
    /// The last event of a topic that has been held back, and how many have.
    held: BTreeMap<Topic, (Event, u64)>,
    traps: TokenBucket,
}

impl Throttle {
    fn allows(&mut self, topic: Topic, now: MonotonicTime) -> bool {
        let mut own = self.buckets.get(&topic).copied().unwrap_or_default();
        let is_allowed = match topic.0 {
            EventKind::Trap => own.spend(OF_A_TRAP, now) && self.traps.spend(OF_ALL_TRAPS, now),
            _ => own.spend(OF_A_PORT, now),
        };
        self.buckets.extend(is_allowed.then_some((topic, own)));
        is_allowed
    }
}

impl Monitor {
    pub(super) fn event(&self, kind: EventKind, time: Timestamp, ports: &[PortId], summary: String) -> Event {
        Event::new(kind, time, ports.iter().map(|&port| self.names.end(port)).collect(), summary)
    }

    pub(super) fn record_event(&mut self, kind: EventKind, ports: &[PortId], summary: String, now: Now) {
        self.record_repeats(self.event(kind, now.time(), ports, summary), 1, now);
    }

    pub(super) fn record_repeats(&mut self, event: Event, times: u64, now: Now) {
        let kind = if matches!(event.kind, EventKind::LinkUp | EventKind::LinkBounced) {
            EventKind::LinkDown
        } else {
            event.kind
        };
        let topic = Topic(kind, event.trap, event.ends.first().map(|end| end.id()));
        let times = times.saturating_add(self.throttle.held.remove(&topic).map_or(0, |(_, held)| held));
        if self.throttle.allows(topic, now.monotonic) {
            self.record_summed(event, times, now);
        } else {
            self.throttle.held.insert(topic, (event, times));
        }
    }

    /// Records what was held back, once its topic allows that or the aggregator is stopping.
    pub(super) fn release_events(&mut self, is_stopping: bool, now: Now) {
        self.throttle.buckets.retain(|_, bucket| !bucket.is_full(now.monotonic));
        let topics: Vec<Topic> = self.throttle.held.keys().copied().collect();
        for topic in topics {
            if (is_stopping || self.throttle.allows(topic, now.monotonic))
                && let Some((event, times)) = self.throttle.held.remove(&topic)
            {
                self.record_summed(event, times, now);
            }
        }
    }

    fn record_summed(&mut self, mut event: Event, times: u64, now: Now) {
        if times > 1 {
            (event.count, event.summary) = (times, format!("{}, the last of {times} such events", event.summary));
        }
        tracing::debug!("{}", event.summary);
        event.id = self.next_event;
        if self.silences.reason_for_event(&event, now.wall).is_none() {
            self.outbox.offer(&event, now.monotonic);
        }
        self.store_event(event);
    }

    /// Returns its id.
    pub(super) fn store_event(&mut self, event: Event) -> u64 {
        self.unsaved.add_event(Event { id: self.next_event, ..event }, &mut self.stats);
        self.next_event += 1;
        self.next_event - 1
    }
}
