//! Reading Mellanox's registers in-band, as both the aggregator and the agent do it.

mod access;
pub mod device_layouts;
mod list;
pub mod module_page;
pub mod port_layouts;
mod reader;

pub use list::{Layout, Register};
pub use reader::RegisterReader;
