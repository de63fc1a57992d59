//! The programs that the layers are put together into, and their settings.

pub mod demo;
pub mod dump;
mod files;
mod local_port;
pub mod scan;
pub mod self_test;
pub mod serve;
pub mod settings;

pub use files::{read_cabling, read_name_map};
