//! HTTP requests to the receivers of notifications and of samples.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, anyhow};
use reqwest::header::HeaderMap;
use reqwest::{Client, Response, Url, redirect};

use crate::secret;

/// It trusts the system's CAs, and takes its proxy from the usual variables.
static CLIENT: LazyLock<Result<Client, String>> = LazyLock::new(|| {
    ibscope_certs::install_provider();
    // A redirect would turn the POST into a GET, which then seems to succeed.
    let builder =
        Client::builder().redirect(redirect::Policy::none()).user_agent(concat!("ibscope/", env!("CARGO_PKG_VERSION")));
    builder.build().map_err(|error| format!("{:#}", anyhow::Error::new(error)))
});

/// An address often holds a secret, so neither a mistake nor a failure repeats it.
pub fn url(typed: &str) -> Result<Url, &'static str> {
    let parsed = Url::parse(typed).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    parsed.ok_or("is not a URL that starts with http:// or https://")
}

pub async fn post(url: Url, headers: HeaderMap, token_file: Option<&Path>, body: Vec<u8>) -> anyhow::Result<Response> {
    let mut request = CLIENT.as_ref().map_err(|error| anyhow!(error))?.post(url).headers(headers).body(body);
    if let Some(path) = token_file.map(Path::to_owned) {
        request = request.bearer_auth(tokio::task::spawn_blocking(move || secret::read(&path)).await??);
    }
    request.send().await.map_err(reqwest::Error::without_url).context("cannot post")
}
