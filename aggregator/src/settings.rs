use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use ibscope_common::daemon::{self, LevelFilter};
use ibscope_common::mad::{self, Client, DEFAULT_PKEY, KeyFiles, Limits, OpenError, PortChoice, Transport, Umad};
use ibscope_common::settings::{self, duration_in, number_in};
use ibscope_common::sysfs::Sysfs;
use ibscope_common::text::{FileError, Mistake};
use ibscope_common::topology::NodeKind;
use ibscope_common::{override_settings, settings_through, wire};
use serde::Deserialize;
use serde::de::IntoDeserializer;

use crate::cabling::Cabling;
use crate::diagnose::{Rules, Thresholds};
use crate::monitor::Policy;
use crate::name_map::NameMap;
use crate::notify::Notifiers;
use crate::poll::{Access, Discovery, Poller};
use crate::remote_write::Receivers;
use crate::serve::LocalPort;
use crate::store::Retention;

pub const SAMPLE: &str = include_str!("../ibscope.toml");
pub const STANDARD_FILE: &str = "/etc/ibscope/ibscope.toml";

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3_600);
/// As a setting of "1y" means it.
const YEAR: Duration = Duration::from_secs(31_557_600);

settings_through! {
    interval: Duration = |typed| duration_in(typed, SECOND / 10..=24 * HOUR);
    discover_every: Duration = |typed| duration_in(typed, SECOND..=168 * HOUR);
    keep: Duration = |typed| duration_in(typed, HOUR..=50 * YEAR);
    max_store: Option<u64> = store_size;
    mad_timeout: Duration = |typed| duration_in(typed, SECOND / 100..=10 * SECOND);
    // The whole port shares a receive ring of 512.
    pma_in_flight: u32 = |typed| number_in(typed, 1..=256);
    few_in_flight: u32 = |typed| number_in(typed, 1..=32);
    mads_per_second: u32 = |typed| number_in(typed, 0..=10_000_000);
    mad_retries: u32 = |typed| number_in(typed, 0..=5);
    pkey: u16 = partition;
    log_level: LevelFilter = settings::log_level;
}

/// `ibscope.toml` explains each.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    #[serde(with = "interval")]
    pub interval: Duration,
    #[serde(with = "discover_every")]
    pub discover_every: Duration,
    pub sweep: Vec<NodeKind>,
    pub clear: Clear,
    pub traps: bool,
    pub error_thresholds: Option<PathBuf>,
    pub ca: Option<String>,
    pub port: Option<u8>,
    pub discovery: Discovery,
    #[serde(with = "pkey")]
    pub pkey: u16,
    pub m_key_file: Option<PathBuf>,
    pub sa_key_file: Option<PathBuf>,
    pub node_name_map: Option<PathBuf>,
    pub plan: Option<PathBuf>,
    pub certs: Option<PathBuf>,
    pub listen: SocketAddr,
    pub socket: Option<PathBuf>,
    pub http: Option<SocketAddr>,
    pub http_token_file: Option<PathBuf>,
    pub http_cert_file: Option<PathBuf>,
    pub http_key_file: Option<PathBuf>,
    pub http_hosts: Vec<String>,
    pub state_dir: PathBuf,
    #[serde(with = "keep")]
    pub keep_samples: Duration,
    #[serde(with = "keep")]
    pub keep_rollups: Duration,
    #[serde(with = "keep")]
    pub keep_events: Duration,
    #[serde(with = "max_store")]
    pub max_store: Option<u64>,
    #[serde(with = "pma_in_flight")]
    pub pma_in_flight: u32,
    #[serde(with = "few_in_flight")]
    pub smp_in_flight: u32,
    #[serde(with = "few_in_flight")]
    pub mads_per_device: u32,
    #[serde(with = "mads_per_second")]
    pub mads_per_second: u32,
    #[serde(with = "mad_timeout")]
    pub mad_timeout: Duration,
    #[serde(with = "mad_retries")]
    pub mad_retries: u32,
    pub sysfs: PathBuf,
    #[serde(with = "log_level")]
    pub log_level: LevelFilter,
    pub rules: Rules,
    pub thresholds: Thresholds,
    pub notify: Notifiers,
    pub remote_write: Receivers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Clear {
    Auto,
    Never,
}

