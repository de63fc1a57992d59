//! The settings file, and what is built from it.

mod flags;
mod misplaced;
mod tables;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
pub use flags::{FabricFlags, ServeFlags};
use ibscope_common::daemon::LevelFilter;
use ibscope_common::mad::{Client, DEFAULT_PKEY, KeyFiles, Limits, Transport, VendorKeys};
use ibscope_common::settings::{duration_in, number_in};
use ibscope_common::text::{FileError, FileKind, Mistake};
use ibscope_common::topology::NodeKind;
use ibscope_common::{daemon, settings, settings_through, wire};
use ibscope_core::diagnose::{Rules, Thresholds};
use ibscope_core::isolation::IsolationSettings;
use ibscope_core::monitor::Policy;
use ibscope_core::topology::Expectation;
use ibscope_core::topology::cabling::{ColumnChoices, SheetOptions};
use ibscope_fabric::poll::{Access, Discovery, Poller};
use ibscope_store::Retention;
use serde::Deserialize;
use tables::{RoutingSettings, SlurmSettings};

use super::files::{read_name_map, read_plan, read_thresholds};
use crate::daemon::notify::{HeartbeatSettings, Notifiers};
use crate::daemon::standby::Primary;
use crate::export::remote_write::Receivers;
use crate::net::outbound;
use crate::web::http::HttpOptions;
use reqwest::Url;

pub const SAMPLE: &str = include_str!("../../../ibscope.toml");
pub const STANDARD_FILE: &str = "/etc/ibscope/ibscope.toml";

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3_600);
/// As a setting of "1y" means it.
const YEAR: Duration = Duration::from_secs(31_557_600);

settings_through! {
    interval: Duration = |typed| duration_in(typed, SECOND / 10..=24 * HOUR);
    discover_every: Duration = |typed| duration_in(typed, SECOND..=168 * HOUR);
    physical_interval: Duration = |typed| duration_in(typed, SECOND..=24 * HOUR);
    keep: Duration = |typed| duration_in(typed, HOUR..=50 * YEAR);
    max_store: Option<u64> = store_size;
    mad_timeout: Duration = |typed| duration_in(typed, SECOND / 100..=10 * SECOND);
    // The whole port shares a receive ring of 512.
    pma_in_flight: u32 = |typed| number_in(typed, 1..=256);
    few_in_flight: u32 = |typed| number_in(typed, 1..=32);
    mads_per_second: u32 = |typed| number_in(typed, 0..=10_000_000);
    mad_retries: u32 = |typed| number_in(typed, 0..=5);
    pkey: u16 = partition;
    address: Option<Url> = |typed| outbound::url(typed).map(Some).map_err(|mistake| format!("that {mistake}"));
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
    pub port_sums: bool,
    pub traps: bool,
    pub physical_layer: bool,
    #[serde(with = "physical_interval")]
    pub physical_interval: Duration,
    pub error_thresholds: Option<PathBuf>,
    pub ca: Option<String>,
    pub port: Option<u8>,
    pub discovery: Discovery,
    #[serde(with = "pkey")]
    pub pkey: u16,
    pub m_key_file: Option<PathBuf>,
    pub sa_key_file: Option<PathBuf>,
    pub vendor_key_file: Option<PathBuf>,
    pub node_name_map: Option<PathBuf>,
    pub plan: Option<PathBuf>,
    pub plan_columns: ColumnChoices,
    pub plan_adapters: Vec<String>,
    pub fabric: Option<String>,
    pub certs: Option<PathBuf>,
    pub listen: SocketAddr,
    pub socket: Option<PathBuf>,
    pub http: Option<SocketAddr>,
    pub http_token_file: Option<PathBuf>,
    pub http_cert_file: Option<PathBuf>,
    pub http_key_file: Option<PathBuf>,
    pub http_hosts: Vec<String>,
    #[serde(with = "address")]
    pub web_url: Option<Url>,
    #[serde(with = "address")]
    pub standby_of: Option<Url>,
    pub standby_token_file: Option<PathBuf>,
    pub standby_ca_file: Option<PathBuf>,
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
    pub slurm: SlurmSettings,
    pub routing: RoutingSettings,
    pub isolation: IsolationSettings,
    pub rules: Rules,
    pub thresholds: Thresholds,
    pub expect: Vec<Expectation>,
    pub notify: Notifiers,
    pub heartbeat: Option<HeartbeatSettings>,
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
            port_sums: true,
            traps: true,
            physical_layer: true,
            physical_interval: 300 * SECOND,
            error_thresholds: None,
            ca: None,
            port: None,
            discovery: Discovery::Auto,
            pkey: DEFAULT_PKEY,
            m_key_file: None,
            sa_key_file: None,
            vendor_key_file: None,
            node_name_map: None,
            plan: None,
            plan_columns: ColumnChoices::default(),
            plan_adapters: Vec::new(),
            fabric: None,
            expect: Vec::new(),
            certs: None,
            listen: (Ipv4Addr::UNSPECIFIED, wire::DEFAULT_PORT).into(),
            socket: None,
            http: None,
            http_token_file: None,
            http_cert_file: None,
            http_key_file: None,
            http_hosts: Vec::new(),
            web_url: None,
            standby_of: None,
            standby_token_file: None,
            standby_ca_file: None,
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
            slurm: SlurmSettings::default(),
            routing: RoutingSettings::default(),
            isolation: IsolationSettings::default(),
            rules: Rules::default(),
            thresholds: Thresholds::default(),
            notify: Notifiers::default(),
            heartbeat: None,
            remote_write: Receivers::default(),
        }
    }
}

