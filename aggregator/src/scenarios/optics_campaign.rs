//! Faults of optics, drawn at random among sound links whose readings wander, with the default settings.
//!
//! IBSCOPE_CAMPAIGN_FAULTS sets how many there are of each kind, and IBSCOPE_CAMPAIGN_SEED the seed.

use std::collections::BTreeMap;
use std::time::Duration;

use ibscope_common::PortId;
use ibscope_common::counter::Counter;
use ibscope_common::physical::Medium;
use ibscope_common::wire::Access;
use ibscope_core::model::{EventKind, Problem, ProblemKind};
use ibscope_sim::{Fabric, FatTree, Time};

use super::rig::{Rig, host, policy, seconds};

const TREE: FatTree = FatTree { spines: 4, leaves: 6, hosts_per_leaf: 12 };
const FAULTS_OF_EACH_KIND: usize = 20;
const FAULTS_OF_EACH_KIND_ON_A_FABRIC: usize = 10;
/// The minutes before the first fault can begin, and in all.
const QUIET_MINUTES: u32 = 20;
const MINUTES: u32 = 120;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    WeakLaser,
    FadingLaser,
    DirtyFibre,
    BadReceiver,
    HotModule,
    Unplugged,
}

impl Kind {
    const ALL: [Self; 6] =
        [Self::WeakLaser, Self::FadingLaser, Self::DirtyFibre, Self::BadReceiver, Self::HotModule, Self::Unplugged];
}

struct Fault {
    kind: Kind,
    receiver: PortId,
    sender: PortId,
    minute: u32,
    /// From 0 to 1.
    size: f64,
    lanes: Vec<usize>,
    named: Option<u32>,
    first_symbol_error: Option<u32>,
    is_misjudged: bool,
}

impl Fault {
    fn advance(&self, fabric: &Fabric, minute: u32) {
        let dim = |db: f64| {
            fabric.change_end(self.sender, |end| self.lanes.iter().for_each(|&lane| end.fitted().sent_dbm[lane] -= db));
        };
        match self.kind {
            // From 6 to 18 dB an hour, which is far faster than a real laser ages.
            Kind::FadingLaser if minute >= self.minute && self.first_symbol_error.is_none() => {
                dim(0.1 + 0.2 * self.size)
            }
            _ if minute != self.minute => {}
            Kind::WeakLaser | Kind::FadingLaser => dim(3.5 + 6.0 * self.size),
            Kind::DirtyFibre => {
                for &lane in &self.lanes {
                    fabric.change_end(self.receiver, |end| end.loss_db[lane] += 3.5 + 6.0 * self.size);
                }
            }
            Kind::BadReceiver => {
                fabric.change_end(self.receiver, |end| end.fitted().penalty_db = 5.0 + 3.5 * self.size);
            }
            Kind::HotModule => {
                fabric.change_end(self.receiver, |end| end.fitted().celsius = 78.0 + 17.0 * self.size);
            }
            Kind::Unplugged => {
                fabric.unplug(self.receiver);
            }
        }
    }

    /// The first is the kind of problem that names the part. A link that loses packets is `bit_errors` with that cause.
    fn is_right(&self, rig: &Rig, problem: &Problem) -> bool {
        let [receiver, sender] = [self.receiver, self.sender].map(|end| rig.monitor.names().end(end).to_string());
        let (kind, words) = match self.kind {
            Kind::WeakLaser | Kind::FadingLaser => (ProblemKind::WeakTransmitter, format!("transmitter of {sender} ")),
            Kind::DirtyFibre => (ProblemKind::FibreLoss, format!("fibre from {sender} to {receiver} ")),
            Kind::BadReceiver => (ProblemKind::BadReceiver, format!("receiver of {receiver} ")),
            Kind::HotModule => (ProblemKind::HotModule, format!(" in {receiver}")),
            Kind::Unplugged => (ProblemKind::LinkDown, format!("is out of {receiver}:")),
        };
        let mut said = problem.evidence.iter().chain([&problem.summary, &problem.action]);
        [kind, ProblemKind::BitErrors].contains(&problem.kind)
            && (self.kind == Kind::Unplugged || problem.ends[0].id() == self.receiver)
            && said.any(|line| line.contains(&words))
    }

    fn concerns(&self, problem: &Problem) -> bool {
        problem.ends.iter().any(|end| end.id() == self.receiver)
    }
}

