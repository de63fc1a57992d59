//! Turning a port's stored increments into rising totals. It does no I/O.

use ibscope_common::counter::{Counter, Values};
use serde::{Deserialize, Serialize};

use super::request::{Point, Request, STALE};
use crate::metrics::ports::{Description, Port};
use crate::sample::Sample;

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
    pub fn add(&mut self, request: &mut Request, port: &Port, samples: &[Sample]) {
        let (mut points, mut described_at): ([Vec<Point>; Counter::COUNT], _) = (Default::default(), Vec::new());
        let earlier = self.described.replace(Box::new(port.clone()));
        let is_news = earlier.as_deref() != Some(port);
        for sample in samples {
            let start = sample.end.saturating_sub_unsigned(sample.milliseconds);
            // A rollup that lies mostly in what was sent would count that again.
            if sample.end <= self.until || start.midpoint(sample.end) < self.until {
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
