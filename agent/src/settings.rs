use std::path::{Path, PathBuf};

use ibscope_common::daemon::{self, LevelFilter};
pub use ibscope_common::settings::HostAndPort;
use ibscope_common::text::FileError;
use ibscope_common::{override_settings, settings, settings_through};
use serde::Deserialize;

pub const SAMPLE: &str = include_str!("../agent.toml");
pub const STANDARD_FILE: &str = "/etc/ibscope/agent.toml";

settings_through! {
    log_level: LevelFilter = settings::log_level;
    spool_megabytes: u32 = |typed| settings::number_in(typed, 1..=4096);
}

/// `agent.toml` explains each.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub aggregator: Aggregators,
    pub certs: PathBuf,
    pub state_dir: PathBuf,
    #[serde(with = "spool_megabytes")]
    pub spool_megabytes: u32,
    pub exclude: Vec<String>,
    pub counters: CounterSource,
    pub subscribe: bool,
    pub sysfs: PathBuf,
    #[serde(with = "log_level")]
    pub log_level: LevelFilter,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            aggregator: Aggregators::default(),
            certs: "/etc/ibscope/agent-certs".into(),
            state_dir: daemon::default_state_dir("ibscope-agent"),
            spool_megabytes: 32,
            exclude: Vec::new(),
            counters: CounterSource::Auto,
            subscribe: false,
            sysfs: "/sys".into(),
            log_level: LevelFilter::INFO,
        }
    }
}

/// One for each subnet that the host is on, and one for each standby.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Typed")]
pub struct Aggregators(pub Vec<HostAndPort>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "write \"HOST:PORT\", or a list of them")]
enum Typed {
    One(String),
    Several(Vec<String>),
}

impl TryFrom<Typed> for Aggregators {
    type Error = String;

    fn try_from(typed: Typed) -> Result<Self, String> {
        const MAX_AGGREGATORS: usize = 16;
        let list = match typed {
            Typed::One(list) => list,
            Typed::Several(each) => each.join(","),
        };
        let mut all = Vec::new();
        for item in list.split(',') {
            let address = HostAndPort::try_from(item.trim().to_owned())?;
            if all.contains(&address) {
                return Err(format!("{address} is listed twice"));
            } else if all.len() == MAX_AGGREGATORS {
                return Err(format!("there are more aggregators than the limit of {MAX_AGGREGATORS}"));
            }
            all.push(address);
        }
        Ok(Self(all))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum CounterSource {
    Auto,
    Sysfs,
}

#[derive(clap::Args)]
pub struct Flags {
    /// The aggregator's address, or with commas between one for each subnet and each standby
    #[arg(long, env = "IBSCOPE_AGGREGATOR", value_name = "HOST:PORT", value_parser = |typed: &str| Aggregators::try_from(Typed::One(typed.to_owned())))]
    aggregator: Option<Aggregators>,
    /// This agent's folder from `ibscope certs issue`
    #[arg(long, env = "IBSCOPE_CERTS", value_name = "DIR")]
    certs: Option<PathBuf>,
    /// Where batches wait while the aggregator cannot be reached
    #[arg(long, env = "IBSCOPE_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// How much may wait [default: 32]
    #[arg(long, env = "IBSCOPE_SPOOL_MEGABYTES", value_name = "N", value_parser = spool_megabytes::parse)]
    spool_megabytes: Option<u32>,
    /// Devices that are never read, by name or glob
    #[arg(long, env = "IBSCOPE_EXCLUDE", value_name = "DEVICES", value_delimiter = ',')]
    exclude: Option<Vec<String>>,
    /// How to read counters: auto tries umad, then sysfs
    #[arg(long, env = "IBSCOPE_COUNTERS", value_name = "HOW")]
    counters: Option<CounterSource>,
    /// Subscribe at the SA to the traps that this node's ports send
    #[arg(long, env = "IBSCOPE_SUBSCRIBE", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    subscribe: Option<bool>,
    /// The root of sysfs
    #[arg(long, env = "IBSCOPE_SYSFS", value_name = "ROOT")]
    sysfs: Option<PathBuf>,
    /// off, error, warn, info, debug or trace
    #[arg(long, env = "IBSCOPE_LOG_LEVEL", value_name = "LEVEL", value_parser = log_level::parse)]
    pub log_level: Option<LevelFilter>,
}

impl Settings {
    pub fn load(file: Option<&Path>, flags: &Flags) -> Result<Self, FileError> {
        let mut loaded: Self = settings::load(file, Path::new(STANDARD_FILE))?;
        override_settings!(loaded, flags, aggregator, certs, state_dir, spool_megabytes);
        override_settings!(loaded, flags, exclude, counters, subscribe, sysfs, log_level);
        Ok(loaded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_file_shows_the_defaults() {
        let defaults = Settings { state_dir: "/var/lib/ibscope-agent".into(), ..Settings::default() };
        assert_eq!(settings::parse::<Settings>(&settings::uncomment(SAMPLE)).unwrap(), defaults);
    }

    #[test]
    fn aggregators_are_one_or_several_and_each_once() {
        let count =
            |value| settings::parse::<Settings>(&format!("aggregator = {value}")).map(|read| read.aggregator.0.len());
        assert_eq!(["'a'", "'a, b:9'", "['a', '[::1]:9']"].map(count), [Ok(1), Ok(2), Ok(2)]);
        assert_eq!(count("['a', 'a:7473']").unwrap_err().cause, "a:7473 is listed twice");
        assert!(count("7473").unwrap_err().cause.contains("HOST:PORT"));
    }
}
