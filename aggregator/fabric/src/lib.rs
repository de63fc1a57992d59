//! All that the aggregator asks of the fabric, in management datagrams.

pub mod poll;
pub mod query;
pub mod routing;
