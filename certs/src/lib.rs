//! The site's certificate authority, and the TLS configurations made from its certificates.
//!
//! One folder holds the CA and serves the aggregator. Each agent gets a folder of its own below
//! it, which holds nothing of the CA but its certificate.

mod authority;
mod tls;

use std::path::{Path, PathBuf};

pub use authority::{Authority, init};
pub use tls::{Credentials, agent_name, install_provider};

const CA_CERTIFICATE: &str = "ca.crt";
const CA_KEY: &str = "ca.key";
const CERTIFICATE: &str = "node.crt";
const KEY: &str = "node.key";
/// The name in the aggregator's certificate, so that agents may reach it by any address.
const AGGREGATOR_NAME: &str = "aggregator-name";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} already holds a CA; a new one would lock out every agent, so move that folder away first", .0.display())]
    AlreadyInitialised(PathBuf),
    #[error("{} is missing: make the folder with `ibscope certs init` for the aggregator, or `ibscope certs issue` for an agent", .0.display())]
    Missing(PathBuf),
    #[error("{0:?} is not a host name, which has letters, digits, '-', '_' and '.', and is not just a number")]
    BadName(String),
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("cannot make a certificate: {0}")]
    Signing(#[from] rcgen::Error),
}

/// For `map_err`: names the file or folder that a failure concerns.
fn about<E: ToString>(path: &Path) -> impl FnOnce(E) -> Error {
    move |cause| Error::File { path: path.to_owned(), cause: cause.to_string() }
}

fn read(path: &Path) -> Result<String, Error> {
    std::fs::read_to_string(path).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => Error::Missing(path.to_owned()),
        _ => about(path)(error),
    })
}
