//! Errors that are the caller's doing. Each front end turns their kind into its own status.

use anyhow::Error;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// It could never be done as asked.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// It cannot be done as things now stand.
    #[error("{0}")]
    Conflict(String),
}

impl Refusal {
    /// For the error of a look-up. A failure of the storage stays what it is.
    pub fn not_found_from(error: Error) -> Error {
        if is_our_own_failure(&error) { error } else { Self::NotFound(format!("{error:#}")).into() }
    }

    /// For the error of a change. A failure of the storage stays what it is.
    pub fn conflict_from(error: Error) -> Error {
        if is_our_own_failure(&error) { error } else { Self::Conflict(format!("{error:#}")).into() }
    }
}

/// Whether the database or the disk failed, which is never the caller's doing.
pub fn is_our_own_failure(error: &Error) -> bool {
    error.chain().any(|cause| cause.is::<rusqlite::Error>() || cause.is::<std::io::Error>())
}
