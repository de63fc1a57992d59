use std::cell::Cell;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use http_body_util::BodyExt;
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;

use super::{ErrorBody, PREFIX, SIMULATED_HEADER};

pub type Query = Vec<(&'static str, String)>;

pub struct Client {
    socket: PathBuf,
    runtime: tokio::runtime::Runtime,
    simulated: Cell<bool>,
}

impl Client {
    pub fn new(socket: PathBuf) -> anyhow::Result<Self> {
        Ok(Self {
            socket,
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            simulated: false.into(),
        })
    }

    /// Whether the last answer came from a demo.
    pub fn is_simulated(&self) -> bool {
        self.simulated.get()
    }

    pub fn get<T: DeserializeOwned>(&self, route: &str, query: &Query) -> anyhow::Result<T> {
        self.send(Method::GET, route, query, String::new())
    }

    pub fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        query: &Query,
        body: String,
    ) -> anyhow::Result<T> {
        self.block_on(self.request(method, route, query, body))
    }

    pub fn is_answered(&self) -> bool {
        crate::socket::is_alive(&self.socket)
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    async fn request<T: DeserializeOwned>(
        &self,
        method: Method,
        route: &str,
        query: &Query,
        body: String,
    ) -> anyhow::Result<T> {
        let socket = self.socket.display();
        let stream = UnixStream::connect(&self.socket).await.map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::ConnectionRefused => anyhow!(
                "no aggregator is running on {socket}. Start `ibscope serve` or `ibscope demo`, or name its socket with --socket; \
                 `ibscope scan` needs none"
            ),
            ErrorKind::PermissionDenied => anyhow!("no permission to use {socket}: run as its owner, or join its group"),
            _ => anyhow!("cannot connect to {socket}: {error}"),
        })?;
        let uri = format!("{PREFIX}/{route}?{}", serde_urlencoded::to_string(query)?);
        let request = Request::builder().method(method).uri(uri).header("host", "localhost").body(body);
        let request =
            request.context("the selectors are longer than the limit of 64 KiB; use a host list or a glob")?;
        let exchange = async {
            let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            let (head, body) = sender.send_request(request).await?.into_parts();
            Ok::<_, hyper::Error>((head, body.collect().await?.to_bytes()))
        };
        let (head, body) = exchange.await.with_context(|| format!("the aggregator on {socket} did not answer"))?;
        self.simulated.set(head.headers.contains_key(SIMULATED_HEADER));
        if !head.status.is_success() {
            bail!(serde_json::from_slice(&body).map_or_else(|_| head.status.to_string(), |body: ErrorBody| body.error));
        }
        serde_json::from_slice(&body).context("the aggregator's answer makes no sense; is it newer than this client?")
    }
}
