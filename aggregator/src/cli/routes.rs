use ibscope_core::model::{counted, some_of, time, word};

use super::Verdict;
use crate::api::Received;
use crate::api::affected::Affected;
use crate::api::client::Client;
use crate::api::hosts::Hosts;
use crate::api::outage::Outage;
use crate::api::route::{Hop, Route};
use crate::api::show::Shown;
use crate::text;
use crate::text::{cells, links, or_empty, output};
use ibscope_common::topology::NodeKind;
use jiff::Timestamp;

const HOP_HEADINGS: [&str; 5] = ["FROM", "TO", "RATE", ">LOAD", "HEALTH"];

#[derive(clap::Args)]
pub struct RouteArguments {
    /// A selector of one host, adapter or switch. Of a host's several adapters the first is taken
    #[arg(value_name = "FROM")]
    from: String,
    /// The same. With LMC, lid:N chooses among a port's routes
    #[arg(value_name = "TO")]
    to: String,
    /// As the tables were then: 2h, 02:47, a date or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = time::parse_local)]
    at: Option<Timestamp>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct AffectedArguments {
    /// Either end of one link, or whole switches
    #[arg(value_name = "SWITCH[/PORT]", required = true)]
    selectors: Vec<String>,
    /// As the tables were then: 2h, 02:47, a date or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = time::parse_local)]
    at: Option<Timestamp>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn route(arguments: &RouteArguments, client: &Client) -> anyhow::Result<Verdict> {
    let mut query = vec![("from", arguments.from.clone()), ("to", arguments.to.clone())];
    query.extend(arguments.at.map(|time| ("at", time.to_string())));
    let route: Received<Route> = client.get("route", &query)?;
    let has_unseen = output::note_caveats(client);
    output::print(&if arguments.json { output::json(&route)? } else { describe_route(&route) })?;
    let is_unread = route.fault.as_ref().is_some_and(|fault| fault.kind == "unread");
    Ok(Verdict::of(route.fault.is_some() && !(has_unseen && is_unread), has_unseen))
}

fn tables_read(time: Timestamp) -> String {
    format!("These are the tables that were read at {}.\n", time::show(time))
}

fn hop_row(hop: &Hop) -> Vec<String> {
    let link = hop.link.as_ref();
    let kinds: Vec<String> = hop.problems.iter().map(|problem| word(problem.kind)).collect();
    let health = match link {
        _ if !kinds.is_empty() => kinds.join(", "),
        Some(link) if link.errors.iter().any(Option::is_none) => "not read".to_owned(),
        _ => "no problem".to_owned(),
    };
    let rate = or_empty(link.map(|link| links::rate(link.width, link.speed)));
    cells([
        &hop.from,
        &hop.to,
        &rate,
        &or_empty(link.map(|link| links::traffic(link.bytes_per_second[0], link.utilisation[0]))),
        &health,
    ])
}

fn describe_route(route: &Route) -> String {
    let mut text =
        format!("From {} to {}, LID {}: {}\n", route.from, route.to, route.lid, counted(route.hops.len(), "hop"));
    if !route.hops.is_empty() {
        text += &text::table(&HOP_HEADINGS, route.hops.iter().map(hop_row));
    }
    if !route.other_hops.is_empty() {
        text += &format!(
            "\nAdaptive routing may also take:\n{}",
            text::table(&HOP_HEADINGS, route.other_hops.iter().map(hop_row))
        );
    }
    let mut summaries: Vec<&str> = route
        .hops
        .iter()
        .chain(&route.other_hops)
        .flat_map(|hop| &hop.problems)
        .map(|problem| &problem.summary[..])
        .collect();
    summaries.dedup();
    text.extend(
        summaries
            .into_iter()
            .chain(route.fault.as_ref().map(|fault| &fault.summary[..]))
            .map(|line| format!("{line}.\n")),
    );
    text.extend(route.tables_read.map(tables_read));
    let path = route.path.as_ref().map(|path| {
        let [mtu, rate] = [path.mtu.map(f64::from), path.gigabits_per_second]
            .map(|value| value.map_or("?".to_owned(), |value| value.to_string()));
        format!("SL {}, MTU {mtu}, {rate} Gb/s, P_Key {}", path.sl, path.pkey)
    });
    format!("{text}Path record: {}.\n{}\n", or_empty(path.as_ref().or(route.path_error.as_ref())), route.note)
}

pub fn affected(arguments: &AffectedArguments, client: &Client) -> anyhow::Result<()> {
    let mut query = super::selecting(&arguments.selectors);
    let nodes = client.get::<Shown>("show", &[query.clone(), vec![("brief", "true".to_owned())]].concat())?.nodes;
    client.take_caveats();
    // A switch with one link has always stood for that link.
    if arguments.at.is_none()
        && nodes.iter().all(|node| node.whole && node.kind == NodeKind::Switch)
        && nodes.iter().map(|node| node.ports.len()).sum::<usize>() > 1
    {
        let outage: Received<Outage> = client.get("outage", &query)?;
        output::note_caveats(client);
        return Ok(output::print(&if arguments.json { output::json(&outage)? } else { describe_outage(&outage) })?);
    }
    query.extend(arguments.at.map(|time| ("at", time.to_string())));
    let affected: Received<Affected> = client.get("affected", &query)?;
    output::note_caveats(client);
    Ok(output::print(&if arguments.json { output::json(&affected)? } else { describe_affected(&affected) })?)
}

fn describe_outage(outage: &Outage) -> String {
    let mut text = format!("Without {}:\n", some_of(&outage.switches));
    for (what, hosts) in [
        ("Lose all paths", &outage.cut_off),
        ("Lose some ports", &outage.lose_ports),
        ("Lose some paths", &outage.lose_paths),
    ] {
        let list = if hosts.count == 0 {
            "no host".to_owned()
        } else {
            format!("{}: {}", counted(hosts.count, "host"), hosts.list)
        };
        text += &format!("  {what:<17}{list}\n");
    }
    if outage.parts > 1 {
        text += &format!(
            "The fabric would split into {} parts. The hosts outside the largest part count as losing all paths.\n",
            outage.parts
        );
    }
    for (is_cut_off, who) in
        [(outage.cuts_off_manager, "The master subnet manager"), (outage.cuts_off_aggregator, "ibscope's own port")]
    {
        text.extend(is_cut_off.then(|| format!("{who} would be cut off.\n")));
    }
    text
}

fn describe_affected(affected: &Affected) -> String {
    let (link, hosts) = (&affected.link, |hosts: &Hosts| format!("{}: {}", counted(hosts.count, "host"), hosts.list));
    let mut text = format!(
        "The link between {} and {} {} {}.\n",
        link.ends[0],
        link.ends[1],
        if affected.tables_read.is_some() { "was" } else { "is" },
        links::state(link)
    );
    for direction in &affected.directions {
        text += &format!("\n{} to {}\n", direction.from, direction.to);
        text += &match (&direction.sources, &direction.destinations) {
            (_, Hosts { count: 0, .. }) => "  No host is routed this way.\n".to_owned(),
            (Hosts { count: 0, .. }, to) => format!("  to {}\n  but no host's packets come this way\n", hosts(to)),
            (from, to) => format!("  from {}\n  to {}\n", hosts(from), hosts(to)),
        };
    }
    text += &match affected.cut_off.count {
        0 => "\nDisabling it disconnects no host.\n".to_owned(),
        _ => format!("\nDisabling it disconnects ports of {}\n", hosts(&affected.cut_off)),
    };
    text.extend(
        affected
            .unread
            .iter()
            .map(|switch| format!("The table of {switch} could not be read, so sources may be missing.\n")),
    );
    if !affected.jobs.is_empty() {
        text += &format!(
            "Jobs that use it: {}\n",
            affected.jobs.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        );
    }
    text.extend(affected.tables_read.map(tables_read));
    format!("{text}{}\n", affected.note)
}
