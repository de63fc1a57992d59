//! Requests to servers that the tests have started.

use reqwest::{Client, ClientBuilder, RequestBuilder};
use serde_json::Value;

/// The status and the body, or `None` if there was no answer.
pub fn send(client: ClientBuilder, request: impl FnOnce(&Client) -> RequestBuilder) -> Option<(u16, String)> {
    ibscope_certs::install_provider();
    let exchange = async {
        let answer = request(&client.no_proxy().build().unwrap()).send().await.ok()?;
        Some((answer.status().as_u16(), answer.text().await.ok()?))
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(exchange)
}

/// Without the time that it takes to read the system's CAs.
pub fn plain() -> ClientBuilder {
    Client::builder().tls_certs_only([])
}

pub fn get(url: &str, query: &[(&str, &str)]) -> Option<(u16, String)> {
    send(plain(), |client| client.get(reqwest::Url::parse_with_params(url, query).unwrap()))
}

#[track_caller]
pub fn json(url: &str, query: &[(&str, &str)]) -> Value {
    let answer = get(url, query).unwrap();
    assert_eq!(answer.0, 200, "{url} {query:?}: {}", answer.1);
    serde_json::from_str(&answer.1).unwrap()
}

/// For a program that cannot pick a port and tell it.
pub fn free_address() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}
