//! The catalogue's routes as an HTTP service.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{RawPathParams, State};
use axum::http::{Extensions, HeaderMap, HeaderValue, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use axum::{Json, Router, middleware};
use tokio::net::UnixListener;

use super::catalogue::Operation;
use super::released_client::KnownKinds;
use super::{
    Budget, Failure, PREFIX, Parameters, SIMULATED_HEADER, bad_request, catalogue, connections, health, openapi,
};
use crate::daemon::Shared;

/// `more` has the routes that are served beside the API's own.
pub async fn serve(listener: UnixListener, shared: Arc<Shared>, more: Router<Arc<Shared>>) {
    connections::accept(listener, router(shared, &Budget::unlimited(), more, true)).await;
}

/// For TCP, where nobody is known well enough to change anything.
pub fn read_only(shared: Arc<Shared>, budget: &Budget, more: Router<Arc<Shared>>) -> Router {
    router(shared, budget, more, false)
}

fn router(shared: Arc<Shared>, budget: &Budget, mut router: Router<Arc<Shared>>, is_socket: bool) -> Router {
    for operation in catalogue::all() {
        let Ok(method) = MethodFilter::try_from(operation.method.clone()) else { continue };
        let (path, operation, budget) = (format!("{PREFIX}{}", operation.path), Arc::new(operation), budget.clone());
        let handle = async move |State(shared): State<Arc<Shared>>,
                                 uri: Uri,
                                 path: RawPathParams,
                                 extensions: Extensions,
                                 headers: HeaderMap,
                                 body: Bytes| {
            if operation.needs_socket && !is_socket {
                let cause = "that works only on the aggregator's Unix socket: HTTP is read-only";
                return Err(Failure(StatusCode::FORBIDDEN, cause.to_owned()));
            }
            let caller = extensions.get().copied().unwrap_or_default();
            let parameters = Parameters {
                caller,
                known_kinds: KnownKinds::of(&headers),
                body,
                ..Parameters::of(&uri, shared.clock.now().wall)?
            };
            let parameters = path.iter().fold(parameters, |all, (name, value)| all.with(name, value));
            check(&operation, &parameters)?;
            let caveats = parameters.caveats.clone();
            let mut response = (operation.handler)(shared, parameters, budget).await.into_response();
            caveats.write_to(response.headers_mut());
            Ok(response)
        };
        router = router.route(&path, on(method, handle));
    }
    let simulated = shared.simulated;
    let mark = move |mut response: Response| async move {
        if simulated {
            response.headers_mut().insert(SIMULATED_HEADER, HeaderValue::from_static("true"));
        }
        response
    };
    let unknown = async || {
        Failure(StatusCode::NOT_FOUND, "there is no such route; is the aggregator older than this client?".to_owned())
    };
    router
        .route(&format!("{PREFIX}/openapi.json"), get(async || Json(openapi::document())))
        .route("/healthz", health::route())
        .fallback(unknown)
        .layer(middleware::map_response(mark))
        .with_state(shared)
}

/// Only what is documented is taken, so the document cannot fall behind the code.
fn check(operation: &Operation, parameters: &Parameters) -> Result<(), Failure> {
    let is_known = |name: &str| operation.required.contains(&name) || operation.optional.contains(&name);
    if let Some((name, _)) = parameters.pairs.iter().find(|(name, _)| !is_known(name)) {
        return Err(bad_request(format!("there is no parameter {name:?}")));
    }
    operation.required.iter().try_for_each(|name| parameters.selectors(name).map(drop))
}
