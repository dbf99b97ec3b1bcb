//! How one piece of work, such as a job's run, departs from what the settings allow.

use std::path::PathBuf;

use habitus_config::settings::HostRule;

use crate::Grant;

/// The default changes nothing.
#[derive(Clone, Debug, Default)]
pub struct Permissions {
    pub grants: Vec<Grant>,
    /// Beyond those of `sandbox.hidden`.
    pub hidden: Vec<PathBuf>,
    /// Its commands are confined and have no network, whatever the mode.
    pub no_network: bool,
    /// No folder that is listed or granted is writable, as in a rehearsal.
    pub no_other_folders: bool,
}

impl Permissions {
    pub fn granting(grants: &[Grant]) -> Self {
        Self { grants: grants.to_vec(), ..Self::default() }
    }

    pub fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.grants.iter().filter_map(|grant| match grant {
            Grant::Folder(folder) => Some(folder),
            _ => None,
        })
    }

    pub fn variables(&self) -> impl Iterator<Item = &String> {
        self.grants.iter().filter_map(|grant| match grant {
            Grant::Variable(name) => Some(name),
            _ => None,
        })
    }

    pub fn hosts(&self) -> impl Iterator<Item = HostRule> {
        self.grants.iter().filter_map(|grant| match grant {
            Grant::Host(host) => HostRule::try_from(host.clone()).ok(),
            _ => None,
        })
    }
}
