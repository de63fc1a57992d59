//! What squeue, sacct and sinfo print.

use ibscope_common::text::printable;
use ibscope_core::jobs::JobRun;
use ibscope_core::model::shorten;
use ibscope_core::topology::hostlist;
use jiff::Timestamp;

/// The same fields, in the same order.
pub const QUEUE_FIELDS: [&str; 8] = ["%i", "%A", "%u", "%T", "%S", "%e", "%N", "%j"];
pub const ACCOUNTING_FIELDS: [&str; 8] = ["JobID", "JobIDRaw", "User", "State", "Start", "End", "NodeList", "JobName"];
/// Jobs that wait are most of a queue, and are of no use.
pub const STARTED_STATES: &str = "R,S,CG,CD,CA,F,TO,NF,PR,BF,DL,OOM";
/// The controller's clock may be ahead of ours.
const CLOCK_SKEW_SECONDS: i64 = 300;

fn excerpt(text: &str) -> String {
    shorten(&printable(text.trim()), 80)
}

/// With why the first job that makes no sense was left out.
pub fn runs(printed: &str, separator: &str, now: Timestamp) -> Result<(Vec<JobRun>, Option<String>), String> {
    let fields: Vec<&str> = printed.split(separator).collect();
    let (records, rest) = fields.as_chunks::<8>();
    // Half a list would end all the jobs that it lacks.
    if !matches!(rest, [last] if last.trim().is_empty()) {
        return Err(format!("its output is not in the format that was asked for: {:?}", excerpt(&rest.concat())));
    }
    let (mut runs, mut left_out) = (Vec::new(), None);
    for record in records {
        match run_of(record.map(str::trim), now).map(JobRun::checked) {
            Some(Ok(run)) => runs.push(run),
            Some(Err(cause)) => left_out = left_out.or(Some(format!("the job {}: {cause}", excerpt(record[0])))),
            None => {}
        }
    }
    Ok((runs, left_out))
}

/// `None` for a job that has not run.
fn run_of([id, number, user, state, start, end, hosts, name]: [&str; 8], now: Timestamp) -> Option<JobRun> {
    let time = |seconds: &str| {
        Timestamp::from_second(seconds.parse().ok()?)
            .ok()
            .filter(|time| time.duration_since(now).as_secs() < CLOCK_SKEW_SECONDS)
    };
    // sacct says by whom a job was cancelled.
    let state = state.split(' ').next()?.to_lowercase();
    let end = match &state[..] {
        "running" | "suspended" | "stopped" | "signaling" => None,
        "pending" | "configuring" => return None,
        // While a requeued job is being cleaned up, its times are those that its next run might have.
        _ => Some(time(end)?),
    };
    let has_hosts = !["", "(null)", "None assigned"].contains(&hosts);
    Some(JobRun {
        id: has_hosts.then_some(id)?.to_owned(),
        number: Some(number).filter(|&number| number != id).map(str::to_owned),
        user: user.to_owned(),
        name: name.to_owned(),
        hosts: hosts.to_owned(),
        start: time(start)?,
        end,
        // So that its last state takes the place of this one.
        is_end_estimated: state == "completing",
        state,
        was_posted: false,
    })
    .filter(|run| run.state != "completing" || run.end > Some(run.start))
}

/// As a host list. A state ends with `~` while a node is off, `%` while it goes down and `#` while it comes up.
pub fn powered_down(printed: &str) -> Result<String, String> {
    let mut hosts = Vec::new();
    for (state, list) in printed.lines().filter_map(|line| line.trim().split_once(' ')) {
        if state.contains(['~', '%', '#']) {
            hosts.extend(hostlist::expand(list).map_err(|error| excerpt(&error.to_string()))?);
        }
    }
    Ok(hostlist::compress(hosts))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(lines: &str) -> Result<(Vec<JobRun>, Option<String>), String> {
        runs(lines, ";", Timestamp::from_second(2_000).unwrap())
    }

    #[test]
    fn only_a_job_that_has_run_is_taken_and_only_one_that_is_over_has_an_end() {
        let lines = "7;7;ann;RUNNING;1000;90000;n[1-2];a;\n\
            4_1;5;bob;CANCELLED by 0;1000;1500;n3;b;\n\
            8;8;ann;CANCELLED;1200;1200;None assigned;never started;\n\
            9;9;ann;COMPLETING;1990;90000;n4;requeued;\n\
            10_[1-9];10;ann;PENDING;Unknown;Unknown;;waits;\n";
        let (runs, left_out) = parsed(lines).unwrap();
        let brief =
            |run: &JobRun| format!("{} {:?} {} {:?}", run.id, run.number, run.state, run.end.map(Timestamp::as_second));
        assert_eq!(
            runs.iter().map(brief).collect::<Vec<_>>(),
            ["7 None running None", "4_1 Some(\"5\") cancelled Some(1500)"]
        );
        assert_eq!(left_out, None);
    }

    #[test]
    fn output_that_is_cut_short_is_no_list_and_one_odd_job_spoils_no_other() {
        assert!(parsed("7;7;ann;RUNNING;1000;NONE;n1;a;\n8;8;ann;RUN").unwrap_err().contains("not in the format"));
        assert!(parsed("JOBID USER\n").is_err());
        assert_eq!(parsed(""), Ok((Vec::new(), None)));
        let (runs, left_out) =
            parsed("7;7;ann;RUNNING;1000;NONE;n[1;a;\n8;8;ann;RUNNING;1000;NONE;n1;\x1b[2J\nb;\n").unwrap();
        assert!(
            left_out.unwrap().starts_with("the job 7: ") && runs.len() == 1 && !runs[0].name.contains(['\x1b', '\n'])
        );
    }

    #[test]
    fn nodes_that_are_off_or_on_their_way_are_powered_down_and_silent_ones_are_not() {
        let printed = "idle~ n[1-2]\nidle% n3\nallocated# n4\nidle* n5\ndown* n6\nidle! n7\nidle~ n1\n";
        assert_eq!(powered_down(printed).unwrap(), "n[1-4]");
    }
}
