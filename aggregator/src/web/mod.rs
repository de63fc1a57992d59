//! The web page. Each page is made here from the API's answers, and maud escapes all text in it.
//!
//! All addresses are relative and one level deep, so that it works under any path of a proxy.

mod address;
mod charts;
mod events;
mod failure;
mod form;
mod frame;
mod hardware;
mod health;
pub mod http;
mod isolation;
mod jobs;
mod link;
mod map;
mod markup;
mod node;
mod overview;
mod plot;
mod problems;
mod search;
mod tables;

use std::sync::Arc;

use axum::http::{StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Redirect};
use axum::routing::get;
use axum::{Router, middleware};
use maud::Markup;

use crate::api::{Budget, Failure, Parameters};
use crate::daemon::Shared;

struct Page {
    status: StatusCode,
    title: String,
    body: Markup,
}

enum Outcome {
    Shown(Page),
    Elsewhere(String),
}

impl Outcome {
    fn page(title: impl Into<String>, body: Markup) -> Self {
        Self::Shown(Page { status: StatusCode::OK, title: title.into(), body })
    }
}

/// It gets the parameters as they were typed, so that a form can show them again.
type Maker = fn(&Shared, &Parameters) -> Result<Outcome, Failure>;

const PAGES: [(&str, Maker); 12] = [
    ("/", overview::page),
    ("/cables", hardware::cables),
    ("/events", events::page),
    ("/inventory", hardware::inventory),
    ("/job", jobs::page),
    ("/jobs", jobs::list),
    ("/link", link::page),
    ("/links", map::links_page),
    ("/map", map::page),
    ("/node", node::page),
    ("/search", search::page),
    ("/ticket", hardware::ticket),
];
const SCRIPTS: [(&str, &str); 3] = [
    ("refresh.js", include_str!("refresh.js")),
    ("zoom.js", include_str!("zoom.js")),
    ("copy.js", include_str!("copy.js")),
];

/// Adds the pages to the API's routes.
pub fn beside(api: Router, shared: &Arc<Shared>, budget: &Budget) -> Router {
    let file = |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    let mut router = api.route("/style.css", file("text/css; charset=utf-8", include_str!("style.css")));
    for (name, text) in SCRIPTS {
        router = router.route(&format!("/{name}"), file("text/javascript; charset=utf-8", text));
    }
    for (path, make) in PAGES {
        let (shared, budget) = (shared.clone(), budget.clone());
        let serve = async move |uri: Uri| {
            let (own, asked) = (shared.clone(), Parameters::of(&uri, shared.clock.now().wall));
            let caveats = asked.as_ref().map(|asked| asked.caveats.clone()).unwrap_or_default();
            let page = match budget.spend(move || make(&own, &filled_in(asked?))).await {
                Ok(Outcome::Elsewhere(address)) => return Redirect::to(&address).into_response(),
                Ok(Outcome::Shown(page)) => page,
                Err(failure) => failure::page(failure, "./"),
            };
            (page.status, Html(frame::around(&shared, path, &caveats.take(), &page).into_string())).into_response()
        };
        router = router.route(path, get(serve));
    }
    router.layer(middleware::from_fn_with_state(shared.clone(), failure::explain_wrong_address))
}

/// A form also sends the fields that were left empty.
fn filled_in(mut parameters: Parameters) -> Parameters {
    parameters.pairs.retain(|(_, value)| !value.trim().is_empty());
    parameters
}
