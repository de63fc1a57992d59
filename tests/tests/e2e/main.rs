//! The real binaries, as separate processes.

mod administrator;
mod agents;
mod certificates;
mod command_line;
mod corpus;
mod counting;
mod demo;
mod discovery;
mod fixtures;
mod history;
mod hosts;
mod kills;
mod notifications;
mod outages;
mod problems;
mod refusals;
mod store;
mod subnets;
mod traps;
