//! Turning a port's stored increments into rising totals. It does no I/O.

use ibscope_common::counter::{Counter, Values};
use ibscope_core::counters::Sample;
use ibscope_store::Tier;
use serde::{Deserialize, Serialize};

use super::request::{Point, Request, STALE};
use crate::export::metrics::ports::{Description, Port};

/// A query looks back five minutes for what describes a port.
const DESCRIBE_EVERY_MILLISECONDS: i64 = 60_000;

/// What a receiver has of one port.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sent {
    pub until: i64,
    /// Since the receiver was added, in hardware units.
    totals: Values,
    #[serde(skip)]
    described: Option<Box<Port>>,
}

impl Sent {
    /// `samples` are in time order. Those that the receiver has had, or could no longer take, are left out.
    pub fn add(&mut self, request: &mut Request, port: &Port, samples: &[(Sample, Tier)]) {
        let (mut points, mut described_at): ([Vec<Point>; Counter::COUNT], _) = (Default::default(), Vec::new());
        let earlier = self.described.replace(Box::new(port.clone()));
        let is_news = earlier.as_deref() != Some(port);
        for (sample, tier) in samples {
            let start = sample.end.saturating_sub_unsigned(sample.milliseconds);
            // A rollup that lies mostly in what was sent would count that again.
            if sample.end <= self.until || (*tier == Tier::Rollups && start.midpoint(sample.end) < self.until) {
                continue;
            }
            for (counter, increment) in sample.increments.iter() {
                // A rate needs a point from before the first increment.
                if self.totals.get(counter).is_none() && start < sample.end {
                    points[counter as usize].push(Point { value: 0.0, milliseconds: start });
                }
                self.totals.add(counter, increment);
                let value = counter.in_named_units(self.totals.get(counter).unwrap_or(0)) as f64;
                points[counter as usize].push(Point { value, milliseconds: sample.end });
            }
            let period = |time: i64| time / DESCRIBE_EVERY_MILLISECONDS;
            if period(sample.end) != period(self.until) || (is_news && described_at.is_empty()) {
                described_at.push(sample.end);
            }
            self.until = sample.end;
        }
        for (counter, points) in Counter::all().zip(points).filter(|(_, points)| !points.is_empty()) {
            request.add(&port.own.device.counter_name(counter), port.labels(), points);
        }
        let Some(&first) = described_at.first() else { return self.described = earlier };
        for description in Description::ALL {
            let (name, now) = (description.name(port.own.device), port.describe(description));
            let before = earlier.as_ref().and_then(|earlier| earlier.describe(description));
            if let Some((labels, _)) = before.filter(|before| now.as_ref().is_none_or(|now| now.0 != before.0)) {
                request.add(name, labels, vec![Point { value: STALE, milliseconds: first }]);
            }
            if let Some((labels, value)) = now {
                request.add(
                    name,
                    labels,
                    described_at.iter().map(|&milliseconds| Point { value, milliseconds }).collect(),
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ibscope_core::format::decode;
    use ibscope_sim::FatTree;

    use super::*;
    use crate::export::remote_write;
    use crate::testing::specimens;

    /// The points of the port's errors, after samples of an end, a length and a count.
    fn points(sent: &mut Sent, tier: Tier, samples: &[(i64, u64, Option<u64>)]) -> Vec<(i64, f64)> {
        let (id, mut request) = (FatTree::host(1), Request::default());
        let sample = |&(end, milliseconds, errors): &(i64, u64, Option<u64>)| {
            let increments = errors.map(|count| (Counter::RcvErrors, count)).into_iter().collect();
            (Sample { end, milliseconds, increments, ..Sample::empty(id) }, tier)
        };
        sent.add(
            &mut request,
            &Port::of(specimens::monitor().inventory(), id).unwrap(),
            &samples.iter().map(sample).collect::<Vec<_>>(),
        );
        let errors = request.series.iter().filter(|series| series.labels[0].value.ends_with("receive_errors_total"));
        errors.flat_map(|series| &series.points).map(|point| (point.milliseconds, point.value)).collect()
    }

    #[test]
    fn each_count_is_sent_once_through_repeats_a_handover_and_rollups() {
        let sent = &mut Sent::default();
        assert_eq!(points(sent, Tier::Samples, &[(20, 10, Some(1))]), [(10, 0.0), (20, 1.0)]);
        let replayed_and_swept = [(20, 10, Some(1)), (50, 30, None), (60, 40, Some(2))];
        assert_eq!(points(sent, Tier::Samples, &replayed_and_swept), [(60, 3.0)]);
        assert_eq!(points(sent, Tier::Rollups, &[(70, 60, Some(3)), (130, 60, Some(4))]), [(130, 7.0)]);
    }

    #[test]
    fn the_place_that_version_1_saved_is_read_and_saved_alike() {
        let progress: remote_write::Progress = decode(specimens::PROGRESS_1).unwrap();
        assert_eq!(ibscope_common::codec::encode(&progress), specimens::PROGRESS_1);
    }
}
