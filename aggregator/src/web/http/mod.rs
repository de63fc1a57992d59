//! The listener on TCP, for the web page, the read-only API and the metrics.

mod guard;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::extract::DefaultBodyLimit;
use axum::{Router, middleware};
pub use guard::{Guard, HttpOptions};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};

const MAX_CONNECTIONS: usize = 256;
const MAX_HEAD_BYTES: usize = 80 << 10;
/// For a handshake, and for each request's head.
const SEND_WITHIN: Duration = Duration::from_secs(10);
/// A connection then takes no more requests, and has as long again to finish the last.
const CONNECTION_LIFE: Duration = Duration::from_secs(330);
const REREAD_FILES_EVERY: Duration = Duration::from_secs(5);

pub struct Listener {
    socket: TcpListener,
    guard: watch::Sender<Arc<Guard>>,
    options: HttpOptions,
    pub url: String,
}

impl Listener {
    pub fn bind(options: HttpOptions) -> anyhow::Result<Self> {
        let address = options.address;
        let guard = Guard::load(&options)?;
        let socket = std::net::TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        socket.set_nonblocking(true)?;
        let url = format!("{}://{}", if guard.tls.is_some() { "https" } else { "http" }, socket.local_addr()?);
        if guard.tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!("the token of {url} crosses the network in the clear; set http_cert_file and http_key_file");
        }
        Ok(Self { socket: TcpListener::from_std(socket)?, guard: watch::Sender::new(Arc::new(guard)), options, url })
    }

    pub async fn serve(self, router: Router) {
        let router = router
            .layer(DefaultBodyLimit::max(MAX_HEAD_BYTES))
            .layer(middleware::from_fn_with_state(self.guard.subscribe(), guard::admit));
        tokio::join!(self.accept(router), self.follow_files());
    }

    async fn accept(&self, router: Router) {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(place) = places.clone().acquire_owned().await {
            match self.socket.accept().await {
                Ok((stream, _)) => {
                    let (guard, router) = (self.guard.borrow().clone(), router.clone());
                    tokio::spawn(async move { (serve_connection(stream, &guard, router).await, place) });
                }
                // As when there are no descriptors left.
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    /// A renewed certificate or a new token is taken up by itself.
    async fn follow_files(&self) {
        let mut was_failing = false;
        loop {
            sleep(REREAD_FILES_EVERY).await;
            let options = self.options.clone();
            let Ok(loaded) = tokio::task::spawn_blocking(move || Guard::load(&options)).await else { return };
            match (std::mem::replace(&mut was_failing, loaded.is_err()), loaded) {
                (_, Ok(guard)) => drop(self.guard.send_replace(Arc::new(guard))),
                (false, Err(error)) => {
                    tracing::error!("keeping the old token and certificate of {}: {error}", self.url)
                }
                (true, Err(_)) => {}
            }
        }
    }
}

async fn serve_connection(stream: TcpStream, guard: &Guard, router: Router) {
    let _ = stream.set_nodelay(true);
    let Some(tls) = &guard.tls else { return serve_http(stream, router).await };
    if let Ok(Ok(stream)) = timeout(SEND_WITHIN, tls.accept(stream)).await {
        serve_http(stream, router).await;
    }
}

async fn serve_http(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, router: Router) {
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(SEND_WITHIN).max_buf_size(MAX_HEAD_BYTES);
    // Or else a guesser could hang up, and not wait out the pause after a wrong token.
    builder.half_close(true);
    let mut connection =
        std::pin::pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)));
    if timeout(CONNECTION_LIFE, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(CONNECTION_LIFE, connection).await;
    }
}
