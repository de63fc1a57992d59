//! The tables `[slurm]` and `[routing]` of the settings. `ibscope.toml` explains each key.

use std::time::Duration;

use ibscope_common::settings::duration_in;
use ibscope_common::settings_through;
use serde::Deserialize;

settings_through! {
    slurm_interval: Duration = |typed| duration_in(typed, Duration::from_millis(100)..=Duration::from_secs(3_600));
    routing_interval: Duration = |typed| duration_in(typed, Duration::from_secs(1)..=Duration::from_secs(86_400));
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SlurmSettings {
    enabled: bool,
    #[serde(with = "slurm_interval")]
    interval: Duration,
}

impl Default for SlurmSettings {
    fn default() -> Self {
        Self { enabled: false, interval: Duration::from_secs(30) }
    }
}

impl SlurmSettings {
    /// `None` if it is off.
    pub fn interval(&self) -> Option<Duration> {
        self.enabled.then_some(self.interval)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RoutingSettings {
    enabled: bool,
    #[serde(with = "routing_interval")]
    interval: Duration,
    pub adaptive: bool,
}

impl Default for RoutingSettings {
    fn default() -> Self {
        Self { enabled: true, interval: Duration::from_secs(3_600), adaptive: false }
    }
}

impl RoutingSettings {
    /// `None` if it is off.
    pub fn interval(&self) -> Option<Duration> {
        self.enabled.then_some(self.interval)
    }
}
