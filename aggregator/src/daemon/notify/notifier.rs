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
use super::mail::{Mail, SmtpTls};
use super::snmp::Receiver;
use super::syslog::Syslog;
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
    Mail(Mail),
    Syslog(Syslog),
    Slack(Url),
    Teams(Url),
}

impl Channel {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Command(_) => "command",
            Self::Webhook(_) => "webhook",
            Self::Alertmanager(_) => "alertmanager",
            Self::Snmp(_) => "snmp",
            Self::Mail(_) => "mail",
            Self::Syslog(_) => "syslog",
            Self::Slack(_) => "slack",
            Self::Teams(_) => "teams",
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
    mail: Option<Addresses>,
    syslog: Option<String>,
    slack: Option<String>,
    teams: Option<String>,
    mail_from: Option<String>,
    smtp: String,
    smtp_tls: Option<SmtpTls>,
    smtp_user: Option<String>,
    facility: String,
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
            mail: None,
            syslog: None,
            slack: None,
            teams: None,
            mail_from: None,
            smtp: "localhost".to_owned(),
            smtp_tls: None,
            smtp_user: None,
            facility: "daemon".to_owned(),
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

#[derive(Deserialize)]
#[serde(untagged, expecting = "write \"hpc@example.org\", or a list of addresses")]
enum Addresses {
    One(String),
    Several(Vec<String>),
}

impl Table {
    fn channel(&self) -> Result<Channel, String> {
        let command = |words: &Vec<String>| {
            if words.is_empty() {
                Err("`command` names no program".to_owned())
            } else {
                Ok(Channel::Command(words.clone()))
            }
        };
        let snmp = |typed: &String| {
            Receiver::new(HostAndPort::parse(typed, 162)?, self.community.clone(), &self.oid).map(Channel::Snmp)
        };
        let given = [
            self.command.as_ref().map(command),
            self.webhook.as_ref().map(|typed| url("webhook", typed).map(Channel::Webhook)),
            self.alertmanager.as_ref().map(|typed| self.alertmanager(typed)),
            self.snmp.as_ref().map(snmp),
            self.mail.as_ref().map(|to| self.mail(to)),
            self.syslog.as_ref().map(|typed| Syslog::new(typed, self.facility.clone()).map(Channel::Syslog)),
            self.slack.as_ref().map(|typed| url("slack", typed).map(Channel::Slack)),
            self.teams.as_ref().map(|typed| url("teams", typed).map(Channel::Teams)),
        ];
        let mut given = given.into_iter().flatten();
        match (given.next(), given.next()) {
(Some(channel), None) => channel,
_ => Err("a notifier needs exactly one of `mail`, `slack`, `teams`, `syslog`, `command`, `webhook`, `alertmanager` and `snmp`".to_owned()),
}
    }

    fn alertmanager(&self, typed: &str) -> Result<Channel, String> {
        if self.group_wait > MAX_GROUP_WAIT {
            let most = humantime::format_duration(MAX_GROUP_WAIT);
            return Err(format!("with a `group_wait` above {most}, Alertmanager would end open alerts"));
        }
        Ok(Channel::Alertmanager(alerts_url(url("alertmanager", typed)?)))
    }

    fn mail(&self, to: &Addresses) -> Result<Channel, String> {
        let to = match to {
            Addresses::One(list) => list.split(',').map(str::to_owned).collect(),
            Addresses::Several(each) => each.clone(),
        };
        if self.smtp_user.is_some() != self.token_file.is_some() {
            return Err("`smtp_user` and `token_file`, which holds its password, must be set together".to_owned());
        }
        Mail::new(&to, self.mail_from.as_deref(), &self.smtp, self.smtp_tls, self.smtp_user.clone()).map(Channel::Mail)
    }
}

impl TryFrom<Table> for Notifier {
    type Error = String;

    fn try_from(table: Table) -> Result<Self, String> {
        let channel = table.channel()?;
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

    /// Those that they run.
    pub fn programs(&self) -> impl Iterator<Item = &String> {
        self.iter()
            .filter_map(|notifier| if let Channel::Command(words) = &notifier.channel { words.first() } else { None })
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
