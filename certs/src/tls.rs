use std::path::{Path, PathBuf};
use std::sync::Arc;

use ring::hmac;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::{AGGREGATOR_NAME, CA_CERTIFICATE, CERTIFICATE, Error, KEY, about, read};

const ALPN: &[u8] = b"ibscope";

/// One daemon's certificate and key, and the CA that it trusts.
pub struct Credentials {
    folder: PathBuf,
    roots: Arc<RootCertStore>,
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
}

impl Credentials {
    pub fn load(folder: &Path) -> Result<Self, Error> {
        let (ca_path, key_path) = (folder.join(CA_CERTIFICATE), folder.join(KEY));
        let mut roots = RootCertStore::empty();
        for certificate in certificates(&ca_path)? {
            roots.add(certificate).map_err(about(&ca_path))?;
        }
        Ok(Self {
            folder: folder.to_owned(),
            roots: Arc::new(roots),
            chain: certificates(&folder.join(CERTIFICATE))?,
            key: PrivateKeyDer::from_pem_slice(read(&key_path)?.as_bytes()).map_err(about(&key_path))?,
        })
    }

    /// The name in this daemon's own certificate.
    pub fn name(&self) -> Option<String> {
        agent_name(self.chain.first()?)
    }

    /// The name that the aggregator's certificate must have, if the folder says.
    pub fn aggregator_name(&self) -> Option<String> {
        read(&self.folder.join(AGGREGATOR_NAME)).ok().map(|name| name.trim().to_owned())
    }

    /// TLS 1.3, for clients with a certificate of our CA only.
    pub fn server_config(&self) -> Result<ServerConfig, Error> {
        let verifier = WebPkiClientVerifier::builder_with_provider(self.roots.clone(), provider())
            .build()
            .map_err(about(&self.folder))?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(about(&self.folder))?
            .with_client_cert_verifier(verifier)
            .with_single_cert(self.chain.clone(), self.key.clone_key())
            .map_err(about(&self.folder))?;
        config.alpn_protocols = vec![ALPN.to_vec()];
        // A resumed session would skip the check of the agent's certificate.
        config.send_tls13_tickets = 0;
        Ok(config)
    }

    pub fn client_config(&self) -> Result<ClientConfig, Error> {
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(about(&self.folder))?
            .with_root_certificates(self.roots.clone())
            .with_client_auth_cert(self.chain.clone(), self.key.clone_key())
            .map_err(about(&self.folder))?;
        config.alpn_protocols = vec![ALPN.to_vec()];
        Ok(config)
    }

    /// A key for QUIC's stateless resets that is the same after a crash, so that agents learn at
    /// their next packet that their connection is gone.
    pub fn reset_key(&self) -> hmac::Key {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, self.key.secret_der());
        hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&secret, b"ibscope stateless reset").as_ref())
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is what quinn and rcgen use here")]
fn provider() -> Arc<CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    // A client offers the first, and the others cost far more.
    provider.kx_groups.sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
    Arc::new(provider)
}

/// For libraries that take the process's default.
pub fn install_provider() {
    let _already_there = CryptoProvider::install_default(Arc::unwrap_or_clone(provider()));
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read(path)?.as_bytes()).collect();
    let found = parsed.map_err(about(path))?;
    if found.is_empty() { Err(about(path)("it holds no PEM certificate")) } else { Ok(found) }
}

/// Who an agent is: the first DNS name in its verified certificate.
pub fn agent_name(certificate: &CertificateDer<'_>) -> Option<String> {
    let parsed = webpki::EndEntityCert::try_from(certificate).ok()?;
    parsed.valid_dns_names().next().map(str::to_owned)
}
