//! What operators have done to a port.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A port that was disabled through us.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Hold)]
pub struct AdminDisable {
    pub user: String,
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct LastReset {
    pub time: Timestamp,
    pub by_ibscope: bool,
}
