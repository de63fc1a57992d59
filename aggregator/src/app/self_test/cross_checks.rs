//! Our readings against those of the kernel and of infiniband-diags.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::process::{Command, Stdio};
use std::time::Duration;

use ibscope_common::counter::{Counter, CounterSet, Reading, Values};
use ibscope_common::sysfs::{CounterFiles, PortFiles};
use ibscope_common::text::{Mistake, printable};
use ibscope_common::topology::Topology;
use ibscope_core::model::{counted, link_id};
use ibscope_core::monitor::Monitor;

use super::finding::{CheckResult, Finding};
use super::reader::{PortReader, Tried};

/// infiniband-diags, through the port that we use. The error is why they may not be run.
pub struct Tools(pub Result<PortFiles, &'static str>);

impl Tools {
    fn run(&self, program: &str, arguments: &[&str]) -> Tried<String> {
        let port = self.0.as_ref().map_err(|&why| Finding::unknown(why))?;
        // They are installed there, which is not on every user's path.
        let path = std::env::var("PATH").unwrap_or_default() + ":/usr/sbin";
        let mut command = Command::new(program);
        command.env("PATH", path).args(["-C", port.device().name(), "-P", &port.number().to_string()]);
        let failed = |output: String| Finding { output: Some(output), ..Finding::unknown(format!("{program} failed")) };
        match command.args(arguments).stdin(Stdio::null()).output() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(Finding::unknown(format!("{program} is not installed; it comes with infiniband-diags")))
            }
            Err(error) => Err(failed(error.to_string())),
            Ok(done) if !done.status.success() => Err(failed(printable(done.stderr.trim_ascii()))),
            Ok(done) => Ok(String::from_utf8_lossy(&done.stdout).into_owned()),
        }
    }
}

/// Counters go on counting, so the other program reads between two of our readings, and must lie between them.
fn compare(
    reader: &PortReader,
    ours: fn(&Reading) -> Values,
    read_theirs: impl FnOnce() -> Tried<Values>,
) -> Tried<Finding> {
    let before = ours(&reader.read()?.reading);
    let theirs = read_theirs()?;
    let after = ours(&reader.read()?.reading);
    let shared =
        theirs.iter().filter_map(|(counter, value)| Some((counter, before.get(counter)?, value, after.get(counter)?)));
    // A counter that fell was cleared meanwhile.
    let shared: Vec<(Counter, u64, u64, u64)> = shared.filter(|&(_, before, _, after)| before <= after).collect();
    let counting = shared.iter().filter(|&&(_, _, theirs, _)| theirs > 0).count();
    Ok(match shared.iter().find(|&&(_, before, theirs, after)| !(before..=after).contains(&theirs)) {
        Some((counter, before, theirs, after)) => Finding::fail(
            reader.end.clone(),
            format!("it has {theirs} as {counter}, and ibscope read {before} and then {after}"),
        ),
        None if counting == 0 => Finding::unknown("all counters that both have read are 0, which proves little"),
        None => Finding::pass(format!("{} agree, {counting} of them above 0", counted(shared.len(), "counter"))),
    })
}

/// Reads lines such as `SymbolErrorCounter:....7`.
fn perfquery_values(printed: &str) -> Values {
    let fields: BTreeMap<&str, &str> = printed.lines().filter_map(|line| line.split_once(':')).collect();
    let value = |counter: Counter| fields.get(counter.perfquery_name())?.trim_start_matches('.').trim().parse().ok();
    Counter::all().filter_map(|counter| Some((counter, value(counter)?))).collect()
}

/// Of PortCounters, and then of PortCountersExtended.
pub fn perfquery(reader: &PortReader, tools: &Tools) -> Tried<Finding> {
    let [lid, port] = [reader.lid.0, reader.end.port.into()].map(|number| number.to_string());
    let ask =
        |flags: &[&str]| tools.run("perfquery", &[flags, &[&lid, &port]].concat()).map(|text| perfquery_values(&text));
    let narrow = compare(reader, |reading| reading.narrow.clone(), || ask(&[]))?;
    if narrow.result == CheckResult::Fail || !reader.pma.has_extended() {
        return Ok(narrow);
    }
    let wide = compare(reader, |reading| reading.wide.clone(), || ask(&["-x"]))?;
    let wide = Finding { detail: format!("with -x, {}", wide.detail), ..wide };
    Ok(match (narrow.result, wide.result) {
        (CheckResult::Pass, CheckResult::Pass | CheckResult::Unknown) => {
            Finding { detail: format!("{}; {}", narrow.detail, wide.detail), ..narrow }
        }
        _ => wide,
    })
}

/// Only the errors are compared: for traffic, sysfs may count just a virtual port.
pub fn sysfs(reader: &PortReader, monitor: &Monitor, files: &PortFiles) -> Tried<Finding> {
    let rate = monitor.subnet().link_at(reader.end.id()).and_then(|link| link.rate);
    if let Some(lid) = files.lid().filter(|&lid| lid != reader.lid) {
        return Ok(Finding::fail(reader.end.clone(), format!("it has LID {lid}, and ibscope found {}", reader.lid)));
    } else if let Some((theirs, ours)) = files.rate().zip(rate).filter(|(theirs, ours)| theirs != ours) {
        return Ok(Finding::fail(reader.end.clone(), format!("it has the rate {theirs}, and ibscope found {ours}")));
    }
    let errors = |reading: &Reading| reading.narrow.only(CounterSet::ERRORS);
    compare(reader, errors, || Ok(errors(&CounterFiles::default().read(files, Duration::ZERO))))
}

pub fn ibnetdiscover(monitor: &Monitor, tools: &Tools) -> Tried<Finding> {
    let unreadable =
        |mistake: Mistake| Finding { output: Some(mistake.cause), ..Finding::unknown("its output could not be read") };
    let theirs = Topology::parse(&tools.run("ibnetdiscover", &[])?).map_err(unreadable)?;
    let theirs: BTreeMap<_, _> =
        theirs.links().map(|[one, other]| (link_id(one, other), theirs.port(one).and_then(|port| port.rate))).collect();
    let up = monitor.subnet().links().iter().filter(|(_, link)| link.up && !link.retired);
    let ours: BTreeMap<_, _> = up.map(|(&id, link)| (id, link.rate)).collect();
    let only_ours: Vec<_> = ours.keys().filter(|id| !theirs.contains_key(*id)).collect();
    let only_theirs: Vec<_> = theirs.keys().filter(|id| !ours.contains_key(*id)).collect();
    let has_another_rate =
        |id: &&_| theirs.get(*id).is_some_and(|&rate| rate.zip(ours[*id]).is_some_and(|(one, other)| one != other));
    let other_rates: Vec<_> = ours.keys().filter(has_another_rate).collect();
    let rated = ours.iter().filter(|&(id, rate)| rate.is_some() && theirs.get(id) == Some(rate)).count();
    let Some(first) = only_ours.iter().chain(&only_theirs).chain(&other_rates).next() else {
        return Ok(Finding::pass(format!(
            "both found the same {}, and agree on the rate of {rated}",
            counted(ours.len(), "link")
        )));
    };
    let detail = format!(
        "only ibscope found {}, only ibnetdiscover found {}, and {} differ in their rate. A link that flaps also causes that",
        counted(only_ours.len(), "link"),
        only_theirs.len(),
        other_rates.len()
    );
    Ok(Finding::fail(monitor.names().end(first[0]), detail))
}
