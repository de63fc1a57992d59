//! Jobs, from a real slurmctld and as other schedulers post them.

use ibscope_tests::topology::{LEAF_1, host};
use ibscope_tests::{Demo, Process, Site, Slurm, http, run, wait_for, wait_until};
use jiff::Timestamp;
use serde_json::{Value, json};

const SYMBOL_ERRORS: &str = "PortCounters.SymbolErrorCounter";

pub fn slurm() -> Slurm {
    Slurm::start("node[1-8]", 8, None)
}

/// What is notified goes to the file `told`.
pub fn following(site: &Site, slurm: &Slurm) -> Process {
    let settings = "[slurm]\nenabled = true\ninterval = '300ms'\n[[notify]]\ncommand = ['sh', '-c', 'cat >>told']";
    std::fs::write(site.ibsim.path("ibscope.toml"), settings).unwrap();
    let mut command = site.serve_command();
    // A user's own filter must hide no job.
    let aggregator = site.await_first_sweep(Process::start(
        command.args(["--config", "ibscope.toml"]).env("PATH", slurm.path()).env("SQUEUE_USERS", "nobody"),
    ));
    wait_until("the tables", || site.status()["routes"].is_object());
    // Slurm's times are whole seconds.
    let known = Timestamp::now().as_second();
    wait_until("the next second", || Timestamp::now().as_second() > known);
    aggregator
}

#[track_caller]
fn job_when(site: &Site, id: &str, what: &str, is_so: impl Fn(&Value) -> bool) -> Value {
    wait_for(what, || serde_json::from_str(&site.ask(&["job", id, "--json"]).out).ok().filter(&is_so))
}

fn ids(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|job| job["id"].as_str().unwrap()).collect()
}

#[test]
fn a_bad_link_is_told_to_the_job_that_is_routed_over_it_and_not_to_one_that_runs_beside_it() {
    let (site, slurm) = (Site::healthy(), slurm());
    let aggregator = following(&site, &slurm);
    let [across, beside] = ["node[3,5]", "node[1-2]"].map(|hosts| slurm.allocate(&["-w", hosts]));
    job_when(&site, &beside, "a clean job", |job| job["verdict"] == "clean");
    let uplink = site.ask(&["route", "node3", "node5", "--json"]).json()["hops"][1]["from"]["port"].as_u64().unwrap();
    site.ibsim.set(LEAF_1, uplink as u8, SYMBOL_ERRORS, 30_000);

    let hurt = job_when(&site, &across, "the job to be hurt", |job| job["verdict"] == "hurt");
    assert_eq!(
        [&hurt["user"], &hurt["hosts"], &hurt["problems"][0]["kind"]],
        [&json!("root"), &json!(["node3", "node5"]), &json!("bit_errors")]
    );
    assert_eq!([&across, &beside].map(|id| site.ask(&["job", id]).code), [Some(1), Some(0)]);
    assert_eq!(ids(&site.ask(&["jobs", "--hurt", "--json"]).json()), [&across]);
    assert_eq!(site.problems()[0]["jobs"], json!([{"id": across, "user": "root"}]));
    assert_eq!(ids(&site.ask(&["affected", &format!("leaf1/{uplink}"), "--json"]).json()["jobs"]), [&across]);
    wait_until("the notification", || site.written("told").contains(&format!("Jobs hit: {across} (root)")));
    assert_eq!(site.ask(&["links", &format!("job:{across},node8"), "--json"]).json().as_array().unwrap().len(), 3);

    // The problem is still open, and its link counts no more errors.
    slurm.run("scancel", &[&across]);
    job_when(&site, &across, "its end", |job| job["end"].is_string());
    site.await_sweeps(5);
    site.ask(&["post-job", "7.pbs", "--hosts", "node3,node5", "--user", "ann"]).success();
    site.await_sweeps(3);
    site.ask(&["post-job", "7.pbs", "--end"]).success();
    aggregator.stop();
    let _aggregator = following(&site, &slurm);
    let verdicts = [&across[..], "7.pbs"].map(|id| site.ask(&["job", id, "--json"]).json()["verdict"].take());
    assert_eq!(verdicts, ["hurt", "exposed"]);
    assert_eq!(ids(&site.ask(&["jobs", "node5", "--json"]).json()), ["7.pbs", &across]);
    site.ask(&["store", "verify"]).success();
}

