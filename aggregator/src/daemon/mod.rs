//! The threads and tasks around the monitor: they feed it, store it and carry out its actions.

mod engine;
pub mod heartbeat;
pub mod ingest;
mod message;
pub mod neighbours;
pub mod notify;
mod peers;
mod process_group;
mod route_history;
pub mod routes;
mod shared;
pub mod slurm;
pub mod standby;
mod writer;

pub use engine::Engine;
pub use message::Message;
pub use route_history::WHOLE_EVERY;
pub use shared::{HeartbeatStatus, Shared, SlurmStatus, Stopping, WriterStatus};
