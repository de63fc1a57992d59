use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Counts of what has happened since the aggregator started.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = Tallies)]
pub struct IngestStats {
    /// Counters that we cleared, 32-bit traffic counters included.
    pub clears: u64,
    pub outside_resets: u64,
    /// Increments above what their link could carry.
    pub implausible_increments: u64,
    /// Batches that were delivered again, and changed nothing.
    pub repeated_batches: u64,
    /// Readings from agents that were of no adapter of theirs, or had no known time.
    pub refused_readings: u64,
    /// Samples that were added to others while the store could not take them.
    pub merged_samples: u64,
    /// Samples and events that were dropped because the store could not take them.
    pub unstored: u64,
}
