//! Telling people and programs of problems and events. `docs/notifications.md` describes it.
//!
//! The [`Outbox`] is part of the monitor, and does no I/O. [`deliver`] does it, in a task of its own.

pub mod alertmanager;
mod command;
mod http;
mod notifier;
mod outbox;
mod silence;
mod snmp;

use std::sync::Arc;

use jiff::Timestamp;
use notifier::Channel;
pub use notifier::{Notifier, Notifiers};
pub use outbox::{NotifierStatus, Outbox};
use serde::{Deserialize, Serialize};
pub use silence::{Silence, SilenceError, Silences};
use utoipa::ToSchema;

use crate::event::{Event, EventKind};
use crate::units::word;

/// Events that go out together, oldest first.
#[derive(Debug)]
pub struct Group {
    pub notifier: Arc<Notifier>,
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub cause: String,
    /// The receiver will never take these events, and they must not hold up later ones.
    pub is_final: bool,
}

impl<E: std::fmt::Display> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { cause: ibscope_common::text::printable(format!("{error:#}")), is_final: false }
    }
}

/// What a command and a webhook get. Its own fields are those of the worst event, so that a hook
/// that knows nothing of groups still acts on what matters most.
#[derive(Serialize)]
struct Message<'a> {
    #[serde(flatten)]
    worst: &'a Event,
    /// For chat services.
    text: String,
    group: &'a [Event],
}

impl Group {
    fn message(&self) -> Result<Vec<u8>, Failure> {
        const LINES: usize = 20;
        let mut ranked: Vec<&Event> = self.events.iter().collect();
        ranked.sort_by_key(|event| std::cmp::Reverse((event.kind != EventKind::ProblemResolved, event.severity)));
        // Chat services read these three as markup, and a node chooses its own description.
        let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let mut lines: Vec<String> = ranked
            .iter()
            .take(LINES)
            .map(|event| format!("[{}] {}", word(event.severity), escaped(&event.summary)))
            .collect();
        lines.extend((ranked.len() > LINES).then(|| format!("and {} more", ranked.len() - LINES)));
        let worst = ranked.first().ok_or("there is nothing to send")?;
        Ok(serde_json::to_vec(&Message { worst, text: lines.join("\n"), group: &self.events })?)
    }
}

pub async fn deliver(group: &Group) -> Result<(), Failure> {
    let notifier = &group.notifier;
    let sending = async {
        match &notifier.channel {
            Channel::Command(words) => command::run(words, &group.message()?).await,
            Channel::Webhook(url) => http::post(url.clone(), notifier, group.message()?).await,
            Channel::Alertmanager(url) => {
                http::post(
                    url.clone(),
                    notifier,
                    alertmanager::alerts(&group.events, notifier.severity, Timestamp::now())?,
                )
                .await
            }
            Channel::Snmp(receiver) => snmp::send(receiver, &group.events).await,
        }
    };
    let late = || Err(format!("it did not finish within {}", humantime::format_duration(notifier.timeout)).into());
    tokio::time::timeout(notifier.timeout, sending).await.unwrap_or_else(|_| late())
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Trial {
    pub name: String,
    pub channel: String,
    pub error: Option<String>,
}

/// Sends a test event through each notifier that is named, or through all, whatever its filters.
pub async fn try_out(notifiers: &Notifiers, names: &[String]) -> Result<Vec<Trial>, String> {
    let known = || notifiers.iter().map(|notifier| notifier.name.as_str());
    if let Some(unknown) = names.iter().find(|name| !known().any(|known| known == *name)) {
        return Err(format!("there is no notifier {unknown:?}; there are: {}", known().collect::<Vec<_>>().join(", ")));
    }
    let event = Event::new(
        EventKind::Test,
        Timestamp::now(),
        Vec::new(),
        "This is a test of ibscope's notifications".to_owned(),
    );
    let trials =
        notifiers.iter().filter(|notifier| names.is_empty() || names.contains(&notifier.name)).map(async |notifier| {
            let result = deliver(&Group { notifier: notifier.clone(), events: vec![event.clone()] }).await;
            Trial {
                name: notifier.name.clone(),
                channel: notifier.channel.word().to_owned(),
                error: result.err().map(|failure| failure.cause),
            }
        });
    Ok(futures_util::future::join_all(trials).await)
}
