use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::bail;
use ibscope_core::model::{Caveat, counted, time};
use ibscope_core::topology::cabling;
use ibscope_core::topology::cabling::{ColumnChoices, Difference, Differences, Plug, SheetOptions, UnreadRow};
use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::{Span, Verdict, selecting};
use crate::api::caveats::Caveats;
use crate::api::client::Client;
use crate::api::show::Shown;
use crate::api::status::Status;
use crate::api::topology::Snapshot;
use crate::app::settings::Settings;
use crate::app::{read_cabling, read_name_map};
use crate::text::output::{END_HEADINGS, Format};
use crate::text::{cells, or_empty, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// The plan: output of ibnetdiscover, an ibdiagnet2.db_csv, or a cabling sheet in CSV [default: the settings' plan]
    #[arg(value_name = "FILE", conflicts_with = "since")]
    plan: Option<PathBuf>,
    /// What to compare it with, in place of the fabric; then no daemon is needed
    #[arg(value_name = "FILE2", conflicts_with_all = ["until", "select"])]
    found: Option<PathBuf>,
    #[command(flatten)]
    span: Span,
    /// Only the links of these nodes or ports
    #[arg(long, value_name = "SELECTOR")]
    select: Vec<String>,
    /// A file with lines of GUID "name", for the nodes in the files
    #[arg(long, env = "IBSCOPE_NODE_NAME_MAP", value_name = "FILE")]
    node_name_map: Option<PathBuf>,
    /// Overrules which of a sheet's columns is what, by title or number, as in from=Host,from_port=3.
    /// The roles are from, from_guid, from_adapter, from_port, from_rack and from_unit, the same of to, cable and rate
    #[arg(long, visible_alias = "plan-columns", value_name = "ROLE=COLUMN,...")]
    columns: Option<ColumnChoices>,
    /// The adapters that a sheet numbers from 1 [default: mlx5_0,mlx5_1 and so on]
    #[arg(long, visible_alias = "plan-adapters", value_name = "DEVICES", value_delimiter = ',')]
    adapters: Option<Vec<String>>,
    #[command(flatten)]
    format: Format,
}

pub(super) fn run(
    arguments: &Arguments,
    client: impl Fn() -> anyhow::Result<Client>,
    settings: &Settings,
) -> anyhow::Result<Verdict> {
    let map = read_name_map(arguments.node_name_map.as_deref().or(settings.node_name_map.as_deref()))?;
    let caveats = Caveats::default();
    let fabric = |at: Option<Timestamp>| {
        let (client, query) = (client()?, at.map(|time| ("at", time.to_string())).into_iter().collect());
        let snapshot: Snapshot = client.get("topology", &query)?;
        caveats.add(if at.is_none() { output::caveats_of(&client) } else { client.take_caveats() });
        anyhow::Ok(snapshot.cabling())
    };
    let plan_file = arguments.plan.as_ref().or(settings.plan.as_ref()).filter(|_| arguments.span.since.is_none());
    let read = |path: &PathBuf| {
        let own = if settings.plan.as_ref() == Some(path) { settings.sheet_options() } else { SheetOptions::default() };
        let options = SheetOptions {
            columns: arguments.columns.clone().unwrap_or(own.columns),
            adapters: arguments.adapters.clone().unwrap_or(own.adapters),
        };
        let cabling = read_cabling(path, &map, &options)?;
        if let Some(reading) = cabling.reading() {
            output::note(&format!("{}: {reading}. --columns overrules that.", path.display()));
        }
        anyhow::Ok(cabling)
    };
    let plan = match (plan_file, arguments.span.since) {
        (Some(path), _) => read(path)?,
        (None, Some(since)) => {
            caveats.add(
                (since > Timestamp::now()).then(|| Caveat::unseen(format!("{} has not come yet", time::show(since)))),
            );
            let began =
                client()?.get::<Status>("status", &Vec::new())?.fabric.first_discovered.filter(|&began| began > since);
            caveats
                .add(began.map(|began| Caveat::unseen(format!("Nothing is known from before {}", time::show(began)))));
            fabric(Some(began.unwrap_or(since)))?
        }
        (None, None) => bail!("there is nothing to compare with: give a file, or --since"),
    };
    let found = arguments.found.as_ref().map_or_else(|| fabric(arguments.span.until), read)?;
    let mut differences = cabling::compare(&plan, &found);
    caveats.add(of_unread(&differences.unread, [plan_file, arguments.found.as_ref()]));
    if !arguments.select.is_empty() {
        narrow(&mut differences, &client()?, &arguments.select)?;
        // Unlike `show`, this says only what matches nothing. A port that is not read is cabled all the same.
        let client = client()?;
        client.get::<IgnoredAny>("nodes", &[selecting(&arguments.select), vec![("limit", "0".to_owned())]].concat())?;
        caveats.add(client.take_caveats());
    }
    let has_unseen = output::before_verdict(&caveats.take(), arguments.format.is_text())?;
    let words =
        if arguments.span.since.is_some() { ["Gone", "New", "was"] } else { ["Missing", "Unexpected", "planned as"] };
    let compared =
        if arguments.select.is_empty() { counted(plan.cable_count(), "link") } else { "the selected links".to_owned() };
    output::print(&match arguments.format {
        Format { json: true, .. } => output::json(&differences)?,
        Format { csv: true, .. } => csv(&differences)?,
        _ => describe(&differences, words, &compared, has_unseen),
    })?;
    if differences.unexpected.len() > plan.cable_count() && arguments.found.is_none() {
        output::note("If the plan is of a part of the fabric, name that part with --select.");
    }
    Ok(Verdict::of(!differences.is_empty(), has_unseen))
}

