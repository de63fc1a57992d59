use axum::http::Method;

use super::sudo_user;
use crate::api::client::Client;
use crate::api::pair::PairStatus;
use crate::text::{output, status};

#[derive(clap::Args)]
pub struct Arguments {
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<()> {
    if !arguments.yes {
        output::confirm(
            "ibscope cannot tell a dead host from one that is cut off. If the other aggregator still runs, both will clear counters and disable ports.\n",
        )?;
    }
    let pair: PairStatus = client.send(Method::POST, "promote", &Vec::from_iter(sudo_user()), String::new())?;
    Ok(output::print(&format!("Role: {}.\n", status::describe_pair(&pair)))?)
}
