//! Jobs in words and rows.

use ibscope_core::model::{counted, rough_duration, scaled, shorten, some_of, time, word};
use jiff::Timestamp;

use super::links::higher_percent;
use super::{cells, or_empty};
use crate::api::job::{JobReport, JobVerdict, RunView};
use crate::api::job_traffic::{JobTraffic, LinkUse};
use crate::api::jobs::JobView;

pub const HEADINGS: [&str; 7] = ["JOB", "USER", "NAME", "START", "TIME", "HOSTS", "PROBLEMS"];
pub const LINK_HEADINGS: [&str; 6] = ["FROM", "TO", ">LOAD", ">PEAK", ">STALLED", "SHARED WITH"];
pub const RUN_HEADINGS: [&str; 5] = ["RUN", "START", "TIME", "HOSTS", "HURT"];
const HOSTS_SHOWN: usize = 40;

fn length(start: Timestamp, end: Option<Timestamp>) -> String {
    let length =
        rough_duration(end.unwrap_or_else(Timestamp::now).duration_since(start).try_into().unwrap_or_default());
    if end.is_some() { length } else { format!("{length} so far") }
}

pub fn row(job: &JobView) -> Vec<String> {
    let mut kinds: Vec<String> = job.problems.iter().map(|problem| word(problem.kind)).collect();
    kinds.sort();
    kinds.dedup();
    let problems = format!("{}{}", if job.hurt { "hurt: " } else { "" }, kinds.join(", "));
    let (name, hosts) = (shorten(&job.name, 24), shorten(&job.host_list, HOSTS_SHOWN));
    cells([&job.id, &job.user, &name, &time::show(job.start), &length(job.start, job.end), &hosts, &problems])
}

pub fn run_row(run: &RunView) -> Vec<String> {
    let hosts = shorten(&run.host_list, HOSTS_SHOWN);
    cells([&run.id, &time::show(run.start), &length(run.start, run.end), &hosts, &or_empty(run.hurt.then_some("yes"))])
}

pub fn link_row(link: &LinkUse) -> Vec<String> {
    let [load, peak, stalled] =
        [link.utilisation, link.peak_utilisation, link.stalled].map(|share| higher_percent([share]));
    cells([&link.from, &link.to, &load, &peak, &stalled, &some_of(&link.other_jobs)])
}

pub fn facts(job: &JobView) -> Vec<(&'static str, String)> {
    let until = job.end.map_or("now".to_owned(), time::show);
    vec![
        ("User", job.user.clone()),
        ("Name", job.name.clone()),
        ("Hosts", format!("{}: {}", job.hosts.len(), shorten(&job.host_list, 400))),
        ("Time", format!("{} to {until} ({}), {}", time::show(job.start), length(job.start, job.end), job.state)),
    ]
}

pub fn verdict(report: &JobReport) -> String {
    match report.verdict {
        JobVerdict::Hurt => format!(
            "The network hurt this job: {} lost or held up packets on its links in its time",
            counted(report.hurt_by.len(), "problem")
        ),
        JobVerdict::Exposed => format!(
            "Its links had {}, but none was seen to lose or hold up packets in its time",
            counted(report.job.problems.len(), "problem")
        ),
        JobVerdict::Unknown => super::problems::none_found(true).to_owned(),
        JobVerdict::Clean => {
            "The network was clean: its hosts' links and the routes between them had no problem".to_owned()
        }
    }
}

pub fn traffic(traffic: &JobTraffic) -> Vec<String> {
    let totals = traffic.sent_bytes.zip(traffic.received_bytes).map(|(sent, received)| {
        let (since, until) = (time::show(traffic.since), time::show(traffic.until));
        format!("Its hosts sent {} and received {} from {since} to {until}", scaled(sent, "B"), scaled(received, "B"))
    });
    let links = counted(traffic.links_between_switches, "link");
    let routes = match traffic.adaptive {
        true => format!("Routing is adaptive, so its packets may have taken any of {links} between switches"),
        false => format!(
            "The tables lead its packets over {links} between switches. With adaptive routing they take more: then set `adaptive` under [routing]"
        ),
    };
    let outliers = traffic.outliers.iter().map(|outlier| format!("Stands out: {outlier}"));
    totals.into_iter().chain(outliers).chain((traffic.links_between_switches > 0).then_some(routes)).collect()
}

pub fn link_tables(traffic: &JobTraffic) -> impl Iterator<Item = (&'static str, &[LinkUse])> {
    let tables =
        [("Most stalled", &traffic.most_stalled[..]), ("Busiest links between switches", &traffic.busiest[..])];
    tables.into_iter().filter(|(_, links)| !links.is_empty())
}
