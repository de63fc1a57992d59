//! Which agents are let in, and under what name, as the certificate folder says at the moment.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use ibscope_certs::{Credentials, Identity, Trust};
use ibscope_common::wire;
use ibscope_core::diagnose::OwnCertificates;
use ibscope_core::monitor::Input;
use ibscope_core::topology::{hostlist, sanitize};
use quinn::crypto::rustls::QuicServerConfig;
use quinn::{Endpoint, ServerConfig};
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use crate::daemon::shared::Shared;

/// Handshakes that wait their turn. Past this an agent is ignored, and tries again.
const MAX_WAITING_HANDSHAKES: usize = 4_096;
const LOOK_EVERY: Duration = Duration::from_secs(2);

pub struct Gate {
    pub trust: watch::Sender<Trust>,
    credentials: Mutex<Credentials>,
    /// The hosts in each list that an image's certificate has had. A whole cluster may bring the same.
    images: Mutex<HashMap<String, HashSet<String>>>,
}

fn server_config(credentials: &Credentials) -> anyhow::Result<(ServerConfig, Trust)> {
    let (mut tls, trust) = credentials.server_config()?;
    tls.alpn_protocols = wire::Protocol::alpn_names();
    let mut config = ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls)?));
    config
        .transport_config(wire::transport_config(1))
        .max_incoming(MAX_WAITING_HANDSHAKES)
        .incoming_buffer_size(16 << 10);
    if let Some(warning) = credentials.exposure() {
        tracing::warn!("{warning}");
    }
    Ok((config, trust))
}

impl Gate {
    pub fn new(credentials: Credentials) -> anyhow::Result<(Self, ServerConfig)> {
        let (config, trust) = server_config(&credentials)?;
        Ok((
            Self { trust: watch::Sender::new(trust), credentials: credentials.into(), images: Mutex::default() },
            config,
        ))
    }

    /// The name in an agent's certificate or, if that is an image's, its host's among those listed.
    pub fn name(&self, identity: &Identity, host_name: &str) -> Result<String, String> {
        let Some(list) = &identity.hosts else {
            return identity.name.clone().ok_or_else(|| "its certificate has no DNS name".to_owned());
        };
        let mut images = self.images.lock().unwrap_or_else(PoisonError::into_inner);
        let hosts =
            images.entry(list.clone()).or_insert_with(|| hostlist::expand(list).into_iter().flatten().collect());
        let name =
            [host_name, host_name.split('.').next().unwrap_or_default()].into_iter().find_map(|name| hosts.get(name));
        name.cloned()
            .ok_or_else(|| format!("its host, {}, is not one of its image's: {}", sanitize(host_name), sanitize(list)))
    }

    /// Takes up renewals and revocations. It ends with the engine.
    pub async fn follow_folder(self: Arc<Self>, endpoint: Endpoint, shared: Arc<Shared>) {
        loop {
            let (gate, endpoint) = (self.clone(), endpoint.clone());
            let Ok(own) = spawn_blocking(move || gate.reload(&endpoint)).await else { return };
            if shared.tell(Input::Certificates(own)).await.is_err() {
                return;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    fn reload(&self, endpoint: &Endpoint) -> OwnCertificates {
        let mut credentials = self.credentials.lock().unwrap_or_else(PoisonError::into_inner);
        let reloaded = credentials.reload().map_err(anyhow::Error::from).and_then(|new| {
            let Some(new) = new else { return Ok(()) };
            let (config, trust) = server_config(&new)?;
            endpoint.set_server_config(Some(config));
            self.trust.send_replace(trust);
            tracing::info!("using the new certificates");
            *credentials = new;
            Ok(())
        });
        OwnCertificates {
            expires: credentials.identity.expires,
            authority_expires: credentials.authority_expires,
            error: reloaded.err().map(|error| error.to_string()),
        }
    }
}
