//! The `[isolation]` table of the settings.

use std::time::Duration;

use ibscope_common::settings::{duration_in, number_in};
use ibscope_common::settings_through;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Each failed probation doubles the wait and the next probation, this often at most.
const MAX_DOUBLINGS: u32 = 6;

settings_through! {
    percent: u32 = |typed| number_in(typed, 1..=100);
    count: u32 = |typed| number_in(typed, 1..=1_000);
    many: u32 = |typed| number_in(typed, 2..=1_000);
    span: Duration = |typed| duration_in(typed, Duration::from_secs(1)..=Duration::from_secs(7 * 86_400));
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum IsolationMode {
    #[default]
    Off,
    Advise,
    Act,
}

/// `ibscope.toml` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct IsolationSettings {
    pub mode: IsolationMode,
    #[serde(with = "percent")]
    pub keep_uplinks_percent: u32,
    #[serde(with = "count")]
    pub per_hour: u32,
    #[serde(with = "count")]
    pub at_most: u32,
    #[serde(with = "many")]
    pub many_links: u32,
    #[serde(with = "span")]
    wait: Duration,
    #[serde(with = "span")]
    probation: Duration,
    pub drain: bool,
}

impl Default for IsolationSettings {
    fn default() -> Self {
        Self {
            mode: IsolationMode::Off,
            keep_uplinks_percent: 50,
            per_hour: 4,
            at_most: 16,
            many_links: 5,
            wait: Duration::from_secs(300),
            probation: Duration::from_secs(3_600),
            drain: true,
        }
    }
}

impl IsolationSettings {
    /// How long a link stays isolated, even if it gets a new part sooner.
    pub fn wait_after(&self, failed_probations: u32) -> Duration {
        self.wait * (1 << failed_probations.min(MAX_DOUBLINGS))
    }

    pub fn probation_after(&self, failed_probations: u32) -> Duration {
        self.probation * (1 << failed_probations.min(MAX_DOUBLINGS))
    }
}
