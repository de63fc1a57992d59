//! How the fabric may be asked: by SMP, or through the subnet administrator where SMPs are refused.
//!
//! An SMP with a wrong M_Key raises a trap at the subnet manager, so none is sent on a guess.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::PathBuf;

use ibscope_common::Guid;
use ibscope_common::mad::sa::PortInfoRecord;
use ibscope_common::mad::smp::NodeInfo;
use ibscope_common::mad::{
    Address, Client, DEFAULT_PKEY, DirectedPath, Key, KeyFiles, Keys, MadError, Membership, TransportError, VendorKeys,
};
use ibscope_core::model::Source;
use serde::Deserialize;

use super::sa_client::SaClient;
use super::service_levels::ServiceLevels;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Discovery {
    #[default]
    Auto,
    Smp,
    Sa,
}

#[derive(Default)]
pub struct Access {
    choice: Discovery,
    files: KeyFiles,
    vendor_key_file: Option<PathBuf>,
    vendor_keys: RefCell<VendorKeys>,
    /// Those of ports that have not failed to answer since the files were read.
    port_keys: RefCell<HashMap<Guid, Key>>,
    /// A key for the whole subnet that our own port has refused.
    wrong_key: Cell<Key>,
    source: Cell<Option<Source>>,
    pub(super) sa: SaClient,
    pub(super) service_levels: ServiceLevels,
}

impl Access {
    pub fn new(choice: Discovery, files: KeyFiles) -> Self {
        Self { choice, files, ..Self::default() }
    }

    pub fn with_vendor_keys(self, vendor_key_file: Option<PathBuf>) -> Self {
        Self { vendor_key_file, ..self }
    }

    /// `None` if the port may not be sent vendor MADs.
    pub(super) fn vendor_key(&self, port_guid: Guid) -> Option<Key> {
        self.vendor_keys.borrow().of(port_guid)
    }

    /// `None` before the first discovery.
    pub fn source(&self) -> Option<Source> {
        self.source.get()
    }

    pub fn uses_smps_alone(&self) -> bool {
        self.source().unwrap_or_default() == Source::Smp
    }

    /// Reads the key files again, since OpenSM adds to `guid2mkey`, and settles on a source.
    pub(super) async fn prepare(&self, client: &Client) -> Result<Source, String> {
        let keys = self.files.read().map_err(|error| error.to_string())?;
        client.use_keys(&keys);
        self.vendor_keys.replace(VendorKeys::read(self.vendor_key_file.as_deref()).map_err(|error| error.to_string())?);
        let source = match self.choice {
            Discovery::Sa => Source::Sa,
            _ if !keys.by_port.is_empty() => Source::SaAndSmp,
            Discovery::Smp => Source::Smp,
            Discovery::Auto => self.find_out(client, &keys).await,
        };
        self.port_keys.replace(if source == Source::SaAndSmp { keys.by_port } else { HashMap::new() });
        self.source.set(Some(source));
        Ok(source)
    }

    async fn find_out(&self, client: &Client, keys: &Keys) -> Source {
        let may_be_right = keys.subnet != Key::NONE && keys.subnet != self.wrong_key.get();
        if !may_be_right && self.source() != Some(Source::Smp) {
            let as_before = self.source() == Some(Source::Sa);
            if self.is_protected(client).await.unwrap_or(as_before) {
                return Source::Sa;
            }
        }
        match client.get::<NodeInfo>(Guid::default(), &client.along(DirectedPath::default()), 0).await {
            Err(MadError::Transport(TransportError::Refused(cause))) => {
                if self.source().is_none() {
                    tracing::warn!("{cause}");
                }
                Source::Sa
            }
            Err(MadError::Timeout) if self.is_protected(client).await == Some(true) => {
                if may_be_right {
                    tracing::warn!("the local port has refused the key in m_key_file");
                }
                self.wrong_key.set(keys.subnet);
                Source::Sa
            }
            _ => Source::Smp,
        }
    }

    /// What the SA says of our own port, if it answers.
    async fn is_protected(&self, client: &Client) -> Option<bool> {
        let own = self.sa.table(client, &PortInfoRecord::at(client.standing()?.lid)).await.ok()?;
        Some(own.first()?.info.refuses_gets_without_key())
    }

    /// `to` with the key of the port that it leads to. `None` if that port may not be sent SMPs.
    pub(super) fn keyed(&self, to: Address, port_guid: Guid) -> Option<Address> {
        if self.uses_smps_alone() {
            return Some(to);
        }
        Some(Address { m_key: *self.port_keys.borrow().get(&port_guid)?, ..to })
    }

    /// A port with another key is silent. One that refuses an attribute has taken ours.
    pub(super) fn doubt_key(&self, port_guid: Guid, error: &MadError) {
        if *error == MadError::Timeout {
            self.port_keys.borrow_mut().remove(&port_guid);
        }
    }
}

/// Fails if the partition that was set is not in the port's table.
pub(super) fn check_membership(client: &Client) -> Result<Option<Membership>, MadError> {
    match client.refresh_membership() {
        None if client.pkey() != DEFAULT_PKEY => Err(MadError::Transport(TransportError::Refused(format!(
            "the local port is not in the partition {:#06x}: add it in the subnet manager's partitions, or change `pkey`",
            client.pkey() & 0x7FFF
        )))),
        found => Ok(found),
    }
}
