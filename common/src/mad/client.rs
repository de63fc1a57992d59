use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use super::sa::Query;
use super::scheduler::{Outcome, Scheduler, Ticket};
use super::{
    Address, Attribute, DEFAULT_PKEY, DirectedPath, Key, Keys, Limits, LocalPortInfo, Loss, Mad, MadError, Membership,
    Route, Transport, TransportError, Traps, method, sa, status,
};
use crate::{Guid, Lid};

/// The transport cannot be interrupted, so this is how late a wake from another thread may be seen.
const LONGEST_WAIT: Duration = Duration::from_millis(10);

/// A pipelined MAD client for one thread.
///
/// Requests are futures. Make as many at once as the job has, inside [`Client::run`], and the
/// client sends them as fast as its [`Limits`] allow.
pub struct Client {
    scheduler: RefCell<Scheduler>,
    /// The partition in which counters are read.
    pkey: u16,
    membership: Cell<Option<Membership>>,
    /// Of the default partition, where the subnet administrator is.
    default_index: Cell<u16>,
    m_key: Cell<Key>,
    sa_key: Cell<Key>,
    /// The service level of the path to each LID, and that for any other.
    service_levels: RefCell<(HashMap<Lid, u8>, u8)>,
    sleepers: RefCell<Vec<(Duration, Waker)>>,
}

/// An attribute, and the times between which the device filled it in.
pub struct Answer<A> {
    pub value: A,
    pub sent: Duration,
    pub received: Duration,
}

impl Client {
    pub fn new(transport: Box<dyn Transport>, limits: Limits) -> Self {
        Self::in_partition(transport, limits, DEFAULT_PKEY)
    }

    pub fn in_partition(transport: Box<dyn Transport>, limits: Limits, pkey: u16) -> Self {
        let client = Self {
            scheduler: RefCell::new(Scheduler::new(transport, limits)),
            pkey,
            membership: Cell::default(),
            default_index: Cell::default(),
            m_key: Cell::default(),
            sa_key: Cell::default(),
            service_levels: RefCell::default(),
            sleepers: RefCell::default(),
        };
        client.refresh_membership();
        client
    }

    pub fn use_keys(&self, keys: &Keys) {
        self.m_key.set(keys.subnet);
        self.sa_key.set(keys.administrator);
    }

    pub fn pkey(&self) -> u16 {
        self.pkey
    }

    /// Looks again at the P_Key table, which the subnet manager may rewrite at any time.
    pub fn refresh_membership(&self) -> Option<Membership> {
        let transport = &self.scheduler.borrow().transport;
        let own = transport.membership(self.pkey);
        let default = if self.pkey == DEFAULT_PKEY { own } else { transport.membership(DEFAULT_PKEY).or(own) };
        self.membership.set(own);
        self.default_index.set(default.map_or(0, |default| default.index));
        own
    }

    /// Redirects are LIDs too, and move with them.
    pub fn forget_redirects(&self) {
        self.scheduler.borrow_mut().forget_redirects();
    }

    pub fn standing(&self) -> Option<LocalPortInfo> {
        self.scheduler.borrow().transport.standing()
    }

    pub fn at_lid(&self, lid: Lid) -> Address {
        self.by(Route::Lid(lid))
    }

    /// On the service level that the routing has planned for, since another can deadlock on credits.
    pub fn at_pma(&self, lid: Lid) -> Address {
        let (by_lid, fallback) = &*self.service_levels.borrow();
        Address { service_level: *by_lid.get(&lid).unwrap_or(fallback), ..self.at_lid(lid) }
    }

    pub fn use_service_levels(&self, by_lid: HashMap<Lid, u8>, fallback: u8) {
        self.service_levels.replace((by_lid, fallback));
    }

    pub fn along(&self, path: DirectedPath) -> Address {
        self.by(Route::Directed(path))
    }

    fn by(&self, route: Route) -> Address {
        let pkey_index = self.membership.get().map_or(0, |membership| membership.index);
        Address { m_key: self.m_key.get(), ..Address::new(route, pkey_index) }
    }

    pub fn at_administrator(&self, lid: Lid, service_level: u8) -> Address {
        Address { service_level, sa_key: self.sa_key.get(), ..Address::new(Route::Lid(lid), self.default_index.get()) }
    }

    pub fn now(&self) -> Duration {
        self.scheduler.borrow().transport.now()
    }

    pub fn limits(&self) -> Limits {
        self.scheduler.borrow().limits
    }

