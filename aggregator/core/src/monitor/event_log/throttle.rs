//! Summing up what keeps happening, so that a storm cannot fill the log.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use ibscope_common::PortId;

use crate::model::{End, Event, EventKind, MonotonicTime, RateLimit, TokenBucket};

const OF_A_PORT: RateLimit = RateLimit { burst: 40, period: Duration::from_secs(60) };
const OF_A_TRAP: RateLimit = RateLimit { burst: 10, period: Duration::from_secs(60) };
const OF_ALL_TRAPS: RateLimit = RateLimit { burst: 2_000, period: Duration::from_secs(1) };

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Topic {
    kind: EventKind,
    trap: Option<u16>,
    port: Option<PortId>,
}

impl Topic {
    /// A link's ups and downs are one topic, so that the last event recorded is its present state.
    fn of(event: &Event) -> Self {
        let kind = if event.kind == EventKind::LinkUp { EventKind::LinkDown } else { event.kind };
        Self { kind, trap: event.trap, port: event.ends.first().map(End::id) }
    }
}

#[derive(Clone, Default)]
pub struct Throttle {
    buckets: BTreeMap<Topic, TokenBucket>,
    /// The last event of each topic that has been held back. Its count is of all that have.
    held_back: BTreeMap<Topic, Event>,
    traps: TokenBucket,
}

impl Throttle {
    /// Returns the event, counting those before it that were held back, unless it is held back too.
    pub fn admit(&mut self, mut event: Event, now: MonotonicTime) -> Option<Event> {
        let topic = Topic::of(&event);
        if let Some(earlier) = self.held_back.remove(&topic) {
            event.count = event.count.saturating_add(earlier.count);
        }
        if self.allows(topic, now) {
            return Some(event);
        }
        self.held_back.insert(topic, event);
        None
    }

    /// The events that were held back, and whose topics now allow one.
    pub fn release(&mut self, now: MonotonicTime) -> Vec<Event> {
        self.buckets.retain(|_, bucket| !bucket.is_full(now));
        self.release_all().into_iter().filter_map(|event| self.admit(event, now)).collect()
    }

    pub fn release_all(&mut self) -> Vec<Event> {
        mem::take(&mut self.held_back).into_values().collect()
    }

    fn allows(&mut self, topic: Topic, now: MonotonicTime) -> bool {
        let mut own = self.buckets.get(&topic).copied().unwrap_or_default();
        let is_allowed = match topic.kind {
            EventKind::Trap => own.spend(OF_A_TRAP, now) && self.traps.spend(OF_ALL_TRAPS, now),
            _ => own.spend(OF_A_PORT, now),
        };
        if is_allowed {
            self.buckets.insert(topic, own);
        }
        is_allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bounce_does_not_take_the_place_of_the_up_that_is_held_back() {
        let (mut throttle, now) = (Throttle::default(), MonotonicTime(0));
        let flaps = std::iter::repeat_n([EventKind::LinkDown, EventKind::LinkUp], 30).flatten();
        for kind in flaps.chain([EventKind::LinkBounced]) {
            throttle.admit(Event::new(kind, jiff::Timestamp::UNIX_EPOCH, Vec::new(), String::new()), now);
        }
        assert_eq!(Vec::from_iter(throttle.release_all().iter().map(|event| event.kind)), [EventKind::LinkUp]);
    }
}
