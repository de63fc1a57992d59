//! Traps that have been reported and not yet taken. A storm makes it count, not grow.

use std::collections::{HashMap, HashSet};
use std::task::Waker;
use std::time::Duration;

use super::notice::{Notice, Trap};
use super::{Attribute, Mad};
use crate::Lid;

/// Different traps. More than a subnet has switches.
const MAX_WAITING: usize = 8_192;
/// Longer than OpenSM repeats a Report, and shorter than it takes to restart and reuse its ids.
const REMEMBER_FOR: Duration = Duration::from_secs(1);
const MAX_REMEMBERED: usize = 32_768;

#[derive(Debug, Default)]
pub struct Traps {
    /// In the order in which each first came, with how often it did.
    pub counted: Vec<(Trap, u64)>,
    pub dropped: u64,
}

#[derive(Default)]
pub(super) struct Inbox {
    /// Any node can send a Report, so only those of the SA that we subscribed at are believed.
    pub administrator: Option<Lid>,
    waiting: Traps,
    places: HashMap<Trap, usize>,
    /// Transaction ids since `turned`, and from the span before.
    seen: [HashSet<u32>; 2],
    turned: Duration,
    waker: Option<Waker>,
}

impl Inbox {
    pub fn add(&mut self, from: Lid, report: &Mad, now: Duration) {
        let is_believed = Some(from) == self.administrator && report.attribute.get() == Notice::ID;
        let Some(trap) = report.get::<Notice>().trap().filter(|_| is_believed) else { return };
        if self.is_repeat(report.transaction(), now) {
            return;
        }
        let counted = &mut self.waiting.counted;
        match self.places.get(&trap) {
            Some(&place) => counted[place].1 += 1,
            None if counted.len() == MAX_WAITING => self.waiting.dropped += 1,
            None => {
                self.places.insert(trap, counted.len());
                counted.push((trap, 1));
            }
        }
        self.waker.take().into_iter().for_each(Waker::wake);
    }

    fn is_repeat(&mut self, transaction: u32, now: Duration) -> bool {
        if now >= self.turned + REMEMBER_FOR || self.seen[0].len() >= MAX_REMEMBERED {
            let latest = std::mem::take(&mut self.seen[0]);
            self.seen[1] = if now < self.turned + 2 * REMEMBER_FOR { latest } else { HashSet::new() };
            self.turned = now;
        }
        self.seen[1].contains(&transaction) || !self.seen[0].insert(transaction)
    }

    /// What is waiting. If nothing is, `waker` is woken when something comes.
    pub fn take(&mut self, waker: &Waker) -> Option<Traps> {
        if self.waiting.counted.is_empty() {
            self.waker = Some(waker.clone());
            return None;
        }
        self.places.clear();
        Some(std::mem::take(&mut self.waiting))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mad::{Address, Route, method};

    fn report(transaction: u32, switch: u16) -> Mad {
        let notice = Notice::new(128, Lid(switch), &switch.to_be_bytes());
        let mut mad = Mad::request(method::REPORT, &Address::new(Route::Lid(Lid(2)), 0), 0, &notice);
        mad.set_transaction(transaction);
        mad
    }

    #[test]
    fn a_repeat_or_a_strangers_report_is_not_counted_but_a_restarted_sas_is() {
        let mut inbox = Inbox { administrator: Some(Lid(1)), ..Inbox::default() };
        for (from, transaction, milliseconds) in
            [(1, 7, 900), (1, 7, 1_500), (3, 8, 1_500), (1, 9, 1_600), (1, 7, 5_000)]
        {
            inbox.add(Lid(from), &report(transaction, 5), Duration::from_millis(milliseconds));
        }
        assert!(matches!(inbox.take(Waker::noop()).unwrap().counted[..], [(_, 3)]));
        assert!(inbox.take(Waker::noop()).is_none());
    }

    #[test]
    fn past_its_limit_it_counts_what_it_drops() {
        let mut inbox = Inbox { administrator: Some(Lid(1)), ..Inbox::default() };
        (0..100_000).for_each(|number| inbox.add(Lid(1), &report(number, (number % 10_000) as u16), Duration::ZERO));
        let traps = inbox.take(Waker::noop()).unwrap();
        assert_eq!((traps.counted.len(), traps.dropped), (MAX_WAITING, 10 * (10_000 - MAX_WAITING as u64)));
        assert!(inbox.seen.iter().all(|seen| seen.len() <= MAX_REMEMBERED));
    }
}
