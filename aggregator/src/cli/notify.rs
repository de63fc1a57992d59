use anyhow::{anyhow, ensure};
use reqwest::Method;

use crate::api::Received;
use crate::api::client::Client;
use crate::app::settings::Settings;
use crate::daemon::notify;
use crate::daemon::notify::Trial;
use crate::text;
use crate::text::output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send a test event through the notifiers, and say how each did
    Test {
        /// [default: all]
        names: Vec<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the MIB of the SNMP traps
    Mib,
}

/// A running aggregator sends the test, since it has the user and the environment that count.
pub fn run(
    command: Command,
    aggregator: impl FnOnce() -> anyhow::Result<Client>,
    settings: impl FnOnce() -> anyhow::Result<Settings>,
) -> anyhow::Result<()> {
    let Command::Test { names, json } = command else {
        return Ok(output::print(include_str!("../../IBSCOPE-MIB.txt"))?);
    };
    let client = aggregator()?;
    let trials: Received<Vec<Trial>> = if client.is_answered() {
        client.send(
            Method::POST,
            "notify/test",
            &names.into_iter().map(|name| ("name", name)).collect(),
            String::new(),
        )?
    } else {
        output::note("No aggregator is running, so the test is sent from here.");
        let settings = settings()?;
        let fabric = settings.fabric.clone().map_or_else(ibscope_common::daemon::host_name, Ok)?;
        let sender = notify::Sender {
            fabric,
            is_named: true,
            web_url: settings.web_url.as_ref().map(ToString::to_string),
            monitor: None,
        };
        Received::of(
            client.block_on(notify::try_out(&settings.notify, &sender, &names)).map_err(|error| anyhow!(error))?,
        )?
    };
    ensure!(!trials.is_empty(), "no notifier is set; `ibscope config default` shows how to add one");
    let row = |trial: &Trial| {
        vec![
            trial.name.clone(),
            trial.channel.clone(),
            match (&trial.error, &trial.answer) {
                (Some(error), _) => format!("FAILED: {error}"),
                (None, Some(answer)) => format!("sent, and answered with {answer}"),
                (None, None) => "sent; look for it at the receiver".to_owned(),
            },
        ]
    };
    output::print(&if json {
        output::json(&trials)?
    } else {
        text::table(&["NOTIFIER", "CHANNEL", "RESULT"], trials.iter().map(row))
    })?;
    let failed = trials.iter().filter(|trial| trial.error.is_some()).count();
    ensure!(failed == 0, "{failed} of {} notifiers failed", trials.len());
    Ok(())
}
