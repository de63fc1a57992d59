//! The monitor and the poller together, on a simulated fabric in virtual time.

mod agents;
mod counting;
mod discovery;
mod formats;
mod naming;
mod rig;
