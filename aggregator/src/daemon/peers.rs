//! The channels by which the engine reaches each agent's connection, and each caller that waits for a reply.

use std::collections::HashMap;

use ibscope_core::monitor::{Connection, Input, Order, Refusal, Reply, RequestId};
use tokio::sync::{mpsc, oneshot};

use super::message::Message;

/// The agent is not reading its orders.
pub struct QueueFull;

#[derive(Default)]
pub struct Peers {
    agents: HashMap<Connection, mpsc::Sender<Box<Order>>>,
    callers: HashMap<RequestId, oneshot::Sender<Result<Reply, Refusal>>>,
    last_request: u64,
}

impl Peers {
    /// Keeps the message's channel, and returns what the monitor is to be given.
    pub fn input_of(&mut self, message: Message) -> Option<Input> {
        match message {
            Message::Connected(connection, greeting, orders) => {
                self.agents.insert(connection, orders);
                Some(Input::Connected(connection, greeting))
            }
            Message::Request(request, caller) => {
                self.last_request += 1;
                self.callers.insert(RequestId(self.last_request), caller);
                Some(Input::Request(RequestId(self.last_request), request))
            }
            Message::Input(input) => {
                if let Input::Disconnected(connection) = input {
                    self.disconnect(connection);
                }
                Some(input)
            }
            Message::Tick | Message::Stop => None,
        }
    }

    /// The connection ends when it finds its channel closed.
    pub fn disconnect(&mut self, connection: Connection) {
        self.agents.remove(&connection);
    }

    pub fn order(&self, connection: Connection, order: Order) -> Result<(), QueueFull> {
        match self.agents.get(&connection).map(|agent| agent.try_send(Box::new(order))) {
            Some(Err(mpsc::error::TrySendError::Full(_))) => Err(QueueFull),
            _ => Ok(()),
        }
    }

    pub fn reply(&mut self, request: RequestId, reply: Result<Reply, Refusal>) {
        if let Some(caller) = self.callers.remove(&request) {
            let _ = caller.send(reply);
        }
    }
}
