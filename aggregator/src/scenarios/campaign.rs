//! Many faults at once, among things that are no faults, judged against what was injected.
//!
//! IBSCOPE_CAMPAIGN_FAULTS sets how many there are of each kind, and IBSCOPE_CAMPAIGN_SEED the seed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use ibscope_common::wire::Access;
use ibscope_core::model::{Event, EventKind, Problem, ProblemKind};
use ibscope_sim::{Fabric, Time};

use super::faults;
use super::faults::{Kind, Resource, Script};
use super::rig::{Rig, host, policy, seconds};

const FAULTS_OF_EACH_KIND: usize = 50;
/// A fresh fabric takes this many, so that one run does not grow without end.
const FAULTS_OF_EACH_KIND_ON_A_FABRIC: usize = 25;

struct Running {
    kind: Kind,
    script: Script,
    started: Duration,
    found_after: Option<Duration>,
    /// A problem of another kind, or the other way round, was opened on its ports, or its own
    /// outlasted it.
    misjudged: bool,
}

#[derive(Default)]
struct Score {
    injected: usize,
    right: usize,
    delays: Vec<Duration>,
    /// Problems that were opened on its ports, and should not have been.
    wrong_problems: usize,
}

#[derive(Default)]
struct Campaign {
    scores: BTreeMap<Kind, Score>,
    /// Problems on ports that nothing had been done to.
    unprovoked: usize,
    most_at_once: usize,
    simulated: Duration,
}

impl Campaign {
    fn play(&mut self, each: usize, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::on(Fabric::new(faults::TREE.topology(), host(2), Time::Virtual, seed), policy());
        rig.traps = true;
        rig.fabric.topology().ports().for_each(|(port, _)| rig.fabric.set_load(port, faults::USUAL_LOAD));
        rig.fabric.set_loss(faults::USUAL_LOSS);
        rig.run(seconds(5));
        for number in (3..=faults::HOSTS).filter(|&number| faults::has_agent(number)) {
            rig.start_agent(&faults::agent(number), host(number), 1, Access::Umad);
        }
        let (mut left, mut running) = (Kind::ALL.map(|kind| (kind, each)), Vec::<Running>::new());
        let (began, mut next_try) = (rig.fabric.now(), rig.fabric.now() + seconds(30));
        let faults_left = |left: &[(Kind, usize)]| left.iter().any(|&(kind, left)| left > 0 && kind.is_a_fault());
        while faults_left(&left) || !running.is_empty() {
            rig.run_with(seconds(600), |rig| {
                let now = rig.fabric.now();
                self.judge(rig, &mut running);
                if now >= next_try && faults_left(&left) {
                    next_try = now + Duration::from_millis(random.u64(200..3_000));
                    // What is benign goes on for as long as there are faults.
                    let (kind, left) = &mut left[random.usize(..Kind::ALL.len())];
                    let taken: BTreeSet<Resource> =
                        running.iter().flat_map(|other| other.script.needs.iter().copied()).collect();
                    let is_wanted = if kind.is_a_fault() {
                        *left > 0
                    } else {
                        running.iter().filter(|other| other.kind == *kind).count() < 2
                    };
                    let mut scripts = (0..8).filter(|_| is_wanted).map(|_| kind.script(&mut random));
                    if let Some(script) = scripts.find(|script| script.needs.is_disjoint(&taken)) {
                        *left = left.saturating_sub(1);
                        running.push(Running {
                            kind: *kind,
                            script,
                            started: now,
                            found_after: None,
                            misjudged: false,
                        });
                    }
                }
                self.most_at_once = self
                    .most_at_once
                    .max(running.iter().filter(|one| one.kind.is_a_fault() && !one.script.is_over()).count());
                running.iter_mut().for_each(|one| one.script.advance(rig, now - one.started));
                running.extract_if(.., |one| now - one.started > one.script.lasts).for_each(|ended| self.score(ended));
            });
            rig.orders.clear();
        }
        self.simulated += rig.fabric.now() - began;
        rig.run(seconds(1_900));
        assert_eq!(rig.problems(), [], "everything was mended");
    }

