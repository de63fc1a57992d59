//! Stands in for the engine, the store and the agents.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ibscope_common::PortId;
use ibscope_common::counter::{Counter, CounterSet};
use ibscope_common::mad::port_change::PortChange;
use ibscope_common::mad::{Class, Client, Key, Limits, Transport};
use ibscope_common::physical::{Medium, PhysicalQuery, PhysicalReading, ReadFailure};
use ibscope_common::pma::{Purpose, Snapshot};
use ibscope_common::registers::RegisterReader;
use ibscope_common::sysfs::Pcie;
use ibscope_common::topology::{PortState, Topology};
use ibscope_common::wire::{Access, Batch, BatchId, BootId, ClockOffset, HostPort, PortReading};
use ibscope_core::counters::Sample;
use ibscope_core::format::{Format, Gauge, Record, State};
use ibscope_core::model::{ChangeOutcome, Clock, Event, EventKind, Now, Problem, ProblemKind, SteadyClock};
use ibscope_core::monitor::{
    Action, Connection, Delivery, Greeting, Input, Monitor, Order, Policy, PortRequest, Refusal, Reply, Request,
    RequestId, Requester,
};
use ibscope_fabric::poll::Poller;
use ibscope_sim::{Fabric, FatTree, Time};
use jiff::{SignedDuration, Timestamp};

use crate::app::settings::Settings;

pub const TREE: FatTree = FatTree { spines: 2, leaves: 3, hosts_per_leaf: 4 };
/// The aggregator's port. The subnet manager is on host 2.
pub const HEAD: u16 = 1;
pub const READING_OFTEN: &str = "physical_interval = '30s'\n";
const TICK: Duration = Duration::from_millis(50);

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn host(number: u16) -> PortId {
    FatTree::host(number)
}

pub fn leaf(number: u8, port: u8) -> PortId {
    PortId::new(FatTree::leaf(number), port)
}

pub fn spine(number: u8, port: u8) -> PortId {
    PortId::new(FatTree::spine(number), port)
}

pub fn policy() -> Policy {
    policy_of("")
}

/// From the text of a settings file, and none of the host's files.
pub fn policy_of(settings: &str) -> Policy {
    let (settings, nothing): (Settings, _) =
        (ibscope_common::settings::parse(settings).unwrap(), Some("/dev/null".into()));
    Settings { node_name_map: nothing.clone(), error_thresholds: nothing, ..settings }.policy().unwrap()
}

pub struct Agent {
    pub connection: Connection,
    pub port: PortId,
    pub boot: BootId,
    pub access: Access,
    pub pcie: Option<Pcie>,
    /// Its connection runs over its InfiniBand link, and not over another network.
    pub in_band: bool,
    /// `None` for an agent of version 0.1.0.
    registers: Option<RegisterReader>,
    last_state: Option<PortState>,
    next_sequence: u64,
    due: Duration,
}

/// The aggregator is killed while it changes a port.
pub struct Death {
    /// How many more commits it makes, from when the change is asked for.
    pub commits: u32,
    /// Whether it lives to send what the last of those allows.
    pub sends: bool,
}

pub struct Rig {
    pub fabric: Fabric,
    pub monitor: Monitor,
    pub events: Vec<Event>,
    /// Kept only once a test has asked for them.
    pub samples: Option<Vec<Sample>>,
    pub gauges: Vec<Gauge>,
    pub records: BTreeMap<(Format, Vec<u8>), Vec<u8>>,
    /// All actions but polling.
    pub orders: Vec<Action>,
    /// Those that are running, by name.
    pub agents: BTreeMap<String, Agent>,
    pub store_works: bool,
    pub death: Option<Death>,
    pub is_dead: bool,
    pub traps: bool,
    /// How far the system's clock is ahead.
    pub clock_error: SignedDuration,
    poller: Rc<Poller>,
    clock: SteadyClock,
    connections: u64,
    next_watch: Duration,
}

impl Rig {
    /// The standard tree, after its first sweep.
    pub fn started() -> Self {
        let mut rig = Self::new(TREE.topology(), policy());
        rig.run(seconds(1));
        rig
    }

    /// The same, subscribed to traps.
    pub fn listening() -> Self {
        Self::listening_with("")
    }

    pub fn listening_with(settings: &str) -> Self {
        let mut rig = Self { traps: true, ..Self::new(TREE.topology(), policy_of(settings)) };
        rig.run(seconds(1));
        rig
    }

    /// With sound cables of one `medium`, read every 30 s, and long enough to have their baselines.
    pub fn cabled(medium: Medium) -> Self {
        let fabric = Fabric::new(TREE.topology(), host(2), Time::Virtual, 1);
        fabric.fit_cables(|_| medium);
        let mut rig = Self { traps: true, ..Self::on(fabric, policy_of(READING_OFTEN)) };
        rig.run(seconds(130));
        rig
    }

