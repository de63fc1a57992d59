//! The record of each link that is bad enough to be isolated, and when each is next looked at.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use jiff::Timestamp;

use crate::format::RecordWriter;
use crate::isolation::Budget;
use crate::model::{IsolationControl, IsolationRecord, IsolationStage, LinkId, MonotonicTime, Now, Pause, SavedMap};

const RETRY_AFTER: Duration = Duration::from_secs(10);
const SLOWEST_RETRY: Duration = Duration::from_secs(3_600);
const MAX_TOLD_REFUSALS: usize = 12;

/// What is lost with a restart, and then begins anew.
#[derive(Clone, Copy, Default)]
pub struct Timers {
    pub next_try: MonotonicTime,
    failures: u32,
    /// When the links that would take its traffic were asked for.
    pub rescanned: Option<MonotonicTime>,
    /// On probation: since when it has been seen to be sound without a break.
    pub sound_since: Option<MonotonicTime>,
}

#[derive(Clone, Default)]
pub struct Isolation {
    records: SavedMap<LinkId, IsolationRecord>,
    control: IsolationControl,
    is_control_unsaved: bool,
    is_on: bool,
    timers: HashMap<LinkId, Timers>,
    /// Records in a commit that has not succeeded yet.
    being_saved: BTreeSet<LinkId>,
    /// The link whose host Slurm is being told about.
    ordered: Option<LinkId>,
    /// The links that were down when it was last found that no isolated link is needed in their place.
    reviewed_downs: BTreeSet<LinkId>,
}

impl Isolation {
    pub fn new(records: SavedMap<LinkId, IsolationRecord>, control: IsolationControl) -> Self {
        Self { records, control, ..Self::default() }
    }

    pub fn records(&self) -> &BTreeMap<LinkId, IsolationRecord> {
        &self.records
    }

    pub fn control(&self) -> &IsolationControl {
        &self.control
    }

    pub fn pause(&self, now: Timestamp) -> Option<&Pause> {
        self.control.pause.as_ref().filter(|pause| pause.until.is_none_or(|until| now < until))
    }

    pub fn timers(&self, link: LinkId) -> Timers {
        self.timers.get(&link).copied().unwrap_or_default()
    }

    /// Of hosts, or else of links. What was only advised counts too, so that the advice is what `act` would do.
    pub fn budget(&self, of_hosts: bool, now: Timestamp) -> Budget {
        let is_counted = |record: &&IsolationRecord| match record.drain {
            Some(_) => of_hosts,
            None => {
                !of_hosts
                    && matches!(
                        record.stage,
                        IsolationStage::Advised | IsolationStage::Isolating | IsolationStage::Isolated
                    )
            }
        };
        let under_way = if of_hosts { IsolationStage::Draining } else { IsolationStage::Isolating };
        Budget {
            in_the_last_hour: self.records.values().filter(|record| record.stage == under_way).count()
                + self
                    .control
                    .acts
                    .iter()
                    .filter(|&&(time, is_drain)| is_drain == of_hosts && is_within_an_hour(time, now))
                    .count(),
            at_present: self.records.values().filter(is_counted).count(),
        }
    }

    pub fn is_stored(&self, link: LinkId) -> bool {
        !self.records.unsaved.contains(&link) && !self.being_saved.contains(&link)
    }

    pub fn ordered(&self) -> Option<LinkId> {
        self.ordered
    }

    pub fn has_reviewed(&self, downs: &BTreeSet<LinkId>) -> bool {
        self.reviewed_downs == *downs
    }

    pub fn note_reviewed(&mut self, downs: BTreeSet<LinkId>) {
        self.reviewed_downs = downs;
    }

    /// Returns whether it was on the last time.
    pub fn note_whether_on(&mut self, is_on: bool) -> bool {
        std::mem::replace(&mut self.is_on, is_on)
    }

    pub fn set_ordered(&mut self, link: Option<LinkId>) {
        self.ordered = link;
    }

    pub fn set_pause(&mut self, pause: Option<Pause>) {
        self.control.pause = pause;
        self.is_control_unsaved = true;
    }

    pub fn note_act(&mut self, is_drain: bool, now: Now) {
        self.control.acts.retain(|&(time, _)| is_within_an_hour(time, now.wall));
        self.control.acts.push((now.time(), is_drain));
        self.is_control_unsaved = true;
    }

    pub fn insert(&mut self, link: LinkId, record: IsolationRecord) {
        self.records.insert(link, record);
    }

    pub fn change(&mut self, link: LinkId, change: impl FnOnce(&mut IsolationRecord)) {
        self.records.change(&link, change);
    }

    pub fn timers_mut(&mut self, link: LinkId) -> &mut Timers {
        self.timers.entry(link).or_default()
    }

    pub fn move_to(&mut self, link: LinkId, stage: IsolationStage, now: Now) {
        self.change(link, |record| {
            record.stage = stage;
            record.since = now.time();
            record.refusal = None;
        });
        let failures = if stage == IsolationStage::Probation { 0 } else { self.timers(link).failures };
        self.timers.insert(link, Timers { failures, ..Timers::default() });
    }

    /// Returns whether that reason has not been told before.
    pub fn refuse(&mut self, link: LinkId, reason: &str, now: Now) -> bool {
        let Some(record) = self.records.get(&link) else { return false };
        let is_news =
            record.told_refusals.len() < MAX_TOLD_REFUSALS && record.told_refusals.iter().all(|told| told != reason);
        if matches!(record.stage, IsolationStage::Noticed | IsolationStage::Advised) {
            self.move_to(link, IsolationStage::Refused, now);
        }
        self.change(link, |record| {
            record.refusal = Some(reason.to_owned());
            record.told_refusals.extend(is_news.then(|| reason.to_owned()));
        });
        let timers = self.timers_mut(link);
        timers.next_try = timers.next_try.max(now.monotonic + RETRY_AFTER);
        timers.rescanned = None;
        is_news
    }

    /// The next try waits twice as long as the last.
    pub fn back_off(&mut self, link: LinkId, now: MonotonicTime) {
        let timers = self.timers_mut(link);
        timers.next_try = now + (RETRY_AFTER * (1 << timers.failures.min(10))).min(SLOWEST_RETRY);
        timers.failures = timers.failures.saturating_add(1);
    }

    pub fn remove(&mut self, link: LinkId) {
        self.records.remove(&link);
        self.timers.remove(&link);
    }

    /// Takes the primary's in place of our own, but for those that are `kept`.
    pub fn follow(
        &mut self,
        records: Vec<(LinkId, IsolationRecord)>,
        control: IsolationControl,
        is_kept: impl Fn(&IsolationRecord) -> bool,
    ) {
        let own = self.records.to_vec().into_iter().filter(|(_, record)| is_kept(record));
        self.records.replace_all(records.into_iter().chain(own));
        self.is_control_unsaved |= self.control != control;
        self.control = control;
        self.timers.clear();
    }

    pub fn has_unsaved(&self) -> bool {
        self.is_control_unsaved || self.records.has_unsaved()
    }

    pub fn save(&mut self, records: &mut RecordWriter) {
        self.being_saved.extend(&self.records.unsaved);
        records.isolation(&mut self.records);
        if records.wants(&mut self.is_control_unsaved) {
            records.isolation_control(&self.control);
        }
    }

    pub fn stored(&mut self) {
        self.being_saved.clear();
    }
}

/// Either way, since the wall clock may have been put back.
fn is_within_an_hour(time: Timestamp, now: Timestamp) -> bool {
    now.duration_since(time).abs().as_hours() == 0
}
