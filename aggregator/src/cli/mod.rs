//! The command line. Each query has a file that asks the API and shows the answer.

mod cables;
mod certify;
mod certs;
mod check;
mod close_up;
mod config;
mod counters;
mod diff;
mod events;
mod forget;
mod hardware;
mod help;
mod history;
mod inventory;
mod isolation;
mod jobs;
mod links;
mod notify;
mod perfmgr;
mod problems;
mod promote;
mod remarks;
mod report;
mod routes;
mod routing;
mod scan;
mod self_test;
mod show;
mod silence;
mod source;
mod status;
mod store;
mod ticket;
mod top;
mod topology;
mod watch;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use ibscope_common::daemon;
use ibscope_common::manual::Describe;
use ibscope_common::text::FileError;
use ibscope_core::model::time;
use jiff::Timestamp;

use crate::api::client::{Client, Query, Remote};
use crate::api::socket;
use crate::app::demo;
use crate::app::serve::{on_runtime, serve};
use crate::app::settings::{ServeFlags, Settings};
use crate::text::output;

/// Tells which InfiniBand cable is bad, in which direction, and since when.
///
/// Settings come from flags, then IBSCOPE_* variables, then the settings file.
/// Exit status: 0 fine, 1 problems or differences found, 2 failure or cannot tell.
#[derive(Parser)]
#[command(name = "ibscope", version)]
struct Arguments {
    /// The settings file [default: /etc/ibscope/ibscope.toml, if it exists]
    #[arg(long, global = true, env = "IBSCOPE_CONFIG", value_name = "FILE", help_heading = "Everywhere")]
    config: Option<PathBuf>,
    /// The aggregator's socket [default: that of a running aggregator or demo]
    #[arg(long, global = true, env = "IBSCOPE_SOCKET", value_name = "PATH", help_heading = "Everywhere")]
    socket: Option<PathBuf>,
    #[command(flatten)]
    remote: Remote,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Try ibscope on a simulated fabric
    Demo(demo::Arguments),
    /// Read the whole fabric once, changing nothing; needs no daemon
    Scan(scan::Arguments),
    /// Check ibscope's readings and assumptions on this fabric, changing nothing
    SelfTest(self_test::Arguments),
    /// Run the aggregator
    Serve(Box<ServeFlags>),
    /// Show how the aggregator and its agents are doing
    Status(status::Arguments),
    /// List what is wrong, worst first, with the evidence and the next step
    Problems(problems::Arguments),
    /// Watch the problems, and the links with most load, stalls or errors
    Top(top::Arguments),
    /// List the links, with both ends, traffic and errors
    Links(links::Arguments),
    /// List the cables' modules: part, serial, temperature, light and bit error rate
    Cables(cables::Arguments),
    /// List the switches and adapters: model, serial, firmware, fans and supplies
    Inventory(inventory::Arguments),
    /// Print all that a vendor's support asks for about a link or a device
    Ticket(ticket::Arguments),
    /// Show each port's totals, or what it counted in a span of time
    Counters(counters::Arguments),
    /// Show links' rates, errors and events over time [default: the last hour]
    History(history::Arguments),
    /// Read some links ten times a second, for the bursts and stalls that an average hides
    CloseUp(close_up::Arguments),
    /// List what has happened
    Events(events::Arguments),
    /// Show all about a host, switch, port or link
    Show(show::Arguments),
    /// Follow the switches' tables from one port to another
    Route(routes::RouteArguments),
    /// List the hosts that depend on a link or a switch
    Affected(routes::AffectedArguments),
    /// Check the routes for broken paths, loops and imbalance
    Routing(routing::Arguments),
    /// List the jobs, with the problems on their links [default: the last day]
    Jobs(jobs::ListArguments),
    /// Say whether the network hurt a job
    Job(jobs::JobArguments),
    /// Record a job's start or end, for schedulers other than Slurm
    PostJob(jobs::PostArguments),
    /// Check whether hosts are fit for a job: pass, fail or unknown
    Check(check::Arguments),
    /// Export the fabric for ibnetdiscover, Graphviz or Slurm, or list a switch's routes
    Topology(topology::Arguments),
    /// Compare the fabric with a plan or with its past, or compare two files
    Diff(diff::Arguments),
    /// Pass or fail each link, by its record since a bring-up or a repair
    Certify(certify::Arguments),
    /// Report availability, faults, hurt jobs and parts to order [default: the last 7 days]
    Report(report::Arguments),
    /// Clear hardware counters; totals are kept
    Reset(hardware::Order),
    /// Disable, enable or retrain a switch's port
    #[command(subcommand)]
    Port(hardware::PortCommand),
    /// List the links that were isolated automatically, undo that, or pause it
    Isolation(isolation::Arguments),
    /// Acknowledge a problem; it then pages again only if it gets worse
    #[command(alias = "acknowledge")]
    Ack(remarks::AckArguments),
    /// Give a problem a note, or a ticket
    Note(remarks::NoteArguments),
    /// Make this aggregator the active one while its partner is down
    Promote(promote::Arguments),
    /// Mute the notifications of some ports or kinds for a time
    Silence(silence::Arguments),
    /// Retire what was removed for good, and close its problems
    Forget(forget::Arguments),
    /// Try the notifiers, or print the MIB
    #[command(subcommand)]
    Notify(notify::Command),
    /// Back up, restore or check the store
    Store(store::Arguments),
    /// Make, renew and revoke the certificates of the aggregator and its agents
    #[command(subcommand)]
    Certs(certs::Command),
    /// Check a settings file, or print the default one
    #[command(subcommand)]
    Config(config::Command),
    #[command(flatten)]
    Describe(Describe),
}

