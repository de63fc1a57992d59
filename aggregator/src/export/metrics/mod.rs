//! Prometheus metrics: what each series is called and holds, and `/metrics`. `docs/prometheus.md` lists them.

pub mod own;
pub mod physical;
pub mod ports;
mod scrape;
mod sets;

pub use scrape::router;

pub type Labels = Vec<(&'static str, String)>;

/// A counter if its name ends in `_total`, and otherwise a gauge.
pub struct Family {
    pub name: &'static str,
    pub help: &'static str,
    pub series: Vec<(Labels, f64)>,
}
