//! What ibscope's agent, aggregator and simulator share.

pub mod check;
pub mod codec;
pub mod counter;
pub mod daemon;
pub mod envelope;
mod ids;
mod log_queue;
mod logging;
pub mod mad;
pub mod manual;
pub mod physical;
pub mod pma;
mod rate;
pub mod registers;
pub mod settings;
#[doc(hidden)]
pub mod socket_file;
mod stated_rate;
pub mod subscription;
pub mod supervisor;
#[allow(unsafe_code)]
mod sys;
pub mod sysfs;
pub mod text;
pub mod topology;
pub mod wire;

pub use ids::{Guid, Lid, PortId};
pub use rate::{Ability, Rate, Speed, Width};
#[doc(hidden)]
pub use stated_rate::StatedRate;
pub use sys::{Descriptor, Readiness, free_bytes, kill_process_group, uptime, user_id, user_name};
