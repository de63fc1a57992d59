//! Reading the vendor registers of one device.

use std::cell::RefCell;
use std::collections::HashMap;

use ibscope_common::PortId;
use ibscope_common::mad::Client;
use ibscope_common::physical::{PhysicalReading, ReadFailure};
use ibscope_common::registers::RegisterReader;
use ibscope_core::model::RegisterTarget;

use super::access::Access;
use super::lids::Lids;

/// By the port that has the LID.
#[derive(Default)]
pub struct RegisterReaders(RefCell<HashMap<PortId, RegisterReader>>);

impl RegisterReaders {
    pub async fn read(
        &self,
        client: &Client,
        access: &Access,
        RegisterTarget { target, query }: &RegisterTarget,
    ) -> PhysicalReading {
        // An answer carries no GUID, and a key is only for its own device.
        let Ok(port_guid) = Lids::of(client, access, [target.lid].into_iter()).await.confirm(client, target).await
        else {
            return PhysicalReading::failed(ReadFailure::Unconfirmed);
        };
        let Some(key) = access.vendor_key(port_guid) else { return PhysicalReading::failed(ReadFailure::NoKey) };
        let mut reader = self.0.borrow_mut().remove(&target.lid_port).unwrap_or_default();
        let reading = reader.read(client, target.lid_port.guid, &client.at_pma(target.lid), key, query).await;
        if reading.failure != Some(ReadFailure::NotServed) {
            self.0.borrow_mut().insert(target.lid_port, reader);
        }
        reading
    }
}
