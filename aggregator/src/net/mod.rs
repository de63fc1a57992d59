//! Requests to other servers, and the secrets that they take.

pub mod outbound;
pub mod secret;
