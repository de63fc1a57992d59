use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{StatusCode, Url};

use super::{Failure, Notifier};
use crate::outbound;

pub async fn post(url: Url, notifier: &Notifier, json: Vec<u8>) -> Result<(), Failure> {
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    let status = outbound::post(url, headers, notifier.token_file.as_deref(), json).await?.status();
    let is_final =
        matches!(status, StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY);
    if status.is_success() {
        Ok(())
    } else {
        Err(Failure { cause: format!("the receiver answered {status}"), is_final })
    }
}
