//! The one query API: HTTP with JSON under `/api/v1`. `docs/commands.md` describes it.

pub mod certify;
pub mod client;
pub mod counters;
pub mod hardware;
pub mod history;
pub mod links;
mod operating;
mod parameters;
pub mod routes;
mod server;
pub mod show;
pub mod status;
mod store;
pub mod topology;
mod usage;

pub use server::serve;

const PREFIX: &str = "/api/v1";
/// On every answer of a demo, so that no client can mistake it for a real fabric.
const SIMULATED_HEADER: &str = "ibscope-simulated";

/// The body of every answer that is not a success.
#[derive(serde::Serialize, serde::Deserialize)]
struct ErrorBody {
    error: String,
}
