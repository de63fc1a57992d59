//! The web page. Each page is made here from the API's answers, and maud escapes all text in it.
//!
//! All addresses are relative and one level deep, so that it works under any path of a proxy.

mod events;
mod frame;
mod hardware;
pub mod http;
mod jobs;
mod link;
mod map;
mod node;
mod overview;
mod parts;
mod plot;
mod search;

use std::sync::Arc;

use axum::Router;
use axum::http::{Uri, header};
use axum::response::{Html, IntoResponse, Redirect};
use axum::routing::get;
use maud::{Markup, html};

use crate::api::{Budget, Failure, Parameters};
use crate::daemon::Shared;

enum Page {
    Shown { title: String, body: Markup },
    Elsewhere(String),
}

type Maker = fn(&Shared, &Parameters) -> Result<Page, Failure>;

pub fn router(shared: Arc<Shared>, budget: &Budget) -> Router {
    let pages: [(&str, Maker); 11] = [
        ("/jobs", jobs::list),
        ("/job", jobs::page),
        ("/cables", hardware::cables),
        ("/inventory", hardware::inventory),
        ("/ticket", hardware::ticket),
        ("/", overview::page),
        ("/map", map::page),
        ("/node", node::page),
        ("/link", link::page),
        ("/events", events::page),
        ("/search", search::page),
    ];
    let file = |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    let router = Router::new()
        .route("/style.css", file("text/css; charset=utf-8", include_str!("style.css")))
        .route("/refresh.js", file("text/javascript; charset=utf-8", include_str!("refresh.js")));
    pages.into_iter().fold(router, |router, (path, make)| {
        let (shared, budget) = (shared.clone(), budget.clone());
        let serve = async move |uri: Uri| {
            let (own, asked) = (shared.clone(), Parameters::of(&uri, shared.clock.now().wall));
            let caveats = asked.as_ref().map(|asked| asked.caveats.clone()).unwrap_or_default();
            let page = budget.spend(move || {
                let asked = filled_in(asked?);
                match search::job_address(&asked).filter(|_| path == "/search") {
                    Some(address) => Ok(Page::Elsewhere(address)),
                    None => make(&own, &asked.prepared(&own)?),
                }
            });
            let (page, caveats) = (page.await, caveats.take());
            let framed = |title: &str, body| Html(frame::around(&shared, path, title, &caveats, &body).into_string());
            match page {
                Ok(Page::Shown { title, body }) => framed(&title, body).into_response(),
                Ok(Page::Elsewhere(address)) => Redirect::to(&address).into_response(),
                Err(Failure(status, cause)) => {
                    let title = status.canonical_reason().unwrap_or_default();
                    (status, framed(title, html! { h1 { (title) } p.failure { (cause) } })).into_response()
                }
            }
        };
        router.route(path, get(serve))
    })
}

/// A form also sends the fields that were left empty.
fn filled_in(mut parameters: Parameters) -> Parameters {
    parameters.pairs.retain(|(_, value)| !value.trim().is_empty());
    parameters
}
