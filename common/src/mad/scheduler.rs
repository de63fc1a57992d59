//! Decides when each request may go out, and sees it through retries and redirection.

use std::collections::{BTreeSet, VecDeque};
use std::task::Waker;
use std::time::Duration;

use foldhash::{HashMap, HashMapExt};

use super::inbox::Inbox;
use super::losses::Losses;
use super::perf::ClassPortInfo;
use super::{Address, Class, Mad, Received, Route, Transport, TransportError, method, status};
use crate::{Guid, Lid};

/// How hard the client may press a fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub pma_in_flight: u32,
    /// Low, because SMPs travel on VL15, which has no flow control and which the SM needs.
    pub smp_in_flight: u32,
    pub per_device: u32,
    /// 0 for no cap.
    pub per_second: u32,
    /// For the first attempt. Each retry waits twice as long as the one before.
    pub timeout: Duration,
    pub retries: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            pma_in_flight: 64,
            smp_in_flight: 8,
            per_device: 2,
            per_second: 0,
            timeout: Duration::from_millis(200),
            retries: 2,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MadError {
    #[error("no answer")]
    Timeout,
    #[error("refused with status {0:#06x}")]
    Status(u16),
    #[error("redirected to an address that umad cannot reach")]
    BadRedirect,
    #[error("answered for another attribute or port")]
    WrongAnswer,
    #[error("the table was cut short")]
    CutShort,
    #[error(transparent)]
    Transport(#[from] TransportError),
}

/// The kernel reports a timeout itself, but not every failure to send.
const DEADLINE_GRACE: Duration = Duration::from_millis(50);
const REOPEN_EVERY: Duration = Duration::from_secs(1);
/// How far sending may run ahead of a rate cap, since `poll` sleeps in whole milliseconds.
const RATE_BURST: Duration = Duration::from_millis(2);
/// The kernel's timer runs on while it gathers the segments.
const LARGE_TABLE_TIMEOUT: Duration = Duration::from_secs(10);
/// As libibmad waits. A register of a module may have to be fetched over a slow bus.
const VENDOR_TIMEOUT: Duration = Duration::from_secs(1);
const LOOK_FOR_LOSSES_EVERY: Duration = Duration::from_millis(2);
const MAX_REDIRECTS: u8 = 2;
const GSI_QKEY: u32 = 0x8001_0000;

pub(super) type Ticket = u64;

pub(super) struct Outcome {
    pub result: Result<Mad, MadError>,
    /// Those of a table.
    pub records: Vec<u8>,
    pub sent: Duration,
    pub finished: Duration,
}

struct Request {
    ticket: Ticket,
    device: Guid,
    to: Address,
    mad: Mad,
    is_large: bool,
    attempt: u32,
    /// Tries with a short timeout that have failed, and whether this is one.
    quick_tries: (u32, bool),
    redirects: u8,
    sent: Duration,
    deadline: Duration,
}

impl Request {
    fn is_counter_query(&self) -> bool {
        self.mad.class() == Some(Class::Performance) && self.mad.method == method::GET
    }

    fn lane(&self) -> usize {
        usize::from(self.mad.class().is_some_and(Class::is_smp))
    }
}

#[derive(Default)]
struct Device {
    /// Requests that are ready or in flight.
    admitted: u32,
    waiting: VecDeque<Box<Request>>,
}

#[derive(Default)]
struct Lane {
    ready: VecDeque<Box<Request>>,
    in_flight: u32,
}

enum Slot {
    Waiting(Option<Waker>),
    Done(Box<Outcome>),
}

pub(super) struct Scheduler {
    pub transport: Box<dyn Transport>,
    pub limits: Limits,
    pub sent: u64,
    /// `sent` as it was when the last answer came.
    pub sent_at_last_answer: u64,
    pub inbox: Inbox,
    pub losses: Losses,
    /// PMA and SA queries, then SMPs.
    lanes: [Lane; 2],
    devices: HashMap<Guid, Device>,
    in_flight: HashMap<u32, Box<Request>>,
    deadlines: BTreeSet<(Duration, u32)>,
    slots: HashMap<Ticket, Slot>,
    redirects: HashMap<(Guid, Lid), Address>,
    next_ticket: Ticket,
    finished: u64,
    next_send: Duration,
    last_step: Duration,
    next_look: Duration,
    /// Why the device is gone, and when we last tried to reopen it.
    gone: Option<(TransportError, Duration)>,
}

impl Scheduler {
    pub fn new(transport: Box<dyn Transport>, limits: Limits) -> Self {
        Self {
            transport,
            limits,
            sent: 0,
            sent_at_last_answer: 0,
            inbox: Inbox::default(),
            losses: Losses::default(),
            lanes: Default::default(),
            devices: HashMap::new(),
            in_flight: HashMap::new(),
            deadlines: BTreeSet::new(),
            slots: HashMap::new(),
            redirects: HashMap::new(),
            next_ticket: 0,
            finished: 0,
            next_send: Duration::ZERO,
            last_step: Duration::ZERO,
            next_look: Duration::ZERO,
            gone: None,
        }
    }

    pub fn submit(&mut self, device: Guid, to: Address, mad: Mad, is_large: bool) -> Ticket {
        self.next_ticket += 1;
        let ticket = self.next_ticket;
        self.slots.insert(ticket, Slot::Waiting(None));
        let never = Duration::ZERO;
        let request = Box::new(Request {
            ticket,
            device,
            to,
            mad,
            is_large,
            attempt: 0,
            quick_tries: (0, false),
            redirects: 0,
            sent: never,
            deadline: never,
        });
        let device = self.devices.entry(device).or_default();
        if device.admitted < self.limits.per_device {
            device.admitted += 1;
            self.lanes[request.lane()].ready.push_back(request);
        } else {
            device.waiting.push_back(request);
        }
        ticket
    }

    /// The outcome if there is one. Otherwise `waker` is woken when there is.
    pub fn collect(&mut self, ticket: Ticket, waker: &Waker) -> Option<Box<Outcome>> {
        if let Some(Slot::Done(outcome)) = self.slots.remove(&ticket) {
            return Some(outcome);
        }
        self.slots.insert(ticket, Slot::Waiting(Some(waker.clone())));
        None
    }

    /// Nobody wants this answer any more, so the request is not sent again.
    pub fn abandon(&mut self, ticket: Ticket) {
        self.slots.remove(&ticket);
    }

    pub fn is_idle(&self) -> bool {
        self.devices.is_empty()
    }

    /// Sends what the limits allow, then waits up to `wait` for one answer or deadline.
    pub fn step(&mut self, wait: Duration) {
        let now = self.transport.now();
        self.try_to_reopen(now);
        let finished_before = self.finished;
        self.look_for_losses(now);
        let throttled = self.send_ready(now);
        if self.finished != finished_before {
            // A request failed at once, and whoever made it should not be kept waiting.
            return;
        }
        let deadline = self.deadlines.first().map(|&(deadline, _)| deadline);
        let until = [Some(now + wait), deadline, throttled].into_iter().flatten().min().unwrap_or(now);
        match self.transport.receive(until.saturating_sub(now)) {
            Ok(Some(received)) => self.accept(received),
            // Only now, with nothing left to read, is a passed deadline the fabric's doing.
            Ok(None) => self.expire(),
            Err(error) => self.lose_device(error),
        }
    }

    fn look_for_losses(&mut self, now: Duration) {
        let since_last_step = now.saturating_sub(std::mem::replace(&mut self.last_step, now));
        // When it is we who were held up, every query looks overdue, though its answer is waiting.
        if since_last_step > LOOK_FOR_LOSSES_EVERY {
            self.next_look = now + LOOK_FOR_LOSSES_EVERY;
        } else if now >= self.next_look {
            self.next_look = now + LOOK_FOR_LOSSES_EVERY;
            let queries = self.in_flight.values().filter(|request| request.is_counter_query() && request.attempt == 0);
            self.losses.note_waiting(queries.map(|request| (request.device, now.saturating_sub(request.sent))));
        }
    }

    fn try_to_reopen(&mut self, now: Duration) {
        if self.gone.as_ref().is_some_and(|(_, tried)| now >= *tried + REOPEN_EVERY) {
            self.gone = self.transport.reopen().err().map(|error| (error, now));
        }
    }

    /// Returns when the rate cap lets the next request go, if it holds one back.
    fn send_ready(&mut self, now: Duration) -> Option<Duration> {
        for (lane, window) in [(1, self.limits.smp_in_flight), (0, self.limits.pma_in_flight)] {
            while self.lanes[lane].in_flight < window && !self.lanes[lane].ready.is_empty() {
                if self.next_send > now + RATE_BURST {
                    return Some(self.next_send - RATE_BURST);
                }
                let request = self.lanes[lane].ready.pop_front()?;
                self.send(request, now);
            }
        }
        None
    }

    fn send(&mut self, mut request: Box<Request>, now: Duration) {
        request.sent = now;
        if !self.slots.contains_key(&request.ticket) {
            return self.finish(&request, Err(MadError::Timeout));
        }
        if let Some((error, _)) = &self.gone {
            return self.finish(&request, Err(error.clone().into()));
        }
        // Every attempt has a new id: the kernel refuses one that may still be outstanding.
        self.sent += 1;
        let transaction = self.sent as u32;
        request.mad.set_transaction(transaction);
        let may_hurry = request.attempt == 0 && self.limits.retries > 0 && request.is_counter_query();
        let quick =
            self.losses.quick_timeout(request.quick_tries.0).filter(|&quick| may_hurry && quick < self.limits.timeout);
        let usual = if request.is_large {
            LARGE_TABLE_TIMEOUT
        } else if request.mad.is_vendors() {
            self.limits.timeout.max(VENDOR_TIMEOUT)
        } else {
            self.limits.timeout * (1 << request.attempt.min(4))
        };
        let timeout = quick.unwrap_or(usual);
        request.quick_tries.1 = quick.is_some();
        let redirected = Self::redirect_key(&request).and_then(|key| self.redirects.get(&key));
        if let Err(error) = self.transport.send(redirected.unwrap_or(&request.to), &request.mad, timeout) {
            self.finish(&request, Err(error.clone().into()));
            if matches!(error, TransportError::Gone(_)) {
                self.lose_device(error);
            }
            return;
        }
        if self.limits.per_second > 0 {
            self.next_send = self.next_send.max(now) + Duration::from_secs(1) / self.limits.per_second;
        }
        request.deadline = now + timeout + DEADLINE_GRACE;
        self.deadlines.insert((request.deadline, transaction));
        self.lanes[request.lane()].in_flight += 1;
        self.in_flight.insert(transaction, request);
    }

    fn land(&mut self, transaction: u32) -> Option<Box<Request>> {
        let request = self.in_flight.remove(&transaction)?;
        self.deadlines.remove(&(request.deadline, transaction));
        self.lanes[request.lane()].in_flight -= 1;
        Some(request)
    }

    fn accept(&mut self, received: Received) {
        match received {
            Received::Unanswered(mad) => {
                if let Some(request) = self.land(mad.transaction()) {
                    self.time_out(request);
                }
            }
            Received::Mad(mad) if mad.method == method::GET_RESPONSE => {
                if let Some(request) = self.land(mad.transaction()) {
                    self.judge(request, mad, Vec::new());
                }
            }
            Received::Table(mad, records) => {
                if let Some(request) = self.land(mad.transaction()) {
                    self.judge(request, mad, records);
                }
            }
            Received::Mad(_) => {}
            Received::Report(sender, report) => {
                // No limit holds this back: the SA would only send the Report again.
                let _ = self.transport.send(&sender, &report.response(0), Duration::ZERO);
                if let Route::Lid(lid) = sender.route {
                    self.inbox.add(lid, &report, self.transport.now());
                }
            }
        }
    }

    fn judge(&mut self, request: Box<Request>, answer: Mad, records: Vec<u8>) {
        self.sent_at_last_answer = self.sent;
        if answer.status() == 0 && !request.mad.is_vendors() {
            let round_trip =
                if request.is_counter_query() { self.transport.now() - request.sent } else { Duration::ZERO };
            self.losses.note_answer(request.device, request.attempt + request.quick_tries.0, round_trip);
        }
        match answer.status() {
            0 if answer.attribute == request.mad.attribute => self.finish(&request, Ok((answer, records))),
            0 => self.finish(&request, Err(MadError::WrongAnswer)),
            status::BUSY => self.retry(request, MadError::Status(status::BUSY)),
            status::REDIRECT => self.redirect(request, &answer.get()),
            other => self.finish(&request, Err(MadError::Status(other))),
        }
    }

    fn redirect_key(request: &Request) -> Option<(Guid, Lid)> {
        match request.to.route {
            Route::Lid(lid) if request.mad.class() == Some(Class::Performance) => Some((request.device, lid)),
            _ => None,
        }
    }

    /// A redirected request was not carried out, so even a Set is sent again.
    fn redirect(&mut self, mut request: Box<Request>, target: &ClassPortInfo) {
        let lid = Lid(target.redirect_lid.get());
        let reachable = lid.is_unicast() && matches!(target.redirect_qkey.get(), 0 | GSI_QKEY);
        let key = Self::redirect_key(&request).filter(|_| reachable && request.redirects < MAX_REDIRECTS);
        let Some(key) = key else {
            return self.finish(&request, Err(MadError::BadRedirect));
        };
        let membership = self.transport.membership(target.redirect_pkey.get());
        let to = Address {
            route: Route::Lid(lid),
            service_level: (target.redirect_route.get() >> 20) as u8 & 15,
            queue_pair: (target.redirect_queue_pair.get() & 0xFF_FFFF).max(1),
            pkey_index: membership.map_or(request.to.pkey_index, |membership| membership.index),
            ..request.to.clone()
        };
        self.redirects.insert(key, to);
        request.redirects += 1;
        self.lanes[request.lane()].ready.push_back(request);
    }

    pub fn forget_redirects(&mut self) {
        self.redirects.clear();
    }

    fn expire(&mut self) {
        let now = self.transport.now();
        while let Some(&(_, transaction)) = self.deadlines.first().filter(|(deadline, _)| *deadline <= now) {
            let Some(request) = self.land(transaction) else { break };
            self.time_out(request);
        }
    }

    fn time_out(&mut self, mut request: Box<Request>) {
        if let (failed, true) = &mut request.quick_tries {
            *failed += 1;
            return self.lanes[request.lane()].ready.push_back(request);
        }
        if let Some(key) = Self::redirect_key(&request) {
            self.redirects.remove(&key);
        }
        self.retry(request, MadError::Timeout);
    }

    /// A Set is never repeated: only its answer may have been lost. Nor is what may have overloaded the SA.
    /// The reader of vendor registers makes its own, slower retries.
    fn retry(&mut self, mut request: Box<Request>, error: MadError) {
        if !matches!(request.mad.method, method::GET | method::GET_TABLE)
            || request.is_large
            || request.mad.is_vendors()
            || request.attempt >= self.limits.retries
        {
            return self.finish(&request, Err(error));
        }
        request.attempt += 1;
        self.lanes[request.lane()].ready.push_back(request);
    }

    fn lose_device(&mut self, error: TransportError) {
        while let Some((_, transaction)) = self.deadlines.pop_first() {
            if let Some(request) = self.land(transaction) {
                self.finish(&request, Err(error.clone().into()));
            }
        }
        if self.gone.is_none() {
            self.gone = Some((error, self.transport.now()));
        }
    }

    fn finish(&mut self, request: &Request, result: Result<(Mad, Vec<u8>), MadError>) {
        self.finished += 1;
        if let Some(slot) = self.slots.get_mut(&request.ticket) {
            let (result, records) = result.map_or_else(|error| (Err(error), Vec::new()), |(mad, all)| (Ok(mad), all));
            let outcome = Outcome { result, records, sent: request.sent, finished: self.transport.now() };
            if let Slot::Waiting(Some(waker)) = std::mem::replace(slot, Slot::Done(Box::new(outcome))) {
                waker.wake();
            }
        }
        let Some(device) = self.devices.get_mut(&request.device) else { return };
        if let Some(next) = device.waiting.pop_front() {
            self.lanes[next.lane()].ready.push_back(next);
        } else {
            device.admitted -= 1;
            if device.admitted == 0 {
                self.devices.remove(&request.device);
            }
        }
    }
}
