//! The hosts, rails and ports of a job that carried far less, or far more, than the others.

use std::collections::{BTreeMap, BTreeSet};

use ibscope_common::PortId;
use ibscope_core::model::{scaled, some_of};
use ibscope_core::topology::Names;

const FACTOR: f64 = 2.0;
/// Below this share of a link's rate, differences are those of management packets and logs.
const IDLE_BELOW: f64 = 0.001;

/// Of a host's port, in both directions together.
pub struct RailTraffic {
    pub port: PortId,
    pub bytes: f64,
    pub share: f64,
}

/// Those that are far from the middle value, least first, with that value.
fn far_from_middle(values: Vec<(String, f64)>) -> (Vec<(String, f64)>, f64) {
    let mut sorted: Vec<f64> = values.iter().map(|&(_, value)| value).collect();
    sorted.sort_by(f64::total_cmp);
    // Of two, the lesser stands out.
    let middle = sorted.get(sorted.len() / 2).copied().unwrap_or(0.0);
    let is_far = |&(_, value): &(String, f64)| value * FACTOR < middle || value > middle * FACTOR;
    let mut far: Vec<(String, f64)> = values.into_iter().filter(is_far).collect();
    far.sort_by(|one, other| one.1.total_cmp(&other.1));
    (far, middle)
}

fn sentence((far, middle): (Vec<(String, f64)>, f64), what: &str) -> Option<String> {
    let each = some_of(far.iter().map(|(name, bytes)| format!("{name} carried {}", scaled(*bytes, "B"))));
    (!far.is_empty()).then(|| format!("{each}, and the median {what} {}", scaled(middle, "B")))
}

pub fn find(names: &Names, rails: &[RailTraffic]) -> Vec<String> {
    if rails.iter().all(|rail| rail.share < IDLE_BELOW) {
        return Vec::new();
    }
    let (mut by_host, mut by_rail) = (BTreeMap::<String, f64>::new(), BTreeMap::<String, Vec<&RailTraffic>>::new());
    for rail in rails {
        *by_host.entry(names.host(rail.port.guid)).or_default() += rail.bytes;
        by_rail.entry(format!("{}/{}", names.device(rail.port.guid), rail.port.port)).or_default().push(rail);
    }
    let has_several_rails = rails.len() > by_host.len();
    let hosts = far_from_middle(by_host.into_iter().collect());
    let odd_hosts: BTreeSet<&String> = hosts.0.iter().map(|(host, _)| host).collect();
    let mut sentences = Vec::new();
    if has_several_rails {
        let mean = |ports: &[&RailTraffic]| ports.iter().map(|port| port.bytes).sum::<f64>() / ports.len() as f64;
        let means = by_rail.iter().map(|(name, ports)| (format!("each host's {name}"), mean(ports))).collect();
        sentences.extend(sentence(far_from_middle(means), "rail"));
        for (name, ports) in by_rail.iter().filter(|(_, ports)| ports.iter().any(|port| port.share >= IDLE_BELOW)) {
            let of_usual_hosts = ports.iter().filter(|port| !odd_hosts.contains(&names.host(port.port.guid)));
            let values = of_usual_hosts.map(|port| (names.end(port.port).to_string(), port.bytes)).collect();
            sentences.extend(sentence(far_from_middle(values), name));
        }
    }
    sentence(hosts, "host").into_iter().chain(sentences).collect()
}

#[cfg(test)]
mod tests {
    use ibscope_common::Guid;
    use ibscope_common::topology::{Node, NodeKind};
    use ibscope_core::topology::Subnet;

    use super::*;

    /// Four hosts with three rails each.
    fn found(gigabytes: impl Fn(u64, u64) -> f64) -> Vec<String> {
        let ports =
            || (0..4).flat_map(|host| (0..3).map(move |rail| (host, rail, PortId::new(Guid(10 * host + rail + 1), 1))));
        let nodes = ports()
            .map(|(host, rail, port)| (port.guid, Node::new(NodeKind::Adapter, format!("n{host} mlx5_{rail}"), 1)));
        let subnet = Subnet::restore(nodes.collect(), Default::default(), Default::default(), Default::default());
        let rails = ports().map(|(host, rail, port)| RailTraffic {
            port,
            bytes: gigabytes(host, rail) * 1e9,
            share: gigabytes(host, rail) / 1e3,
        });
        find(&Names::of(&subnet, &Default::default(), &Default::default()), &rails.collect::<Vec<_>>())
    }

    #[test]
    fn a_host_a_rail_or_one_port_that_stands_out_is_named_once_and_noise_is_not() {
        let low = |is_low: bool| if is_low { 10.0 } else { 100.0 };
        assert_eq!(found(|host, _| low(host == 2)), ["n2 carried 30.0 GB, and the median host 300 GB"]);
        assert_eq!(
            found(|_, rail| low(rail == 1)),
            ["each host's mlx5_1/1 carried 10.0 GB, and the median rail 100 GB"]
        );
        assert_eq!(
            found(|host, rail| low((host, rail) == (2, 1))),
            ["n2 mlx5_1/1 carried 10.0 GB, and the median mlx5_1/1 100 GB"]
        );
        assert!(
            found(|host, rail| (100 + 9 * host + rail) as f64).is_empty()
                && found(|host, _| low(host == 2) / 1e3).is_empty()
        );
    }
}
