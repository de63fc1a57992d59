//! The connections to the Unix socket. A client that leaks them must use up neither our files nor the socket.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::caller::Caller;

/// Past this many the oldest is closed, once it has had its answer.
const KEPT_CONNECTIONS: usize = 128;
/// With those that are still waiting for it.
const MAX_CONNECTIONS: usize = 256;
/// When thousands of checks start at once, a client may be slow to send what it has connected for.
const TIME_TO_ASK: Duration = Duration::from_secs(1);

pub async fn accept(listener: UnixListener, router: Router) {
    let (places, mut kept) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), VecDeque::<CancellationToken>::new());
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // As when there are no descriptors left.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        kept.retain(|closing| !closing.is_cancelled());
        if kept.len() == KEPT_CONNECTIONS
            && let Some(oldest) = kept.pop_front()
        {
            oldest.cancel();
        }
        let (closing, router) = (CancellationToken::new(), router.clone());
        kept.push_back(closing.clone());
        tokio::spawn(async move { (converse(stream, router, closing).await, place) });
    }
}

async fn converse(stream: UnixStream, router: Router, closing: CancellationToken) {
    let _cancelled_at_the_end = closing.drop_guard_ref();
    let (caller, router, has_asked) = (Caller::of(&stream), TowerToHyperService::new(router), AtomicBool::new(false));
    let service = service_fn(|mut request: Request<Incoming>| {
        has_asked.store(true, Relaxed);
        request.extensions_mut().insert(caller);
        router.call(request)
    });
    let mut connection = std::pin::pin!(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    let time_to_ask = tokio::time::sleep(TIME_TO_ASK);
    tokio::select! { biased; _ = &mut connection => return, () = closing.cancelled() => {} }
    if !has_asked.load(Relaxed) {
        tokio::select! { biased; _ = &mut connection => return, () = time_to_ask => {} }
    }
    if has_asked.load(Relaxed) {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
