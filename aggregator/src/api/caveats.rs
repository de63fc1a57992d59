//! What an answer does not cover. It goes in headers, since many answers are bare lists.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::http::{HeaderMap, HeaderValue};
use ibscope_common::text::printable;
use ibscope_core::model::{Caveat, Gap, rough_duration, shorten, some_of, time};
use ibscope_core::monitor::Monitor;
use ibscope_core::topology::hostlist;
use ibscope_store::{Tier, Window};
use jiff::Timestamp;

use crate::daemon::Shared;

/// One for each thing that was asked about and not seen. An answer that has any is no all-clear.
const UNSEEN_HEADER: &str = "ibscope-unseen";
const NOTE_HEADER: &str = "ibscope-note";
/// Proxies refuse a few kilobytes of headers.
const MAX_CHARACTERS: usize = 600;

/// Those of one request. Clones share them.
#[derive(Clone, Default)]
pub struct Caveats(Arc<Mutex<Vec<Caveat>>>);

impl Caveats {
    pub fn add(&self, new: impl IntoIterator<Item = Caveat>) {
        // What follows the first sentence is an age.
        let first_sentence = |caveat: &Caveat| caveat.text.split(". ").next().map(str::to_owned);
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for caveat in new {
            if !all.iter().any(|known| {
                first_sentence(known) == first_sentence(&caveat) && known.bars_all_clear == caveat.bars_all_clear
            }) {
                all.push(caveat);
            }
        }
    }

    pub fn take(&self) -> Vec<Caveat> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The words of those that bar an all-clear.
    pub fn unseen(&self) -> Vec<String> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().filter(|caveat| caveat.bars_all_clear).map(|caveat| caveat.text.clone()).collect()
    }

    pub(super) fn write_to(&self, headers: &mut HeaderMap) {
        for Caveat { text, bars_all_clear } in self.take() {
            if let Ok(value) = HeaderValue::from_bytes(shorten(&printable(text), MAX_CHARACTERS).as_bytes()) {
                headers.append(if bars_all_clear { UNSEEN_HEADER } else { NOTE_HEADER }, value);
            }
        }
    }

    pub(super) fn read_from(&self, headers: &HeaderMap) {
        let texts = |name| headers.get_all(name).iter().map(|value| printable(value.as_bytes()));
        self.add(texts(UNSEEN_HEADER).map(Caveat::unseen).chain(texts(NOTE_HEADER).map(Caveat::note)));
    }
}

pub fn bar_all_clear(caveats: &[Caveat]) -> bool {
    caveats.iter().any(|caveat| caveat.bars_all_clear)
}

pub fn of_unmatched(unmatched: Vec<String>) -> Option<Caveat> {
    (!unmatched.is_empty()).then(|| Caveat::unseen(format!("Not on the fabric: {}", hostlist::compress(unmatched))))
}

/// Where the history begins, if its start has been deleted.
pub(super) fn kept_since(shared: &Shared, monitor: &Monitor) -> Option<Timestamp> {
    let began = monitor.discovery().status().began?;
    // The first sample comes an interval after the first discovery.
    shared
        .archive
        .reach(Tier::Summaries)
        .filter(|kept| kept.duration_since(began).as_secs_f64() > monitor.freshness().as_secs_f64() + 5.0)
}

/// The parts of a window that were not observed, or of which nothing is kept.
pub(super) fn of_window(shared: &Shared, monitor: &Monitor, window: Window) -> Vec<Caveat> {
    let now = shared.clock.now();
    let began = monitor.discovery().status().began;
    let kept_since = kept_since(shared, monitor);
    let asked_until = Timestamp::from_millisecond(window.until).unwrap_or(Timestamp::MAX);
    let since =
        window.start().or(began.max(kept_since).filter(|&first| first < asked_until)).unwrap_or(Timestamp::UNIX_EPOCH);
    if since >= now.wall {
        return vec![Caveat::unseen(format!("{} has not come yet", time::show(since)))];
    }
    let until = asked_until.min(now.wall);
    let gaps = monitor.gaps(since, until, kept_since, now);
    let mut caveats = Vec::from_iter(describe(&gaps, Gap { since, until }, began.max(kept_since)));
    let is_unrecorded =
        |first: &Timestamp| since < *first && began.is_some_and(|began| first.duration_since(began).as_hours() > 0);
    caveats.extend(
        monitor
            .observed()
            .recorded_since()
            .filter(is_unrecorded)
            .map(|first| Caveat::note(format!("Gaps before {} were not recorded", time::show(first)))),
    );
    caveats
}

pub(super) fn of_damage(monitor: &Monitor) -> Option<Caveat> {
    let is_damaged = !monitor.diagnosis().store_errors().damaged.is_empty();
    is_damaged
        .then(|| Caveat::unseen("Part of the history was damaged, so data for this time may be missing".to_owned()))
}

/// `first` is where the history begins.
fn describe(gaps: &[Gap], whole: Gap, first: Option<Timestamp>) -> Option<Caveat> {
    let length = |gap: &Gap| gap.until.duration_since(gap.since).unsigned_abs();
    let is_before = |gap: &&Gap| first.is_none_or(|first| gap.since < first);
    let before = gaps
        .first()
        .filter(is_before)
        .and(first)
        .map(|first| format!(". Nothing is known from before {}", time::show(first)));
    let later = gaps.iter().filter(|gap| first.is_some_and(|first| gap.until > first));
    let later =
        some_of(later.map(|gap| {
            format!("{} to {}", time::show(gap.since.max(first.unwrap_or(gap.since))), time::show(gap.until))
        }));
    let later = if later.is_empty() { later } else { format!(". Not observed: {later}") };
    let observed = match length(&whole).saturating_sub(gaps.iter().map(length).sum()) {
        Duration::ZERO => "None of that time was observed".to_owned(),
        observed => format!("Only {} of {} was observed", rough_duration(observed), rough_duration(length(&whole))),
    };
    (!gaps.is_empty()).then(|| Caveat::unseen(format!("{observed}{}{later}", before.unwrap_or_default())))
}
