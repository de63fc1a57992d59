use std::cell::Cell;
use std::io;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use ibscope_common::text::printable;
use ibscope_core::model::Caveat;
use reqwest::{Method, Url};
use serde::de::DeserializeOwned;

use super::caveats::Caveats;
use super::status::Status;
use super::{ErrorBody, PREFIX, SIMULATED_HEADER};
use crate::net::{outbound, secret};

const MAX_ADDRESS_BYTES: usize = 65_000;
const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// An answer may take minutes, so the aggregator is asked this often whether it is still there.
const ASK_IF_ALIVE_AFTER: Duration = Duration::from_secs(3);
/// Above the time that `/healthz` allows itself.
const ALIVE_WITHIN: Duration = Duration::from_secs(15);

pub type Query = Vec<(&'static str, String)>;

/// The flags for an aggregator on another machine.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Everywhere")]
pub struct Remote {
    /// Ask this aggregator over HTTP, in place of a socket
    #[arg(long, global = true, env = "IBSCOPE_URL", hide_env_values = true, value_parser = outbound::url)]
    pub url: Option<Url>,
    /// With --url: a file with its token
    #[arg(long, global = true, env = "IBSCOPE_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// With --url: the CA of its certificate [default: the system's]
    #[arg(long, global = true, env = "IBSCOPE_TLS_CA_FILE", value_name = "FILE")]
    tls_ca_file: Option<PathBuf>,
}

pub struct Client {
    http: reqwest::Client,
    base: Url,
    socket: Option<PathBuf>,
    token: Option<String>,
    runtime: tokio::runtime::Runtime,
    simulated: Cell<bool>,
    was_refused: Cell<bool>,
    caveats: Caveats,
}

impl Client {
    pub fn on_socket(socket: PathBuf) -> anyhow::Result<Self> {
        let base = "http://localhost".parse()?;
        let builder = outbound::client_for(&base).unix_socket(socket.as_path());
        Ok(Self { socket: Some(socket), ..Self::new(builder, base)? })
    }

    pub fn at(url: &Url, remote: &Remote) -> anyhow::Result<Self> {
        let mut builder = outbound::client_for(url).connect_timeout(CONNECT_WITHIN);
        if let Some(path) = &remote.tls_ca_file {
            builder = outbound::trusting(builder, path)?;
        }
        Ok(Self {
            token: remote.token_file.as_deref().map(secret::read).transpose()?,
            ..Self::new(builder, url.clone())?
        })
    }

    fn new(builder: reqwest::ClientBuilder, base: Url) -> anyhow::Result<Self> {
        // Between requests nothing runs, so nothing would see a kept connection close.
        let http = outbound::build(builder.pool_max_idle_per_host(0))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self {
            http,
            base,
            socket: None,
            token: None,
            runtime,
            simulated: false.into(),
            was_refused: false.into(),
            caveats: Caveats::default(),
        })
    }

    /// Whether the last answer came from a demo.
    pub fn is_simulated(&self) -> bool {
        self.simulated.get()
    }

    /// Whether the aggregator found fault with the last request that it answered.
    pub fn was_refused(&self) -> bool {
        self.was_refused.get()
    }

    /// Those of the answers since they were last taken.
    pub fn take_caveats(&self) -> Vec<Caveat> {
        self.caveats.take()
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

    /// An aggregator that was named by its URL is never done without.
    pub fn is_answered(&self) -> bool {
        self.socket.as_deref().is_none_or(ibscope_common::socket_file::is_alive)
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
        let mut url = self.base.clone();
        url.set_path(&format!("{}{PREFIX}/{route}", self.base.path().trim_end_matches('/')));
        url.set_query(Some(&serde_urlencoded::to_string(query)?));
        ensure!(
            url.as_str().len() <= MAX_ADDRESS_BYTES,
            "the selectors are longer than the limit of 64 KiB; use a host list or a glob"
        );
        let request = self
            .token
            .iter()
            .fold(self.http.request(method, url).body(body), |request, token| request.bearer_auth(token));
        let mut answer = self.while_alive(request.send()).await?;
        self.caveats.read_from(answer.headers());
        self.simulated.set(answer.headers().contains_key(SIMULATED_HEADER));
        self.was_refused.set(answer.status().is_client_error());
        if !answer.status().is_success() {
            let (status, body) = (answer.status(), self.while_alive(answer.bytes()).await?);
            let cause = serde_json::from_slice(&body)
                .map_or_else(|_| status.to_string(), |body: ErrorBody| printable(body.error));
            bail!([vec![cause], self.caveats.unseen()].concat().join(". "));
        }
        while let Some(chunk) = self.while_alive(answer.chunk()).await? {
            out.write_all(&chunk)?;
        }
        Ok(out.flush()?)
    }

    async fn while_alive<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> anyhow::Result<T> {
        tokio::select! { biased;
        done = step => done.map_err(|error| self.explain(error)),
        () = self.until_silent() => bail!("the aggregator on {} has answered nothing for {} s: it is stopped, or hangs. It may still do what it was asked. Look at it with: systemctl status ibscope", self.place(), (ASK_IF_ALIVE_AFTER + ALIVE_WITHIN).as_secs()),
        }
    }

    /// Any answer is a sign of life, a refusal too.
    async fn until_silent(&self) {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/healthz", self.base.path().trim_end_matches('/')));
        loop {
            tokio::time::sleep(ASK_IF_ALIVE_AFTER).await;
            let request =
                self.token.iter().fold(self.http.get(url.clone()), |request, token| request.bearer_auth(token));
            if tokio::time::timeout(ALIVE_WITHIN, async {
                if request.send().await.is_err() {
                    std::future::pending().await
                }
            })
            .await
            .is_err()
            {
                return;
            }
        }
    }

    fn place(&self) -> String {
        self.socket.as_ref().map_or_else(|| self.base.origin().ascii_serialization(), |path| path.display().to_string())
    }

    fn explain(&self, error: reqwest::Error) -> anyhow::Error {
        let place = self.place();
        let (is_connected, error) = (!error.is_connect(), anyhow::Error::new(error.without_url()));
        let kind = error.chain().find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
        match kind.filter(|_| self.socket.is_some()) {
            _ if is_connected => {
                anyhow!("the aggregator on {place} did not answer in full; its log may say why: {}", error.root_cause())
            }
            Some(ErrorKind::NotFound | ErrorKind::ConnectionRefused) => anyhow!(
                "no aggregator is running on {place}. Start `ibscope serve` or `ibscope demo`, or name its socket with --socket; \
                 `ibscope scan` needs none"
            ),
            Some(ErrorKind::WouldBlock) => anyhow!(
                "the aggregator on {place} takes no connections: it is stopped, or hangs. Look at it with: systemctl status ibscope"
            ),
            Some(ErrorKind::PermissionDenied) => {
                anyhow!("no permission to use {place}: run as its owner, or join its group")
            }
            _ => anyhow!("cannot connect to {place}: {}", error.root_cause()),
        }
    }
}
