//! Permissions, approvals and confined processes.

use anyhow::Result;
use habitus_memory::journal::Session;

use crate::home::OpenHome;

/// The one gate for a session's side effects. Its subagents share it.
pub struct Sandbox {}

impl Sandbox {
    pub fn for_session(_home: &OpenHome, _session: &Session) -> Result<Self> {
        Ok(Self {})
    }
}

/// Runs first in `main`, before any thread starts. `Some` if this process is only a helper of the sandbox.
pub fn run_helper_if_asked() -> Option<std::process::ExitCode> {
    None
}
