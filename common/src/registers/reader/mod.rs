//! Reading one device, and remembering what need not be asked again.

mod health;
mod ports;

use std::time::Duration;

use super::access::{Access, Supports};
use super::device_layouts::{General, ProductInfo};
use super::list::{Index, Register};
use crate::Guid;
use crate::mad::vendor::GeneralInfo;
use crate::mad::{Address, Client, Key};
use crate::physical::{Identity, PhysicalQuery, PhysicalReading, Product, ReadFailure};

/// Not every device shows in its uptime that it has new firmware.
const LEARN_AGAIN_AFTER: Duration = Duration::from_secs(86_400);

#[derive(Default)]
pub struct RegisterReader {
    /// When the device said that it serves registers.
    learnt: Option<Duration>,
    uptime_seconds: Option<u32>,
    supports: Supports,
    product: Option<Box<Product>>,
    ports: ports::PortReader,
}

impl RegisterReader {
    /// The caller must have confirmed that the address leads to `device`, and that this is Mellanox's.
    pub async fn read(
        &mut self,
        client: &Client,
        device: Guid,
        to: &Address,
        key: Key,
        query: &PhysicalQuery,
    ) -> PhysicalReading {
        let mut access = Access::new(client, device, to, key, self.supports);
        let mut reading = PhysicalReading::default();
        reading.failure = self.visit(&mut access, query, client.now(), &mut reading).await.err();
        self.supports = access.supports;
        reading.mads = access.mads;
        reading.unserved = Register::all()
            .filter(|&register| !self.supports.may_serve(register))
            .map(|register| register.name().to_owned())
            .collect();
        // One that has answered nothing may be restarting, and come back with other firmware.
        if reading.failure.is_some_and(|failure| failure != ReadFailure::Busy)
            && reading.identity.is_none()
            && reading.ports.is_empty()
        {
            self.learnt = None;
        }
        reading
    }

    async fn visit(
        &mut self,
        access: &mut Access<'_>,
        query: &PhysicalQuery,
        now: Duration,
        reading: &mut PhysicalReading,
    ) -> Result<(), ReadFailure> {
        let is_known = self.learnt.is_some_and(|learnt| now < learnt + LEARN_AGAIN_AFTER || !query.with_device);
        if !is_known {
            let info = access.general_info().await?;
            reading.identity = Some(Identity::from(&info));
            if info.capabilities.get() & GeneralInfo::SERVES_REGISTERS == 0 {
                return Err(ReadFailure::NotServed);
            }
            self.start_afresh(access, now);
        }
        if query.with_device {
            self.read_identity(access, query.is_switch, now, reading).await?;
        }
        for &port in &query.ports {
            reading.ports.push((port.number, self.ports.read(access, port, query.is_switch).await?));
        }
        if query.with_device && query.is_switch {
            reading.health = Some(health::read(access).await?);
        }
        Ok(())
    }

    fn start_afresh(&mut self, access: &mut Access<'_>, now: Duration) {
        *self = Self { learnt: Some(now), ..Self::default() };
        access.supports = Supports::default();
    }

    async fn read_identity(
        &mut self,
        access: &mut Access<'_>,
        is_switch: bool,
        now: Duration,
        reading: &mut PhysicalReading,
    ) -> Result<(), ReadFailure> {
        let general = access.read::<General>(Index::default()).await?;
        let identity = match general
            .map(|general| Identity::from(&general))
            .filter(|identity| identity.firmware.is_some())
            .or(reading.identity.clone())
        {
            Some(identity) => identity,
            None => Identity::from(&access.general_info().await?),
        };
        if identity.uptime_seconds < self.uptime_seconds {
            self.start_afresh(access, now);
        }
        self.uptime_seconds = identity.uptime_seconds;
        if is_switch && self.product.is_none() {
            self.product = access.read::<ProductInfo>(Index::default()).await?.map(|info| Box::new(info.product()));
        }
        reading.identity = Some(Identity { product: self.product.clone(), ..identity });
        Ok(())
    }
}
