use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::{DnsName, ServerName};

use crate::{AGGREGATOR_NAME, CA_CERTIFICATE, CA_KEY, CERTIFICATE, Error, KEY, about, read};

const YEAR: Duration = Duration::from_secs(365 * 86_400);
const CA_LIFE: Duration = YEAR.saturating_mul(20);
const NODE_LIFE: Duration = YEAR.saturating_mul(5);
const SECRET: u32 = 0o600;
const PUBLIC: u32 = 0o644;

/// P-384, the default, is many times slower, and a whole cluster may connect at once.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// Makes a CA in `folder`, and a certificate for the aggregator, whose name or address is `name`.
pub fn init(folder: &Path, name: &str) -> Result<(), Error> {
    ServerName::try_from(name).map_err(|_| Error::BadName(name.to_owned()))?;
    if folder.join(CA_KEY).exists() || folder.join(CA_CERTIFICATE).exists() {
        return Err(Error::AlreadyInitialised(folder.to_owned()));
    }
    let key = new_key()?;
    let mut params = parameters(&format!("ibscope CA of {name}"), Vec::new(), CA_LIFE)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let certificate = params.self_signed(&key)?.pem();
    fs::create_dir_all(folder).map_err(about(folder))?;
    write(&folder.join(CA_KEY), &key.serialize_pem(), SECRET)?;
    let authority = Authority {
        folder: folder.to_owned(),
        certificate,
        issuer: Issuer::new(params, key),
        aggregator_name: name.to_owned(),
    };
    authority.fill(folder, name, ExtendedKeyUsagePurpose::ServerAuth)
}

pub struct Authority {
    folder: PathBuf,
    certificate: String,
    issuer: Issuer<'static, KeyPair>,
    aggregator_name: String,
}

impl Authority {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let (key_path, certificate_path) = (folder.join(CA_KEY), folder.join(CA_CERTIFICATE));
        let key = KeyPair::from_pem(&read(&key_path)?).map_err(about(&key_path))?;
        let certificate = read(&certificate_path)?;
        let issuer = Issuer::from_ca_cert_pem(&certificate, key).map_err(about(&certificate_path))?;
        let aggregator_name = read(&folder.join(AGGREGATOR_NAME))?.trim().to_owned();
        Ok(Self { folder: folder.to_owned(), certificate, issuer, aggregator_name })
    }

    /// A name that passes is also safe as the name of a folder.
    pub fn check_name(host: &str) -> Result<(), Error> {
        DnsName::try_from(host).map(drop).map_err(|_| Error::BadName(host.to_owned()))
    }

    /// Makes or renews the folder of the agent on `host`, and returns its path.
    pub fn issue(&self, host: &str) -> Result<PathBuf, Error> {
        Self::check_name(host)?;
        let folder = self.folder.join("agents").join(host);
        fs::create_dir_all(&folder).map_err(about(&folder))?;
        self.fill(&folder, host, ExtendedKeyUsagePurpose::ClientAuth)?;
        Ok(folder)
    }

    /// Each certificate has one purpose, so that an agent cannot pose as the aggregator.
    fn fill(&self, folder: &Path, name: &str, purpose: ExtendedKeyUsagePurpose) -> Result<(), Error> {
        let key = new_key()?;
        let mut params = parameters(name, vec![name.to_owned()], NODE_LIFE)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &self.issuer)?;
        write(&folder.join(KEY), &key.serialize_pem(), SECRET)?;
        write(&folder.join(CERTIFICATE), &certificate.pem(), PUBLIC)?;
        write(&folder.join(AGGREGATOR_NAME), &format!("{}\n", self.aggregator_name), PUBLIC)?;
        write(&folder.join(CA_CERTIFICATE), &self.certificate, PUBLIC)
    }
}

fn parameters(common_name: &str, alternative_names: Vec<String>, life: Duration) -> Result<CertificateParams, Error> {
    let mut params = CertificateParams::new(alternative_names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    // A node with a flat clock battery must still be able to report.
    params.not_before = SystemTime::UNIX_EPOCH.into();
    params.not_after = (SystemTime::now() + life).into();
    Ok(params)
}

/// Replaces the file in one step. It is never readable beyond `mode`, even for a moment.
fn write(path: &Path, contents: &str, mode: u32) -> Result<(), Error> {
    let written = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path)).and_then(|mut file| {
        file.write_all(contents.as_bytes())?;
        file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
        file.persist(path).map_err(|failure| failure.error)
    });
    written.map(drop).map_err(about(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_private_and_the_ca_key_stays_behind() {
        let site = tempfile::tempdir().unwrap();
        init(site.path(), "head").unwrap();
        let agent = Authority::open(site.path()).unwrap().issue("node_01").unwrap();
        for key in [site.path().join(CA_KEY), site.path().join(KEY), agent.join(KEY)] {
            assert_eq!(fs::metadata(key).unwrap().permissions().mode() & 0o777, 0o600);
        }
        assert!(!agent.join(CA_KEY).exists());
    }

    #[test]
    fn a_ca_is_never_replaced_and_a_name_never_leaves_its_folder() {
        let site = tempfile::tempdir().unwrap();
        init(site.path(), "127.0.0.1").unwrap();
        assert!(matches!(init(site.path(), "head"), Err(Error::AlreadyInitialised(_))));
        for name in ["..", "../x", "a/b", "", "a b"] {
            assert!(matches!(Authority::open(site.path()).unwrap().issue(name), Err(Error::BadName(_))), "{name}");
        }
    }
}
