use ibscope_core::alerts::DeliveryFailure;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{StatusCode, Url};

use super::Notifier;
use crate::net::outbound;

pub async fn post(url: Url, notifier: &Notifier, json: Vec<u8>) -> Result<(), DeliveryFailure> {
    let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
    let status = outbound::post(url, headers, notifier.token_file.as_deref(), json).await?.status();
    let is_final =
        matches!(status, StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY);
    if status.is_success() {
        Ok(())
    } else {
        Err(DeliveryFailure { cause: format!("the receiver answered {status}"), is_final })
    }
}
