//! SIGKILL and power cuts at random moments. IBSCOPE_KILLS sets how many.

use std::cell::Cell;
use std::time::{Duration, Instant};

use ibscope_common::counter::{Counter, Reading};
use ibscope_tests::fake_agent::Failure;
use ibscope_tests::topology::host_port;
use ibscope_tests::{LoopDisk, Process, Site, fake_agent};

const KILLS: u64 = 12;
const BATCHES_FOR_EACH_KILL: u64 = 20;
/// The readings are dated this far apart, in the past, so that each has a step of the history to itself.
const APART: Duration = Duration::from_secs(2);

/// Batch `number` counts that many packets.
fn reading(number: u64) -> Reading {
    let wide = [(Counter::XmitPackets, number * (number + 1) / 2)].into_iter().collect();
    Reading { narrow: [(Counter::SymbolErrors, 0)].into_iter().collect(), wide, lacks_extended: false }
}

struct Agent<'a> {
    site: &'a Site,
    booted: Instant,
    head_start: Duration,
    /// What is acknowledged is never sent again.
    acknowledged: Cell<u64>,
}

impl Agent<'_> {
    async fn deliver_up_to(&self, last: u64) -> Result<(), Failure> {
        let (endpoint, config) = (fake_agent::endpoint(), fake_agent::config(&self.site.certs().join("agents/node3")));
        let streams = fake_agent::open(&endpoint, config, self.site.address().parse()?).await?;
        let (mut sender, mut answers) = fake_agent::greet(streams, || self.head_start + self.booted.elapsed()).await?;
        let send = async {
            for number in self.acknowledged.get() + 1..=last {
                sender.send(number, APART * number as u32, vec![(host_port(3), reading(number))]).await?;
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            Ok(())
        };
        let listen = async {
            while self.acknowledged.get() < last {
                self.acknowledged.set(fake_agent::acknowledged(&mut answers).await?);
            }
            Ok(())
        };
        tokio::try_join!(send, listen).map(drop)
    }
}

#[tokio::test]
async fn every_acknowledged_batch_is_there_exactly_once() {
    kill_again_and_again(None).await;
}

#[tokio::test]
async fn a_power_cut_loses_and_doubles_no_acknowledged_batch() {
    let mut disk = LoopDisk::mounted();
    std::fs::write(disk.path().join("unsynced"), "lost").unwrap();
    disk.cut_power();
    disk.restore_power();
    assert!(!disk.path().join("unsynced").exists(), "the disk must lose what was not synced");
    kill_again_and_again(Some(disk)).await;
}

async fn kill_again_and_again(mut disk: Option<LoopDisk>) {
    let kills = std::env::var("IBSCOPE_KILLS").map_or(KILLS, |kills| kills.parse().unwrap());
    let (site, mut random, last) = (Site::healthy(), fastrand::Rng::with_seed(1), (kills + 1) * BATCHES_FOR_EACH_KILL);
    let state = disk.as_ref().map_or(site.ibsim.path("state"), |disk| disk.path().join("state"));
    let arguments = ["--sweep", "switch", "--traps", "false", "--state-dir", state.to_str().unwrap()];
    site.serve(&arguments).stop();
    let head_start = APART * (last as u32 + 60);
    let agent = Agent { site: &site, booted: Instant::now(), head_start, acknowledged: Cell::new(0) };

    let (mut while_opening, mut while_sealing) = (0, 0);
    for round in 1..=kills {
        let aggregator = Process::start(site.serve_command().args(arguments));
        // As many lives are under a twentieth of a second as are over it.
        let life = Duration::from_secs_f64(0.002 * 800f64.powf(random.f64()));
        let work =
            async { (agent.deliver_up_to(round * BATCHES_FOR_EACH_KILL).await, std::future::pending::<()>().await) };
        assert!(tokio::time::timeout(life, work).await.is_err());
        let log = aggregator.log();
        disk.iter().for_each(LoopDisk::cut_power);
        site.ibsim.kill(aggregator);
        disk.iter_mut().for_each(LoopDisk::restore_power);
        assert!(!log.contains("ERROR") && !log.contains("ibscope:"), "{log}");
        let is_open = log.contains("watching the fabric");
        while_opening += u64::from(!is_open);
        while_sealing += u64::from(is_open && state.join("heads").read_dir().unwrap().count() > 1);
    }
    println!(
        "{kills} kills: {while_opening} while opening, {while_sealing} with a head to seal, after {} acknowledged batches",
        agent.acknowledged.get()
    );

    let _aggregator = site.serve(&arguments);
    agent.deliver_up_to(last).await.unwrap();
    let since = format!("{}s", (head_start + agent.booted.elapsed()).as_secs() + 60);
    let history = site.ask(&["history", &host_port(3).to_string(), "--since", &since, "--step", "1s", "--json"]).json();
    let steps = history["links"][0]["steps"].as_array().unwrap().iter();
    let counted: Vec<u64> = steps.filter_map(|step| step["counts"][0]["xmit_packets"].as_u64()).collect();
    assert_eq!(counted, Vec::from_iter(2..=last), "the first reading is only a baseline");
    assert_eq!(site.stored("node3", "xmit_packets"), last * (last + 1) / 2 - 1, "and the summaries agree");
    site.ask(&["store", "verify"]).success();
}
