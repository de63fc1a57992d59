//! Whether a host is fit for a job. The aggregator judges it, and both programs ask and tell.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::PortId;
use crate::StatedRate;
use crate::text::printable;

/// `sinfo -R` and `scontrol` show a reason whole only if it is short.
const MAX_LINE_CHARACTERS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Fitness {
    Fail,
    Unknown,
    Pass,
}

/// What one aggregator has against the rails of a host that are in its subnet. It is sent to agents.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RailReport {
    pub faults: Vec<String>,
    /// What was not seen.
    pub doubts: Vec<String>,
    /// `None` if it cannot tell.
    pub active_ports: Option<u32>,
    /// The host's ports that were judged.
    pub rails: Vec<PortId>,
    /// Another aggregator watches the same subnet.
    pub is_of_a_pair: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct HostCheck {
    pub host: String,
    pub result: Fitness,
    /// Worst first.
    pub reasons: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum IfUnknown {
    Pass,
    Fail,
}

#[derive(Clone, Debug, clap::Args)]
pub struct CheckFlags {
    /// Fail a host with fewer active ports [default: fail only a link that is known and down]
    #[arg(long, value_name = "N")]
    pub ports: Option<u32>,
    /// Fail a link that is slower, as in NDR, 4xHDR or 200G [default: what the link is expected to have]
    #[arg(long, value_name = "RATE", value_parser = |typed: &str| typed.parse::<StatedRate>().map(|_| typed.to_owned()))]
    pub rate: Option<String>,
    /// The exit status when it cannot tell: 0 for pass, 1 for fail [default: 2]
    #[arg(long, value_name = "RESULT")]
    pub unknown: Option<IfUnknown>,
}

impl CheckFlags {
    pub fn counted_as(&self, result: Fitness) -> Fitness {
        match (result, self.unknown) {
            (Fitness::Unknown, Some(IfUnknown::Pass)) => Fitness::Pass,
            (Fitness::Unknown, Some(IfUnknown::Fail)) => Fitness::Fail,
            _ => result,
        }
    }
}

impl RailReport {
    pub fn of_doubt(doubt: String) -> Self {
        Self { doubts: vec![doubt], ..Self::default() }
    }

    /// The host's verdict, from a report for each of its aggregators. Of a primary and its standby one is enough.
    /// `active_here` is how many active ports the host itself sees.
    pub fn of_all(reports: Vec<Self>, active_here: Option<u32>) -> Option<Self> {
        let (mut verdicts, mut lacking, mut spare) = (Vec::<Self>::new(), Vec::new(), 0usize);
        for report in reports {
            if report.active_ports.is_none() {
                lacking.push(report);
            } else if verdicts.iter().any(|earlier| earlier.rails.iter().any(|rail| report.rails.contains(rail))) {
                spare = spare.saturating_sub(1);
            } else {
                spare += usize::from(report.is_of_a_pair);
                verdicts.push(report);
            }
        }
        let judged = verdicts.iter().map(|verdict| verdict.rails.len()).sum::<usize>();
        // An aggregator that is silent may be the only one of a subnet. One that says that it follows is not.
        let is_all_judged =
            judged >= active_here.unwrap_or(0) as usize || lacking.iter().all(|report| report.is_of_a_pair);
        if lacking.len() <= spare && is_all_judged {
            lacking.clear();
        }
        verdicts.into_iter().chain(lacking).reduce(Self::and)
    }

    /// With the report of another subnet.
    fn and(mut self, other: Self) -> Self {
        self.faults.extend(other.faults);
        self.doubts.extend(other.doubts);
        Self {
            active_ports: self.active_ports.zip(other.active_ports).map(|(one, other)| one.saturating_add(other)),
            ..self
        }
    }

    pub fn judge(mut self, host: String, needed_ports: Option<u32>) -> HostCheck {
        if let Some((active, needed)) = self.active_ports.zip(needed_ports).filter(|(active, needed)| active < needed) {
            self.faults.push(format!("Only {active} of {needed} ports are active"));
        }
        let result = match (self.faults.is_empty(), self.doubts.is_empty()) {
            (false, _) => Fitness::Fail,
            (true, false) => Fitness::Unknown,
            (true, true) => Fitness::Pass,
        };
        HostCheck { host, result, reasons: self.faults.into_iter().chain(self.doubts).map(printable).collect() }
    }
}

impl HostCheck {
    /// The worst reason, short enough to drain a node with.
    pub fn line(&self) -> String {
        let result = ["fail", "unknown", "pass"][self.result as usize];
        let Some((worst, others)) = self.reasons.split_first() else { return result.to_owned() };
        let more = if others.is_empty() { String::new() } else { format!(" (and {} more)", others.len()) };
        // scontrol takes a quotation mark for the end of its value.
        let worst = worst.replace('"', "'");
        let room = MAX_LINE_CHARACTERS - "unknown: ...".len() - more.len();
        let cut = if worst.chars().count() > room { "..." } else { "" };
        format!("{result}: {}{cut}{more}", worst.chars().take(room).collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_ports(active: u32) -> RailReport {
        RailReport { active_ports: Some(active), ..RailReport::default() }
    }

    #[test]
    fn ports_add_up_over_subnets_and_are_not_counted_while_one_is_silent() {
        let judged = |report: RailReport, needed| report.judge("n1".to_owned(), Some(needed)).line();
        assert_eq!(judged(with_ports(4).and(with_ports(1)), 5), "pass");
        assert_eq!(judged(with_ports(4).and(with_ports(1)), 6), "fail: Only 5 of 6 ports are active");
        assert_eq!(judged(with_ports(4).and(RailReport::of_doubt("No answer".to_owned())), 5), "unknown: No answer");
    }

    #[test]
    fn the_line_is_one_short_line_whatever_a_node_calls_itself() {
        let faults = vec![format!("a\n\"b\"\x1b{}", "é".repeat(500)), "other".to_owned()];
        let line = RailReport { faults, ..with_ports(1) }.judge("n1".to_owned(), None).line();
        assert!(line.chars().count() <= MAX_LINE_CHARACTERS && !line.contains(['\n', '"', '\x1b']), "{line}");
        assert!(line.starts_with("fail: a") && line.ends_with("... (and 1 more)"), "{line}");
    }

    #[test]
    fn one_aggregator_of_a_pair_is_enough_and_two_count_no_port_twice_but_a_silent_subnet_is_not_passed_over() {
        let of_subnet = |adapter, is_of_a_pair| RailReport {
            rails: vec![PortId::new(crate::Guid(adapter), 1)],
            is_of_a_pair,
            ..with_ports(1)
        };
        let silent = || RailReport::of_doubt("silent".to_owned());
        let ports = |reports, active_here| RailReport::of_all(reports, Some(active_here)).unwrap().active_ports;
        assert_eq!(ports(vec![silent(), of_subnet(1, true)], 1), Some(1));
        assert_eq!(ports(vec![of_subnet(1, true), of_subnet(1, true)], 1), Some(1));
        assert_eq!(ports(vec![of_subnet(1, true), silent(), of_subnet(2, false)], 2), Some(2));
        assert_eq!(ports(vec![of_subnet(1, true), RailReport { is_of_a_pair: true, ..silent() }], 2), Some(1));
        assert_eq!(ports(vec![of_subnet(1, false), silent()], 1), None);
        assert_eq!(ports(vec![of_subnet(1, true), silent()], 2), None);
        assert_eq!(ports(vec![of_subnet(1, true), of_subnet(1, true), silent()], 1), None);
    }
}