impl Default for Settings {
    fn default() -> Self {
        let limits = Limits::default();
        Self {
            interval: 10 * SECOND,
            discover_every: 300 * SECOND,
            sweep: vec![NodeKind::Switch, NodeKind::Router, NodeKind::Adapter, NodeKind::Aggregation],
            clear: Clear::Auto,
            traps: true,
            error_thresholds: None,
            ca: None,
            port: None,
            discovery: Discovery::Auto,
            pkey: DEFAULT_PKEY,
            m_key_file: None,
            sa_key_file: None,
            node_name_map: None,
            plan: None,
            certs: None,
            listen: (Ipv4Addr::UNSPECIFIED, wire::DEFAULT_PORT).into(),
            socket: None,
            http: None,
            http_token_file: None,
            http_cert_file: None,
            http_key_file: None,
            http_hosts: Vec::new(),
            state_dir: daemon::default_state_dir("ibscope"),
            keep_samples: 48 * HOUR,
            keep_rollups: 90 * 24 * HOUR,
            keep_events: 2 * YEAR,
            max_store: None,
            pma_in_flight: limits.pma_in_flight,
            smp_in_flight: limits.smp_in_flight,
            mads_per_device: limits.per_device,
            mads_per_second: limits.per_second,
            mad_timeout: limits.timeout,
            mad_retries: limits.retries,
            sysfs: "/sys".into(),
            log_level: LevelFilter::INFO,
            rules: Rules::default(),
            thresholds: Thresholds::default(),
            notify: Notifiers::default(),
            remote_write: Receivers::default(),
        }
    }
}

impl Settings {
    pub fn load(file: Option<&Path>) -> Result<Self, FileError> {
        settings::load(file, Path::new(STANDARD_FILE))
    }

    /// Reads the files that the settings name.
    pub fn policy(&self) -> Result<Policy, FileError> {
        if let (Discovery::Smp, false, Some(path)) =
            (self.discovery, self.key_files().read()?.by_port.is_empty(), &self.m_key_file)
        {
            let cause =
                "ports have different keys, and only the SA can say which port is where: set discovery to \"auto\"";
            return Err(FileError::Mistake {
                path: path.clone(),
                mistake: Mistake { line: None, cause: cause.to_owned() },
            });
        }
        let name_map = NameMap::load(self.node_name_map.as_deref())?;
        Ok(Policy {
            interval: self.interval,
            discover_every: self.discover_every,
            swept_kinds: self.sweep.clone(),
            clears: self.clear == Clear::Auto,
            plan: self.plan.as_deref().map(|path| Cabling::read(path, &name_map)).transpose()?.map(Arc::new),
            name_map,
            mad_retries: self.mad_retries,
            one_pass: false,
            rules: Rules {
                thresholds: self.thresholds.over_file(self.error_thresholds.as_deref())?,
                ..self.rules.clone()
            },
            notifiers: self.notify.clone(),
        })
    }

    /// Whether `new` differs in more than what a reload takes.
    pub fn needs_restart_for(&self, new: &Self) -> bool {
        let Self { rules, thresholds, notify, node_name_map, plan, error_thresholds, .. } = self.clone();
        *self != Self { rules, thresholds, notify, node_name_map, plan, error_thresholds, ..new.clone() }
    }

    fn key_files(&self) -> KeyFiles {
        KeyFiles { m_key: self.m_key_file.clone(), sa_key: self.sa_key_file.clone() }
    }

    /// `patience` is for one slow device.
    pub fn poller(&self, transport: Box<dyn Transport>, patience: Duration) -> Poller {
        let client = Client::in_partition(transport, self.limits(), self.pkey);
        Poller::new(client, Access::new(self.discovery, self.key_files()), patience)
    }

    fn limits(&self) -> Limits {
        Limits {
            pma_in_flight: self.pma_in_flight,
            smp_in_flight: self.smp_in_flight,
            per_device: self.mads_per_device,
            per_second: self.mads_per_second,
            timeout: self.mad_timeout,
            retries: self.mad_retries,
        }
    }

    pub fn retention(&self) -> Retention {
        Retention {
            samples: self.keep_samples,
            rollups: self.keep_rollups,
            events: self.keep_events,
            max_bytes: self.max_store,
        }
    }

    pub fn open_port(&self) -> Result<LocalPort, OpenError> {
        let (sysfs, choice) = (Sysfs::new(&self.sysfs), PortChoice { device: self.ca.clone(), port: self.port });
        let (port, transport) = mad::open_port(&sysfs, &choice, |port, classes| Umad::open(&sysfs, port, classes))?;
        Ok(LocalPort { name: port.to_string(), transport, simulated: false })
    }
}

