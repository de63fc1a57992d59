//! What ibscope assumes of a device's counters.

use std::time::Duration;

use ibscope_common::Rate;
use ibscope_common::counter::{Counter, CounterSet, Values};
use ibscope_common::mad::perf::Capabilities;

use super::finding::Finding;
use super::reader::{PortReader, Tried};

const CLOSE_UP_STEP: Duration = Duration::from_millis(100);
const STEPS: usize = 12;
/// More than our own queries make in that time.
const FEWEST_WORDS: u64 = 100_000;

pub fn wide_form(reader: &PortReader, counters: CounterSet) -> Tried<Finding> {
    let reading = reader.read()?.reading;
    let claimed = reader.pma.capabilities.map_or(CounterSet::NONE, Capabilities::wide) & counters;
    let counting = claimed & reading.narrow.nonzero();
    let dead = counting - reading.wide.nonzero();
    Ok(if claimed.is_empty() {
        Finding::unknown("it has no 64-bit form of these counters, so ibscope clears PortCounters before they are full")
    } else if reading.wide.present().is_empty() {
        Finding::unknown("it did not answer for PortCountersExtended")
    } else if counting.is_empty() {
        Finding::unknown("the ports that were tried have counted none")
    } else if dead.is_empty() {
        Finding::pass(format!("confirmed for {counting}"))
    } else {
        Finding::fail(
            reader.end.clone(),
            format!("the 64-bit form of {dead} stays 0. ibscope uses PortCounters instead, and clears it"),
        )
    })
}

fn sum_of_each(reader: &PortReader, port_count: u8) -> Tried<Values> {
    // Not every switch has counters for port 0.
    let mut sum = reader.read_narrow(Some(0)).map(|read| read.reading.narrow).unwrap_or_default();
    for port in 1..=port_count {
        sum.add_all(&reader.read_narrow(Some(port))?.reading.narrow);
    }
    Ok(sum)
}

/// Of a switch.
pub fn port_sum(reader: &PortReader, port_count: u8) -> Tried<Finding> {
    if !reader.pma.capabilities.is_some_and(Capabilities::sums_ports) {
        return Ok(Finding::unknown("it offers no sum, so ibscope reads each port"));
    }
    let before = sum_of_each(reader, port_count)?;
    let given = reader.read_narrow(None)?.reading.narrow;
    let after = sum_of_each(reader, port_count)?;
    let range = |counter: Counter| {
        let [least, most] = [&before, &after].map(|sum| sum.get(counter).min(counter.narrow_max()));
        Some(least?..=most?).filter(|range| !range.is_empty())
    };
    let errors = given.only(CounterSet::ERRORS.iter().filter(|&counter| range(counter).is_some()).collect());
    let wrong = errors
        .iter()
        .find_map(|(counter, sum)| Some((counter, sum, range(counter).filter(|range| !range.contains(&sum))?)));
    Ok(match wrong {
        Some((counter, sum, range)) => Finding::fail(
            reader.end.node(),
            format!("it gives {sum} as {counter}, and the ports add up to {}. Set `port_sums = false`", range.start()),
        ),
        None if errors.nonzero().is_empty() => Finding::unknown("the switches that were tried have counted no error"),
        None => Finding::pass(format!("confirmed for {}", errors.nonzero())),
    })
}

/// Whether the counters move as often as `close-up` reads them.
pub fn update_rate(reader: &PortReader, rate: Option<Rate>) -> Tried<Finding> {
    let read = || {
        reader.wait(CLOSE_UP_STEP);
        let read = reader.read()?;
        let words = read
            .reading
            .wide
            .get(Counter::XmitData)
            .ok_or_else(|| Finding::unknown("it gave no 64-bit count of data"))?;
        Ok((read.started, read.finished, words))
    };
    let readings = (0..=STEPS).map(|_| read()).collect::<Tried<Vec<_>>>()?;
    let steps: Vec<(Duration, u64)> = readings
        .windows(2)
        .map(|pair| (pair[1].1.saturating_sub(pair[0].0), pair[1].2.saturating_sub(pair[0].2)))
        .collect();
    let is_impossible = |&(longest, words): &(Duration, u64)| {
        rate.is_some_and(|rate| words as f64 * 32.0 > rate.bits_per_second() as f64 * longest.as_secs_f64())
    };
    Ok(if steps.iter().any(is_impossible) {
        Finding::fail(reader.end.clone(), "one step had more than the link can carry. Give `close-up` a longer --step")
    } else if steps.iter().all(|&(_, words)| words >= FEWEST_WORDS / STEPS as u64) {
        Finding::pass(format!("they moved in each of {STEPS} steps"))
    } else {
        Finding::unknown("the port that was tried had no steady traffic. Try again while a job runs")
    })
}
