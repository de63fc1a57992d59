//! The one query API: HTTP with JSON under `/api/v1`. The [`catalogue`] lists its routes.
//!
//! Each query is a plain function, which the server, the web page and the metrics all call.

pub mod affected;
mod budget;
pub mod cables;
mod caller;
mod catalogue;
pub mod caveats;
pub mod certify;
mod check;
pub mod client;
pub mod close_up;
pub mod condition;
mod connections;
pub mod counters;
pub mod events;
pub mod forwarding;
pub mod health;
pub mod history;
pub mod hosts;
pub mod intervention;
pub mod inventory;
pub mod isolation;
pub mod job;
mod job_outliers;
mod job_problems;
pub mod job_traffic;
pub mod jobs;
pub mod levels;
mod link_users;
pub mod links;
pub mod map;
pub mod nodes;
mod openapi;
mod operating;
pub mod outage;
pub mod pair;
mod parameters;
pub mod parts;
mod past;
mod past_problems;
mod past_routes;
pub mod physical;
mod port;
pub mod problems;
mod received;
mod released_client;
mod remarks;
pub mod report;
mod reset;
pub mod route;
pub mod routing;
mod runs;
pub mod search;
mod server;
mod shape;
pub mod show;
pub mod slurm_topology;
pub mod socket;
pub mod status;
mod store;
pub mod ticket;
pub mod top;
pub mod topology;
mod usage;

pub use budget::Budget;
pub use caveats::Caveats;
pub use parameters::{Answer, Failure, Parameters, bad_request};
pub use received::Received;
pub use runs::job_in;
pub use server::{read_only, serve};

const PREFIX: &str = "/api/v1";
/// On every answer of a demo, so that no client can mistake it for a real fabric.
const SIMULATED_HEADER: &str = "ibscope-simulated";

/// The body of every answer that is not a success.
#[derive(serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
struct ErrorBody {
    error: String,
}
