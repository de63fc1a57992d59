//! Alertmanager pages again for as long as an alert fires, so an acknowledged problem gets a silence there.
//!
//! It matches the severity, so a problem that worsens pages. It ends by itself unless it is renewed.

use ibscope_core::alerts::DeliveryFailure;
use ibscope_core::model::{Event, Problem, word};
use jiff::Timestamp;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::alertmanager::LIFE;
use super::http::Endpoint;

const AUTHOR: &str = "ibscope";

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Matcher {
    name: String,
    value: String,
    is_regex: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Silence {
    id: String,
    matchers: Vec<Matcher>,
    created_by: String,
    starts_at: Timestamp,
    ends_at: Timestamp,
    status: Status,
}

#[derive(Deserialize)]
struct Status {
    state: String,
}

/// `alerts` is where the alerts go.
pub async fn renew_silences(
    alerts: Endpoint<'_>,
    events: &[Event],
    fabric: &str,
    now: Timestamp,
) -> Result<(), DeliveryFailure> {
    let problems: Vec<&Problem> = events
        .iter()
        .filter_map(|event| event.problem.as_deref())
        .filter(|problem| problem.remarks.acknowledged.is_some())
        .collect();
    if problems.is_empty() {
        return Ok(());
    }
    let ask = async |method: Method, route: &str, body: Vec<u8>| {
        let endpoint = Endpoint { url: &alerts.url.join(route)?, ..alerts };
        let answer = endpoint.exchange(method, body).await?;
        endpoint.judge(&answer, 0).map(|_| answer.body)
    };
    let all: Vec<Silence> = serde_json::from_slice(&ask(Method::GET, "silences", Vec::new()).await?)?;
    for problem in problems {
        let labels =
            [("fabric", fabric.to_owned()), ("problem", problem.id.clone()), ("severity", word(problem.severity))];
        let matchers = labels.map(|(name, value)| Matcher { name: name.to_owned(), value, is_regex: false });
        let own = all.iter().find(|silence| {
            silence.created_by == AUTHOR && silence.status.state != "expired" && silence.matchers == matchers
        });
        match (own, problem.resolved) {
            // Or else nobody would hear that it is over.
            (Some(own), Some(_)) => drop(ask(Method::DELETE, &format!("silence/{}", own.id), Vec::new()).await?),
            (None, Some(_)) => {}
            (Some(own), None) if own.ends_at > now.checked_add(LIFE / 2)? => {}
            (own, None) => {
                let comment = problem.remarks.lines().collect::<Vec<_>>().join(". ");
                let silence = json!({
                    "id": own.map_or("", |own| &own.id),
                    "matchers": matchers,
                    "startsAt": own.map_or(now, |own| own.starts_at),
                    "endsAt": now.checked_add(LIFE)?,
                    "createdBy": AUTHOR,
                    "comment": comment,
                });
                ask(Method::POST, "silences", serde_json::to_vec(&silence)?).await?;
            }
        }
    }
    Ok(())
}
