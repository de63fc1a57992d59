//! `ibscope demo`: the real aggregator and real agents, over real QUIC, on a simulated fabric.

mod hosts;
mod jobs;
mod story;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hosts::Hosts;
use ibscope_common::daemon;
use ibscope_common::daemon::LevelFilter;
use ibscope_common::settings::duration_in;
use ibscope_common::topology::{NodeKind, Topology};
use ibscope_core::model::{Event, EventKind};
use ibscope_core::topology::Selection;
use ibscope_fabric::poll::LocalPort;
use ibscope_sim::{Fabric, FatTree, Time};
use ibscope_store::EventQuery;
use story::Story;
use tokio::time::{Instant, sleep};

use super::serve::Aggregator;
use super::settings::Settings;
use crate::api;
use crate::api::socket;
use crate::daemon::Shared;
use crate::text::output;

const TREE: FatTree = FatTree { spines: 2, leaves: 4, hosts_per_leaf: 6 };
const INTERVAL: Duration = Duration::from_secs(1);
const FIRST_REPORT_BY: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
pub struct Arguments {
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long, value_name = "DURATION", value_parser = |typed: &str| duration_in(typed, Duration::ZERO..=Duration::from_secs(365 * 86_400)))]
    duration: Option<Duration>,
    /// Simulate this output of ibnetdiscover [default: a small fat tree]
    #[arg(long, value_name = "FILE")]
    topology: Option<PathBuf>,
    /// Where the web page is served; port 0 is any that is free
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:0")]
    http: SocketAddr,
}

pub async fn run(arguments: Arguments, socket: Option<PathBuf>) -> anyhow::Result<()> {
    let started = Instant::now();
    daemon::start_logging(LevelFilter::ERROR);
    let stop = daemon::stop_on_signal()?;
    let topology = arguments.topology.as_deref().map_or_else(|| Ok(TREE.topology()), Topology::read)?;
    let cabled = || topology.ports().filter(|(_, port)| port.peer.is_some()).map(|(id, _)| id);
    let adapter = cabled().find(|id| topology.nodes[&id.guid].kind == NodeKind::Adapter);
    let head = adapter
        .or_else(|| cabled().next().map(|id| ibscope_common::PortId::new(id.guid, 0)))
        .context("the topology has no links")?;
    let fabric = Fabric::new(topology, head, Time::Real, 1);

    let folder =
        tempfile::Builder::new().prefix("ibscope-demo-").tempdir().context("cannot make a folder for the demo")?;
    let certs = folder.path().join("certs");
    ibscope_certs::init(&certs, "localhost")?;
    let socket = socket.map_or_else(socket::for_demo, Ok)?;
    let settings = Settings {
        interval: INTERVAL,
        physical_interval: INTERVAL,
        certs: Some(certs.clone()),
        listen: (Ipv4Addr::LOCALHOST, 0).into(),
        socket: Some(socket.clone()),
        http: Some(arguments.http),
        state_dir: folder.path().join("state"),
        keep_samples: Duration::from_secs(3_600),
        ..Settings::default()
    };
    let story = Story::begin(&fabric, head);
    let port =
        LocalPort { transport: Box::new(fabric.attach(head)), name: "a simulated adapter".to_owned(), simulated: true };
    let aggregator = Aggregator::open(settings, |_, _| Ok(port))?;
    let shared = aggregator.shared.clone();
    output::print("This fabric is simulated. The aggregator, the agents and QUIC between them are the real ones.\n\n")?;

    let agents_stopped = tokio_util::sync::CancellationToken::new();
    let playing = async {
        let _then_stop_the_aggregator = agents_stopped.drop_guard_ref();
        let mut hosts = Hosts::start(&fabric, folder.path(), &certs, shared.listen.context("there is no listener")?)?;
        let play = async {
            while !is_ready(&shared, hosts.all().count()) && started.elapsed() < FIRST_REPORT_BY {
                sleep(Duration::from_millis(100)).await;
            }
            let spare: Vec<_> =
                hosts.all().map(|(_, adapters)| adapters[0]).filter(|&adapter| !story.has_a_part(adapter)).collect();
            let (own, unlucky) = (shared.clone(), story.unlucky);
            tokio::task::spawn_blocking(move || jobs::post(&own, unlucky, &spare)).await??;
            output::print(&first_report(&shared, &socket))?;
            let left = arguments.duration.map_or(Duration::MAX, |duration| duration.saturating_sub(started.elapsed()));
            tokio::select! {
                ended = story.play(&mut hosts) => ended,
                ended = narrate(shared.clone()) => ended,
                () = sleep(left) => Ok(()),
            }
        };
        let played = stop.run_until_cancelled(play).await.unwrap_or(Ok(()));
        hosts.stop().await.and(played)
    };
    tokio::try_join!(aggregator.run(agents_stopped.clone()), playing).map(drop)
}

