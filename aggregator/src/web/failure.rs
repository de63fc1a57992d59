//! What is shown in the place of a page that cannot be.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use ibscope_common::text::nearest;
use maud::html;

use super::{PAGES, Page, frame, markup};
use crate::api::Failure;
use crate::daemon::Shared;

/// `root` leads to the overview.
pub fn page(Failure(status, cause): Failure, root: &str) -> Page {
    let title = match status {
        StatusCode::NOT_FOUND => "Not found",
        _ if status.is_client_error() => "This address has a mistake",
        _ => "The aggregator cannot answer",
    };
    let body = html! {
        h1 { (title) }
        p.failure { (markup::sentence(&cause)) }
        p { "Search for a host, a switch, a serial or a job above, or go to the " a href=(root) { "overview" } ", which lists the problems." }
    };
    Page { status, title: title.to_owned(), body }
}

/// A browser gets a page, where a program gets the API's error.
pub async fn explain_wrong_address(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let path = request.uri().path().to_owned();
    let accepted = request.headers().get(header::ACCEPT).and_then(|accepted| accepted.to_str().ok());
    let wants_a_page = accepted.is_some_and(|accepted| accepted.contains("text/html")) && !path.starts_with("/api/");
    let response = next.run(request).await;
    if response.status() != StatusCode::NOT_FOUND || !wants_a_page || PAGES.iter().any(|(known, _)| *known == path) {
        return response;
    }
    let root = frame::root_from(&path);
    let mut page = page(Failure(StatusCode::NOT_FOUND, format!("there is no page {path}")), &root);
    let meant = nearest(&path, frame::MENU.iter().skip(1).map(|(address, _)| *address)).unwrap_or_default();
    page.body = html! { (page.body) p { "The nearest page is " a href={ (root) (meant.trim_start_matches('/')) } { (meant) } "." } };
    (page.status, Html(frame::around(&shared, &path, &[], &page).into_string())).into_response()
}
