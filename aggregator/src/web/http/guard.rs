//! Who is let in over TCP.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use axum::extract::{Request, State};
use axum::http::header::{HeaderMap, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use crate::api::Failure;
use crate::net::secret;

const SHORTEST_TOKEN: usize = 12;
/// With the limit on connections, this bounds the rate of guesses.
const PAUSE_AFTER_A_WRONG_TOKEN: Duration = Duration::from_millis(500);
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// The settings of the listener.
#[derive(Clone)]
pub struct HttpOptions {
    pub address: SocketAddr,
    pub token_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub hosts: Vec<String>,
}

pub struct Guard {
    pub(super) tls: Option<TlsAcceptor>,
    token: Option<String>,
    /// On loopback: the names that it may be called by, beside its addresses.
    hosts: Option<Vec<String>>,
}

impl Guard {
    pub fn load(options: &HttpOptions) -> anyhow::Result<Self> {
        let address = options.address;
        let (token, is_loopback) =
            (options.token_file.as_deref().map(secret::read).transpose()?, address.ip().is_loopback());
        ensure!(
            is_loopback || token.is_some(),
            "HTTP on {address} needs a token or password: put one in a file and set http_token_file, or listen on 127.0.0.1"
        );
        ensure!(
            token.as_ref().is_none_or(|token| token.chars().count() >= SHORTEST_TOKEN),
            "the token in http_token_file must have at least {SHORTEST_TOKEN} characters"
        );
        let tls = match (&options.cert_file, &options.key_file) {
            (Some(certificate), Some(key)) => Some(Arc::new(ibscope_certs::web_config(certificate, key)?).into()),
            (None, None) => None,
            _ => bail!("http_cert_file and http_key_file must be set together"),
        };
        let hosts = is_loopback.then(|| options.hosts.iter().cloned().chain(["localhost".to_owned()]).collect());
        Ok(Self { tls, token, hosts })
    }

    /// Any web site can point a name of its own at 127.0.0.1, and then read what answers there.
    fn knows_host(&self, headers: &HeaderMap) -> bool {
        let Some(hosts) = &self.hosts else { return true };
        let named = headers.get(header::HOST).and_then(|value| Authority::try_from(value.as_bytes()).ok());
        named.is_some_and(|named| {
            named.host().trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
                || hosts.iter().any(|host| host.eq_ignore_ascii_case(named.host()))
        })
    }

    /// As a bearer token, or as the password of any user.
    fn accepts(&self, authorization: Option<&HeaderValue>) -> bool {
        let Some(token) = &self.token else { return true };
        let offered = || {
            let (scheme, rest) = str::from_utf8(authorization?.as_bytes()).ok()?.split_once(' ')?;
            match &scheme.to_ascii_lowercase()[..] {
                "bearer" => Some(rest.trim().to_owned()),
                "basic" => Some(
                    String::from_utf8(BASE64_STANDARD.decode(rest.trim()).ok()?).ok()?.split_once(':')?.1.to_owned(),
                ),
                _ => None,
            }
        };
        offered().is_some_and(|offered| offered.as_bytes().ct_eq(token.as_bytes()).into())
    }
}

pub(super) async fn admit(State(guard): State<watch::Receiver<Arc<Guard>>>, request: Request, next: Next) -> Response {
    let (guard, authorization) = (guard.borrow().clone(), request.headers().get(header::AUTHORIZATION).cloned());
    let mut response = if !guard.knows_host(request.headers()) {
        let cause = "on loopback it answers only to localhost, and to the names in http_hosts";
        Failure(StatusCode::FORBIDDEN, cause.to_owned()).into_response()
    } else if guard.accepts(authorization.as_ref()) {
        next.run(request).await
    } else {
        if authorization.is_some() {
            tokio::time::sleep(PAUSE_AFTER_A_WRONG_TOKEN).await;
        }
        let cause = "the token is missing or wrong: give --token-file, or the token as the password of any user";
        let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"ibscope\", charset=\"UTF-8\"")];
        (challenge, Failure(StatusCode::UNAUTHORIZED, cause.to_owned())).into_response()
    };
    let safeguards = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(safeguards.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
