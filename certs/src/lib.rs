//! The site's certificate authority, and the TLS configurations made from its certificates.
//!
//! One folder holds the CA and serves the aggregator. Each agent gets a folder of its own below
//! it, which holds nothing of the CA but its certificate.

mod authority;
mod files;
mod identity;
mod revocation;
mod tls;

use std::path::PathBuf;

pub use authority::{Authority, Role, adopt, init};
pub use identity::Identity;
pub use tls::{Credentials, Trust, install_provider, web_config};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} already holds a CA; a new one would lock out every agent, so move that folder away first", .0.display())]
    AlreadyInitialised(PathBuf),
    #[error("{} is missing: make the folder with `ibscope certs init` for the aggregator, or `ibscope certs issue` for an agent", .0.display())]
    Missing(PathBuf),
    #[error("{0:?} is not a host name, which has letters, digits, '-', '_' and '.', and is not just a number")]
    BadName(String),
    #[error("this CA has issued no certificate for {0}")]
    NotIssued(String),
    #[error(
        "the host list is past the limit of {} bytes; write it with ranges, as in node[001-512]",
        identity::MAX_HOST_LIST_BYTES
    )]
    LongHostList,
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("cannot make a certificate: {0}")]
    Signing(#[from] rcgen::Error),
}
