//! The real binaries, as separate processes.

mod agents;
mod command_line;
mod corpus;
mod counting;
mod demo;
mod discovery;
mod hosts;
mod notifications;
mod problems;
mod refusals;
mod store;
mod traps;