fn of_unread(rows: &[UnreadRow], [plan, found]: [Option<&PathBuf>; 2]) -> Vec<Caveat> {
    const SHOWN: usize = 20;
    let describe = |row: &UnreadRow| {
        let file = or_empty(if row.is_of_plan { plan } else { found }.map(|path| path.display()));
        format!("Not read: {file}, line {}: {}", row.line, row.cause)
    };
    let more = (rows.len() > SHOWN)
        .then(|| format!("Not read: {} more, which --json lists", counted(rows.len() - SHOWN, "row")));
    rows.iter().take(SHOWN).map(describe).chain(more).map(Caveat::unseen).collect()
}

/// A missing link may be at a selected switch's port that has never had one.
fn narrow(differences: &mut Differences, client: &Client, selectors: &[String]) -> anyhow::Result<()> {
    let query = [selecting(selectors), vec![("brief", "true".to_owned())]].concat();
    let nodes = client.get::<Shown>("show", &query)?.nodes;
    let ports: HashSet<_> = nodes.iter().flat_map(|node| &node.ports).map(|port| port.own.end.id()).collect();
    let whole: HashSet<_> = nodes.iter().filter(|node| node.whole).map(|node| node.guid).collect();
    // A sheet's adapter that has no link gets no GUID, so only its host's name tells whose it is.
    let first_word = |name: &str| name.split([' ', '.', ':', '/']).next().unwrap_or_default().to_lowercase();
    let names = nodes.iter().flat_map(|node| node.host.iter().chain(&node.short_name).chain([&node.name]));
    let names: HashSet<String> = names.map(|name| first_word(name)).collect();
    let is_selected = |plug: &Plug| match plug.id() {
        Some(id) => ports.contains(&id) || whole.contains(&id.guid),
        None => names.contains(&first_word(&plug.name)),
    };
    for list in [&mut differences.missing, &mut differences.unexpected, &mut differences.changed] {
        list.retain(|one| one.ends.iter().any(is_selected));
    }
    differences.swaps.retain(|swap| swap.ends.iter().chain(&swap.peers).any(is_selected));
    differences.replaced.retain(|one| whole.contains(&one.found));
    Ok(())
}

fn describe(
    differences: &Differences,
    [missing, unexpected, planned]: [&str; 3],
    compared: &str,
    has_unseen: bool,
) -> String {
    let between = |one: &Difference| match &one.ends {
        [known @ Plug { guid: Some(_), .. }, unknown @ Plug { guid: None, .. }]
        | [unknown @ Plug { guid: None, .. }, known @ Plug { guid: Some(_), .. }] => {
            format!("{known} to {unknown}; no node was found that is called {:?}", unknown.name)
        }
        [near, far] => format!("{near} to {far}"),
    };
    let alone = |word: &str, list: &[Difference]| -> Vec<(String, String)> {
        list.iter().filter(|one| !one.swapped).map(|one| (word.to_owned(), between(one))).collect()
    };
    let swaps = differences.swaps.iter().map(|swap| {
        let ([one, other], [first, second]) = (&swap.ends, &swap.peers);
        ("Swapped".to_owned(), format!("{one} and {other}, which lead to {first} and {second}"))
    });
    let changed = differences.changed.iter().map(|one| {
        (
            "Changed".to_owned(),
            format!("{}: {}, {planned} {}", between(one), or_empty(one.found.as_ref()), or_empty(one.planned.as_ref())),
        )
    });
    let lines: Vec<_> = swaps
        .chain(alone(missing, &differences.missing))
        .chain(alone(unexpected, &differences.unexpected))
        .chain(changed)
        .collect();
    let total = if lines.is_empty() {
        if has_unseen { "Cannot tell: not everything was seen, and nothing differs" } else { "No differences" }
            .to_owned()
    } else {
        counted(lines.len(), "difference")
    };
    let replaced = differences
        .replaced
        .iter()
        .map(|one| ("Replaced".to_owned(), format!("{}: {}, {planned} {}", one.name, one.found, one.planned)));
    let text: String = lines.into_iter().chain(replaced).map(|(word, what)| format!("{word:<12}{what}\n")).collect();
    format!("{text}{total} in {compared}.\n")
}

fn csv(differences: &Differences) -> anyhow::Result<String> {
    let lists =
        [("missing", &differences.missing), ("unexpected", &differences.unexpected), ("changed", &differences.changed)];
    let rows = lists.into_iter().flat_map(|(kind, list)| list.iter().map(move |one| (kind, one))).map(|(kind, one)| {
        let ends = one.ends.iter().flat_map(|end| cells([&end.name, &or_empty(end.guid), &end.port]));
        [kind.to_owned()]
            .into_iter()
            .chain(ends)
            .chain(cells([&or_empty(one.planned.as_ref()), &or_empty(one.found.as_ref()), &one.swapped]))
            .collect()
    });
    output::csv(&format!("difference {END_HEADINGS} planned found swapped"), rows)
}
