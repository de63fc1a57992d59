use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::{CertificateDer, DnsName, ServerName};

use crate::files::{
    self, AGGREGATOR_NAME, CA_CERTIFICATE, CA_KEY, CERTIFICATE, KEY, PUBLIC, SECRET, about, read, write,
};
use crate::{Error, identity};

const YEAR: Duration = Duration::from_secs(365 * 86_400);
const CA_LIFE: Duration = YEAR.saturating_mul(20);
const NODE_LIFE: Duration = YEAR.saturating_mul(5);

/// P-384, the default, is many times slower, and a whole cluster may connect at once.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// Makes a CA in `folder`, and a certificate for the aggregator, whose name or address is `name`.
pub fn init(folder: &Path, name: &str) -> Result<(), Error> {
    let key = new_key()?;
    let mut params = parameters(&format!("ibscope CA of {name}"), Vec::new(), CA_LIFE)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    set_up(folder, name, &params.self_signed(&key)?.pem(), &key)
}

/// The same, with a CA that the site has.
pub fn adopt(folder: &Path, name: &str, certificate_path: &Path, key_path: &Path) -> Result<(), Error> {
    let read = |path| files::read_if_there(path)?.ok_or_else(|| about(path)("there is no such file"));
    let (certificate, key) = (read(certificate_path)?, signing_key(&read(key_path)?, key_path)?);
    let chain: Vec<CertificateDer> = files::sections(&certificate, certificate_path, "certificate")?;
    let (_, first) = x509_parser::parse_x509_certificate(&chain[0]).map_err(about(certificate_path))?;
    if !first.is_ca() {
        return Err(about(certificate_path)("its first certificate is not a CA's"));
    }
    if first.public_key().subject_public_key.data != key.public_key_raw() {
        return Err(about(key_path)(format!("it is not the key of {}", certificate_path.display())));
    }
    // With the rest of its chain, all that the site's root has signed would be let in.
    const END: &str = "-----END CERTIFICATE-----";
    let start = certificate.find("-----BEGIN CERTIFICATE-----").unwrap_or(0);
    set_up(folder, name, &format!("{}{END}\n", certificate[start..].split(END).next().unwrap_or_default()), &key)
}

fn signing_key(text: &str, path: &Path) -> Result<KeyPair, Error> {
    let form = "it holds no RSA, P-256, P-384 or Ed25519 key in PKCS #8 without a password, as `openssl pkey` writes";
    KeyPair::from_pem(text).map_err(|_| about(path)(form))
}

fn set_up(folder: &Path, name: &str, certificate: &str, key: &KeyPair) -> Result<(), Error> {
    ServerName::try_from(name).map_err(|_| Error::BadName(name.to_owned()))?;
    if folder.join(CA_KEY).exists() || folder.join(CA_CERTIFICATE).exists() {
        return Err(Error::AlreadyInitialised(folder.to_owned()));
    }
    write(&folder.join(CA_KEY), &key.serialize_pem(), SECRET)?;
    write(&folder.join(CA_CERTIFICATE), certificate, PUBLIC)?;
    write(&folder.join(AGGREGATOR_NAME), &format!("{name}\n"), PUBLIC)?;
    Authority::open(folder)?.renew_own()
}

/// Each certificate has one purpose, so that an agent cannot pose as an aggregator.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    Agent,
    /// For the agents of all the hosts in this list.
    Image(&'a str),
    Aggregator,
}

pub struct Authority {
    /// Of the certificates that it issues.
    pub life: Duration,
    pub(crate) folder: PathBuf,
    pub(crate) issuer: Issuer<'static, KeyPair>,
    certificate: String,
    aggregator_name: String,
}

impl Authority {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let (key_path, certificate_path) = (folder.join(CA_KEY), folder.join(CA_CERTIFICATE));
        let (key, certificate) = (signing_key(&read(&key_path)?, &key_path)?, read(&certificate_path)?);
        let issuer = Issuer::from_ca_cert_pem(&certificate, key).map_err(about(&certificate_path))?;
        let aggregator_name = read(&folder.join(AGGREGATOR_NAME))?.trim().to_owned();
        Ok(Self { life: NODE_LIFE, folder: folder.to_owned(), certificate, issuer, aggregator_name })
    }

    /// A name that passes is also safe as the name of a folder.
    pub fn check_name(host: &str) -> Result<(), Error> {
        DnsName::try_from(host).map(drop).map_err(|_| Error::BadName(host.to_owned()))
    }

    /// Where the folders of a role are.
    pub fn folders(&self, role: Role) -> PathBuf {
        self.folder.join(if matches!(role, Role::Aggregator) { "aggregators" } else { "agents" })
    }

    /// Makes or renews the folder of `name`, and returns its path.
    pub fn issue(&self, name: &str, role: Role) -> Result<PathBuf, Error> {
        Self::check_name(name)?;
        let folder = self.folders(role).join(name);
        self.fill(&folder, name, role)?;
        write(&folder.join(AGGREGATOR_NAME), &format!("{}\n", self.aggregator_name), PUBLIC)?;
        write(&folder.join(CA_CERTIFICATE), &self.certificate, PUBLIC)?;
        if matches!(role, Role::Aggregator) {
            self.pass_on_revocations()?;
        }
        Ok(folder)
    }

    /// Of the aggregator that uses the CA's own folder.
    pub fn renew_own(&self) -> Result<(), Error> {
        self.fill(&self.folder, &self.aggregator_name, Role::Aggregator)
    }

    fn fill(&self, folder: &Path, name: &str, role: Role) -> Result<(), Error> {
        // Agents look for the first aggregator's name in every aggregator's certificate.
        let (known_as, purpose) = match role {
            Role::Aggregator => (self.aggregator_name.as_str(), ExtendedKeyUsagePurpose::ServerAuth),
            Role::Agent | Role::Image(_) => (name, ExtendedKeyUsagePurpose::ClientAuth),
        };
        let (key, mut params) = (new_key()?, parameters(name, vec![known_as.to_owned()], self.life)?);
        if let Role::Image(hosts) = role {
            params.subject_alt_names.push(identity::host_list(hosts)?);
        }
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &self.issuer)?;
        if !matches!(role, Role::Aggregator) {
            self.note_issued(name, &certificate.pem())?;
        }
        write(&folder.join(KEY), &key.serialize_pem(), SECRET)?;
        write(&folder.join(CERTIFICATE), &certificate.pem(), PUBLIC)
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

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn keys_are_private_and_the_ca_key_stays_behind() {
        let site = tempfile::tempdir().unwrap();
        init(site.path(), "head").unwrap();
        let agent = Authority::open(site.path()).unwrap().issue("node_01", Role::Agent).unwrap();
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
            assert!(
                matches!(Authority::open(site.path()).unwrap().issue(name, Role::Agent), Err(Error::BadName(_))),
                "{name}"
            );
        }
    }
}
