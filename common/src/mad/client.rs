use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use super::scheduler::{Scheduler, Ticket};
use super::{
    Address, Attribute, DirectedPath, Limits, Loss, Mad, MadError, Route, Transport, TransportError, Traps, method,
};
use crate::{Guid, Lid};

/// The transport cannot be interrupted, so this is how late a wake from another thread may be seen.
const LONGEST_WAIT: Duration = Duration::from_millis(10);
const DEFAULT_PKEY: u16 = 0xFFFF;

/// A pipelined MAD client for one thread.
///
/// Requests are futures. Make as many at once as the job has, inside [`Client::run`], and the
/// client sends them as fast as its [`Limits`] allow.
pub struct Client {
    scheduler: RefCell<Scheduler>,
    pkey_index: Cell<u16>,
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
        let scheduler = RefCell::new(Scheduler::new(transport, limits));
        let client = Self { scheduler, pkey_index: Cell::new(0), sleepers: RefCell::default() };
        client.refresh_addressing();
        client
    }

    /// Looks again at what a subnet manager may have changed.
    pub fn refresh_addressing(&self) {
        let mut scheduler = self.scheduler.borrow_mut();
        scheduler.forget_redirects();
        self.pkey_index.set(scheduler.transport.pkey_index(DEFAULT_PKEY).unwrap_or(0));
    }

    pub fn at_lid(&self, lid: Lid) -> Address {
        Address::new(Route::Lid(lid), self.pkey_index.get())
    }

    pub fn along(&self, path: DirectedPath) -> Address {
        Address::new(Route::Directed(path), self.pkey_index.get())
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
        let ticket = self.scheduler.borrow_mut().submit(device, to.clone(), Mad::request(method, to, modifier, data));
        let claim = Claim { client: self, ticket };
        let outcome = poll_fn(|context| {
            self.scheduler.borrow_mut().collect(ticket, context.waker()).map_or(Poll::Pending, Poll::Ready)
        })
        .await;
        drop(claim);
        Ok(Answer { value: outcome.result?.get(), sent: outcome.sent, received: outcome.finished })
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
