use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ring::hmac;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::files::{self, AGGREGATOR_NAME, CA_CERTIFICATE, CERTIFICATE, KEY, REVOCATIONS, about, sections};
use crate::{Error, Identity};

/// Version 1 of the wire protocol. A daemon that speaks later ones offers those too.
const ALPN: &[u8] = b"ibscope";

/// What a daemon's folder holds.
#[derive(PartialEq)]
struct Contents {
    authorities: String,
    certificate: String,
    key: String,
    revocations: Option<String>,
    aggregator_name: Option<String>,
}

impl Contents {
    fn read(folder: &Path) -> Result<Self, Error> {
        Ok(Self {
            authorities: files::read(&folder.join(CA_CERTIFICATE))?,
            certificate: files::read(&folder.join(CERTIFICATE))?,
            key: files::read(&folder.join(KEY))?,
            revocations: files::read_if_there(&folder.join(REVOCATIONS))?,
            aggregator_name: files::read_if_there(&folder.join(AGGREGATOR_NAME))?,
        })
    }
}

/// One daemon's certificate and key, and the CA that it trusts.
pub struct Credentials {
    pub identity: Identity,
    /// When the last of the CAs does, in seconds since 1970.
    pub authority_expires: Option<i64>,
    folder: PathBuf,
    contents: Contents,
    roots: Arc<RootCertStore>,
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
}

/// Which agents an aggregator lets in.
#[derive(Clone)]
pub struct Trust(Arc<dyn ClientCertVerifier>);

impl Trust {
    pub fn check(&self, chain: &[CertificateDer<'_>]) -> Result<(), rustls::Error> {
        let (own, rest) = chain.split_first().ok_or(rustls::Error::NoCertificatesPresented)?;
        self.0.verify_client_cert(own, rest, UnixTime::now()).map(drop)
    }
}

impl Credentials {
    pub fn load(folder: &Path) -> Result<Self, Error> {
        Self::parse(folder, Contents::read(folder)?)
    }

    /// The folder's new credentials, if it has changed.
    pub fn reload(&self) -> Result<Option<Self>, Error> {
        let contents = Contents::read(&self.folder)?;
        (contents != self.contents).then(|| Self::parse(&self.folder, contents)).transpose()
    }

    fn parse(folder: &Path, contents: Contents) -> Result<Self, Error> {
        let [ca_path, path, key_path] = [CA_CERTIFICATE, CERTIFICATE, KEY].map(|name| folder.join(name));
        let (mut roots, authorities) =
            (RootCertStore::empty(), sections(&contents.authorities, &ca_path, "certificate")?);
        let authority_expires = authorities.iter().filter_map(Identity::of).map(|ca| ca.expires).max();
        authorities.into_iter().try_for_each(|ca| roots.add(ca)).map_err(about(&ca_path))?;
        let chain = sections(&contents.certificate, &path, "certificate")?;
        Ok(Self {
            identity: Identity::of(&chain[0]).ok_or_else(|| about(&path)("its certificate is damaged"))?,
            key: sections(&contents.key, &key_path, "key without a password")?.swap_remove(0),
            folder: folder.to_owned(),
            roots: Arc::new(roots),
            authority_expires,
            chain,
            contents,
        })
    }

    /// What to warn of, if more than its owner can read the key.
    pub fn exposure(&self) -> Option<String> {
        let path = self.folder.join(KEY);
        let is_exposed = std::fs::metadata(&path).ok()?.permissions().mode() & 0o077 != 0;
        is_exposed.then(|| format!("other users can read {}; give it mode 0600", path.display()))
    }

    /// The name that the aggregator's certificate must have, if the folder says.
    pub fn aggregator_name(&self) -> Option<&str> {
        self.contents.aggregator_name.as_deref().map(str::trim)
    }

    /// TLS 1.3, for clients with a certificate of our CA that is not revoked.
    pub fn server_config(&self) -> Result<(ServerConfig, Trust), Error> {
        let path = self.folder.join(REVOCATIONS);
        let lists = self.contents.revocations.as_ref().map(|text| sections(text, &path, "revocation list"));
        let verifier = WebPkiClientVerifier::builder_with_provider(self.roots.clone(), provider())
            .with_crls(lists.transpose()?.unwrap_or_default())
            .allow_unknown_revocation_status()
            .build()
            .map_err(about(&path))?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .map_err(about(&self.folder))?
            .with_client_cert_verifier(verifier.clone())
            .with_single_cert(self.chain.clone(), self.key.clone_key())
            .map_err(about(&self.folder))?;
        config.alpn_protocols = vec![ALPN.to_vec()];
        // A resumed session would skip the check of the agent's certificate.
        config.send_tls13_tickets = 0;
        Ok((config, Trust(verifier)))
    }

    pub fn client_config(&self) -> Result<ClientConfig, Error> {
        // Of the groups that are offered, a server takes P-384, which is many times slower.
        let kx_groups = vec![rustls::crypto::ring::kx_group::X25519];
        let provider = Arc::new(CryptoProvider { kx_groups, ..Arc::unwrap_or_clone(provider()) });
        let mut config = ClientConfig::builder_with_provider(provider)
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

/// For browsers, which bring no certificate. Any CA may have issued this one.
pub fn web_config(certificate: &Path, key: &Path) -> Result<ServerConfig, Error> {
    let read = |path| files::read_if_there(path)?.ok_or_else(|| about(path)("there is no such file"));
    let chain = sections(&read(certificate)?, certificate, "certificate")?;
    let secret: PrivateKeyDer = sections(&read(key)?, key, "key without a password")?.swap_remove(0);
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    builder.and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret)).map_err(about(key))
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is what quinn and rcgen use here")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// For libraries that take the process's default.
pub fn install_provider() {
    let _already_there = CryptoProvider::install_default(Arc::unwrap_or_clone(provider()));
}

#[cfg(test)]
mod tests {
    use rustls::{ClientConnection, Connection, HandshakeKind, NamedGroup, ServerConnection};

    use super::*;
    use crate::{Authority, Role};

    fn pass_on(from: &mut Connection, to: &mut Connection) {
        let mut bytes = Vec::new();
        while from.wants_write() {
            from.write_tls(&mut bytes).unwrap();
        }
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            to.read_tls(&mut rest).unwrap();
        }
        to.process_new_packets().unwrap();
    }

    #[test]
    fn a_handshake_takes_the_cheap_key_exchange_and_one_round_trip() {
        let folder = tempfile::tempdir().unwrap();
        crate::init(folder.path(), "head").unwrap();
        let issued = Authority::open(folder.path()).unwrap().issue("node1", Role::Agent).unwrap();
        let client = Credentials::load(&issued).unwrap().client_config().unwrap();
        let (server, _) = Credentials::load(folder.path()).unwrap().server_config().unwrap();
        let mut client = ClientConnection::new(Arc::new(client), "head".try_into().unwrap()).unwrap().into();
        let mut server: Connection = ServerConnection::new(Arc::new(server)).unwrap().into();
        while server.is_handshaking() {
            pass_on(&mut client, &mut server);
            pass_on(&mut server, &mut client);
        }
        assert_eq!(server.negotiated_key_exchange_group().map(|group| group.name()), Some(NamedGroup::X25519));
        assert_eq!(server.handshake_kind(), Some(HandshakeKind::Full));
    }
}
