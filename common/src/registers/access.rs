//! Asking one device for one register at a time, and learning which it serves.

use std::time::Duration;

use super::list::{Index, Layout, Register};
use crate::Guid;
use crate::mad::vendor::{AccessRegister, GeneralInfo};
use crate::mad::{Address, Attribute, Client, Key, MadError, method, status};
use crate::physical::ReadFailure;

/// The waits before a busy device is asked again. After the last it is left alone.
const BUSY_WAITS: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(200), Duration::from_millis(800)];
/// A device may refuse a page as it would a wrong port, or ignore it. After so many, and no answer, it is not served.
const STRIKES: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Support {
    Untried { strikes: u8 },
    Served,
    Unserved,
}

/// What a device has shown of each register.
#[derive(Clone, Copy, Debug)]
pub struct Supports([Support; Register::COUNT]);

impl Default for Supports {
    fn default() -> Self {
        Self([Support::Untried { strikes: 0 }; Register::COUNT])
    }
}

impl Supports {
    pub fn may_serve(&self, register: Register) -> bool {
        self.0[register as usize] != Support::Unserved
    }

    pub fn give_up(&mut self, register: Register) {
        self.0[register as usize] = Support::Unserved;
    }

    fn strike(&mut self, register: Register) {
        if let Support::Untried { strikes } = self.0[register as usize] {
            self.0[register as usize] =
                if strikes + 1 < STRIKES { Support::Untried { strikes: strikes + 1 } } else { Support::Unserved };
        }
    }
}

/// One visit to a device. Each request borrows it mutably, so only one is ever in flight.
pub struct Access<'a> {
    client: &'a Client,
    device: Guid,
    to: &'a Address,
    key: Key,
    pub supports: Supports,
    pub mads: u32,
    was_silent: bool,
}

impl<'a> Access<'a> {
    pub fn new(client: &'a Client, device: Guid, to: &'a Address, key: Key, supports: Supports) -> Self {
        Self { client, device, to, key, supports, mads: 0, was_silent: false }
    }

    /// It is asked only once: a wrong key may raise a trap.
    pub async fn general_info(&mut self) -> Result<GeneralInfo, ReadFailure> {
        self.ask(0, &GeneralInfo::request(self.key)).await?.map_err(|error| match error {
            MadError::Timeout => ReadFailure::Silent,
            _ => ReadFailure::NotServed,
        })
    }

    /// `None` if the device does not give it. A failure ends the visit.
    pub async fn read<L: Layout>(&mut self, index: Index) -> Result<Option<L>, ReadFailure> {
        let register = L::REGISTER;
        if !self.supports.may_serve(register) {
            return Ok(None);
        }
        let request = AccessRegister::request(self.key, register.request(index));
        let mut answer = self.ask(register.id().into(), &request).await?;
        if matches!(answer, Err(MadError::Timeout)) {
            answer = self.ask(register.id().into(), &request).await?;
        }
        let was_silent = std::mem::replace(&mut self.was_silent, matches!(answer, Err(MadError::Timeout)));
        match answer {
            Ok(answer) => {
                self.supports.0[register as usize] = Support::Served;
                return Ok(L::read_from_prefix(&answer.bytes).ok().map(|(layout, _)| layout));
            }
            Err(MadError::Timeout) if was_silent || self.supports.0[register as usize] == Support::Served => {
                return Err(ReadFailure::Silent);
            }
            Err(MadError::Status(status::UNSUPPORTED_CLASS)) => return Err(ReadFailure::NotServed),
            Err(MadError::Status(status::UNSUPPORTED_REGISTER | status::UNSUPPORTED_ATTRIBUTE)) => {
                self.supports.give_up(register)
            }
            // Many local ports do not exist.
            Err(MadError::Status(_)) if register == Register::PortNumber => {}
            Err(_) => self.supports.strike(register),
        }
        Ok(None)
    }

    async fn ask<A: Attribute>(&mut self, modifier: u32, request: &A) -> Result<Result<A, MadError>, ReadFailure> {
        let mut waits = BUSY_WAITS.into_iter();
        loop {
            self.mads += 1;
            match self.client.ask(method::GET, self.device, self.to, modifier, request).await {
                Err(MadError::Status(status::BUSY)) => {
                    let wait = waits.next().ok_or(ReadFailure::Busy)?;
                    self.client.sleep_until(self.client.now() + wait).await;
                }
                Err(MadError::Transport(_)) => return Err(ReadFailure::LocalPort),
                answer => return Ok(answer.map(|answer| answer.value)),
            }
        }
    }
}
