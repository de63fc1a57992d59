//! Two or three faults at once, ibscope's own among them, with every verdict judged by what was injected.
//!
//! IBSCOPE_MIXES sets how many mixes there are, and IBSCOPE_FIRST_MIX the seed of the first.

mod fault;

use std::collections::BTreeMap;
use std::time::Duration;

use fault::{Fault, Kind};
use ibscope_core::model::{EventKind, Problem};
use ibscope_sim::{Fabric, Time};

use super::rig::{Rig, TREE, host, policy_of, seconds};

const MIXES: u64 = 150;
/// These are always played too. Each is of a kind that few mixes are: flaps as the agents die or as our link returns,
/// and a cable that is pulled from our switch while our own link is down.
const RARE_MIXES: [u64; 6] = [880, 1_161, 1_892, 5_852, 6_210, 6_705];
/// Four intervals, and the timeouts of a sweep. No poller can know of a fault before it has looked.
const TIME_TO_LOOK: Duration = Duration::from_secs(13);
/// Then all faults have begun and could be confirmed, and ibscope's own are mended.
const FIRST_PART: u64 = 65;
const SECOND_PART: u64 = 50;

#[derive(Default)]
struct Score {
    /// For each kind: how many were named while all faults lasted, and how many only declared unseen.
    faults: BTreeMap<Kind, [u64; 2]>,
    verdicts: u64,
    false_all_clears: Vec<String>,
    wrong_problems: Vec<String>,
    missed: Vec<String>,
}

fn open_problems(rig: &Rig) -> impl Iterator<Item = &Problem> {
    rig.monitor.problems().all().values().map(|open| &open.problem)
}

/// As `ibscope problems` would say, of one port or of the whole fabric.
fn is_all_clear(rig: &Rig, selectors: &[&str]) -> bool {
    let selection = rig.monitor.select(&selectors.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
    rig.unseen(selectors).is_empty() && !open_problems(rig).any(|problem| selection.is_hit_by(problem))
}

fn is_declared(rig: &Rig, fault: &Fault) -> bool {
    !rig.unseen(&fault.selector().iter().map(String::as_str).collect::<Vec<_>>()).is_empty()
}

impl Score {
    fn play(&mut self, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::on(Fabric::new(TREE.topology(), host(2), Time::Virtual, seed), policy_of("interval = '2s'"));
        rig.traps = random.bool();
        rig.fabric.topology().ports().for_each(|(port, _)| rig.fabric.set_load(port, 0.3));
        rig.run(seconds(1));
        fault::start_agents(&mut rig, &[]);
        rig.run(seconds(5));
        let faults = fault::mix(&mut random);
        let about = format!("seed {seed}, {faults:?}");
        for second in 0..FIRST_PART + SECOND_PART {
            for fault in &faults {
                rig = fault.advance(rig, second, &faults);
                if second == FIRST_PART {
                    fault.mend_if_ours(&mut rig, &faults);
                }
            }
            rig.run(seconds(1));
            rig.orders.clear();
            self.judge_verdicts(&rig, &faults, second, &about);
            if second + 1 == FIRST_PART {
                self.judge_naming(&rig, &faults, &about);
            }
        }
        for fault in faults
            .iter()
            .filter(|fault| fault.is_of_the_fabric() && !open_problems(&rig).any(|problem| fault.is_named_by(problem)))
        {
            if !(fault.is_behind(&faults) && is_declared(&rig, fault)) {
                self.missed.push(format!("{:?} once ibscope was whole: {about}", fault.kind));
            }
        }
        let opened = rig
            .events
            .iter()
            .filter(|event| event.kind == EventKind::ProblemOpened)
            .filter_map(|event| event.problem.as_deref());
        for problem in opened.filter(|problem| !faults.iter().any(|fault| fault.accounts_for(problem))) {
            self.wrong_problems.push(format!("{}: {about}", problem.summary));
        }
    }

    fn judge_verdicts(&mut self, rig: &Rig, faults: &[Fault], second: u64, about: &str) {
        let is_due = |fault: &&Fault| {
            seconds(second) >= seconds(fault.start) + TIME_TO_LOOK
                && fault.bars_all_clear()
                && (fault.is_of_the_fabric() || second < FIRST_PART)
        };
        for fault in faults.iter().filter(is_due) {
            let selector = fault.selector();
            // A verdict on the whole fabric passes, with a note, what is still being confirmed.
            let is_noted = rig.monitor.problems().unconfirmed().any(|problem| fault.accounts_for(problem));
            self.verdicts += 2;
            if is_all_clear(rig, &selector.iter().map(String::as_str).collect::<Vec<_>>())
                || (is_all_clear(rig, &[]) && !is_noted)
            {
                self.false_all_clears.push(format!("{:?} at {second} s: {about}", fault.kind));
            }
        }
    }

    fn judge_naming(&mut self, rig: &Rig, faults: &[Fault], about: &str) {
        for fault in faults.iter().filter(|fault| fault.bars_all_clear()) {
            let [named, declared] = self.faults.entry(fault.kind).or_default();
            if open_problems(rig).any(|problem| fault.is_named_by(problem)) {
                *named += 1;
            } else if is_declared(rig, fault) {
                *declared += 1;
            } else {
                self.missed.push(format!("{:?}: {about}", fault.kind));
            }
        }
    }
}

#[test]
fn no_mix_gives_a_false_all_clear_or_blames_a_healthy_link_and_every_fault_is_named_or_declared_unseen() {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let (mixes, first) = (setting("IBSCOPE_MIXES").unwrap_or(MIXES), setting("IBSCOPE_FIRST_MIX").unwrap_or(0));
    let mut score = Score::default();
    (first..first + mixes)
        .chain(RARE_MIXES.into_iter().filter(|seed| !(first..first + mixes).contains(seed)))
        .for_each(|seed| score.play(seed));
    for (kind, [named, declared]) in &score.faults {
        println!("{kind:?}: {named} named, {declared} declared unseen");
    }
    let mistakes = [
        ("false all-clears", &score.false_all_clears),
        ("wrong problems", &score.wrong_problems),
        ("missed", &score.missed),
    ];
    for (what, all) in mistakes {
        println!("{} {what}", all.len());
        all.iter().step_by(all.len() / 12 + 1).for_each(|one| println!("    {one}"));
    }
    println!("{mixes} mixes, {} verdicts", score.verdicts);
    assert!(score.verdicts > 0 && mistakes.iter().all(|(_, all)| all.is_empty()));
}
