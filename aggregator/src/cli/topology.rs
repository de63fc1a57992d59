use ibscope_common::topology::NodeKind;
use ibscope_core::model::{End, time};
use jiff::Timestamp;
use std::collections::HashMap;

use super::Selectors;
use crate::api::Received;
use crate::api::client::Client;
use crate::api::forwarding::Forwarding;
use crate::api::slurm_topology::SlurmSwitch;
use crate::api::topology::Snapshot;
use crate::text;
use crate::text::{cells, links, or_empty, output};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Layout {
    Ibnetdiscover,
    #[value(alias = "graphviz")]
    Dot,
    Slurm,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selectors: Selectors,
    /// As it was then: 2h, 02:47, a date or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = time::parse_local)]
    at: Option<Timestamp>,
    #[arg(long, value_name = "LAYOUT", default_value = "ibnetdiscover", conflicts_with_all = ["json", "routes"])]
    format: Layout,
    /// List the unicast and multicast tables of the selected switches
    #[arg(long, requires = "selectors", conflicts_with = "at")]
    routes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, client: &Client) -> anyhow::Result<()> {
    let mut query = arguments.selectors.query();
    let text = if arguments.routes {
        let tables: Received<Vec<Forwarding>> = client.get("forwarding", &query)?;
        if arguments.json {
            output::json(&tables)?
        } else {
            tables.iter().map(describe_tables).collect::<Vec<_>>().join("\n")
        }
    } else if matches!(arguments.format, Layout::Slurm) {
        anyhow::ensure!(arguments.at.is_none(), "a topology.conf is of the fabric as it is cabled now; leave out --at");
        topology_conf(&client.get::<Vec<SlurmSwitch>>("slurm/topology", &query)?)
    } else {
        query.extend(arguments.at.map(|time| ("at", time.to_string())));
        let snapshot: Received<Snapshot> = client.get("topology", &query)?;
        match arguments.format {
            _ if arguments.json => output::json(&snapshot)?,
            Layout::Ibnetdiscover | Layout::Slurm => {
                snapshot.topology().to_ibnetdiscover(snapshot.origin.as_ref().map(End::id))
            }
            Layout::Dot => graphviz(&snapshot),
        }
    };
    output::note_caveats(client);
    Ok(output::print(&text)?)
}

fn topology_conf(switches: &[SlurmSwitch]) -> String {
    let line = |SlurmSwitch { name, nodes, switches }: &SlurmSwitch| match nodes {
        Some(nodes) => format!("SwitchName={name} Nodes={nodes}\n"),
        None => format!("SwitchName={name} Switches={}\n", or_empty(switches.as_ref())),
    };
    let heading = "# From `ibscope topology --format slurm`, for TopologyPlugin=topology/tree.\n";
    [heading.to_owned()].into_iter().chain(switches.iter().map(line)).collect()
}

fn graphviz(snapshot: &Snapshot) -> String {
    let mut text = "graph fabric {\n    overlap=false;\n".to_owned();
    let short_names: HashMap<_, _> =
        snapshot.links.iter().flat_map(|link| &link.ends).map(|end| (end.guid, end.node_name())).collect();
    text.extend(snapshot.nodes.iter().map(|node| {
        let label = short_names
            .get(&node.guid)
            .copied()
            .unwrap_or(&node.name)
            .replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('&', "&amp;");
        let shape = if node.kind == NodeKind::Switch { "box" } else { "ellipse" };
        format!("    \"{}\" [label=\"{label}\", shape={shape}];\n", node.guid)
    }));
    text.extend(snapshot.links.iter().map(|link| {
        let ([one, other], rate) = (&link.ends, links::rate(link.width, link.speed));
        format!(
            "    \"{}\" -- \"{}\" [taillabel={}, headlabel={}, tooltip=\"{rate}\"];\n",
            one.guid, other.guid, one.port, other.port
        )
    }));
    text + "}\n"
}

fn describe_tables(tables: &Forwarding) -> String {
    let unicast =
        tables.unicast.iter().map(|route| cells([&route.lid, &route.port, &or_empty(route.destination.as_ref())]));
    let multicast = tables.multicast.iter().map(|route| {
        vec![format!("{:#06x}", route.lid.0), route.ports.iter().map(u8::to_string).collect::<Vec<_>>().join(" ")]
    });
    let multicast =
        if tables.multicast.is_empty() { "None.\n".to_owned() } else { text::table(&["LID", "PORTS"], multicast) };
    let (switch, unicast) = (&tables.switch, text::table(&[">LID", ">PORT", "DESTINATION"], unicast));
    format!("Unicast routes of {switch}\n{unicast}\nMulticast routes of {switch}\n{multicast}")
}
