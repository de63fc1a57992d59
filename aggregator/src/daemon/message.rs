//! What goes to the engine, and from it to an agent's connection.

use ibscope_common::PortId;
use ibscope_common::counter::CounterSet;
use ibscope_common::wire::BatchId;
use ibscope_core::model::Now;
use ibscope_core::monitor::{Connection, Greeting, Input, Monitor};
use tokio::sync::mpsc;

/// A change that an operator has asked for. It is made here, so that no commit can miss it.
pub type Operation = Box<dyn FnOnce(&mut Monitor, Now) + Send>;

pub enum Message {
    Input(Input),
    Connected(Connection, Greeting, mpsc::Sender<Order>),
    Operate(Operation),
    /// Only lets time pass.
    Tick,
    Stop,
}

/// For one agent.
pub enum Order {
    Acknowledge(BatchId),
    Clear(PortId, CounterSet),
    Read(Option<u16>),
    Ignore(Vec<PortId>),
    Reset(PortId),
}