impl Settings {
    pub fn load(file: Option<&Path>) -> Result<Self, FileError> {
        let standard = Path::new(STANDARD_FILE);
        file.or(standard.exists().then_some(standard))
            .map_or_else(|| Ok(Self::default()), |path| FileKind::Settings.parse(path, Self::parse))
    }

    fn parse(source: &str) -> Result<Self, Mistake> {
        settings::parse(source).map_err(|mistake| misplaced::explain(mistake, source, SAMPLE))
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
        VendorKeys::read(self.vendor_keys())?;
        let name_map = read_name_map(self.node_name_map.as_deref())?;
        Ok(Policy {
            local_port: String::new(),
            interval: self.interval,
            discover_every: self.discover_every,
            swept_kinds: self.sweep.clone(),
            clears: self.clear == Clear::Auto,
            physical_interval: self.physical_layer.then_some(self.physical_interval),
            slurm_interval: self.slurm.interval(),
            routing_interval: self.routing.interval(),
            adaptive_routing: self.routing.adaptive,
            isolation: self.isolation,
            primary: self.standby_of.as_ref().map(|url| url.origin().ascii_serialization()),
            has_vendor_keys: self.vendor_key_file.is_some(),
            keep_retired: Some(self.retention().longest()),
            plan: self
                .plan
                .as_deref()
                .map(|path| read_plan(path, &name_map, &self.sheet_options()))
                .transpose()?
                .map(Arc::new),
            expectations: self.expect.clone(),
            name_map,
            mad_retries: self.mad_retries,
            one_pass: false,
            rules: Rules {
                thresholds: self.thresholds.over(read_thresholds(self.error_thresholds.as_deref())?),
                ..self.rules.clone()
            },
            notifiers: self.notify.policies(),
        })
    }

    /// Whether `new` differs in more than what a reload takes.
    pub fn needs_restart_for(&self, new: &Self) -> bool {
        let without_reloaded = |settings: &Self| Self {
            rules: Rules::default(),
            thresholds: Thresholds::default(),
            expect: Vec::new(),
            notify: Notifiers::default(),
            heartbeat: None,
            isolation: IsolationSettings::default(),
            node_name_map: None,
            plan: None,
            plan_columns: ColumnChoices::default(),
            plan_adapters: Vec::new(),
            error_thresholds: None,
            ..settings.clone()
        };
        without_reloaded(self) != without_reloaded(new)
    }

    /// `None` unless this is a standby. The two usually have the same token.
    pub fn primary(&self) -> anyhow::Result<Option<Primary>> {
        let token_file = self.standby_token_file.clone().or(self.http_token_file.clone());
        self.standby_of.clone().map(|url| Primary::new(url, token_file, self.standby_ca_file.clone())).transpose()
    }

    pub fn sheet_options(&self) -> SheetOptions {
        SheetOptions { columns: self.plan_columns.clone(), adapters: self.plan_adapters.clone() }
    }

    pub fn http_options(&self) -> Option<HttpOptions> {
        Some(HttpOptions {
            address: self.http?,
            token_file: self.http_token_file.clone(),
            cert_file: self.http_cert_file.clone(),
            key_file: self.http_key_file.clone(),
            hosts: self.http_hosts.clone(),
        })
    }

    fn vendor_keys(&self) -> Option<&Path> {
        self.vendor_key_file.as_deref().filter(|_| self.physical_layer)
    }

    fn key_files(&self) -> KeyFiles {
        KeyFiles { m_key: self.m_key_file.clone(), sa_key: self.sa_key_file.clone() }
    }

    /// `patience` is for one slow device.
    pub fn poller(&self, transport: Box<dyn Transport>, patience: Duration) -> Poller {
        let client = Client::in_partition(transport, self.limits(), self.pkey);
        Poller::new(
            client,
            Access::new(self.discovery, self.key_files()).with_vendor_keys(self.vendor_keys().map(Path::to_owned)),
            patience,
        )
        .with_port_sums(self.port_sums)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_file_shows_the_defaults() {
        let defaults = Settings { state_dir: "/var/lib/ibscope".into(), ..Settings::default() };
        assert_eq!(settings::parse::<Settings>(&settings::uncomment(SAMPLE)).unwrap(), defaults);
    }

    #[test]
    fn a_key_in_the_wrong_table_is_told_where_it_belongs() {
        for (source, said) in [
            (
                format!("{SAMPLE}interval = '5s'"),
                "`interval` stands under [thresholds], but belongs at the top of the file",
            ),
            ("[rules] # ours\nhttp = '127.0.0.1:1'".to_owned(), "`http` stands under [rules], but belongs at the top"),
            ("quiet = '5m'".to_owned(), "belongs under [rules]"),
            ("[rules]\nsymbol_errors = 5".to_owned(), "belongs under [thresholds]"),
            (
                "[[notify]]\ncommand = ['true']\nhot_percent = 80".to_owned(),
                "stands under [[notify]], but belongs under [rules]",
            ),
            ("[rules]\ntimeout = '5s'".to_owned(), "under [[notify]], or under [[remote_write]]"),
            ("[rules]\nquiet = 'quiet'".to_owned(), "is not a duration"),
        ] {
            let mistake = Settings::parse(&source).unwrap_err();
            assert!(mistake.cause.contains(said), "{mistake:?}");
        }
    }
}
