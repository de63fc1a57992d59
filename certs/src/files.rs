//! The files of a certificate folder.

use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::{fs, io};

use rustls::pki_types::pem::PemObject;

use crate::Error;

pub const CA_CERTIFICATE: &str = "ca.crt";
pub const CA_KEY: &str = "ca.key";
pub const REVOCATIONS: &str = "ca.crl";
pub const CERTIFICATE: &str = "node.crt";
pub const KEY: &str = "node.key";
/// The name in the aggregator's certificate, so that agents may reach it by any address.
pub const AGGREGATOR_NAME: &str = "aggregator-name";

pub const SECRET: u32 = 0o600;
pub const PUBLIC: u32 = 0o644;

/// For `map_err`: names the file or folder that a failure concerns.
pub fn about<E: ToString>(path: &Path) -> impl FnOnce(E) -> Error {
    move |cause| Error::File { path: path.to_owned(), cause: cause.to_string() }
}

pub fn read(path: &Path) -> Result<String, Error> {
    read_if_there(path)?.ok_or_else(|| Error::Missing(path.to_owned()))
}

pub fn read_if_there(path: &Path) -> Result<Option<String>, Error> {
    // Far above a revocation list of a whole cluster.
    const MAX_BYTES: u64 = 32 << 20;
    let mut bytes = Vec::new();
    match fs::File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 > MAX_BYTES => {
            Err(about(path)(format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20)))
        }
        Ok(_) => Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(about(path)(error)),
    }
}

/// All of one kind, of which there must be some. `text` is what `path` holds.
pub fn sections<T: PemObject>(text: &str, path: &Path, what: &str) -> Result<Vec<T>, Error> {
    let found: Vec<T> = T::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>().map_err(about(path))?;
    if found.is_empty() { Err(about(path)(format!("it holds no {what} in PEM form"))) } else { Ok(found) }
}

/// Replaces the file in one step. It is never readable beyond `mode`, even for a moment, and it
/// keeps its owner, so that a daemon can read what root has renewed.
pub fn write(path: &Path, contents: &str, mode: u32) -> Result<(), Error> {
    let folder = path.parent().unwrap_or(path);
    let written = fs::create_dir_all(folder).and_then(|()| {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents.as_bytes())?;
        file.as_file().set_permissions(fs::Permissions::from_mode(mode))?;
        if let Ok(old) = fs::metadata(path) {
            let _only_root_may = std::os::unix::fs::fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
        }
        file.persist(path).map_err(|failure| failure.error)
    });
    written.map(drop).map_err(about(path))
}
