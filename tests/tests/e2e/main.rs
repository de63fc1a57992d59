//! The real binaries, as separate processes.

mod administrator;
mod agents;
mod cabling;
mod certificates;
mod command_line;
mod corpus;
mod counting;
mod demo;
mod discovery;
mod fixtures;
mod hardware;
mod history;
mod hosts;
mod kills;
mod looking_up;
mod notifications;
mod outages;
mod problems;
mod refusals;
mod routes;
mod store;
mod subnets;
mod traps;
