//! One `[[notify]]` table of the settings: where to send, and what.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ibscope_common::settings::{HostAndPort, duration_in, number_in};
use ibscope_common::settings_through;
use ibscope_core::alerts::NotifierPolicy;
use ibscope_core::model::{EventKind, ProblemKind, RateLimit, Severity};
use reqwest::Url;
use serde::Deserialize;

use super::alertmanager::{MAX_GROUP_WAIT, REFRESH_EVERY, alerts_url};
use super::snmp::Receiver;
use crate::net::outbound;

const MAX_NOTIFIERS: usize = 64;

settings_through! {
    timeout: Duration = |typed| duration_in(typed, Duration::from_millis(100)..=Duration::from_secs(300));
    group_wait: Duration = |typed| duration_in(typed, Duration::ZERO..=Duration::from_secs(3_600));
    per_minute: u32 = |typed| number_in(typed, 1..=6_000);
}

#[derive(Clone, Debug, PartialEq)]
pub enum Channel {
    Command(Vec<String>),
    Webhook(Url),
    Alertmanager(Url),
    Snmp(Receiver),
}

impl Channel {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Command(_) => "command",
            Self::Webhook(_) => "webhook",
            Self::Alertmanager(_) => "alertmanager",
            Self::Snmp(_) => "snmp",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Table")]
pub struct Notifier {
    pub policy: NotifierPolicy,
    pub channel: Channel,
    pub token_file: Option<PathBuf>,
    pub timeout: Duration,
}

/// `ibscope.toml` explains each.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Table {
    name: Option<String>,
    command: Option<Vec<String>>,
    webhook: Option<String>,
    alertmanager: Option<String>,
    snmp: Option<String>,
    token_file: Option<PathBuf>,
    community: String,
    oid: String,
    problems: Option<Vec<ProblemKind>>,
    events: Vec<EventKind>,
    traps: Vec<u16>,
    severity: Severity,
    select: Vec<String>,
    #[serde(with = "timeout")]
    timeout: Duration,
    #[serde(with = "group_wait")]
    group_wait: Duration,
    #[serde(with = "per_minute")]
    per_minute: u32,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            name: None,
            command: None,
            webhook: None,
            alertmanager: None,
            snmp: None,
            token_file: None,
            community: "public".to_owned(),
            oid: Receiver::STANDARD_OID.to_owned(),
            problems: None,
            events: Vec::new(),
            traps: Vec::new(),
            severity: Severity::Warning,
            select: Vec::new(),
            timeout: Duration::from_secs(10),
            group_wait: Duration::from_millis(250),
            per_minute: 12,
        }
    }
}

fn url(key: &str, typed: &str) -> Result<Url, String> {
    outbound::url(typed).map_err(|mistake| format!("`{key}` {mistake}"))
}

impl TryFrom<Table> for Notifier {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, String> {
        let channel = match (table.command, table.webhook, table.alertmanager, table.snmp) {
            (Some(words), None, None, None) if words.is_empty() => Err("`command` names no program".to_owned())?,
            (Some(words), None, None, None) => Channel::Command(words),
            (None, Some(typed), None, None) => Channel::Webhook(url("webhook", &typed)?),
            (None, None, Some(typed), None) => {
                if table.group_wait > MAX_GROUP_WAIT {
                    let most = humantime::format_duration(MAX_GROUP_WAIT);
                    return Err(format!("with a `group_wait` above {most}, Alertmanager would end open alerts"));
                }
                Channel::Alertmanager(alerts_url(url("alertmanager", &typed)?))
            }
            (None, None, None, Some(typed)) => {
                Channel::Snmp(Receiver::new(HostAndPort::parse(&typed, 162)?, table.community, &table.oid)?)
            }
            _ => Err("a notifier needs exactly one of `command`, `webhook`, `alertmanager` and `snmp`".to_owned())?,
        };
        if table.events.iter().any(|kind| kind.is_of_a_problem()) {
            return Err("problems are chosen with `problems`, not with `events`".to_owned());
        }
        let policy = NotifierPolicy {
            name: ibscope_common::text::printable(table.name.unwrap_or_else(|| channel.word().to_owned())),
            problems: table.problems,
            events: table.events,
            traps: table.traps,
            severity: table.severity,
            select: table.select,
            group_wait: table.group_wait,
            limit: RateLimit {
                burst: table.per_minute.div_ceil(2),
                period: Duration::from_secs(60) / table.per_minute,
            },
            refresh_every: matches!(channel, Channel::Alertmanager(_)).then_some(REFRESH_EVERY),
        };
        Ok(Self { policy, channel, token_file: table.token_file, timeout: table.timeout })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Vec<Notifier>")]
pub struct Notifiers(Vec<Arc<Notifier>>);

impl Notifiers {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Notifier>> {
        self.0.iter()
    }

    pub fn named(&self, name: &str) -> Option<&Arc<Notifier>> {
        self.iter().find(|notifier| notifier.policy.name == name)
    }

    pub fn policies(&self) -> Vec<Arc<NotifierPolicy>> {
        self.iter().map(|notifier| Arc::new(notifier.policy.clone())).collect()
    }
}

impl TryFrom<Vec<Notifier>> for Notifiers {
    type Error = String;

    /// A name keeps its queue through a reload or a restart, so it must be unique.
    fn try_from(all: Vec<Notifier>) -> Result<Self, String> {
        if all.len() > MAX_NOTIFIERS {
            return Err(format!("there are more than the limit of {MAX_NOTIFIERS} notifiers"));
        }
        match all
            .iter()
            .enumerate()
            .find(|(at, one)| all[..*at].iter().any(|other| other.policy.name == one.policy.name))
        {
            Some((_, namesake)) => {
                Err(format!("two notifiers are called {:?}; give each its own `name`", namesake.policy.name))
            }
            None => Ok(Self(all.into_iter().map(Arc::new).collect())),
        }
    }
}