    pub fn new(topology: Topology, policy: Policy) -> Self {
        Self::on(Fabric::new(topology, host(2), Time::Virtual, 1), policy)
    }

    pub fn on(fabric: Fabric, policy: Policy) -> Self {
        Self::through(Box::new(fabric.attach(host(HEAD))), &Settings::default(), fabric, policy)
    }

    pub fn through(port: Box<dyn Transport>, settings: &Settings, fabric: Fabric, policy: Policy) -> Self {
        Self {
            poller: Rc::new(settings.poller(port, policy.interval)),
            clock: SteadyClock::new(Clock::resume(None, BootId(1), fabric.now(), wall(fabric.now()))),
            monitor: Monitor::new(policy, BootId(1)),
            fabric,
            events: Vec::new(),
            samples: None,
            gauges: Vec::new(),
            records: BTreeMap::new(),
            orders: Vec::new(),
            agents: BTreeMap::new(),
            store_works: true,
            death: None,
            is_dead: false,
            traps: false,
            clock_error: SignedDuration::ZERO,
            connections: 0,
            next_watch: Duration::ZERO,
        }
    }

    /// A new aggregator on what this one has stored. No agent is connected to it.
    pub fn restarted(self) -> Self {
        let policy = self.monitor.policy().clone();
        self.restarted_with(policy)
    }

    pub fn restarted_with(mut self, policy: Policy) -> Self {
        self.monitor.wind_up(self.now());
        self.save();
        self.killed_and_started_with(policy)
    }

    /// The same as `restarted`, for an aggregator on another port than `HEAD`.
    pub fn restarted_at(self, port: PortId) -> Self {
        let rig = self.restarted();
        let poller =
            Rc::new(Settings::default().poller(Box::new(rig.fabric.attach(port)), rig.monitor.policy().interval));
        Self { poller, ..rig }
    }

    /// What it has not stored is lost.
    pub fn killed_and_started_with(self, policy: Policy) -> Self {
        drop(self.poller);
        let mut rig =
            Self { traps: self.traps, clock_error: self.clock_error, ..Self::on(self.fabric, policy.clone()) };
        let records = self.records.iter().map(|((format, key), value)| Record {
            format: *format,
            key: key.clone(),
            value: Some(value.clone()),
        });
        let state = State::decode(records.collect()).unwrap();
        let written = state.progress.map(|progress| (progress.boot, progress.now));
        rig.monitor = Monitor::resume(policy, BootId(1), state);
        rig.clock = SteadyClock::new(Clock::resume(written, BootId(1), rig.fabric.now(), wall(rig.fabric.now())));
        rig.monitor.wait_for_replay(rig.now());
        Self { events: self.events, samples: self.samples, records: self.records, ..rig }
    }

    pub fn now(&self) -> Now {
        self.clock.at(self.fabric.now(), wall(self.fabric.now()).checked_add(self.clock_error).unwrap())
    }

    pub fn handle(&mut self, input: Input) {
        self.monitor.handle(input, self.now());
    }

    /// Its reply comes among the orders.
    pub fn request(&mut self, request: Request) {
        self.handle(Input::Request(RequestId(0), request));
    }

    pub fn forget(&mut self, selector: &str) {
        self.request(Request::Forget(vec![selector.to_owned()]));
    }

    /// As an operator, and with `--force`. It is only asked for: `outcome` tells what came of it.
    pub fn change_port(&mut self, port: PortId, change: PortChange) {
        let requester = Requester::Operator { user: "root".to_owned(), force: true };
        let reason = Some("a test".to_owned());
        self.request(Request::ChangePorts(PortRequest {
            ports: vec![port],
            change,
            requester,
            reason,
            dry_run: false,
        }));
    }

    #[track_caller]
    pub fn outcome(&self) -> &ChangeOutcome {
        let Ok(Reply::PortsChanged(changed)) = self.reply() else { panic!("{:?}", self.reply()) };
        changed.outcomes.values().next().unwrap()
    }

    pub fn reload(&mut self, settings: &str) {
        self.handle(Input::Reload(Box::new(policy_of(settings))));
    }

    /// To the latest request that has had one.
    pub fn reply(&self) -> &Result<Reply, Refusal> {
        let mut replies =
            self.orders.iter().filter_map(|order| if let Action::Reply(_, reply) = order { Some(reply) } else { None });
        replies.next_back().unwrap()
    }

    pub fn run(&mut self, time: Duration) {
        self.run_with(time, |_| {});
    }