/// Returns the faults as they were judged, and the problems of links that had none.
fn play(each: usize, seed: u64) -> (Vec<Fault>, Vec<String>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let fabric = Fabric::new(TREE.topology(), host(2), Time::Virtual, seed);
    fabric.fit_cables(|[one, _]| if one.port % 3 == 0 { Medium::ActiveOptical } else { Medium::Transceiver });
    fabric.set_loss(0.001);
    let mut links: Vec<[PortId; 2]> = fabric.topology().links().collect();
    let ends: Vec<PortId> = links.iter().flatten().copied().collect();
    for &end in &ends {
        fabric.change_end(end, |end| end.noise_db = 0.3);
    }
    for &guid in fabric.topology().nodes.keys() {
        let (is_coarse, busy_share) = (random.u8(..5) == 0, [0.0, 0.05][random.usize(..2)]);
        fabric.change_device(guid, |device| (device.is_coarse, device.busy_share) = (is_coarse, busy_share));
    }
    links.retain(|link| !link.contains(&host(1)) && !link.contains(&host(2)));
    random.shuffle(&mut links);

    let mut faults = Vec::new();
    for (kind, mut link) in Kind::ALL.into_iter().cycle().take(each * Kind::ALL.len()).zip(links) {
        random.shuffle(&mut link);
        // An adapter that is unplugged cannot be asked.
        if kind == Kind::Unplugged {
            link.sort();
        }
        let lanes = if random.bool() { vec![random.usize(..4)] } else { (0..4).collect() };
        faults.push(Fault {
            kind,
            receiver: link[0],
            sender: link[1],
            minute: random.u32(QUIET_MINUTES..QUIET_MINUTES + 10),
            size: random.f64(),
            lanes,
            named: None,
            first_symbol_error: None,
            is_misjudged: false,
        });
    }

    let mut rig = Rig::on(fabric.clone(), policy());
    rig.traps = true;
    rig.run(seconds(1));
    (3..=72).step_by(3).for_each(|number| rig.start_agent(&format!("node{number}"), host(number), 1, Access::Umad));
    let mut drifts: BTreeMap<PortId, f64> = BTreeMap::new();
    for minute in 0..MINUTES {
        // Each module warms and cools by up to 2 °C, and its light follows by up to 0.4 dB.
        for &port in &ends {
            let drift = drifts.entry(port).or_default();
            let step = (*drift + 0.4 * (random.f64() - 0.5)).clamp(-1.0, 1.0) - *drift;
            *drift += step;
            fabric.change_end(port, |end| {
                if let Some(module) = &mut end.module {
                    module.celsius += 2.0 * step;
                    module.sent_dbm = module.sent_dbm.map(|dbm| dbm - 0.4 * step);
                }
            });
        }
        faults.iter().for_each(|fault| fault.advance(&fabric, minute));
        rig.run(Duration::from_secs(60));
        let open = rig.monitor.problems().ranked();
        for fault in &mut faults {
            if open.iter().any(|problem| fault.concerns(problem) && fault.is_right(&rig, problem)) {
                fault.named.get_or_insert(minute);
            }
            if fabric.truth(fault.receiver, Counter::SymbolErrors) > 0 {
                fault.first_symbol_error.get_or_insert(minute);
            }
        }
    }

    let mut unprovoked = Vec::new();
    let opened = rig.events.iter().filter(|event| event.kind == EventKind::ProblemOpened);
    // These two open at once, and get their cause when both ends have been read.
    let early = opened
        .filter_map(|event| event.problem.as_deref())
        .map(|problem| (problem, matches!(problem.kind, ProblemKind::BitErrors | ProblemKind::LinkDown)));
    let at_the_end = rig.monitor.problems().ranked().into_iter().map(|problem| (problem, false));
    for (problem, may_lack_cause) in early.chain(at_the_end) {
        match faults.iter_mut().find(|fault| fault.concerns(problem)) {
            Some(fault) if may_lack_cause || fault.is_right(&rig, problem) => {}
            Some(fault) => {
                println!("wrong for {:?} at {}: {problem:#?}", fault.kind, fault.receiver);
                fault.is_misjudged = true;
            }
            None => unprovoked.push(problem.summary.clone()),
        }
    }
    (faults, unprovoked)
}

fn range_of(mut minutes: Vec<i64>) -> String {
    minutes.sort_unstable();
    match minutes[..] {
        [] => "none".to_owned(),
        [least, ..] => format!("{} min, from {least} to {}", minutes[minutes.len() / 2], minutes[minutes.len() - 1]),
    }
}

#[test]
fn faults_of_optics_get_the_right_part_and_direction_and_noise_opens_nothing() {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<usize>().unwrap());
    let each = setting("IBSCOPE_CAMPAIGN_FAULTS").unwrap_or(FAULTS_OF_EACH_KIND);
    let seed = setting("IBSCOPE_CAMPAIGN_SEED").unwrap_or(1);
    let (mut faults, mut unprovoked) = (Vec::new(), Vec::new());
    for done in (0..each).step_by(FAULTS_OF_EACH_KIND_ON_A_FABRIC) {
        let played = play((each - done).min(FAULTS_OF_EACH_KIND_ON_A_FABRIC), (seed * 1_000_000 + done) as u64);
        faults.extend(played.0);
        unprovoked.extend(played.1);
    }

    let is_right = |fault: &&Fault| fault.named.is_some() && !fault.is_misjudged;
    let of_kind = |kind| faults.iter().filter(move |fault| fault.kind == kind);
    println!("| Injected | Count | Right | Named after |\n|---|---|---|---|");
    for kind in Kind::ALL {
        let delays = of_kind(kind).filter_map(|fault| Some(i64::from(fault.named? + 1 - fault.minute))).collect();
        let (count, right) = (of_kind(kind).count(), of_kind(kind).filter(is_right).count());
        println!("| {kind:?} | {count} | {right} | {} |", range_of(delays));
    }
    let leads: Vec<i64> = of_kind(Kind::FadingLaser)
        .filter_map(|fault| Some(i64::from(fault.first_symbol_error?) - i64::from(fault.named?)))
        .collect();
    println!("{} fading lasers were named before their first symbol error by {}", leads.len(), range_of(leads.clone()));
    println!("{} unprovoked problems", unprovoked.len());

    assert_eq!((faults.len(), unprovoked), (each * Kind::ALL.len(), vec![]));
    assert!(faults.iter().filter(is_right).count() * 100 >= faults.len() * 99);
    assert!(!leads.is_empty() && leads.iter().all(|&lead| lead > 0));
}