/// How a command that did its work ends.
#[derive(PartialEq, Eq)]
enum Verdict {
    Fine,
    ProblemsFound,
    /// Nothing was found, but not all was seen.
    CannotTell,
}

impl Verdict {
    fn of(has_found: bool, has_unseen: bool) -> Self {
        if has_found {
            Self::ProblemsFound
        } else if has_unseen {
            Self::CannotTell
        } else {
            Self::Fine
        }
    }
}

#[derive(clap::Args)]
struct Selectors {
    /// A name, glob, host list (node[001-016]), GUID, lid:N, IPoIB address or job:ID; add /PORT for one port
    #[arg(value_name = "SELECTOR")]
    selectors: Vec<String>,
}

impl Selectors {
    fn query(&self) -> Query {
        selecting(&self.selectors)
    }
}

fn selecting(selectors: &[String]) -> Query {
    selectors.iter().map(|selector| ("select", selector.clone())).collect()
}

fn sudo_user() -> Option<(&'static str, String)> {
    std::env::var("SUDO_USER").ok().map(|user| ("sudo_user", user))
}

#[derive(clap::Args)]
struct Span {
    /// Look back to then: 2h, 02:47, "yesterday 22:00", a date or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = time::parse_local)]
    since: Option<Timestamp>,
    /// Look only up to then
    #[arg(long, value_name = "TIME", value_parser = time::parse_local)]
    until: Option<Timestamp>,
}

impl Span {
    fn query(&self) -> Query {
        let given = [("since", self.since), ("until", self.until)].into_iter();
        given.filter_map(|(name, time)| Some((name, time?.to_string()))).collect()
    }
}

pub fn main() -> ExitCode {
    let matches = help::grouped(Arguments::command()).get_matches();
    match run(Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())) {
        Ok(Verdict::Fine) => ExitCode::SUCCESS,
        Ok(Verdict::ProblemsFound) => ExitCode::from(1),
        Ok(Verdict::CannotTell) => ExitCode::from(2),
        Err(error) => daemon::report_failure("ibscope", error.as_ref()),
    }
}

