//! Posting events, in as many parts as the receiver needs.

use std::path::Path;
use std::time::Duration;

use ibscope_core::alerts::DeliveryFailure;
use ibscope_core::model::Event;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Response, StatusCode, Url};

use crate::net::outbound;

#[derive(Clone, Copy)]
pub struct Endpoint<'a> {
    pub url: &'a Url,
    pub token_file: Option<&'a Path>,
    pub timeout: Duration,
}

impl Endpoint<'_> {
    async fn exchange(self, json: Vec<u8>) -> Result<Response, DeliveryFailure> {
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        within(self.timeout, async { Ok(outbound::post(self.url.clone(), headers, self.token_file, json).await?) })
            .await
    }

    pub async fn post(self, json: Vec<u8>) -> Result<(), DeliveryFailure> {
        judge(&self.exchange(json).await?, 0)
    }

    /// A part that is too large is halved, and a single event loses its list of affected ports.
    pub async fn post_events(
        self,
        events: &[Event],
        encode: impl Fn(&[Event]) -> Result<Vec<u8>, DeliveryFailure>,
    ) -> Result<(), DeliveryFailure> {
        let (mut sent, mut size) = (0, events.len());
        while sent < events.len() {
            let part = &events[sent..events.len().min(sent + size)];
            let after_those_sent = |failure| DeliveryFailure { sent, ..failure };
            let mut answer = self.exchange(encode(part)?).await.map_err(after_those_sent)?;
            if answer.status() == StatusCode::PAYLOAD_TOO_LARGE {
                let [only] = part else {
                    size = part.len().div_ceil(2);
                    continue;
                };
                answer = self.exchange(encode(&[without_affected(only)])?).await.map_err(after_those_sent)?;
            }
            judge(&answer, part.len()).map_err(after_those_sent)?;
            sent += part.len();
        }
        Ok(())
    }
}

fn without_affected(event: &Event) -> Event {
    let mut event = event.clone();
    event.problem.iter_mut().for_each(|problem| problem.affected.clear());
    event
}

/// `count` is of the events that it answers.
fn judge(answer: &Response, count: usize) -> Result<(), DeliveryFailure> {
    let status = answer.status();
    if status.is_success() {
        return Ok(());
    }
    let is_final =
        matches!(status, StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY);
    Err(DeliveryFailure {
        refused: if is_final { count } else { 0 },
        retry_after: outbound::retry_after(answer),
        ..format!("the receiver answered {status}").into()
    })
}

pub async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, DeliveryFailure>>,
) -> Result<T, DeliveryFailure> {
    let late = |_| Err(format!("it did not finish within {}", humantime::format_duration(timeout)).into());
    tokio::time::timeout(timeout, work).await.unwrap_or_else(late)
}