#[test]
fn arrays_components_requeues_and_hostile_names_are_followed() {
    let (site, slurm) = (Site::healthy(), slurm());
    let _aggregator = following(&site, &slurm);
    let named = slurm.allocate(&["-w", "node8", "-J", "=a|\x1b[2J\n99|99|eve|RUNNING|1|NONE|node1|b"]);
    let in_parts = slurm.allocate(&["-w", "node1", ":", "-w", "node5"]);
    let whole = job_when(&site, &format!("{in_parts}+1"), "both components", |job| job["host_list"] == "node[1,5]");
    assert!(
        whole["id"] == in_parts && whole["runs"][0]["traffic"]["links_between_switches"].as_u64() >= Some(2),
        "{whole}"
    );
    assert_eq!(ids(&site.ask(&["jobs", "--json"]).json()), [&in_parts, &named]);
    for printed in [&["jobs"][..], &["jobs", "--csv"], &["job", &named]].map(|words| site.ask(words).out) {
        assert!(printed.contains("a|") && !printed.contains('\x1b') && !printed.contains(",=a"), "{printed}");
    }

    // With no slurmd a batch job cannot be launched, and Slurm requeues it after some seconds.
    let array =
        slurm.run("sbatch", &["--parsable", "--array=1-2", "-o", "/dev/null", "--wrap", "true"]).trim().to_owned();
    let tasks = job_when(&site, &array, "both tasks", |job| job["runs"].as_array().unwrap().len() == 2);
    assert_eq!(ids(&tasks["runs"]), [format!("{array}_1"), format!("{array}_2")]);
    let task = format!("{array}_1");
    slurm.try_to("scontrol", &["requeue", &task]);
    let first = job_when(&site, &task, "the first run to end", |job| job["end"].is_string());
    let host = first["host_list"].as_str().unwrap();
    for state in ["down", "resume"] {
        slurm.run("scontrol", &["update", &format!("nodename={host}"), &format!("state={state}"), "reason=test"]);
    }
    let again = wait_for("the second run", || {
        slurm.try_to("scontrol", &["update", &format!("jobid={task}"), "starttime=now"]);
        Some(site.ask(&["job", &task, "--json"]).json()).filter(|job| job["runs"].as_array().unwrap().len() > 1)
    });
    assert!(again["runs"][0]["end"].as_str() <= again["runs"][1]["start"].as_str(), "{again}");
}

#[test]
fn a_slurm_that_fails_or_hangs_shows_in_the_status_ends_no_job_and_delays_nothing() {
    let (site, slurm) = (Site::healthy(), slurm());
    let _aggregator = following(&site, &slurm);
    let id = slurm.allocate(&["-w", "node4"]);
    job_when(&site, &id, "the job", |_| true);
    assert!(site.ask(&["status"]).out.contains("no accounting, since sacct failed"));

    slurm.set_command("squeue", "echo 'slurm_load_jobs error: Unable to contact slurm controller' >&2; exit 1");
    wait_until("the failure", || site.ask(&["status"]).out.contains("Unable to contact slurm controller"));
    assert_eq!(site.ask(&["jobs", "--hurt"]).code, Some(2));
    slurm.set_command("squeue", "touch hanging; exec sleep 600");
    wait_until("the hang", || site.ibsim.path("hanging").exists());
    site.ibsim.unlink(LEAF_1, 4);
    let job = job_when(&site, &id, "the pulled cable", |job| job["hurt"] == true);
    assert!(
        job["end"].is_null() && site.status()["jobs"]["slurm"]["error"].as_str().unwrap().contains("Unable"),
        "{job}"
    );
}

#[test]
fn a_job_that_ran_while_nobody_looked_comes_from_the_accounting_and_is_not_called_clean() {
    let (site, slurm) = (Site::healthy(), slurm());
    let ended = Timestamp::now().as_second() - 30;
    let record = format!("4242 4242 ann COMPLETED {} {ended} node[1-2] short", ended - 5);
    slurm.set_command("sacct", &format!("for word; do case $word in --delimiter=*) end=${{word#*=}};; esac; done; set -f; printf \"%s$end\" {record}; echo"));
    let _aggregator = following(&site, &slurm);
    let job = job_when(&site, "4242", "the job", |_| true);
    assert_eq!([&job["user"], &job["state"], &job["verdict"]], ["ann", "completed", "unknown"]);
    let told = site.ask(&["job", "4242"]);
    assert!(told.code == Some(2) && told.out.contains("None of that time was observed"), "{told:?}");
}

