//! The commands that change the hardware. Each shows what it would do, and asks.

use anyhow::{bail, ensure};
use ibscope_core::model::counted;
use reqwest::Method;

use super::selecting;
use crate::api::Received;
use crate::api::client::{Client, Query};
use crate::api::intervention::{Intervention, Outcome, PortOutcome};
use crate::text::{or_empty, output};

/// Past this many, those that go well are only counted.
const PORTS_SHOWN: usize = 16;

#[derive(clap::Args)]
pub struct Order {
    /// The ports, as in leaf01/7. Except in `reset`, a host stands for the switch ports that it is cabled to
    #[arg(value_name = "SELECTOR", required = true)]
    pub selectors: Vec<String>,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
    /// Only show what would be done
    #[arg(long)]
    pub dry_run: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Subcommand)]
pub enum PortCommand {
    /// Take the link down until it is enabled; it then raises no alarm
    Disable {
        #[command(flatten)]
        order: Order,
        /// Even if that splits the fabric, or cuts off the aggregator or the subnet manager
        #[arg(long)]
        force: bool,
        /// Why; it is kept with the port and its event
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Let a disabled port train again
    Enable(Order),
    /// Retrain the link
    Reset(Order),
    /// Set the highest speed that is allowed, and retrain the link
    #[command(
        override_usage = "ibscope port speed [OPTIONS] <SELECTOR>... <SPEED>\n\nSPEED is SDR, DDR, QDR, FDR, EDR, HDR or NDR, or auto for all"
    )]
    Speed(Order),
}

pub fn reset(order: &Order, client: &Client) -> anyhow::Result<()> {
    carry_out(order, client, "reset", selecting(&order.selectors), ["clear the counters of", "Cleared the counters of"])
}

pub fn port(command: &PortCommand, client: &Client) -> anyhow::Result<()> {
    let speed_words;
    let (order, action, words) = match command {
        PortCommand::Disable { order, .. } => (order, "disable", ["disable", "Disabled"]),
        PortCommand::Enable(order) => (order, "enable", ["enable", "Enabled"]),
        PortCommand::Reset(order) => (order, "reset", ["retrain", "Asked to retrain"]),
        PortCommand::Speed(order) => {
            speed_words =
                ["set", "Set"].map(|verb| format!("{verb} the top speed to {} on", or_empty(order.selectors.last())));
            (order, "speed", speed_words.each_ref().map(String::as_str))
        }
    };
    let mut query = match (command, &order.selectors[..]) {
        (PortCommand::Speed(_), [selectors @ .., speed]) if !selectors.is_empty() => {
            [selecting(selectors), vec![("speed", speed.clone())]].concat()
        }
        (PortCommand::Speed(_), _) => bail!("give a port and a speed, as in: ibscope port speed leaf01/7 EDR"),
        (_, selectors) => selecting(selectors),
    };
    query.extend([
        ("action", action.to_owned()),
        ("force", matches!(command, PortCommand::Disable { force: true, .. }).to_string()),
    ]);
    if let PortCommand::Disable { reason: Some(reason), .. } = command {
        query.push(("reason", reason.clone()));
    }
    carry_out(order, client, "port", query, words)
}

/// `words` are for what would be done, and for what was.
fn carry_out(order: &Order, client: &Client, route: &str, mut query: Query, words: [&str; 2]) -> anyhow::Result<()> {
    query.extend(super::sudo_user());
    let send = |dry_run: bool| {
        client.send::<Received<Intervention>>(
            Method::POST,
            route,
            &[query.clone(), vec![("dry_run", dry_run.to_string())]].concat(),
            String::new(),
        )
    };
    let mut outcome = send(order.dry_run || !order.yes)?;
    output::note_caveats(client);
    if outcome.dry_run && !order.dry_run && outcome.ports.iter().any(|port| port.changed) {
        output::confirm(&describe(&outcome, words))?;
        outcome = send(false)?;
        // They have just been shown.
        outcome.value.warnings.clear();
    }
    output::print(&if order.json { output::json(&outcome)? } else { describe(&outcome, words) })?;
    let unknown = outcome.ports.iter().filter(|port| port.outcome == Some(Outcome::Unknown)).count();
    let failures =
        outcome.ports.iter().filter(|port| port.error.is_some() && port.outcome != Some(Outcome::Unknown)).count();
    let all = counted(outcome.ports.len(), "port");
    ensure!(failures == 0, "{failures} of {all} cannot be changed");
    ensure!(unknown == 0, "the outcome is not known for {unknown} of {all}; see what comes of it with: ibscope events");
    Ok(())
}

fn describe(outcome: &Intervention, [would, did]: [&str; 2]) -> String {
    let verb = if outcome.dry_run { format!("Would {would}") } else { did.to_owned() };
    let changed = outcome.ports.iter().filter(|port| port.changed).count();
    let line = |port: &PortOutcome| match &port.error {
        Some(error) if port.outcome == Some(Outcome::Unknown) => {
            Some(format!("Tried to {would} {}, and the outcome is not known: {error}.\n", port.end))
        }
        Some(error) => Some(format!("Cannot {would} {}: {error}.\n", port.end)),
        // Only a disable and an enable can be needless.
        None if !port.changed => Some(format!("{} is already {}.\n", port.end, did.to_lowercase())),
        None if changed > PORTS_SHOWN => None,
        None => Some(format!(
            "{verb} {}{}.\n",
            port.end,
            or_empty(port.peer.as_ref().map(|peer| format!(", which leads to {peer}")))
        )),
    };
    let many = (changed > PORTS_SHOWN).then(|| format!("{verb} {changed} ports.\n"));
    many.into_iter()
        .chain(outcome.ports.iter().filter_map(line))
        .chain(outcome.warnings.iter().map(|warning| format!("{warning}.\n")))
        .collect()
}
