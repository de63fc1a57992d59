//! Withdrawing a host's certificates, with a standard revocation list.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rcgen::{CertificateRevocationListParams, KeyIdMethod, RevokedCertParams, SerialNumber};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer};

use crate::files::{self, PUBLIC, REVOCATIONS, about};
use crate::{Authority, Error, Identity, Role};

/// Nothing renews the list by itself, and nothing of ours minds its age.
const LIST_LIFE: Duration = Duration::from_secs(20 * 365 * 86_400);

impl Authority {
    /// Holds all certificates that a host has had: renewing one does not end the one before.
    fn issued(&self, host: &str) -> PathBuf {
        self.folder.join("issued").join(host)
    }

    pub(crate) fn note_issued(&self, host: &str, certificate: &str) -> Result<(), Error> {
        let path = self.issued(host);
        files::write(&path, &(files::read_if_there(&path)?.unwrap_or_default() + certificate), PUBLIC)
    }

    /// Revokes every certificate that the hosts have had, and returns how many were not yet.
    pub fn revoke(&self, hosts: &[String]) -> Result<usize, Error> {
        let (mut revoked, now) = (self.revoked()?, SystemTime::now());
        let before = revoked.len();
        for host in hosts {
            Self::check_name(host)?;
            let path = self.issued(host);
            let text = files::read_if_there(&path)?.ok_or_else(|| Error::NotIssued(host.clone()))?;
            for certificate in files::sections::<CertificateDer>(&text, &path, "certificate")? {
                let identity = Identity::of(&certificate).ok_or_else(|| about(&path)("a certificate is damaged"))?;
                revoked.entry(identity.serial).or_insert(now);
            }
        }
        let added = revoked.len() - before;
        if added > 0 {
            files::write(&self.folder.join(REVOCATIONS), &self.sign_list(revoked, now)?, PUBLIC)?;
        }
        self.pass_on_revocations()?;
        for folder in hosts.iter().map(|host| self.folders(Role::Agent).join(host)).filter(|folder| folder.exists()) {
            fs::remove_dir_all(&folder).map_err(about(&folder))?;
        }
        Ok(added)
    }

    /// Each serial number, and since when.
    fn revoked(&self) -> Result<BTreeMap<Vec<u8>, SystemTime>, Error> {
        let path = self.folder.join(REVOCATIONS);
        let Some(text) = files::read_if_there(&path)? else { return Ok(BTreeMap::new()) };
        let lists = files::sections::<CertificateRevocationListDer>(&text, &path, "revocation list")?;
        let (_, list) = x509_parser::parse_x509_crl(&lists[0]).map_err(about(&path))?;
        let since = |seconds: i64| UNIX_EPOCH + Duration::from_secs(seconds.max(0).unsigned_abs());
        let entries = list.iter_revoked_certificates();
        Ok(entries.map(|entry| (entry.raw_serial().to_vec(), since(entry.revocation_date.timestamp()))).collect())
    }

    fn sign_list(&self, revoked: BTreeMap<Vec<u8>, SystemTime>, now: SystemTime) -> Result<String, rcgen::Error> {
        let entry = |(serial, since): (Vec<u8>, SystemTime)| RevokedCertParams {
            serial_number: SerialNumber::from(serial),
            revocation_time: since.into(),
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: now.into(),
            next_update: (now + LIST_LIFE).into(),
            // The list only grows.
            crl_number: SerialNumber::from(revoked.len() as u64),
            issuing_distribution_point: None,
            revoked_certs: revoked.into_iter().map(entry).collect(),
            key_identifier_method: KeyIdMethod::Sha256,
        };
        list.signed_by(&self.issuer)?.pem()
    }

    /// Copies the list into the folder of each further aggregator.
    pub(crate) fn pass_on_revocations(&self) -> Result<(), Error> {
        let Some(list) = files::read_if_there(&self.folder.join(REVOCATIONS))? else { return Ok(()) };
        let mut folders = fs::read_dir(self.folders(Role::Aggregator)).into_iter().flatten().flatten();
        folders.try_for_each(|folder| files::write(&folder.path().join(REVOCATIONS), &list, PUBLIC))
    }
}
