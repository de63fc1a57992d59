//! Events as the alerts of Alertmanager's API, version 2.

use std::collections::BTreeMap;
use std::time::Duration;

use super::wording::{self, Sender};
use ibscope_core::model::{End, Event, EventKind, Severity, word};
use jiff::Timestamp;
use reqwest::Url;
use serde::Serialize;

pub const REFRESH_EVERY: Duration = Duration::from_secs(60);
/// Alertmanager ends an alert that is not sent again. This outlasts a restart of the aggregator.
pub const LIFE: Duration = Duration::from_secs(600);
/// Alerts are not sent again while a group is gathered, and must not end meanwhile.
pub const MAX_GROUP_WAIT: Duration = Duration::from_secs(300);
/// Alertmanager ignores an end that its own clock has not reached.
const CLOCK_SKEW: Duration = Duration::from_secs(10);

type Fields = BTreeMap<&'static str, String>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Alert {
    labels: Fields,
    annotations: Fields,
    starts_at: Timestamp,
    ends_at: Timestamp,
    #[serde(rename = "generatorURL", skip_serializing_if = "Option::is_none")]
    link: Option<String>,
}

pub fn alerts_url(mut base: Url) -> Url {
    base.set_path(&format!("{}/api/v2/alerts", base.path().trim_end_matches('/').trim_end_matches("/api/v2/alerts")));
    base
}

/// It fires for as long as it is sent again within `life`.
pub fn watchdog(summary: &str, fabric: &str, now: Timestamp, life: Duration) -> serde_json::Result<Vec<u8>> {
    let labels = Fields::from([
        ("alertname", "ibscope_watchdog".to_owned()),
        ("fabric", fabric.to_owned()),
        ("severity", "none".to_owned()),
    ]);
    let annotations = Fields::from([("summary", summary.to_owned())]);
    serde_json::to_vec(&[Alert {
        labels,
        annotations,
        starts_at: now,
        ends_at: now.checked_add(life).unwrap_or(now),
        link: None,
    }])
}

/// An alert is its labels, so only the last word on each is sent. None was ever milder than `least`.
pub fn alerts(events: &[Event], sender: &Sender, least: Severity, now: Timestamp) -> serde_json::Result<Vec<u8>> {
    let (mut alerts, firing_until) = (BTreeMap::new(), now.checked_add(LIFE).unwrap_or(now));
    let past = |time: Timestamp| time.min(now.checked_sub(CLOCK_SKEW).unwrap_or(now));
    for event in events {
        let resolved = event.problem.as_ref().and_then(|problem| problem.resolved).map(past);
        // When a problem worsens its labels change, and the milder alert must end.
        let milder = [Severity::Info, Severity::Warning]
            .into_iter()
            .filter(|&milder| event.kind == EventKind::ProblemWorsened && (least..event.severity).contains(&milder));
        for (severity, end) in
            milder.map(|milder| (milder, past(event.time))).chain([(event.severity, resolved.unwrap_or(firing_until))])
        {
            let alert = alert(event, sender, severity, end);
            alerts.insert(alert.labels.clone(), alert);
        }
    }
    serde_json::to_vec(&alerts.into_values().collect::<Vec<_>>())
}

fn alert(event: &Event, sender: &Sender, severity: Severity, ends_at: Timestamp) -> Alert {
    let fabric = &sender.fabric;
    let kind = event.problem.as_ref().map_or_else(|| word(event.kind), |problem| word(problem.kind));
    let name = if event.problem.is_some() { format!("ibscope_{kind}") } else { format!("ibscope_event_{kind}") };
    let mut labels = Fields::from([
        ("alertname", name),
        ("fabric", fabric.to_owned()),
        ("kind", kind),
        ("severity", word(severity)),
    ]);
    labels.extend(event.trap.map(|number| ("trap", number.to_string())));
    let mut annotations = Fields::from([("summary", event.summary.clone())]);
    if let Some(problem) = &event.problem {
        labels.insert("problem", problem.id.clone());
        annotations.extend([("description", problem.evidence.join(". ")), ("action", problem.action.clone())]);
    } else if let Some(end) = event.ends.first() {
        labels.insert("port", end.id().to_string());
    }
    // Names, and which end is worst, may change while a problem lasts, so they are not labels.
    annotations.extend(["end", "other_end"].into_iter().zip(event.ends.iter().map(End::long_form)));
    annotations.extend(End::whereabouts(&event.ends).map(|text| ("location", text)));
    annotations.extend(wording::command(event, sender).map(|command| ("command", command)));
    let since = event.problem.as_ref().map_or(event.time, |problem| problem.since);
    Alert { labels, annotations, starts_at: since.min(ends_at), ends_at, link: wording::link(event, sender) }
}
