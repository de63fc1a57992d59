//! Links that each wait for the next, in a circle. Under load they can stop for good.

use ibscope_common::{Lid, PortId};

use super::finding::RoutingFinding;
use super::reach::Reach;
use super::routes::{Next, Routes};
use crate::model::ProblemKind;
use crate::topology::Names;

/// A switch, and its port.
type Exit = (usize, u8);

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    NotYet,
    UnderWay,
    Done,
}

/// One of them. There may be many more.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CreditLoop {
    /// The sending port of each link, in order.
    pub exits: Vec<PortId>,
    /// For each link, the two LIDs of a route that takes it and then the next.
    pub routes: Vec<(Lid, Lid)>,
}

impl CreditLoop {
    pub fn find(routes: &Routes, reach: &Reach) -> Option<Self> {
        let circle = find_circle(routes, reach)?;
        let pairs = circle.iter().zip(circle.iter().cycle().skip(1));
        Some(Self {
            exits: circle.iter().map(|&(switch, port)| routes.port(switch, port)).collect(),
            routes: pairs.filter_map(|(&one, &next)| route_over(routes, [one, next])).collect(),
        })
    }

    pub fn finding(&self, service_level: u8, names: &Names) -> RoutingFinding {
        let exits: Vec<String> = self.exits.iter().map(|&exit| names.end(exit).to_string()).collect();
        let summary = format!("The routes on SL {service_level} have a credit loop, out of {}", exits.join(", "));
        RoutingFinding::new(ProblemKind::CreditLoop, self.exits.clone(), summary)
    }
}

/// Depth first, with a stack of its own, since a circle may be as long as the fabric has links.
fn find_circle(routes: &Routes, reach: &Reach) -> Option<Vec<Exit>> {
    let mut visits: Vec<Vec<Visit>> = reach.trunks.iter().map(|ports| vec![Visit::NotYet; ports.len()]).collect();
    let all = (0..routes.switch_count()).flat_map(|switch| routes.trunks(switch).map(move |(port, ..)| (switch, port)));
    for first in all {
        // Each with the first onward port that has not been tried.
        let mut stack: Vec<(Exit, usize)> = vec![(first, 0)];
        while let Some(((switch, port), untried)) = stack.pop() {
            visits[switch][usize::from(port)] = Visit::Done;
            let Next::Switch(neighbour, _) = routes.next(switch, port) else { continue };
            let Some(onward) = reach.trunks[switch][usize::from(port)].onward.first_from(untried) else { continue };
            visits[switch][usize::from(port)] = Visit::UnderWay;
            stack.push(((switch, port), usize::from(onward) + 1));
            match visits[neighbour][usize::from(onward)] {
                Visit::NotYet => stack.push(((neighbour, onward), 0)),
                Visit::UnderWay => {
                    let exits = stack.into_iter().map(|(exit, _)| exit);
                    return Some(exits.skip_while(|&exit| exit != (neighbour, onward)).collect());
                }
                Visit::Done => {}
            }
        }
    }
    None
}

fn route_over(routes: &Routes, exits: [Exit; 2]) -> Option<(Lid, Lid)> {
    let takes_both = |lid| exits.iter().all(|&(switch, port)| routes.table(switch).exit(lid) == Some(port));
    routes.destinations().iter().filter(|to| takes_both(to.lid)).find_map(|&to| {
        let source = *routes.sources_through(exits[0].0, to).first()?;
        Some((routes.destinations().iter().find(|own| own.host == source)?.lid, to.lid))
    })
}
