//! HTTP requests: to the receivers of notifications and of samples, and to an aggregator.

use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::Certificate;
use reqwest::Method;
use reqwest::header::HeaderMap;
use reqwest::{Client, ClientBuilder, Response, Url, header, redirect};

use super::secret;
use ibscope_common::text::FileKind;

static PLAIN: OnceLock<Client> = OnceLock::new();
static SECURE: OnceLock<Client> = OnceLock::new();

/// Only HTTPS reads the system's CAs, which a minimal host lacks. A proxy comes from the usual variables.
pub fn client_for(url: &Url) -> ClientBuilder {
    ibscope_certs::install_provider();
    // A redirect would turn a POST into a GET, which then seems to succeed.
    let builder =
        Client::builder().redirect(redirect::Policy::none()).user_agent(concat!("ibscope/", env!("CARGO_PKG_VERSION")));
    if url.scheme() == "https" { builder } else { builder.tls_certs_only([]) }
}

pub fn build(client: ClientBuilder) -> anyhow::Result<Client> {
    client.build().context("cannot use HTTPS: install ca-certificates, or name a CA in SSL_CERT_FILE")
}

fn shared_client(url: &Url) -> anyhow::Result<&'static Client> {
    let kept = if url.scheme() == "https" { &SECURE } else { &PLAIN };
    if let Some(client) = kept.get() {
        return Ok(client);
    }
    let client = build(client_for(url))?;
    Ok(kept.get_or_init(|| client))
}

/// An address often holds a secret, so neither a mistake nor a failure repeats it.
pub fn url(typed: &str) -> Result<Url, &'static str> {
    let parsed = Url::parse(typed).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    parsed.ok_or("is not a URL that starts with http:// or https://")
}

pub async fn post(url: Url, headers: HeaderMap, token_file: Option<&Path>, body: Vec<u8>) -> anyhow::Result<Response> {
    send(Method::POST, url, headers, token_file, body).await
}

pub async fn send(
    method: Method,
    url: Url,
    headers: HeaderMap,
    token_file: Option<&Path>,
    body: Vec<u8>,
) -> anyhow::Result<Response> {
    let verb = method.as_str().to_lowercase();
    let mut request = shared_client(&url)?.request(method, url).headers(headers).body(body);
    if let Some(path) = token_file.map(Path::to_owned) {
        request = request.bearer_auth(tokio::task::spawn_blocking(move || secret::read(&path)).await??);
    }
    request.send().await.map_err(reqwest::Error::without_url).with_context(|| format!("cannot {verb}"))
}

/// How long the server has asked us to wait, in seconds or as a date, up to an hour.
pub fn retry_after(answer: &Response) -> Option<Duration> {
    const LONGEST: Duration = Duration::from_secs(3_600);
    let asked = answer.headers().get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    let until_date =
        || Timestamp::now().duration_until(DateTimeParser::new().parse_timestamp(asked).ok()?).try_into().ok();
    Some(asked.parse().ok().map(Duration::from_secs).or_else(until_date)?.min(LONGEST))
}

/// It fails past `limit` bytes.
pub async fn body(mut answer: Response, limit: usize) -> anyhow::Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = answer.chunk().await.map_err(reqwest::Error::without_url)? {
        anyhow::ensure!(body.len() + chunk.len() <= limit, "its answer is longer than the limit of {limit} bytes");
        body.extend(chunk);
    }
    Ok(body)
}

/// For a server whose certificate comes from the CA in that file, and from none of the system's.
pub fn trusting(builder: ClientBuilder, path: &Path) -> anyhow::Result<ClientBuilder> {
    let trusted = FileKind::Certificates
        .parse(path, |text| Ok(Certificate::from_pem_bundle(text.as_bytes()).unwrap_or_default()))?;
    anyhow::ensure!(!trusted.is_empty(), "{} holds no certificate in PEM form", path.display());
    Ok(builder.tls_certs_only(trusted))
}
