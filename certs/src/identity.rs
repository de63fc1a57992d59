//! What a certificate says of its holder.

use std::path::Path;

use rcgen::SanType;
use rustls::pki_types::CertificateDer;
use x509_parser::extensions::GeneralName;

use crate::{Error, files};

/// Starts the URI in which an image's certificate lists its hosts.
const HOSTS: &str = "ibscope:hosts:";
/// A whole handshake must fit in 16 KiB.
pub const MAX_HOST_LIST_BYTES: usize = 4_096;

#[derive(Clone, Debug)]
pub struct Identity {
    /// Its first DNS name.
    pub name: Option<String>,
    /// The hosts that share it, as a host list. Each goes by its own name.
    pub hosts: Option<String>,
    /// In seconds since 1970.
    pub expires: i64,
    pub(crate) serial: Vec<u8>,
}

impl Identity {
    pub fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
        let names = parsed.subject_alternative_name().ok()?.map(|names| &names.value.general_names);
        let hosts = names.into_iter().flatten().find_map(|name| match name {
            GeneralName::URI(uri) => uri.strip_prefix(HOSTS).map(str::to_owned),
            _ => None,
        });
        let checked = webpki::EndEntityCert::try_from(certificate).ok();
        let name = checked.and_then(|checked| checked.valid_dns_names().next().map(str::to_owned));
        Some(Self {
            name,
            hosts,
            expires: parsed.validity().not_after.timestamp(),
            serial: parsed.raw_serial().to_vec(),
        })
    }

    /// Of the certificate in a daemon's folder, if it has one that can be read.
    pub fn in_folder(folder: &Path) -> Option<Self> {
        let path = folder.join(files::CERTIFICATE);
        Self::of(files::sections(&files::read(&path).ok()?, &path, "certificate").ok()?.first()?)
    }
}

pub fn host_list(hosts: &str) -> Result<SanType, Error> {
    if hosts.len() > MAX_HOST_LIST_BYTES {
        return Err(Error::LongHostList);
    }
    Ok(SanType::URI(format!("{HOSTS}{hosts}").try_into()?))
}
