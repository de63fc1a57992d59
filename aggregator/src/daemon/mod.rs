//! The threads and tasks around the monitor: they feed it, store it and carry out its actions.

mod engine;
pub mod heartbeat;
pub mod ingest;
mod message;
pub mod neighbours;
pub mod notify;
mod peers;
mod shared;
mod writer;

pub use engine::Engine;
pub use message::Message;
pub use shared::{HeartbeatStatus, Shared, Stopping, WriterStatus};
