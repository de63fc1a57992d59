//! What ibscope's agent, aggregator and simulator share.

pub mod codec;
pub mod counter;
pub mod daemon;
mod ids;
pub mod mad;
pub mod pma;
mod rate;
pub mod settings;
#[allow(unsafe_code)]
mod sys;
pub mod sysfs;
pub mod text;
pub mod topology;
pub mod wire;

pub use ids::{Guid, Lid, PortId};
pub use rate::{Rate, Speed, Width};
pub use sys::{uptime, user_id};