    /// How many MADs have been sent, retries included.
    pub fn sent(&self) -> u64 {
        self.scheduler.borrow().sent
    }

    /// How many MADs have been sent since any was answered.
    pub fn sent_unanswered(&self) -> u64 {
        let scheduler = self.scheduler.borrow();
        scheduler.sent - scheduler.sent_at_last_answer
    }

    /// The loss since it was last taken.
    pub fn take_loss(&self) -> Loss {
        self.scheduler.borrow_mut().losses.take()
    }

    /// Starts to answer Reports, and to keep those that come from `administrator`.
    pub fn listen(&self, administrator: Lid) -> Result<(), TransportError> {
        let mut scheduler = self.scheduler.borrow_mut();
        scheduler.inbox.administrator = Some(administrator);
        scheduler.transport.listen()
    }

    /// Waits for a trap, and returns all that have come.
    pub async fn traps(&self) -> Traps {
        poll_fn(|context| self.scheduler.borrow_mut().inbox.take(context.waker()).map_or(Poll::Pending, Poll::Ready))
            .await
    }

    /// Reads an attribute that needs nothing in its request. `device` is whose limit it counts against.
    pub async fn get<A: Attribute>(&self, device: Guid, to: &Address, modifier: u32) -> Result<A, MadError> {
        Ok(self.ask(method::GET, device, to, modifier, &A::new_zeroed()).await?.value)
    }

    /// Sends any request. Only a Get is retried.
    pub async fn ask<A: Attribute>(
        &self,
        method: u8,
        device: Guid,
        to: &Address,
        modifier: u32,
        data: &A,
    ) -> Result<Answer<A>, MadError> {
        let outcome = self.exchange(device, to, Mad::request(method, to, modifier, data), false).await;
        Ok(Answer { value: outcome.result?.get(), sent: outcome.sent, received: outcome.finished })
    }

    /// The subnet administrator's records that match. `device` is whose limit it counts against.
    pub async fn table<R: Attribute>(&self, device: Guid, to: &Address, query: &Query<R>) -> Result<Vec<R>, MadError> {
        let outcome = self.exchange(device, to, Mad::table_request(to, query), query.is_large).await;
        match outcome.result {
            Ok(answer) => sa::records(&outcome.records, 8 * usize::from(answer.sa_header().stride.get())),
            Err(MadError::Status(status::NO_RECORDS)) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    async fn exchange(&self, device: Guid, to: &Address, request: Mad, is_large: bool) -> Box<Outcome> {
        let ticket = self.scheduler.borrow_mut().submit(device, to.clone(), request, is_large);
        let _claim = Claim { client: self, ticket };
        poll_fn(|context| {
            self.scheduler.borrow_mut().collect(ticket, context.waker()).map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Waits until the transport's clock reads `time`.
    pub async fn sleep_until(&self, time: Duration) {
        poll_fn(|context| {
            if self.now() >= time {
                return Poll::Ready(());
            }
            let mut sleepers = self.sleepers.borrow_mut();
            if !sleepers.iter().any(|(due, waker)| *due == time && waker.will_wake(context.waker())) {
                sleepers.push((time, context.waker().clone()));
            }
            Poll::Pending
        })
        .await;
    }

    /// Drives `job` and its requests to the end. Nothing is in flight when it returns.
    pub fn run<T>(&self, job: impl Future<Output = T>) -> T {
        let result = self.drive(job);
        while !self.scheduler.borrow().is_idle() {
            self.scheduler.borrow_mut().step(LONGEST_WAIT);
        }
        result
    }

    fn drive<T>(&self, job: impl Future<Output = T>) -> T {
        let woken = Arc::new(Woken(AtomicBool::new(true)));
        let waker = Waker::from(woken.clone());
        let mut job = pin!(job);
        loop {
            if !woken.0.swap(false, Ordering::AcqRel) {
                self.scheduler.borrow_mut().step(LONGEST_WAIT);
                let now = self.now();
                self.sleepers.borrow_mut().extract_if(.., |(due, _)| *due <= now).for_each(|(_, waker)| waker.wake());
            } else if let Poll::Ready(result) = job.as_mut().poll(&mut Context::from_waker(&waker)) {
                return result;
            }
        }
    }
}

/// Gives up a request when its future is dropped.
struct Claim<'a> {
    client: &'a Client,
    ticket: Ticket,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.client.scheduler.borrow_mut().abandon(self.ticket);
    }
}

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Release);
    }
}
