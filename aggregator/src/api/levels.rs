//! A port's light, heat and error rates over time.

use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::physical::{Level, MAX_LANES};
use ibscope_core::model::Now;
use ibscope_core::physical::{PhysicalLayer, PhysicalSample};
use ibscope_store::{Archive, StoreError, Window};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::physical::rounded;

/// The reading that is to be stored may come a while after it is due.
pub const HOLDS_FOR: Duration = PhysicalSample::AT_LEAST_EVERY.saturating_add(Duration::from_secs(3_600));

/// A reading is kept when it differs from the one before, and so holds until the next.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LevelsAt {
    pub time: Timestamp,
    pub temperature_celsius: Option<f64>,
    /// By lane.
    pub rx_dbm: Vec<Option<f64>>,
    pub tx_dbm: Vec<Option<f64>>,
    pub raw_ber: Option<f64>,
    pub effective_ber: Option<f64>,
    pub symbol_ber: Option<f64>,
    pub worst_codeword: Option<u8>,
}

impl LevelsAt {
    fn of(time: Timestamp, sample: PhysicalSample) -> Self {
        let lanes = |levels: [Option<Level>; MAX_LANES]| {
            let count = levels.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
            levels[..count].iter().map(|level| level.map(Level::get)).collect()
        };
        let [raw_ber, effective_ber, symbol_ber] =
            [0, 1, 2].map(|kind| sample.ber.map(|ber| rounded(ber[kind].into())));
        Self {
            time,
            temperature_celsius: sample.temperature.map(Level::get),
            rx_dbm: lanes(sample.received),
            tx_dbm: lanes(sample.sent),
            raw_ber,
            effective_ber,
            symbol_ber,
            worst_codeword: sample.worst_codeword,
        }
    }

    pub fn lowest_rx_dbm(&self) -> Option<f64> {
        self.rx_dbm.iter().flatten().copied().reduce(f64::min)
    }

    pub fn lowest_tx_dbm(&self) -> Option<f64> {
        self.tx_dbm.iter().flatten().copied().reduce(f64::min)
    }
}

/// Oldest first: the reading that held at the window's start, those in it, and the latest if that is in it too.
pub fn over(
    archive: &Archive,
    physical: &PhysicalLayer,
    port: PortId,
    window: Window,
    now: Now,
) -> Result<Vec<LevelsAt>, StoreError> {
    if !physical.was_ever_read(port) {
        return Ok(Vec::new());
    }
    let stored = archive
        .gauges(port, Window { since: window.since.saturating_sub_unsigned(HOLDS_FOR.as_millis() as u64), ..window })?;
    let stored = stored.iter().filter_map(|gauge| {
        Timestamp::from_millisecond(gauge.time).ok().zip(PhysicalSample::from_envelope(&gauge.reading))
    });
    let mut all: Vec<(Timestamp, PhysicalSample)> = stored.collect();
    all.drain(..all.partition_point(|(time, _)| time.as_millisecond() <= window.since).saturating_sub(1));
    let latest = physical
        .port(port)
        .filter(|known| known.is_of_this_run)
        .map(|known| (now.wall_at(known.read_at), known.sample()));
    let is_new = |(time, sample): &(Timestamp, PhysicalSample)| {
        window.contains(time.as_millisecond())
            && all.last().map_or(PhysicalSample::default(), |(_, last)| *last) != *sample
    };
    all.extend(latest.filter(is_new));
    Ok(all.into_iter().map(|(time, sample)| LevelsAt::of(time, sample)).collect())
}
