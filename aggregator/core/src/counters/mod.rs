//! From raw readings to totals and samples.

mod ledger;
mod sample;

pub use ledger::{Applied, Interval, Ledger, Observation, Outcome, PortTotals, Reader, Stamp, is_span_sure};
pub use sample::{Flow, RATED, Sample, thin_samples};
