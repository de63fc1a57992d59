//! Metrics for Prometheus, scraped or pushed.

pub mod metrics;
pub mod remote_write;