/// With the bit of full membership, which is what is looked for first.
fn partition(typed: &str) -> Result<u16, String> {
    let number = match typed.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u16::from_str_radix(digits, 16),
        None => typed.parse(),
    };
    let pkey = number.ok().filter(|pkey| pkey & 0x7FFF != 0);
    pkey.map(|pkey| pkey | 0x8000).ok_or_else(|| format!("{typed:?} is not a P_Key, as in 0x7fff"))
}

fn store_size(typed: &str) -> Result<Option<u64>, String> {
    // A bare number, meant as gigabytes, would delete all history.
    let size = typed.parse::<ByteSize>().ok().filter(|&size| size >= ByteSize::mb(64));
    size.map(|size| Some(size.as_u64()))
        .ok_or_else(|| format!("{typed:?} is not a size of 64MB or more, as in \"200GB\""))
}

fn node_kind(typed: &str) -> Result<NodeKind, serde::de::value::Error> {
    NodeKind::deserialize(typed.into_deserializer())
}

/// The flags of both `scan` and `serve`.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Fabric")]
pub struct FabricFlags {
    /// The local adapter [default: that of the first active InfiniBand port]
    #[arg(long, short = 'C', env = "IBSCOPE_CA", value_name = "DEVICE")]
    ca: Option<String>,
    /// The local port
    #[arg(long, short = 'P', env = "IBSCOPE_PORT", value_name = "N")]
    port: Option<u8>,
    /// Where the topology comes from: auto takes the SA's where SMPs are refused [default: auto]
    #[arg(long, env = "IBSCOPE_DISCOVERY", value_name = "HOW")]
    discovery: Option<Discovery>,
    /// The partition in which counters are read [default: 0x7fff]
    #[arg(long, env = "IBSCOPE_PKEY", value_name = "P_KEY", value_parser = pkey::parse)]
    pkey: Option<u16>,
    /// A file with the subnet's M_Key, or OpenSM's guid2mkey
    #[arg(long, env = "IBSCOPE_M_KEY_FILE", value_name = "FILE")]
    m_key_file: Option<PathBuf>,
    /// A file with the SA key
    #[arg(long, env = "IBSCOPE_SA_KEY_FILE", value_name = "FILE")]
    sa_key_file: Option<PathBuf>,
    /// A file with lines of GUID "name"
    #[arg(long, env = "IBSCOPE_NODE_NAME_MAP", value_name = "FILE")]
    node_name_map: Option<PathBuf>,
    /// A cabling plan, whose differences are problems: output of ibnetdiscover, or a sheet in CSV
    #[arg(long, env = "IBSCOPE_PLAN", value_name = "FILE")]
    plan: Option<PathBuf>,
    /// A file with lines of Counter=count, as ibqueryerrors takes
    #[arg(long, env = "IBSCOPE_ERROR_THRESHOLDS", value_name = "FILE")]
    error_thresholds: Option<PathBuf>,
    /// The kinds of node to read: switch, router, adapter, aggregation [default: all]
    #[arg(long, env = "IBSCOPE_SWEEP", value_name = "KINDS", value_delimiter = ',', value_parser = node_kind)]
    sweep: Option<Vec<NodeKind>>,
    /// A cap on MADs a second [default: none]
    #[arg(long, env = "IBSCOPE_MADS_PER_SECOND", value_name = "N", value_parser = mads_per_second::parse)]
    mads_per_second: Option<u32>,
    /// Counter queries in flight [default: 64]
    #[arg(long, env = "IBSCOPE_PMA_IN_FLIGHT", value_name = "N", value_parser = pma_in_flight::parse)]
    pma_in_flight: Option<u32>,
    /// SMPs in flight [default: 8]
    #[arg(long, env = "IBSCOPE_SMP_IN_FLIGHT", value_name = "N", value_parser = few_in_flight::parse)]
    smp_in_flight: Option<u32>,
    /// MADs in flight to one device [default: 2]
    #[arg(long, env = "IBSCOPE_MADS_PER_DEVICE", value_name = "N", value_parser = few_in_flight::parse)]
    mads_per_device: Option<u32>,
    /// The wait for a first answer [default: 200ms]
    #[arg(long, env = "IBSCOPE_MAD_TIMEOUT", value_name = "DURATION", value_parser = mad_timeout::parse)]
    mad_timeout: Option<Duration>,
    /// How often a query is sent again [default: 2]
    #[arg(long, env = "IBSCOPE_MAD_RETRIES", value_name = "N", value_parser = mad_retries::parse)]
    mad_retries: Option<u32>,
    /// What stands for /sys
    #[arg(long, env = "IBSCOPE_SYSFS", value_name = "ROOT")]
    sysfs: Option<PathBuf>,
}

