//! One `[[expect]]` table of the settings.

use ibscope_common::{StatedRate, settings_through};
use serde::Deserialize;

settings_through! {
    rate: StatedRate = str::parse;
}

/// The rate that the selected links are meant to have.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    pub select: Vec<String>,
    #[serde(with = "rate")]
    pub rate: StatedRate,
}
