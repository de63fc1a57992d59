use axum::http::Method;

use super::sudo_user;
use crate::api::Received;
use crate::api::client::Client;
use crate::api::pair::PairStatus;
use crate::text::{output, status};

#[derive(clap::Args)]
pub struct Arguments {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<()> {
    if !arguments.yes {
        output::confirm(
            "ibscope cannot tell a dead host from one that is cut off. If the other aggregator still runs, both will clear counters and disable ports.\n",
        )?;
    }
    let pair: Received<PairStatus> =
        client.send(Method::POST, "promote", &Vec::from_iter(sudo_user()), String::new())?;
    Ok(output::print(&if arguments.json {
        output::json(&pair)?
    } else {
        format!("Role: {}.\n", status::describe_pair(&pair))
    })?)
}
