//! The `[heartbeat]` table of the settings, and sending one heartbeat. Whoever gets them raises the alarm when they stop.

use std::path::PathBuf;
use std::time::Duration;

use ibscope_common::settings::duration_in;
use ibscope_common::settings_through;
use ibscope_core::alerts::DeliveryFailure;
use jiff::Timestamp;
use reqwest::Url;
use serde::Deserialize;
use serde_json::json;

use super::http::{Endpoint, within};
use super::{alertmanager, command};
use crate::net::outbound;

const SUMMARY: &str = "ibscope is running, and sees the fabric";
const TIMEOUT: Duration = Duration::from_secs(10);
/// The alert outlasts so many heartbeats.
const LIFE_IN_HEARTBEATS: u32 = 3;

settings_through! {
    every: Duration = |typed| duration_in(typed, Duration::from_secs(1)..=Duration::from_secs(3_600));
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Table")]
pub struct HeartbeatSettings {
    pub every: Duration,
    url: Option<Url>,
    command: Option<Vec<String>>,
    alertmanager: Option<Url>,
    token_file: Option<PathBuf>,
}

/// `ibscope.toml` explains each.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    #[serde(with = "every", default = "usual_period")]
    every: Duration,
    url: Option<String>,
    command: Option<Vec<String>>,
    alertmanager: Option<String>,
    token_file: Option<PathBuf>,
}

fn usual_period() -> Duration {
    Duration::from_secs(60)
}

impl TryFrom<Table> for HeartbeatSettings {
    type Error = String;

    fn try_from(Table { every, url, command, alertmanager, token_file }: Table) -> Result<Self, String> {
        if url.is_none() && command.is_none() && alertmanager.is_none() {
            return Err("a heartbeat needs `url`, `command` or `alertmanager`".to_owned());
        } else if command.as_ref().is_some_and(Vec::is_empty) {
            return Err("`command` names no program".to_owned());
        } else if token_file.is_some() && url.is_some() && alertmanager.is_some() {
            return Err(
                "`token_file` would go to both `url` and `alertmanager`; send one of them through `command`".to_owned()
            );
        }
        let parse = |key: &str, typed: Option<String>| {
            typed.map(|typed| outbound::url(&typed).map_err(|mistake| format!("`{key}` {mistake}"))).transpose()
        };
        Ok(Self {
            every,
            url: parse("url", url)?,
            command,
            alertmanager: parse("alertmanager", alertmanager)?.map(alertmanager::alerts_url),
            token_file,
        })
    }
}

impl HeartbeatSettings {
    pub fn program(&self) -> Option<&String> {
        self.command.as_ref()?.first()
    }

    /// To each receiver, whatever the others do.
    pub async fn send(&self, fabric: &str, now: Timestamp) -> Result<(), DeliveryFailure> {
        let message = serde_json::to_vec(&json!({"kind": "heartbeat", "time": now, "text": SUMMARY}))?;
        let alert =
            alertmanager::watchdog(SUMMARY, fabric, Timestamp::now(), self.every * LIFE_IN_HEARTBEATS + TIMEOUT)?;
        let post = async |url: &Option<Url>, json: &[u8]| match url {
            Some(url) => Endpoint { url, token_file: self.token_file.as_deref(), timeout: TIMEOUT }
                .post(json.to_vec(), 0)
                .await
                .map(drop),
            None => Ok(()),
        };
        let run = async {
            match &self.command {
                Some(words) => within(TIMEOUT, command::run(words, &message)).await,
                None => Ok(()),
            }
        };
        let (posted, alerted, ran) = tokio::join!(post(&self.url, &message), post(&self.alertmanager, &alert), run);
        posted.and(alerted).and(ran)
    }
}
