//! Every route, with what it takes and what it gives. The server and the OpenAPI document are made from it.

use std::sync::Arc;

use axum::Json;
use axum::http::Method;
use axum::response::IntoResponse;
use futures_util::future::BoxFuture;
use ibscope_core::alerts::Silence;
use ibscope_core::model::Event;
use ibscope_core::monitor::PostedJob;
use serde::Serialize;
use utoipa::ToSchema;

use super::shape::Shape;
use super::{
    Answer, Budget, Failure, Parameters, affected, cables, certify, check, counters, events, forwarding, history,
    inventory, job, jobs, links, map, nodes, operating, outage, parts, port, problems, reset, route, routing, show,
    slurm_topology, status, store, ticket, top, topology,
};
use super::{close_up, isolation, pair, remarks, report};
use crate::daemon::Shared;
use crate::daemon::notify::Trial;

type Handler = dyn Fn(Arc<Shared>, Parameters, Budget) -> BoxFuture<'static, Answer> + Send + Sync;

pub struct Operation {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub required: &'static [&'static str],
    pub optional: &'static [&'static str],
    pub needs_socket: bool,
    pub body: Option<Shape>,
    /// `None` for plain bytes.
    pub answer: Option<Shape>,
    pub handler: Box<Handler>,
}

pub fn all() -> Vec<Operation> {
    const SPAN: &[&str] = &["select", "since", "until"];
    vec![
        query("/status", status::status, "How the aggregator, the sweep and the agents are doing"),
        query("/problems", problems::problems, "What is wrong, worst first")
            .takes(&["select", "since", "until", "kind", "severity", "routes"]),
        query("/links", links::links, "The links, with traffic and errors")
            .takes(&["select", "since", "until", "worst"]),
        query("/cables", cables::cables, "The cables, with the module and the signal at each end")
            .takes(&["select", "find"]),
        query("/parts", parts::parts, "The modules by part number, with those that have failed").takes(&["select"]),
        query("/inventory", inventory::inventory, "The switches and adapters, with firmware and health")
            .takes(&["select"]),
        query("/ticket", ticket::ticket, "All that a vendor's support asks for").needs(&["select"]).takes(&["since"]),
        query("/counters", counters::counters, "Each port's totals").takes(SPAN),
        query("/history", history::history, "Links over time").takes(&["select", "since", "until", "step"]),
        Operation {
            answer: Some(Shape::of::<Vec<Event>>()),
            ..raw("/events", events::await_events, "What has happened")
        }
        .takes(&["select", "since", "until", "kind", "after", "before", "limit", "wait"]),
        query("/top", top::top, "The busiest, most stalled and most erring links").takes(&["select", "limit"]),
        // It changes nothing, but loads the switches.
        Operation {
            needs_socket: true,
            answer: Some(Shape::of::<close_up::CloseUp>()),
            ..raw("/close-up", close_up::close_up, "Some links in short steps, from now on")
        }
        .needs(&["select"])
        .takes(&["for", "step"]),
        query("/map", map::map, "The switches by tier, in groups").takes(&["select", "group", "open"]),
        query("/nodes", nodes::nodes, "The nodes, by name").takes(&["select", "limit"]),
        query("/show", show::show, "All about some nodes or ports").needs(&["select"]).takes(&["brief"]),
        query("/route", route::route, "The hops from one port to another").needs(&["from", "to"]).takes(&["at"]),
        query("/affected", affected::affected, "The hosts that are routed over a link")
            .needs(&["select"])
            .takes(&["at"]),
        query("/routing", routing::routing, "What is wrong with the forwarding tables, and with the fabric's shape"),
        query("/jobs", jobs::jobs, "The jobs, newest first, each with its problems")
            .takes(&["select", "since", "until", "user", "hurt", "limit"]),
        Operation {
            body: Some(Shape::of::<PostedJob>()),
            ..query("/jobs", jobs::post, "Tell of a job's start or end")
        }
        .changes(Method::POST),
        query("/job", job::job, "Whether the network hurt a job").needs(&["job"]),
        query("/check", check::check, "Whether hosts are fit for a job").needs(&["select"]).takes(&["ports", "rate"]),
        query("/slurm/topology", slurm_topology::switches, "The switches of a topology.conf").takes(&["select"]),
        query("/outage", outage::outage, "The hosts that depend on some switches").needs(&["select"]),
        query("/forwarding", forwarding::forwarding, "The tables of some switches").needs(&["select"]),
        query("/topology", topology::topology, "The fabric at one time").takes(&["select", "at"]),
        query("/certify", certify::certify, "Whether links have proved themselves").needs(&["since"]).takes(&[
            "select",
            "observe",
            "min_traffic",
        ]),
        query("/silences", operating::silences, "The silences in force, and those to come"),
        Operation { body: Some(Shape::of::<Silence>()), ..query("/silences", operating::add_silence, "Add a silence") }
            .changes(Method::POST),
        query("/silences/{id}", operating::end_silence, "End a silence").needs(&["id"]).changes(Method::DELETE),
        query("/report", report::report, "The review of a week, or of another time").takes(&["since", "until"]),
        query("/isolation", isolation::list, "The links that are isolated or bad enough to be, and why")
            .takes(&["select"]),
        query("/isolation", isolation::change, "Undo an isolation, tell of a repair, or pause all automatic action")
            .needs(&["action"])
            .takes(&["select", "for", "reason", "sudo_user"])
            .changes(Method::POST),
        query("/remarks", remarks::remark, "Acknowledge problems, or give them a note or a ticket")
            .needs(&["select"])
            .takes(&["kind", "acknowledged", "note", "ticket", "sudo_user"])
            .changes(Method::POST),
        query("/promote", pair::promote, "Act although the other aggregator does not answer")
            .takes(&["sudo_user"])
            .changes(Method::POST),
        // It must not wait behind slow queries, or the standby would take over.
        Operation {
            answer: Some(Shape::of::<pair::HandoverView>()),
            ..raw("/handover", pair::unqueued_handover, "What a standby follows")
        }
        .takes(&["standby", "acts", "fault"]),
        query("/forget", operating::forget, "Retire what is gone or repaired")
            .needs(&["select"])
            .takes(&["dry_run"])
            .changes(Method::POST),
        query("/reset", reset::reset, "Clear hardware counters")
            .needs(&["select"])
            .takes(&["dry_run", "sudo_user"])
            .changes(Method::POST),
        query("/port", port::port, "Change a switch's port")
            .needs(&["select", "action"])
            .takes(&["speed", "reason", "force", "dry_run", "sudo_user"])
            .changes(Method::POST),
        Operation {
            answer: Some(Shape::of::<Vec<Trial>>()),
            ..raw("/notify/test", operating::test_notifiers, "Send a test event")
        }
        .takes(&["name"])
        .changes(Method::POST),
        query("/store/verify", store::verify, "Read the whole store").changes(Method::POST),
        // Sealing waits for it.
        Operation { needs_socket: true, ..raw("/store/backup", store::backup, "A backup of the store") },
    ]
}

