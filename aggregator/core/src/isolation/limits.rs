//! The budget, and telling when many links have gone bad at once.

use jiff::{SignedDuration, Timestamp};

use super::settings::IsolationSettings;
use crate::model::counted;

/// What has been used, by links or by hosts. Each has a budget of its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    pub in_the_last_hour: usize,
    pub at_present: usize,
}

impl Budget {
    /// Why one more is too many. `noun` is for what is counted.
    pub fn refusal(self, settings: &IsolationSettings, noun: &str) -> Option<String> {
        if self.at_present >= settings.at_most as usize {
            Some(format!("the budget of {} at a time is used up", counted(settings.at_most, noun)))
        } else if self.in_the_last_hour >= settings.per_hour as usize {
            Some(format!("the budget of {} an hour is used up", counted(settings.per_hour, noun)))
        } else {
            None
        }
    }
}

/// When each link that is bad, down or isolated went bad.
pub struct Onsets(Vec<Timestamp>);

impl Onsets {
    const TOGETHER: SignedDuration = SignedDuration::from_mins(10);

    pub fn of(times: impl Iterator<Item = Timestamp>) -> Self {
        let mut times: Vec<Timestamp> = times.collect();
        times.sort();
        Self(times)
    }

    /// A link that went bad in a crowd stays refused for as long as the crowd is bad: their cause is likely not their cables.
    pub fn refusal(&self, settings: &IsolationSettings, bad_since: Timestamp, now: Timestamp) -> Option<String> {
        let around = |time: Timestamp| {
            self.0.partition_point(|onset| onset.duration_since(time) <= Self::TOGETHER)
                - self.0.partition_point(|onset| onset.duration_since(time) < -Self::TOGETHER)
        };
        (around(bad_since).max(around(now)) >= settings.many_links as usize).then(|| {
            format!(
                "{} or more links went bad within {} minutes, so they may have a common cause",
                settings.many_links,
                Self::TOGETHER.as_mins()
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowd_stops_its_own_links_for_good_and_others_for_ten_minutes() {
        let minute = |count: i64| Timestamp::from_second(count * 60).unwrap();
        let onsets = Onsets::of([0, 100, 101, 102, 103, 104].map(minute).into_iter());
        let is_refused =
            |bad_since, now| onsets.refusal(&IsolationSettings::default(), minute(bad_since), minute(now)).is_some();
        assert_eq!([is_refused(0, 105), is_refused(0, 111), is_refused(100, 9_000)], [true, false, true]);
    }
}
