//! What goes to the engine.

use ibscope_core::monitor::{Connection, Greeting, Input, Order, Refusal, Reply, Request};
use tokio::sync::{mpsc, oneshot};

pub enum Message {
    Input(Input),
    /// With where the agent's orders go. They are boxed, since each channel keeps room for 32.
    Connected(Connection, Greeting, mpsc::Sender<Box<Order>>),
    /// With where the reply goes.
    Request(Request, oneshot::Sender<Result<Reply, Refusal>>),
    /// Only lets time pass.
    Tick,
    Stop,
}
