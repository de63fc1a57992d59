//! What is to be told to whom, and when. The daemon does the sending.

mod filter;
mod outbox;
mod silence;

pub use filter::NotifierPolicy;
pub use outbox::{DeliveryFailure, Group, NotifierStatus, Outbox};
pub use silence::{Silence, SilenceError, Silences};
