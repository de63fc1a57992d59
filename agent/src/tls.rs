//! The agent's certificate, which may be renewed while it runs.

use std::sync::Arc;

use ibscope_certs::Credentials;
use ibscope_common::wire;
use quinn::crypto::rustls::QuicClientConfig;

pub struct Tls {
    pub credentials: Credentials,
    pub config: quinn::ClientConfig,
    /// Logged once, however often it repeats.
    last_failure: String,
}

impl Tls {
    pub fn new(credentials: Credentials) -> anyhow::Result<Self> {
        let mut tls = credentials.client_config()?;
        tls.alpn_protocols = wire::Protocol::alpn_names();
        let mut config = quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls)?));
        config.transport_config(wire::transport_config(0));
        credentials.exposure().into_iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(Self { credentials, config, last_failure: String::new() })
    }

    /// Returns whether the folder has changed. One that is half copied is left for the next time.
    pub fn renew(&mut self) -> bool {
        match self.credentials.reload().map_err(Into::into).and_then(|new| new.map(Self::new).transpose()) {
            Ok(Some(renewed)) => {
                tracing::info!("using the new certificates");
                *self = renewed;
                return true;
            }
            Ok(None) => {}
            Err(error) if error.to_string() == self.last_failure => {}
            Err(error) => {
                tracing::warn!("keeping the old certificates: {error}");
                self.last_failure = error.to_string();
            }
        }
        false
    }
}
