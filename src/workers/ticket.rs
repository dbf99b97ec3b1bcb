//! What the queue knows an assignment by.

use std::fmt;

use sha2::{Digest, Sha256};

/// It is the last part of the subjects of the assignment and of its result.
#[derive(Clone)]
pub struct Ticket(pub String);

impl Ticket {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().simple().to_string())
    }

    /// The same for the same text, so that it need not be stored.
    pub fn derived_from(text: &str) -> Self {
        Self(habitus_config::hex(&Sha256::digest(text)[..16]))
    }
}

impl fmt::Display for Ticket {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}
