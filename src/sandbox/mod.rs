//! Permissions, approvals and confined processes.
//!
//! A [`Policy`] says what may be read and written. File tools consult it; for commands the kernel enforces it.

mod child;
mod command;
mod confined;
mod environment;
mod gate;
#[cfg(target_os = "linux")]
mod linux;
mod paths;
mod policy;
mod remote;
#[cfg(any(not(target_os = "linux"), test))]
mod seatbelt;
mod status;
mod supervisor;
mod temp;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use anyhow::Result;
use habitus_memory::journal::Session;

pub use child::{Child, Launch, Report, spawn};
pub use command::{Shell, Started};
pub use confined::{Confined, Finished};
pub use gate::Action;
pub use habitus_config::settings::SandboxMode as Mode;
pub use policy::{Access, Policy};
pub use remote::Remote;
pub use status::{Status, status};
pub use supervisor::run_helper_if_asked;
pub use temp::{TempFolder, remove as remove_folder};

#[cfg(target_os = "linux")]
use self::linux as system;
#[cfg(not(target_os = "linux"))]
use self::seatbelt as system;
use crate::home::OpenHome;

/// The one gate for a session's side effects. Its subagents share it.
pub struct Sandbox {
    home: OpenHome,
    session: Session,
    temp: OnceLock<temp::TempFolder>,
    grants: Mutex<Vec<environment::Grant>>,
    /// Held while the owner is asked, so that one answer serves all who wait for it.
    asking: tokio::sync::Mutex<()>,
}

impl Sandbox {
    pub fn for_session(home: &OpenHome, session: &Session) -> Result<Self> {
        Ok(Self {
            home: home.clone(),
            session: session.clone(),
            temp: OnceLock::new(),
            grants: Mutex::default(),
            asking: tokio::sync::Mutex::default(),
        })
    }

    /// A guest who was granted the terminal is never unconfined.
    pub fn mode(&self) -> Mode {
        let mode = self.home.settings.sandbox.mode;
        if self.session.person == habitus_memory::OWNER { mode } else { mode.min(Mode::Workspace) }
    }

    /// The machine that commands and file tools work on, unless it is this one.
    pub fn remote(&self) -> Result<Option<Remote<'_>>> {
        Remote::configured(&self.home)
    }

    /// The session's `$TMPDIR`, made when it is first needed.
    fn temp_folder(&self) -> Result<&Path> {
        if let Some(temp) = self.temp.get() {
            return Ok(temp.path());
        }
        let made = temp::TempFolder::new(&self.home.paths)?;
        Ok(self.temp.get_or_init(|| made).path())
    }

    /// A path from a tool call, made absolute. It may start with `~` or `$TMPDIR`.
    pub fn absolute(&self, path: &str) -> Result<PathBuf> {
        let path = Path::new(path);
        Ok(match path.strip_prefix("$TMPDIR").or(path.strip_prefix("${TMPDIR}")) {
            Ok(rest) => self.temp_folder()?.join(rest),
            Err(_) => self.session.workdir.join(habitus_config::expand_tilde(path)),
        })
    }
}
