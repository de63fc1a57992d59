//! Draining a node and resuming it. Neither touches a node that has somebody else's reason.

use std::sync::Arc;

use ibscope_common::text::printable;
use ibscope_core::jobs::{NodeOrder, NodeOutcome};
use ibscope_core::model::{Drain, shorten};
use ibscope_core::monitor::Input;

use super::command::{FieldSeparator, run};
use crate::daemon::shared::Shared;

pub async fn order(order: NodeOrder, shared: Arc<Shared>) {
    let outcome = carry_out(&order).await.unwrap_or_else(NodeOutcome::Failed);
    let _unless_stopping = shared.tell(Input::SlurmOrdered(outcome)).await;
}

async fn carry_out(order: &NodeOrder) -> Result<NodeOutcome, String> {
    let (NodeOrder::Drain(Drain { host, reason }) | NodeOrder::Resume(Drain { host, reason })) = order;
    let separator = FieldSeparator::new().to_string();
    let listed =
        run("sinfo", &["--noheader", "--all", "--Node", &format!("--format=%N{separator}%T{separator}%E{separator}")])
            .await?;
    let [node, state, present] = match find(&listed, &separator, host) {
        Ok(found) => found,
        Err(cause) => return Ok(NodeOutcome::LeftAlone(cause)),
    };
    let (has_a_reason, is_ours) = (!["", "none"].contains(&present), present == reason);
    // Slurm tries such a node again by itself, and the drain then keeps jobs off it.
    let is_only_silent = present == "Not responding";
    let change = match order {
        NodeOrder::Drain(_) if is_ours => return Ok(NodeOutcome::Done),
        NodeOrder::Resume(_) if !has_a_reason => return Ok(NodeOutcome::Done),
        NodeOrder::Drain(_) if !has_a_reason || is_only_silent => {
            vec!["state=drain".to_owned(), format!("reason={reason}")]
        }
        // Unlike `resume`, this does not bring back a node that has gone down meanwhile.
        NodeOrder::Resume(_) if is_ours => vec!["state=undrain".to_owned()],
        _ => {
            return Ok(NodeOutcome::LeftAlone(printable(format!(
                "Slurm has it as {state}, with a reason that is not ours ({})",
                shorten(present, 100)
            ))));
        }
    };
    let words = [vec!["update".to_owned(), format!("nodename={node}")], change].concat();
    run("scontrol", &Vec::from_iter(words.iter().map(String::as_str))).await.map(|_| NodeOutcome::Done)
}

/// Its name, state and reason. A host chooses its own name, which may be `ALL` or a list, so only one of Slurm's is passed on.
fn find<'a>(listed: &'a str, separator: &str, host: &str) -> Result<[&'a str; 3], String> {
    let fields: Vec<&str> = listed.split(separator).map(str::trim).collect();
    let short = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase();
    let nodes = fields.as_chunks::<3>().0;
    // A node is listed once for each of its partitions.
    let mut fitting: Vec<[&str; 3]> = nodes.iter().copied().filter(|[node, ..]| short(node) == short(host)).collect();
    fitting.dedup_by_key(|[node, ..]| *node);
    match (fitting.iter().find(|[node, ..]| node.eq_ignore_ascii_case(host)), &fitting[..]) {
        (Some(&only), _) | (None, &[only]) => Ok(only),
        (None, []) => Err("Slurm has no node of that name".to_owned()),
        (None, _) => Err("several of Slurm's nodes have that name".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_one_node_that_slurm_knows_by_the_name_is_found() {
        let listed = "n1|idle|none|\nn1|idle|none|\nn2.a|idle|none|\nn2.b|drained|fan|\n";
        let found = |host| find(listed, "|", host).ok().map(|[node, ..]| node);
        assert_eq!(
            ["N1.example.org", "n2.b", "n2", "ALL", "n[1-2]"].map(found),
            [Some("n1"), Some("n2.b"), None, None, None]
        );
    }
}
