use std::sync::LazyLock;

use anyhow::Context;
use reqwest::{Client, StatusCode, Url, header, redirect};

use super::{Failure, Notifier};

/// It trusts the system's CAs, and takes its proxy from the usual variables.
static CLIENT: LazyLock<Result<Client, String>> = LazyLock::new(|| {
    ibscope_certs::install_provider();
    // A redirect would turn the POST into a GET, which then seems to succeed.
    let builder =
        Client::builder().redirect(redirect::Policy::none()).user_agent(concat!("ibscope/", env!("CARGO_PKG_VERSION")));
    builder.build().map_err(|error| format!("{:#}", anyhow::Error::new(error)))
});

pub async fn post(url: Url, notifier: &Notifier, json: Vec<u8>) -> Result<(), Failure> {
    let mut request = CLIENT.as_ref()?.post(url).header(header::CONTENT_TYPE, "application/json").body(json);
    if let Some(path) = notifier.token_file.clone() {
        let token = tokio::task::spawn_blocking(move || {
            ibscope_common::text::parse_file(&path, |text| Ok(text.trim().to_owned()))
        });
        request = request.bearer_auth(token.await??);
    }
    // The address may hold a secret.
    let status = request.send().await.map_err(reqwest::Error::without_url).context("cannot post")?.status();
    let is_final =
        matches!(status, StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE | StatusCode::UNPROCESSABLE_ENTITY);
    if status.is_success() {
        Ok(())
    } else {
        Err(Failure { cause: format!("the receiver answered {status}"), is_final })
    }
}
