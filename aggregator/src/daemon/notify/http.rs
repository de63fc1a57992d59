//! Posting events, in as many parts as the receiver needs.

use std::path::Path;
use std::time::Duration;

use ibscope_core::alerts::DeliveryFailure;
use ibscope_core::model::Event;
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{StatusCode, Url};

use crate::net::outbound;
use ibscope_common::text::printable;

const MAX_BODY_BYTES: usize = 16 << 20;
const BODY_WITHIN: Duration = Duration::from_secs(2);
const MAX_QUOTED_CHARACTERS: usize = 200;
const SHORTEST_SECRET: usize = 6;

#[derive(Clone, Copy)]
pub struct Endpoint<'a> {
    pub url: &'a Url,
    pub token_file: Option<&'a Path>,
    pub timeout: Duration,
}

/// A receiver's answer.
pub struct Answer {
    pub status: StatusCode,
    retry_after: Option<Duration>,
    pub body: Vec<u8>,
}

impl Endpoint<'_> {
    pub async fn exchange(self, method: Method, json: Vec<u8>) -> Result<Answer, DeliveryFailure> {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        let sending = async { Ok(outbound::send(method, self.url.clone(), headers, self.token_file, json).await?) };
        let answer = within(self.timeout, sending).await?;
        let (status, retry_after) = (answer.status(), outbound::retry_after(&answer));
        // The status alone decides, so a body that does not come is no failure.
        let body =
            within(self.timeout.min(BODY_WITHIN), async { Ok(outbound::body(answer, MAX_BODY_BYTES).await?) }).await;
        Ok(Answer { status, retry_after, body: body.unwrap_or_default() })
    }

    /// Returns the answer in words. `count` is of the events that it is about.
    pub async fn post(self, json: Vec<u8>, count: usize) -> Result<String, DeliveryFailure> {
        self.judge(&self.exchange(Method::POST, json).await?, count)
    }

    /// A part that is too large is halved, and a single event loses its list of affected ports.
    pub async fn post_events(
        self,
        events: &[Event],
        encode: impl Fn(&[Event]) -> serde_json::Result<Vec<u8>>,
    ) -> Result<String, DeliveryFailure> {
        let (mut sent, mut size, mut said) = (0, events.len(), String::new());
        while sent < events.len() {
            let part = &events[sent..events.len().min(sent + size)];
            let after_those_sent = |failure| DeliveryFailure { sent, ..failure };
            let mut answer = self.exchange(Method::POST, encode(part)?).await.map_err(after_those_sent)?;
            if answer.status == StatusCode::PAYLOAD_TOO_LARGE {
                let [only] = part else {
                    size = part.len().div_ceil(2);
                    continue;
                };
                answer =
                    self.exchange(Method::POST, encode(&[without_affected(only)])?).await.map_err(after_those_sent)?;
            }
            said = self.judge(&answer, part.len()).map_err(after_those_sent)?;
            sent += part.len();
        }
        Ok(said)
    }

    pub fn judge(self, answer: &Answer, count: usize) -> Result<String, DeliveryFailure> {
        // A server may repeat the address, which is often a secret.
        let secrets = self
            .url
            .path()
            .split('/')
            .chain(self.url.query().unwrap_or_default().split(['&', '=']))
            .filter(|part| part.len() >= SHORTEST_SECRET);
        let body = secrets
            .fold(String::from_utf8_lossy(&answer.body).into_owned(), |body, secret| body.replace(secret, "..."));
        let body = printable(body.trim().chars().take(MAX_QUOTED_CHARACTERS).collect::<String>());
        let said = if body.is_empty() { answer.status.to_string() } else { format!("{}: {body}", answer.status) };
        if answer.status.is_success() {
            return Ok(said);
        }
        let is_final = matches!(
            answer.status,
            StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY
        );
        Err(DeliveryFailure {
            refused: if is_final { count } else { 0 },
            retry_after: answer.retry_after,
            ..format!("the receiver answered {said}").into()
        })
    }
}

fn without_affected(event: &Event) -> Event {
    let mut event = event.clone();
    event.problem.iter_mut().for_each(|problem| problem.affected.clear());
    event
}

pub async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, DeliveryFailure>>,
) -> Result<T, DeliveryFailure> {
    let late = |_| Err(format!("it did not finish within {}", humantime::format_duration(timeout)).into());
    tokio::time::timeout(timeout, work).await.unwrap_or_else(late)
}