    /// Calls `meddle` at every tick, while MADs are in flight. Jobs are finished before it returns.
    pub fn run_with(&mut self, time: Duration, mut meddle: impl FnMut(&mut Self)) {
        let (poller, end) = (self.poller.clone(), self.fabric.now() + time);
        let reports = RefCell::new(Vec::new());
        let report = async |report| reports.borrow_mut().push(report);
        poller.client.run(async {
            let (mut running, mut tick) = (FuturesUnordered::new(), self.fabric.now());
            let mut listening = std::pin::pin!(poller.listen(&report));
            while self.fabric.now() < end || !running.is_empty() {
                if self.fabric.now() >= tick {
                    tick = self.fabric.now() + TICK;
                    meddle(self);
                    self.sample_agents();
                }
                let actions =
                    if self.fabric.now() < end && !self.is_dead { self.monitor.act(self.now()) } else { Vec::new() };
                for action in actions {
                    match action {
                        Action::Poll(job) => running.push(poller.perform(job, &report)),
                        Action::Order(connection, Order::Read(_)) => {
                            let asked = self.agents.values_mut().filter(|agent| agent.connection == connection);
                            asked.for_each(|agent| agent.due = Duration::ZERO);
                            self.orders.push(action);
                        }
                        Action::Order(connection, Order::ReadPhysical(port, query)) => {
                            self.answer_as_agent(connection, port, &query);
                        }
                        order => self.orders.push(order),
                    }
                }
                tokio::select! {
                    biased;
                    Some(()) = running.next() => {}
                    () = &mut listening, if self.traps => {}
                    () = poller.client.sleep_until(tick) => {}
                }
                reports.take().into_iter().for_each(|report| self.handle(Input::Fabric(Box::new(report))));
                self.save();
            }
        });
    }

    pub fn poller(&self) -> &Poller {
        &self.poller
    }

    pub fn with_poller<T>(&self, work: impl AsyncFnOnce(&Poller) -> T) -> T {
        self.poller.client.run(work(&self.poller))
    }

    pub fn save(&mut self) {
        if let Some(death) =
            self.death.as_mut().filter(|_| self.monitor.port_control().has_requests() && self.monitor.has_unsaved())
        {
            self.store_works &= death.commits > 0;
            self.is_dead = death.commits <= 1 && !death.sends;
            death.commits = death.commits.saturating_sub(1);
        }
        if !self.store_works || !self.monitor.has_unsaved() {
            return;
        }
        let commit = self.monitor.begin_commit(false, self.now());
        self.events.extend(commit.events);
        self.gauges.extend(commit.gauges);
        self.samples.iter_mut().for_each(|samples| samples.extend_from_slice(&commit.samples));
        self.apply(commit.records);
        self.monitor.committed(self.now());
    }

    pub fn apply(&mut self, records: Vec<Record>) {
        for Record { format, key, value } in records {
            match value {
                Some(value) => self.records.insert((format, key), value),
                None => self.records.remove(&(format, key)),
            };
        }
    }

    pub fn start_agent(&mut self, name: &str, port: PortId, boot: u128, access: Access) {
        self.connect_agent(name, port, boot, access, access == Access::Umad);
    }

    pub fn start_released_agent(&mut self, name: &str, port: PortId) {
        self.connect_agent(name, port, 1, Access::Umad, false);
    }

    fn connect_agent(&mut self, name: &str, port: PortId, boot: u128, access: Access, reads_registers: bool) {
        self.connections += 1;
        let (connection, boot) = (Connection(self.connections), BootId(boot));
        let greeting = Greeting {
            name: name.to_owned(),
            host_name: name.to_owned(),
            software: "1".to_owned(),
            boot,
            certificate_expires: None,
            reads_registers,
        };
        self.handle(Input::Connected(connection, greeting));
        let agent = Agent {
            connection,
            port,
            boot,
            access,
            pcie: None,
            in_band: false,
            registers: reads_registers.then(RegisterReader::default),
            last_state: None,
            next_sequence: 0,
            due: Duration::ZERO,
        };
        self.agents.insert(name.to_owned(), agent);
    }

    /// Ends the agent without a word, as a crash of its host does.
    pub fn kill_agent(&mut self, name: &str) -> Agent {
        self.agents.remove(name).unwrap()
    }

    pub fn stop_agent(&mut self, name: &str) {
        let connection = self.kill_agent(name).connection;
        self.handle(Input::Goodbye(connection));
        self.handle(Input::Disconnected(connection));
    }

    fn sample_agents(&mut self) {
        let now = self.fabric.now();
        // As a real agent does, each looks at its port's state between readings.
        let is_watching = now >= self.next_watch;
        self.next_watch = if is_watching { now + Duration::from_millis(800) } else { self.next_watch };
        let state = |agent: &Agent| self.fabric.port(agent.port).map(|port| port.state);
        let is_due = |agent: &Agent| agent.due <= now || (is_watching && state(agent) != agent.last_state);
        let is_connected = |agent: &Agent| !agent.in_band || state(agent) == Some(PortState::Active);
        let due =
            self.agents.iter().filter(|(_, agent)| is_due(agent) && is_connected(agent)).map(|(name, _)| name.clone());
        for name in due.collect::<Vec<_>>() {
            let batch = self.sample(&name);
            self.deliver(&name, batch);
        }
    }

