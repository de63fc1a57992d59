//! The monitor and the poller together, on a simulated fabric in virtual time.

mod agents;
mod all_clears;
mod blindness;
mod campaign;
mod counting;
mod discovery;
mod expected_rates;
mod faults;
mod field_hardware;
mod formats;
mod lifecycle;
mod load;
mod locked_down;
mod mixes;
mod naming;
mod notifying;
mod on_demand;
mod outages;
mod port_changes;
mod replacements;
mod replay;
mod rig;
mod storing;
mod symptoms;
mod traps;
mod wrong_blame;
