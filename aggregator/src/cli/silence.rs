use std::time::Duration;

use ibscope_common::settings::duration_in;
use ibscope_core::alerts::Silence;
use ibscope_core::model::time;
use jiff::Timestamp;
use reqwest::Method;

use super::Selectors;
use crate::api::Received;
use crate::api::client::{Client, Query};
use crate::text;
use crate::text::output::Format;
use crate::text::{cells, output};

const LONGEST: Duration = Duration::from_secs(366 * 86_400);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selectors: Selectors,
    /// Only problems and events of these kinds
    #[arg(long = "kind", value_name = "KINDS", value_delimiter = ',')]
    kinds: Vec<String>,
    /// For how long
    #[arg(long = "for", value_name = "DURATION", default_value = "2h", value_parser = |typed: &str| duration_in(typed, Duration::from_secs(1)..=LONGEST))]
    duration: Duration,
    /// Why; it is shown with each problem that is muted
    #[arg(long, value_name = "TEXT", required_unless_present_any = ["list", "end"])]
    reason: Option<String>,
    /// List the silences
    #[arg(long, conflicts_with_all = ["selectors", "kinds", "reason", "end"])]
    list: bool,
    /// End a silence now
    #[arg(long, value_name = "ID", conflicts_with_all = ["selectors", "kinds", "reason"])]
    end: Option<u64>,
    #[command(flatten)]
    format: Format,
}

pub fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<()> {
    let (silences, what): (Vec<Received<Silence>>, _) = match (&arguments.reason, arguments.end) {
        (Some(reason), _) => {
            let (select, kinds) = (arguments.selectors.selectors.clone(), arguments.kinds.clone());
            let until = Timestamp::now().checked_add(arguments.duration)?;
            let asked = Silence { select, kinds, reason: reason.clone(), until, ..Silence::default() };
            (vec![client.send(Method::POST, "silences", &Query::new(), serde_json::to_string(&asked)?)?], "")
        }
        (None, Some(id)) => {
            (vec![client.send(Method::DELETE, &format!("silences/{id}"), &Query::new(), String::new())?], "Ended:\n")
        }
        (None, None) => (client.get("silences", &Query::new())?, ""),
    };
    output::note_caveats(client);
    let rows = |show: fn(Timestamp) -> String| {
        silences
            .iter()
            .map(move |silence| cells([&silence.id, &show(silence.until), &silence.scope(), &silence.reason]))
    };
    Ok(output::print(&match arguments.format {
        Format { json: true, .. } => output::json(&silences)?,
        Format { csv: true, .. } => output::csv("id until mutes reason", rows(|time| time.to_string()))?,
        _ if silences.is_empty() => "No silences.\n".to_owned(),
        _ => what.to_owned() + &text::table(&[">ID", "UNTIL", "MUTES", "REASON"], rows(time::show)),
    })?)
}