    fn answer_as_agent(&mut self, connection: Connection, port: PortId, query: &PhysicalQuery) {
        let agent = self.agents.values_mut().find(|agent| agent.connection == connection);
        let Some(reader) = agent.and_then(|agent| agent.registers.as_mut()) else { return };
        let client = Client::new(Box::new(self.fabric.attach_for(port, &[Class::Performance])), Limits::default());
        let reading = match self.fabric.port(port).filter(|own| own.state == PortState::Active) {
            Some(own) => client.run(reader.read(&client, port.guid, &client.at_lid(own.lid), Key::NONE, query)),
            None => PhysicalReading::failed(ReadFailure::LocalPort),
        };
        self.handle(Input::Physical(connection, port, Box::new(reading)));
    }

    pub fn sample(&mut self, name: &str) -> Batch {
        let (now, agent) = (self.fabric.now(), self.agents.get_mut(name).unwrap());
        (agent.due, agent.next_sequence) = (now + self.monitor.policy().interval, agent.next_sequence + 1);
        let mut reading = self.fabric.reading(agent.port);
        if agent.access == Access::Sysfs {
            reading.wide = reading.wide.only(CounterSet::TRAFFIC);
        }
        let seen = self.fabric.port(agent.port).unwrap();
        agent.last_state = Some(seen.state);
        let host_port = HostPort {
            id: agent.port,
            device: "mlx5_0".to_owned(),
            state: Some(seen.state),
            lid: Some(seen.lid),
            rate: seen.rate,
            firmware: None,
            model: None,
            board: None,
            pcie: agent.pcie,
            addresses: vec![[192, 0, 2, seen.lid.0 as u8].into()],
            retransmissions: Vec::new(),
        };
        let snapshot = Snapshot { started: now, finished: now, purpose: Purpose::Sample, reading };
        Batch {
            id: BatchId { run: agent.connection.0, sequence: agent.next_sequence },
            boot: agent.boot,
            offset: None,
            dropped: 0,
            inventory: Some(vec![host_port]),
            readings: vec![PortReading { port: agent.port, access: agent.access, snapshot }],
        }
    }

    pub fn deliver(&mut self, name: &str, batch: Batch) {
        let now = self.now();
        let offset = ClockOffset { micros: (now.monotonic - now.uptime).0, measured: now.uptime };
        let delivery = Delivery { batch, sent: now.uptime, offset, arrived: now.monotonic };
        self.handle(Input::Delivered(self.agents[name].connection, Box::new(delivery)));
    }

    pub fn total(&self, port: PortId, counter: Counter) -> Option<u64> {
        self.monitor.ledger().port_totals(port)?.totals().get(counter)
    }

    pub fn is_exact(&self, port: PortId, counter: Counter) -> bool {
        !self.monitor.ledger().port_totals(port).unwrap().lower_bounds().contains(counter)
    }

    /// Each open problem's kind and ends, worst first.
    pub fn problems(&self) -> Vec<(ProblemKind, Vec<PortId>)> {
        let ranked = self.monitor.problems().ranked().into_iter();
        ranked.map(|problem| (problem.kind, problem.ends.iter().map(|end| end.id()).collect())).collect()
    }

    /// What bars an all-clear for the selectors.
    pub fn unseen(&self, selectors: &[&str]) -> Vec<String> {
        let selection = self.monitor.select(&selectors.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
        let caveats = self.monitor.staleness(self.now()).into_iter().chain(self.monitor.unseen(&selection, self.now()));
        caveats.filter(|caveat| caveat.bars_all_clear).map(|caveat| caveat.text).collect()
    }

    pub fn worst(&self) -> &Problem {
        self.monitor.problems().ranked()[0]
    }

    /// The kind of every problem that has ever opened.
    pub fn opened(&self) -> Vec<ProblemKind> {
        let opened = self.events.iter().filter(|event| event.kind == EventKind::ProblemOpened);
        opened.map(|event| event.problem.as_ref().unwrap().kind).collect()
    }

    /// The ends of each event of a kind.
    pub fn happened(&self, kind: EventKind) -> Vec<Vec<PortId>> {
        let events = self.events.iter().filter(|event| event.kind == kind);
        events.map(|event| event.ends.iter().map(|end| end.id()).collect()).collect()
    }
}

fn wall(uptime: Duration) -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap().checked_add(uptime).unwrap()
}