/// Prints the turns of the story as the aggregator sees them.
async fn narrate(shared: Arc<Shared>) -> anyhow::Result<()> {
    let mut newest = shared.last_event.subscribe();
    let mut after = *newest.borrow();
    loop {
        let last = *newest.wait_for(|&id| id > after).await?;
        let shared = shared.clone();
        let search = move || {
            let is_a_turn = |event: &Event| {
                matches!(event.kind, EventKind::ProblemOpened | EventKind::HostRebooted | EventKind::AgentStopped)
            };
            let query = EventQuery {
                after,
                since: None,
                limit: 100,
                oldest: true,
                wanted: &|event| event.id <= last && is_a_turn(event),
            };
            let unsaved = shared.monitor().event_log().unsaved().cloned().collect();
            shared.archive.events(&query, unsaved)
        };
        output::print(
            &tokio::task::spawn_blocking(search).await??.iter().map(crate::text::events::line).collect::<String>(),
        )?;
        after = last;
    }
}

/// A rate takes two readings, and its problem a moment more.
fn is_ready(shared: &Shared, agents: usize) -> bool {
    let status = api::status::in_memory(shared);
    status.sweep.count >= 3 && status.agents.connected == agents && status.agents.ports >= agents
}

fn first_report(shared: &Shared, socket: &Path) -> String {
    let status = crate::text::status::describe(&api::status::of(shared));
    let links = api::links::of(&shared.monitor(), &Selection::default(), shared.clock.now());
    let notable: Vec<_> = links.iter().filter(|link| crate::text::links::is_notable(link)).collect();
    let program = std::env::args().next().unwrap_or_else(|| "ibscope".to_owned());
    let flag = if socket::find() == socket {
        String::new()
    } else {
        format!(" --socket {}", quoted(&socket.to_string_lossy()))
    };
    let [near, far] =
        notable.first().map(|link| link.ends.each_ref().map(|end| quoted(&end.to_string()))).unwrap_or_default();
    let commands = [
        "top",
        "problems",
        "status",
        "links",
        "cables",
        "jobs",
        &format!("job {}", jobs::HURT),
        &format!("counters {near} {far}"),
        "events --follow",
    ];
    let commands: String =
        commands.iter().map(|command| format!("  {} {}{flag}\n", quoted(&program), command.trim_end())).collect();
    let problems: Vec<_> = shared.monitor().problems().ranked().into_iter().cloned().collect();
    let problems = crate::text::problems::describe(&problems, Some(shared.clock.now().wall), false);
    let page = shared.http.as_deref().unwrap_or_default();
    format!(
        "{status}\n{problems}\nIn the next 15 seconds a link flaps, a host reboots, a link narrows, a hot spot forms\n\
         and an optic fades.\n\
         Open {page} in a browser, or try in another terminal:\n{commands}\nCtrl-C stops the demo.\n\n"
    )
}

/// As one word for a shell.
fn quoted(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
