//! The state of the aggregator itself, as far as it makes problems.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoreErrors {
    pub commit_error: Option<String>,
    pub archive_error: Option<String>,
    /// What has been set aside.
    pub damaged: Vec<String>,
}

/// Times are in seconds since 1970.
#[derive(Clone, Debug)]
pub struct OwnCertificates {
    pub expires: i64,
    pub authority_expires: Option<i64>,
    /// Why what the folder holds now is not in use.
    pub error: Option<String>,
}
