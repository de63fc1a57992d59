//! What the API gives, in words. The command line, `top` and the web page share them.

pub mod bars;
pub mod cables;
pub mod counters;
pub mod devices;
mod document;
pub mod events;
pub mod isolation;
pub mod jobs;
pub mod links;
pub mod nodes;
pub mod output;
pub mod problems;
pub mod report;
pub mod status;
mod table;
pub mod ticket;

pub use table::{cells, or_empty, table};