impl FabricFlags {
    pub fn apply(&self, settings: &mut Settings) {
        override_settings!(settings, self, ca, port, node_name_map, error_thresholds, sweep, sysfs);
        override_settings!(settings, self, plan, discovery, pkey, m_key_file, sa_key_file);
        override_settings!(
            settings,
            self,
            mads_per_second,
            pma_in_flight,
            smp_in_flight,
            mads_per_device,
            mad_timeout,
            mad_retries
        );
    }
}

#[derive(Clone, clap::Args)]
pub struct ServeFlags {
    /// The store [default: /var/lib/ibscope, or ~/.local/state/ibscope]
    #[arg(long, env = "IBSCOPE_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// How often every port is read [default: 10s]
    #[arg(long, env = "IBSCOPE_INTERVAL", value_name = "DURATION", value_parser = interval::parse)]
    interval: Option<Duration>,
    /// The folder from `ibscope certs init`; without it there are no agents
    #[arg(long, env = "IBSCOPE_CERTS", value_name = "DIR")]
    certs: Option<PathBuf>,
    /// Where agents connect, over UDP [default: 0.0.0.0:7473]
    #[arg(long, env = "IBSCOPE_LISTEN", value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
    /// Serve the web page, the read-only API and /metrics there, as in 127.0.0.1:7473 [default: off]
    #[arg(long, env = "IBSCOPE_HTTP", value_name = "ADDRESS:PORT")]
    http: Option<SocketAddr>,
    /// A file with the token or password for HTTP, which any address but loopback needs
    #[arg(long, env = "IBSCOPE_HTTP_TOKEN_FILE", value_name = "FILE")]
    http_token_file: Option<PathBuf>,
    /// A certificate in PEM form, to serve HTTPS
    #[arg(long, env = "IBSCOPE_HTTP_CERT_FILE", value_name = "FILE")]
    http_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, env = "IBSCOPE_HTTP_KEY_FILE", value_name = "FILE")]
    http_key_file: Option<PathBuf>,
    /// Whether counters that are nearly full are cleared [default: auto]
    #[arg(long, env = "IBSCOPE_CLEAR", value_name = "WHEN")]
    clear: Option<Clear>,
    /// Whether to subscribe to traps [default: true]
    #[arg(long, env = "IBSCOPE_TRAPS", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    traps: Option<bool>,
    /// How often the whole fabric is discovered again [default: 5m]
    #[arg(long, env = "IBSCOPE_DISCOVER_EVERY", value_name = "DURATION", value_parser = discover_every::parse)]
    discover_every: Option<Duration>,
    /// How long samples are kept [default: 48h]
    #[arg(long, env = "IBSCOPE_KEEP_SAMPLES", value_name = "DURATION", value_parser = keep::parse)]
    keep_samples: Option<Duration>,
    /// How long five-minute rollups are kept [default: 90d]
    #[arg(long, env = "IBSCOPE_KEEP_ROLLUPS", value_name = "DURATION", value_parser = keep::parse)]
    keep_rollups: Option<Duration>,
    /// The size past which the oldest samples are dropped [default: half the free space]
    #[arg(long, env = "IBSCOPE_MAX_STORE", value_name = "SIZE", value_parser = |typed: &str| store_size(typed).map(Option::unwrap_or_default))]
    max_store: Option<u64>,
    /// How long errors, events and daily summaries are kept [default: 2y]
    #[arg(long, env = "IBSCOPE_KEEP_EVENTS", value_name = "DURATION", value_parser = keep::parse)]
    keep_events: Option<Duration>,
    /// off, error, warn, info, debug or trace [default: info]
    #[arg(long, env = "IBSCOPE_LOG_LEVEL", value_name = "LEVEL", value_parser = log_level::parse)]
    log_level: Option<LevelFilter>,
    #[command(flatten)]
    fabric: FabricFlags,
}

impl ServeFlags {
    pub fn apply(&self, settings: &mut Settings) {
        override_settings!(
            settings,
            self,
            state_dir,
            interval,
            certs,
            listen,
            clear,
            traps,
            discover_every,
            keep_samples,
            keep_rollups,
            keep_events,
            max_store,
            log_level
        );
        override_settings!(settings, self, http, http_token_file, http_cert_file, http_key_file);
        self.fabric.apply(settings);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_file_shows_the_defaults() {
        let defaults = Settings { state_dir: "/var/lib/ibscope".into(), ..Settings::default() };
        assert_eq!(settings::parse::<Settings>(&settings::uncomment(SAMPLE)).unwrap(), defaults);
    }
}
