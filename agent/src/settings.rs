use std::fmt;
use std::path::{Path, PathBuf};

use ibscope_common::daemon::{self, LevelFilter};
use ibscope_common::text::FileError;
use ibscope_common::{override_settings, settings, settings_through, wire};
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
    pub aggregator: Option<HostAndPort>,
    pub certs: PathBuf,
    pub state_dir: PathBuf,
    #[serde(with = "spool_megabytes")]
    pub spool_megabytes: u32,
    pub exclude: Vec<String>,
    pub counters: CounterSource,
    pub sysfs: PathBuf,
    #[serde(with = "log_level")]
    pub log_level: LevelFilter,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            aggregator: None,
            certs: "/etc/ibscope/agent-certs".into(),
            state_dir: daemon::default_state_dir("ibscope-agent"),
            spool_megabytes: 32,
            exclude: Vec::new(),
            counters: CounterSource::Auto,
            sysfs: "/sys".into(),
            log_level: LevelFilter::INFO,
        }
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
    /// The aggregator's address
    #[arg(long, env = "IBSCOPE_AGGREGATOR", value_name = "HOST:PORT", value_parser = |typed: &str| HostAndPort::try_from(typed.to_owned()))]
    aggregator: Option<HostAndPort>,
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
    /// What stands for /sys
    #[arg(long, env = "IBSCOPE_SYSFS", value_name = "ROOT")]
    sysfs: Option<PathBuf>,
    /// off, error, warn, info, debug or trace
    #[arg(long, env = "IBSCOPE_LOG_LEVEL", value_name = "LEVEL", value_parser = log_level::parse)]
    pub log_level: Option<LevelFilter>,
}

impl Settings {
    pub fn load(file: Option<&Path>, flags: &Flags) -> Result<Self, FileError> {
        let mut loaded: Self = settings::load(file, Path::new(STANDARD_FILE))?;
        override_settings!(
            loaded,
            flags,
            aggregator,
            certs,
            state_dir,
            spool_megabytes,
            exclude,
            counters,
            sysfs,
            log_level
        );
        Ok(loaded)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct HostAndPort {
    pub host: String,
    pub port: u16,
}

impl TryFrom<String> for HostAndPort {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let bare_address = typed.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok();
        let (host, port) = match typed.rsplit_once(':').filter(|_| !bare_address) {
            Some((host, port)) => (host, port.parse().ok().filter(|&port| port != 0)),
            None => (typed.as_str(), Some(wire::DEFAULT_PORT)),
        };
        let host = host.trim_matches(['[', ']']);
        match port.filter(|_| rustls::pki_types::ServerName::try_from(host).is_ok()) {
            Some(port) => Ok(Self { host: host.to_owned(), port }),
            None => Err(format!("{typed:?} is not HOST or HOST:PORT, as in \"head:{}\"", wire::DEFAULT_PORT)),
        }
    }
}

impl fmt::Display for HostAndPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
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
    fn an_aggregator_is_a_name_or_address_with_or_without_a_port() {
        let read = |typed: &str| HostAndPort::try_from(typed.to_owned()).ok().map(|found| found.to_string());
        assert_eq!(read("head").as_deref(), Some("head:7473"));
        assert_eq!(read("127.0.0.1:9").as_deref(), Some("127.0.0.1:9"));
        assert_eq!(read("::1").as_deref(), Some("[::1]:7473"));
        assert_eq!(read("[::1]:9").as_deref(), Some("[::1]:9"));
        assert_eq!(["head:", "head:99999", "quic://head:1", ""].map(read), [None, None, None, None]);
    }
}
