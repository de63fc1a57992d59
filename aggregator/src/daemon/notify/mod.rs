//! Telling people and programs of problems and events. `docs/notifications.md` describes it.
//!
//! The monitor decides what is sent and when. [`deliver`] sends it, in a task of its own.

pub mod alertmanager;
mod command;
mod heartbeat;
mod http;
mod notifier;

mod acknowledged;
mod chat;
mod mail;
mod snmp;
mod syslog;
mod udp;
mod wording;

use self::wording::Wording;
pub use heartbeat::HeartbeatSettings;
use http::{Endpoint, within};
use ibscope_common::text::printable;
use ibscope_core::alerts::DeliveryFailure;
use ibscope_core::model::{Event, EventKind};
use jiff::Timestamp;
use notifier::Channel;
pub use notifier::{Notifier, Notifiers};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
pub use wording::Sender;
#[cfg(test)]
pub use wording::ranked;

/// What a command and a webhook get. Its own fields are those of the worst event, so that a hook
/// that knows nothing of groups still acts on what matters most.
#[derive(Serialize)]
struct Message<'a> {
    #[serde(flatten)]
    worst: Option<&'a Event>,
    fabric: &'a str,
    /// For chat services.
    text: String,
    group: &'a [Event],
}

fn message(events: &[Event], sender: &Sender) -> serde_json::Result<Vec<u8>> {
    const MAX_IN_TEXT: usize = 20;
    let (wordings, left_out) = Wording::of_worst(events, MAX_IN_TEXT, sender);
    let texts: Vec<String> =
        wordings.iter().map(|wording| chat::escaped(&wording.text("\n"))).chain(wording::more(left_out)).collect();
    serde_json::to_vec(&Message {
        worst: wording::ranked(events).first().copied(),
        fabric: &sender.fabric,
        text: texts.join("\n\n"),
        group: events,
    })
}

/// Returns what the receiver answered, if it is of a kind that does.
pub async fn deliver(
    notifier: &Notifier,
    sender: &Sender,
    events: &[Event],
) -> Result<Option<String>, DeliveryFailure> {
    let (timeout, token_file) = (notifier.timeout, notifier.token_file.as_deref());
    let endpoint = |url| Endpoint { url, token_file, timeout };
    match &notifier.channel {
        Channel::Command(words) => within(timeout, command::run(words, &message(events, sender)?))
            .await
            .map(|()| Some("exit status: 0".to_owned())),
        Channel::Webhook(url) => endpoint(url).post_events(events, |part| message(part, sender)).await.map(Some),
        Channel::Slack(url) => {
            endpoint(url).post_events(events, |part| serde_json::to_vec(&chat::slack(part, sender))).await.map(Some)
        }
        Channel::Teams(url) => {
            endpoint(url).post_events(events, |part| serde_json::to_vec(&chat::teams(part, sender))).await.map(Some)
        }
        Channel::Alertmanager(url) => {
            // That must hold up no alert.
            if let Err(failure) =
                within(timeout, acknowledged::renew_silences(endpoint(url), events, &sender.fabric, Timestamp::now()))
                    .await
            {
                tracing::warn!("Alertmanager may page again for acknowledged problems: {}", failure.cause);
            }
            endpoint(url)
                .post_events(events, |part| {
                    alertmanager::alerts(part, sender, notifier.policy.severity, Timestamp::now())
                })
                .await
                .map(Some)
        }
        Channel::Mail(mail) => {
            within(timeout, mail.send(events, sender, token_file)).await.map(|answer| Some(printable(answer)))
        }
        Channel::Snmp(receiver) => within(timeout, snmp::send(receiver, events)).await.map(|()| None),
        Channel::Syslog(syslog) => within(timeout, syslog.send(events, sender)).await.map(|()| None),
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Trial {
    pub name: String,
    pub channel: String,
    pub error: Option<String>,
    /// What the receiver said. Those of SNMP and syslog say nothing.
    #[serde(default)]
    pub answer: Option<String>,
}

/// Sends a test event through each notifier that is named, or through all, whatever its filters.
pub async fn try_out(notifiers: &Notifiers, sender: &Sender, names: &[String]) -> Result<Vec<Trial>, String> {
    let known = || notifiers.iter().map(|notifier| notifier.policy.name.as_str());
    if let Some(unknown) = names.iter().find(|name| !known().any(|known| known == *name)) {
        return Err(format!("there is no notifier {unknown:?}; there are: {}", known().collect::<Vec<_>>().join(", ")));
    }
    let event = Event::new(
        EventKind::Test,
        Timestamp::now(),
        Vec::new(),
        "This is a test of ibscope's notifications".to_owned(),
    );
    let trials = notifiers.iter().filter(|notifier| names.is_empty() || names.contains(&notifier.policy.name)).map(
        async |notifier| {
            let result = deliver(notifier, sender, std::slice::from_ref(&event)).await;
            Trial {
                name: notifier.policy.name.clone(),
                channel: notifier.channel.word().to_owned(),
                answer: result.clone().unwrap_or_default(),
                error: result.err().map(|failure| failure.cause),
            }
        },
    );
    Ok(futures_util::future::join_all(trials).await)
}
