//! The settings that a flag or a variable can override.

use crate::app::settings::physical_interval;
use crate::net::outbound;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use ibscope_common::daemon::LevelFilter;
use ibscope_common::override_settings;
use ibscope_common::topology::NodeKind;
use ibscope_fabric::poll::Discovery;
use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::{
    Clear, Settings, discover_every, few_in_flight, interval, keep, log_level, mad_retries, mad_timeout,
    mads_per_second, pkey, pma_in_flight, store_size,
};
use ibscope_core::topology::cabling::ColumnChoices;
use reqwest::Url;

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
    /// A file with the vendor key, or the subnet manager's guid2vskey
    #[arg(long, env = "IBSCOPE_VENDOR_KEY_FILE", value_name = "FILE")]
    vendor_key_file: Option<PathBuf>,
    /// A file with lines of GUID "name"
    #[arg(long, env = "IBSCOPE_NODE_NAME_MAP", value_name = "FILE")]
    node_name_map: Option<PathBuf>,
    /// A cabling plan, whose differences are problems: output of ibnetdiscover, or a sheet in CSV
    #[arg(long, env = "IBSCOPE_PLAN", value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Overrules which of the sheet's columns is what, as in from=Host,from_port=3
    #[arg(long, env = "IBSCOPE_PLAN_COLUMNS", value_name = "ROLE=COLUMN,...")]
    plan_columns: Option<ColumnChoices>,
    /// The adapters that the sheet numbers from 1 [default: mlx5_0,mlx5_1 and so on]
    #[arg(long, env = "IBSCOPE_PLAN_ADAPTERS", value_name = "DEVICES", value_delimiter = ',')]
    plan_adapters: Option<Vec<String>>,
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
    /// The root of sysfs
    #[arg(long, env = "IBSCOPE_SYSFS", value_name = "ROOT")]
    sysfs: Option<PathBuf>,
}

impl FabricFlags {
    pub fn apply(&self, settings: &mut Settings) {
        override_settings!(settings, self, ca, port, node_name_map, error_thresholds, sweep, sysfs, vendor_key_file);
        override_settings!(settings, self, plan, plan_columns, plan_adapters, discovery, pkey, m_key_file, sa_key_file);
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
    /// Be the standby of the aggregator whose `http` is there, as in https://head1:7473
    #[arg(long, env = "IBSCOPE_STANDBY_OF", hide_env_values = true, value_name = "URL", value_parser = outbound::url)]
    standby_of: Option<Url>,
    /// A file with that aggregator's token [default: that of --http-token-file]
    #[arg(long, env = "IBSCOPE_STANDBY_TOKEN_FILE", value_name = "FILE")]
    standby_token_file: Option<PathBuf>,
    /// The CA of its certificate [default: the system's]
    #[arg(long, env = "IBSCOPE_STANDBY_CA_FILE", value_name = "FILE")]
    standby_ca_file: Option<PathBuf>,
    /// Whether counters that are nearly full are cleared [default: auto]
    #[arg(long, env = "IBSCOPE_CLEAR", value_name = "WHEN")]
    clear: Option<Clear>,
    /// Whether to subscribe to traps [default: true]
    #[arg(long, env = "IBSCOPE_TRAPS", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    traps: Option<bool>,
    /// Whether to read modules, light, FEC and switch health from vendor registers [default: true]
    #[arg(long, env = "IBSCOPE_PHYSICAL_LAYER", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    physical_layer: Option<bool>,
    /// How often those are read [default: 5m]
    #[arg(long, env = "IBSCOPE_PHYSICAL_INTERVAL", value_name = "DURATION", value_parser = physical_interval::parse)]
    physical_interval: Option<Duration>,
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
        override_settings!(settings, self, physical_layer, physical_interval);
        override_settings!(settings, self, http, http_token_file, http_cert_file, http_key_file);
        override_settings!(settings, self, standby_of, standby_token_file, standby_ca_file);
        self.fabric.apply(settings);
    }
}
