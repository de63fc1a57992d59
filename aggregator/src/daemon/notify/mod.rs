//! Telling people and programs of problems and events. `docs/notifications.md` describes it.
//!
//! The monitor decides what is sent and when. [`deliver`] sends it, in a task of its own.

pub mod alertmanager;
mod command;
mod heartbeat;
mod http;
mod notifier;

mod snmp;

pub use heartbeat::HeartbeatSettings;
use http::{Endpoint, within};
use ibscope_core::alerts::DeliveryFailure;
use ibscope_core::model::{End, Event, EventKind, word};
use jiff::Timestamp;
use notifier::Channel;
pub use notifier::{Notifier, Notifiers};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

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

fn message(events: &[Event]) -> Result<Vec<u8>, DeliveryFailure> {
    const LINES: usize = 20;
    let mut ranked: Vec<&Event> = events.iter().collect();
    ranked.sort_by_key(|event| std::cmp::Reverse((event.kind != EventKind::ProblemResolved, event.severity)));
    // Chat services read these three as markup, and a node chooses its own description.
    let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let mut lines: Vec<String> = ranked
        .iter()
        .take(LINES)
        .map(|event| {
            let jobs = event.problem.as_ref().and_then(|problem| problem.jobs_line().cloned());
            let located = [event.summary.clone()].into_iter().chain(End::whereabouts(&event.ends)).chain(jobs);
            format!("[{}] {}", word(event.severity), escaped(&located.collect::<Vec<_>>().join(". ")))
        })
        .collect();
    if ranked.len() > LINES {
        lines.push(format!("and {} more", ranked.len() - LINES));
    }
    let worst = ranked.first().ok_or("there is nothing to send")?;
    Ok(serde_json::to_vec(&Message { worst, text: lines.join("\n"), group: events })?)
}

/// `fabric` tells this aggregator from those of other subnets.
pub async fn deliver(notifier: &Notifier, fabric: &str, events: &[Event]) -> Result<(), DeliveryFailure> {
    let timeout = notifier.timeout;
    let endpoint = |url| Endpoint { url, token_file: notifier.token_file.as_deref(), timeout };
    match &notifier.channel {
        Channel::Command(words) => within(timeout, command::run(words, &message(events)?)).await,
        Channel::Webhook(url) => endpoint(url).post_events(events, message).await,
        Channel::Alertmanager(url) => {
            endpoint(url)
                .post_events(events, |part| {
                    Ok(alertmanager::alerts(part, fabric, notifier.policy.severity, Timestamp::now())?)
                })
                .await
        }
        Channel::Snmp(receiver) => within(timeout, snmp::send(receiver, events)).await,
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Trial {
    pub name: String,
    pub channel: String,
    pub error: Option<String>,
}

/// Sends a test event through each notifier that is named, or through all, whatever its filters.
pub async fn try_out(notifiers: &Notifiers, fabric: &str, names: &[String]) -> Result<Vec<Trial>, String> {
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
            let result = deliver(notifier, fabric, std::slice::from_ref(&event)).await;
            Trial {
                name: notifier.policy.name.clone(),
                channel: notifier.channel.word().to_owned(),
                error: result.err().map(|failure| failure.cause),
            }
        },
    );
    Ok(futures_util::future::join_all(trials).await)
}