fn run(arguments: Arguments) -> anyhow::Result<Verdict> {
    let Arguments { config, socket, remote, command } = arguments;
    let settings = || load_settings(config.as_deref(), socket.as_deref());
    let client = || match (&remote.url, &socket) {
        (Some(url), _) => Client::at(url, &remote),
        (None, Some(socket)) => Client::on_socket(socket.clone()),
        (None, None) => Client::on_socket(settings()?.socket.unwrap_or_else(socket::find)),
    };
    match command {
        Command::Demo(arguments) => on_runtime(demo::run(arguments, socket))?,
        Command::Scan(arguments) => return scan::run(&arguments, settings()?),
        Command::SelfTest(arguments) => return self_test::run(&arguments, settings()?),
        Command::Serve(flags) => {
            let (config, socket) = (config.clone(), socket.clone());
            serve(move || {
                let mut settings = load_settings(config.as_deref(), socket.as_deref())?;
                flags.apply(&mut settings);
                Ok(settings)
            })?;
        }
        Command::Problems(arguments) => return problems::run(&arguments, &client()?),
        Command::Route(arguments) => return routes::route(&arguments, &client()?),
        Command::Routing(arguments) => return routing::run(&arguments, &client()?),
        Command::Jobs(arguments) => return jobs::list(&arguments, &client()?),
        Command::Job(arguments) => return jobs::job(&arguments, &client()?),
        Command::PostJob(arguments) => jobs::post(arguments, &client()?)?,
        Command::Check(arguments) => return check::run(&arguments, &client()?),
        Command::Diff(arguments) => return diff::run(&arguments, client, &settings()?),
        Command::Certify(arguments) => return certify::run(&arguments, &client()?),
        Command::CloseUp(arguments) => return close_up::run(&arguments, &client()?),
        Command::Top(arguments) => top::run(arguments, client()?)?,
        Command::Show(arguments) => show::run(&arguments, &client()?)?,
        Command::Affected(arguments) => routes::affected(&arguments, &client()?)?,
        Command::Topology(arguments) => topology::run(&arguments, &client()?)?,
        Command::Reset(order) => hardware::reset(&order, &client()?)?,
        Command::Port(command) => hardware::port(&command, &client()?)?,
        Command::Report(arguments) => report::run(&arguments, &client()?)?,
        Command::Isolation(arguments) => isolation::run(arguments, &client()?)?,
        Command::Ack(arguments) => remarks::acknowledge(arguments, &client()?)?,
        Command::Note(arguments) => remarks::note(arguments, &client()?)?,
        Command::Promote(arguments) => promote::run(&arguments, &client()?)?,
        Command::Silence(arguments) => silence::run(&arguments, &client()?)?,
        Command::Forget(arguments) => forget::run(&arguments, &client()?)?,
        Command::Notify(command) => notify::run(command, client, || Ok(settings()?))?,
        Command::Status(arguments) => status::run(&arguments, &client()?)?,
        Command::Links(arguments) => links::run(&arguments, &client()?)?,
        Command::Cables(arguments) => cables::run(&arguments, client, || Ok(settings()?))?,
        Command::Inventory(arguments) => inventory::run(&arguments, client, || Ok(settings()?))?,
        Command::Ticket(arguments) => ticket::run(&arguments, &client()?)?,
        Command::Counters(arguments) => counters::run(&arguments, &client()?)?,
        Command::History(arguments) => history::run(&arguments, &client()?)?,
        Command::Store(arguments) => store::run(arguments, client, settings()?)?,
        Command::Events(arguments) => events::run(&arguments, &client()?)?,
        Command::Certs(command) => certs::run(command)?,
        Command::Config(command) => config::run(command, config)?,
        Command::Describe(describe) => describe.run(Arguments::command())?,
    }
    Ok(Verdict::Fine)
}

fn load_settings(config: Option<&Path>, socket: Option<&Path>) -> Result<Settings, FileError> {
    Settings::load(config).map(|file| Settings { socket: socket.map(Path::to_owned).or(file.socket.clone()), ..file })
}