fn raw<F: Future<Output = Answer> + Send + 'static>(
    path: &'static str,
    handler: impl Fn(Arc<Shared>, Parameters, Budget) -> F + Send + Sync + 'static,
    summary: &'static str,
) -> Operation {
    Operation {
        method: Method::GET,
        path,
        summary,
        required: &[],
        optional: &[],
        needs_socket: false,
        body: None,
        answer: None,
        handler: Box::new(move |shared, parameters, budget| Box::pin(handler(shared, parameters, budget))),
    }
}

fn query<T: Serialize + ToSchema + 'static>(
    path: &'static str,
    find: fn(&Shared, &Parameters) -> Result<T, Failure>,
    summary: &'static str,
) -> Operation {
    let handler = move |shared: Arc<Shared>, parameters: Parameters, budget: Budget| async move {
        budget.spend(move || Ok(Json(find(&shared, &parameters.prepared(&shared)?)?).into_response())).await
    };
    Operation { answer: Some(Shape::of::<T>()), ..raw(path, handler, summary) }
}

impl Operation {
    fn needs(self, required: &'static [&'static str]) -> Self {
        Self { required, ..self }
    }

    fn takes(self, optional: &'static [&'static str]) -> Self {
        Self { optional, ..self }
    }

    fn changes(self, method: Method) -> Self {
        Self { method, needs_socket: true, ..self }
    }
}