#[test]
fn a_node_that_slurm_powers_down_is_no_outage_and_another_that_goes_down_is() {
    let (site, slurm) = (Site::healthy(), slurm());
    let aggregator = following(&site, &slurm);
    slurm.run("scontrol", &["update", "nodename=node3", "state=power_down"]);
    wait_until("Slurm to power it down", || {
        slurm.run("sinfo", &["-h", "-n", "node3", "-o", "%T"]).contains(['%', '~'])
    });
    [3, 4].into_iter().for_each(|number| site.ibsim.unlink(&host(number), 1));
    wait_until("both links", || site.events("link_down").len() == 2 && !site.problems().is_empty());
    aggregator.stop();
    let _aggregator = following(&site, &slurm);
    site.await_sweeps(5);
    let opened = site.events("problem_opened");
    assert!(opened.len() == 1 && opened[0]["summary"].as_str().unwrap().contains("node4"), "{opened:?}");
    assert!(site.ask(&["check", "node3"]).out.contains("Slurm has powered the host down"));
}

#[test]
fn mistakes_in_posting_and_asking_are_named() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    for (words, cause) in [
        ("post-job 7", "give its hosts"),
        ("post-job 7 --end", "it is not running"),
        ("post-job 7 --hosts node[1-", "never closed"),
        ("post-job 7 --hosts node*", "not a host's name"),
        ("post-job 7;x --hosts node1", "not a job id"),
        ("post-job 7 --hosts node1 --start 1h --end 2h", "ends before it starts"),
        ("job 7", "set `enabled = true` under [slurm]"),
        ("links job:7", "no job 7 is known"),
    ] {
        let refused = site.ask(&words.split(' ').collect::<Vec<_>>());
        assert!(refused.code == Some(2) && refused.err.contains(cause), "{words}: {refused:?}");
    }
    std::fs::write(site.ibsim.path("hosts"), "\u{feff}node1 16\r\nnode1\r\n\r\nNODE2.example.org\r\nnode99\r\n")
        .unwrap();
    let posted = site.ask(&["post-job", "8", "--hosts-file", "hosts"]);
    assert!(posted.out.contains("on 3 hosts") && posted.err == "Not on the fabric: node99.\n", "{posted:?}");
    assert_eq!(site.ask(&["job", "8"]).code, Some(2));
}

#[test]
fn the_demo_has_a_job_that_was_hurt_and_a_clean_one_each_with_its_page() {
    let demo = Demo::played();
    let [hurt, clean] = ["81234", "81235"].map(|id| run(&mut demo.command(&["job", id])));
    assert!(
        hurt.code == Some(1) && hurt.out.contains("Bit errors from") && hurt.out.contains("Busiest links"),
        "{hurt:?}"
    );
    assert!(clean.code == Some(0) && clean.out.contains("Its hosts sent"), "{clean:?}");
    for (page, wanted) in [
        ("jobs?hurt=true", "job?job=81234"),
        ("search?select=job:81235", "The network was clean"),
        ("", "job?job=81234"),
    ] {
        let (status, text) = http::get(&format!("{}/{page}", demo.url), &[]).unwrap();
        assert!(status == 200 && text.contains(wanted), "{page}: {text}");
    }
}

#[test]
fn a_link_that_goes_down_once_and_opens_no_problem_still_hurts_its_job() {
    let site = Site::healthy();
    let _aggregator = site.serve(&[]);
    site.await_sweeps(2);
    for (id, hosts) in [("1", "node[3-4]"), ("2", "node[5-6]")] {
        site.ask(&["post-job", id, "--hosts", hosts]).success();
    }
    site.ibsim.set(LEAF_1, 3, "PortCounters.LinkDownedCounter", 1);
    let job = job_when(&site, "1", "the down", |job| job["hurt"] == true);
    assert!(
        job["problems"][0]["summary"].as_str().unwrap().contains("went down") && site.problems().is_empty(),
        "{job}"
    );
    assert_eq!(site.ask(&["job", "2"]).code, Some(0));

    site.ask(&["post-job", "1", "--start", "1h", "--end"]).success();
    assert_eq!(site.status()["jobs"]["running"], 1, "an end with a truer start leaves no run behind");
}

#[test]
fn a_job_is_not_clean_if_a_down_of_its_time_is_noticed_only_after_its_end() {
    let site = Site::healthy();
    let _aggregator = site.serve(&["--interval", "5s"]);
    site.await_sweeps(1);
    site.ask(&["post-job", "1", "--hosts", "node[3-4]"]).success();
    site.await_sweeps(1);
    site.ibsim.set(LEAF_1, 3, "PortCounters.LinkDownedCounter", 1);
    site.ask(&["post-job", "1", "--end"]).success();
    wait_until("the down", || !site.events("link_bounced").is_empty());
    let job = site.ask(&["job", "1", "--json"]).json();
    assert!(job["verdict"] == "hurt" || job["unseen"].to_string().contains("went down within a reading"), "{job}");
}
