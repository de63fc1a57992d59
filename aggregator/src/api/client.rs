use std::cell::Cell;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use http_body_util::BodyExt;
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use tokio::net::UnixStream;

use super::status::Status;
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
        let mut answer = Vec::new();
        self.block_on(self.request(method, route, query, body, &mut answer))?;
        serde_json::from_slice(&answer).context("the aggregator's answer makes no sense; is it newer than this client?")
    }

    pub fn download(&self, route: &str, out: &mut dyn Write) -> anyhow::Result<()> {
        self.block_on(self.request(Method::GET, route, &Query::new(), String::new(), out))
    }

    pub fn holds_store(&self, folder: &Path) -> bool {
        let Ok(Status { store, .. }) = self.get("status", &Query::new()) else { return false };
        folder.canonicalize().is_ok_and(|folder| Path::new(&store.path).canonicalize().is_ok_and(|held| held == folder))
    }

    pub fn is_answered(&self) -> bool {
        crate::socket::is_alive(&self.socket)
    }

    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(work)
    }

    async fn request(
        &self,
        method: Method,
        route: &str,
        query: &Query,
        body: String,
        out: &mut dyn Write,
    ) -> anyhow::Result<()> {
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
            sender.send_request(request).await
        };
        let silent = || format!("the aggregator on {socket} did not answer in full; its log may say why");
        let (head, mut body) = exchange.await.with_context(silent)?.into_parts();
        self.simulated.set(head.headers.contains_key(SIMULATED_HEADER));
        if !head.status.is_success() {
            let body = body.collect().await.with_context(silent)?.to_bytes();
            bail!(serde_json::from_slice(&body).map_or_else(|_| head.status.to_string(), |body: ErrorBody| body.error));
        }
        while let Some(frame) = body.frame().await {
            out.write_all(&frame.with_context(silent)?.into_data().unwrap_or_default())?;
        }
        Ok(out.flush()?)
    }
}
