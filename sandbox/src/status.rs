//! What this machine can enforce.

use habitus_config::Config;

use super::supervisor::Confinement;
use super::{Access, Mode, Policy, Remote, system};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strength {
    None,
    /// Folders can be granted, but nothing inside one can be taken out again.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Landlock is like this"))]
    GrantsOnly,
    Whole,
}

pub struct Status {
    /// Whether commands are confined.
    pub enforced: bool,
    pub summary: String,
    /// What the owner can do about a weakness.
    pub advice: Option<String>,
}

pub fn status(config: &Config) -> Status {
    let mode = config.settings.sandbox.mode;
    let (enforced, summary, advice) = match (Remote::configured(config), system::strength()) {
        (Err(error), _) => (false, format!("{error:#}"), None),
        (Ok(Some(remote)), _) if remote.is_isolated() => (true, format!("commands run in {}", remote.name()), None),
        (Ok(Some(remote)), _) => (
            false,
            format!("commands run on {}, with no sandbox", remote.name()),
            Some("if nothing there needs protecting, set terminal.isolated to true"),
        ),
        _ if mode == Mode::Full => {
            (false, "full mode: commands are not confined".to_owned(), Some("set sandbox.mode to workspace"))
        }
        (_, Strength::Whole) => (true, format!("{mode} mode, enforced by {}", system::mechanism()), None),
        (_, Strength::GrantsOnly) => (
            true,
            format!(
                "{mode} mode, enforced by {}; a working folder that holds secrets has no sandbox",
                system::mechanism()
            ),
            Some("allow unprivileged user namespaces, or work in a folder below your home folder"),
        ),
        (_, Strength::None) => (
            false,
            "this machine has no sandbox, so each command needs approval".to_owned(),
            Some("use Linux 6.2 or later with Landlock enabled; on a throwaway machine, set sandbox.mode to full"),
        ),
    };
    Status { enforced, summary, advice: advice.map(str::to_owned) }
}

impl Policy {
    /// How to enforce it here, or why that cannot be done.
    pub(super) fn confinement(self) -> Result<Confinement, String> {
        let policy = self.pruned();
        match system::strength() {
            Strength::Whole => Ok(Confinement { policy, mounts: true }),
            Strength::None => Err("this machine has no sandbox".to_owned()),
            Strength::GrantsOnly => {
                let protected = policy.zones.iter().filter(|(_, access)| **access != Access::Write).map(|zone| zone.0);
                let exposed = protected.chain(&policy.links).find(|path| policy.around(path) == Access::Write);
                match exposed {
                    Some(path) => Err(format!(
                        "this folder has no sandbox: without user namespaces, {} cannot be protected inside it",
                        path.display()
                    )),
                    None => Ok(Confinement { policy, mounts: false }),
                }
            }
        }
    }
}