    fn judge(&mut self, rig: &mut Rig, running: &mut [Running]) {
        let lingered = |event: &Event| {
            let is_held = |problem: &Problem| {
                matches!(problem.kind, ProblemKind::Flapping | ProblemKind::BitErrors | ProblemKind::Threshold)
            };
            event.summary.starts_with("Resolved, forgotten") && !event.problem.as_deref().is_some_and(is_held)
        };
        let opened = rig.events.drain(..).filter(|event| event.kind == EventKind::ProblemOpened || lingered(event));
        for problem in opened.filter_map(|event| event.problem) {
            if let Some(one) = running.iter_mut().find(|one| one.found_after.is_none() && one.script.expects(&problem))
            {
                one.found_after = Some(rig.fabric.now() - one.started);
                continue;
            }
            let is_about =
                |one: &&mut Running, problem: &Problem| problem.ends.iter().any(|end| one.script.touches(end.id()));
            let culprit = running.iter_mut().find(|one| is_about(one, &problem));
            println!(
                "wrong, during {:?}: {} {:?}",
                culprit.as_ref().map(|one| one.kind),
                problem.summary,
                problem.evidence
            );
            match culprit {
                Some(one) => {
                    one.misjudged = true;
                    self.scores.entry(one.kind).or_default().wrong_problems += 1;
                }
                None => self.unprovoked += 1,
            }
        }
    }

    fn score(&mut self, ended: Running) {
        let score = self.scores.entry(ended.kind).or_default();
        score.injected += 1;
        score.right += usize::from(!ended.misjudged && ended.found_after.is_some() == ended.kind.is_a_fault());
        score.delays.extend(ended.found_after);
        if ended.kind.is_a_fault() && ended.found_after.is_none() {
            println!("missed {:?}: {:?}", ended.kind, ended.script.expected);
        }
    }

    fn print(&mut self) {
        println!("| Injected | Count | Right | Wrong problems | Median delay |\n|---|---|---|---|---|");
        for (kind, score) in &mut self.scores {
            score.delays.sort_unstable();
            let delay = score.delays.get(score.delays.len() / 2).map(|delay| format!("{:.1} s", delay.as_secs_f64()));
            println!(
                "| {} | {} | {} | {} | {} |",
                kind.label(),
                score.injected,
                score.right,
                score.wrong_problems,
                delay.unwrap_or_default()
            );
        }
        let hours = self.simulated.as_secs() / 3_600;
        println!(
            "{} unprovoked problems, {hours} simulated hours, up to {} faults at once",
            self.unprovoked, self.most_at_once
        );
    }
}

#[test]
fn faults_get_the_right_link_kind_and_direction_and_nothing_benign_opens_a_problem() {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<usize>().unwrap());
    let (each, seed) = (
        setting("IBSCOPE_CAMPAIGN_FAULTS").unwrap_or(FAULTS_OF_EACH_KIND),
        setting("IBSCOPE_CAMPAIGN_SEED").unwrap_or(1),
    );
    let mut campaign = Campaign::default();
    for done in (0..each).step_by(FAULTS_OF_EACH_KIND_ON_A_FABRIC) {
        campaign.play((each - done).min(FAULTS_OF_EACH_KIND_ON_A_FABRIC), (seed * 1_000_000 + done) as u64);
    }
    campaign.print();
    let (faults, benign): (Vec<_>, Vec<_>) = campaign.scores.iter().partition(|(kind, _)| kind.is_a_fault());
    let sum = |scores: &[(&Kind, &Score)], part: fn(&Score) -> usize| {
        scores.iter().map(|(_, score)| part(score)).sum::<usize>()
    };
    assert!(faults.iter().all(|(_, score)| score.injected == each) && campaign.scores.len() == Kind::ALL.len());
    assert!(sum(&faults, |score| score.right) * 100 >= sum(&faults, |score| score.injected) * 99);
    assert_eq!(sum(&benign, |score| score.wrong_problems) + campaign.unprovoked, 0);
}
