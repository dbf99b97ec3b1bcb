//! What a job is, and what makes one valid.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use habitus_config::settings::HostRule;
use habitus_config::{Config, clock};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::when::{self, When};
use crate::outbox::Target;
use crate::protocol::Grant;
use crate::scripts::CARRY_OVER_BYTES;

const LONGEST_NAME: usize = 64;
const LONGEST_PROMPT: usize = 100_000;
const LONGEST_LIST: usize = 100;
const DEFAULT_TIMEOUT_SECONDS: u32 = 3600;

#[derive(Clone, Debug)]
pub struct Job {
    pub id: i64,
    pub name: String,
    /// Who made it. It runs with their memory and their permissions.
    pub person: String,
    pub spec: Spec,
    /// Why it is paused, if it is.
    pub paused: Option<String>,
    pub next: Option<Timestamp>,
    /// When a passing failure is tried again.
    pub retry: Option<Timestamp>,
    pub failures: u32,
    pub strikes: u32,
    pub carry_over: CarryOver,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Spec {
    pub prompt: String,
    pub schedule: String,
    /// When the schedule was set, from which `in 20m` and `every 2h` count.
    pub scheduled: Timestamp,
    /// `None` follows the owner's.
    pub tz: Option<String>,
    /// `None` gives it a folder of its own in the home.
    pub workdir: Option<PathBuf>,
    pub deliver: Vec<Target>,
    /// A shell command that runs first.
    pub script: Option<String>,
    /// No model is called: the result is the script's output or, with no script, the prompt itself.
    pub no_agent: bool,
    /// Jobs whose latest output it is given.
    pub context_from: Vec<String>,
    pub skills: Vec<String>,
    pub role: Option<String>,
    pub model: Option<String>,
    pub max_steps: Option<std::num::NonZeroU32>,
    pub max_tokens: Option<u64>,
    pub max_usd: Option<f64>,
    /// Seconds.
    pub timeout: Option<u32>,
    pub grants: Vec<Grant>,
    /// Its agent runs on a worker, if any are set up.
    pub worker: bool,
}

/// What one run leaves for the next.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct CarryOver {
    pub state: String,
    /// An instruction that binds the next run, and only that one.
    pub focus: String,
}

impl CarryOver {
    pub fn check(&self) -> Result<()> {
        let size = self.state.len() + self.focus.len();
        ensure!(
            size <= CARRY_OVER_BYTES,
            "the carry-over is {size} bytes, and the limit is {CARRY_OVER_BYTES}; keep details in files"
        );
        Ok(())
    }
}

impl Job {
    /// What its habit is kept under.
    pub fn subject(&self) -> String {
        format!("job:{}", self.id)
    }

    pub fn workdir(&self, config: &Config) -> PathBuf {
        self.spec.workdir.clone().unwrap_or_else(|| config.paths.jobs().join(self.id.to_string()))
    }
}

impl Spec {
    pub fn zone(&self, config: &Config) -> Result<TimeZone> {
        self.tz.as_deref().map_or_else(|| Ok(config.settings.time_zone()), when::parse_zone)
    }

    /// The next `count` times later than `after`.
    pub fn upcoming(&self, config: &Config, after: Timestamp, count: usize) -> Result<Vec<Timestamp>> {
        let zone = self.zone(config)?;
        Ok(When::parse(&self.schedule, &zone, self.scheduled)?.upcoming(after, &zone).take(count).collect())
    }

    pub fn grant(&mut self, grants: impl IntoIterator<Item = Grant>) {
        for grant in grants {
            if !self.grants.contains(&grant) {
                self.grants.push(grant);
            }
        }
    }

    pub fn granted_actions(&self) -> Vec<String> {
        let action = |grant: &Grant| if let Grant::Action(action) = grant { Some(action.clone()) } else { None };
        self.grants.iter().filter_map(action).collect()
    }

    pub fn time_limit(&self) -> std::time::Duration {
        std::time::Duration::from_secs(self.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS).into())
    }

    /// Fails unless the schedule has a time to come.
    pub(super) fn first_time(&self, config: &Config) -> Result<Timestamp> {
        let next = self.upcoming(config, clock::now(), 1)?.pop();
        next.with_context(|| format!("`{}` has no time in the future", self.schedule))
    }

    /// Checks what needs no database, and puts paths in their final form.
    pub(super) fn settle(&mut self, config: &Config) -> Result<()> {
        self.script = self.script.take().filter(|script| !script.trim().is_empty());
        self.no_agent |= self.script.is_some() && self.prompt.trim().is_empty();
        ensure!(!self.prompt.trim().is_empty() || self.script.is_some(), "a job needs a prompt or a script");
        ensure!(self.prompt.len() <= LONGEST_PROMPT, "a job's prompt holds at most {LONGEST_PROMPT} bytes");
        let lists = [self.deliver.len(), self.context_from.len(), self.skills.len(), self.grants.len()];
        ensure!(
            lists.iter().all(|length| *length <= LONGEST_LIST),
            "each of a job's lists holds at most {LONGEST_LIST} items"
        );
        ensure!(self.max_usd.is_none_or(|usd| usd >= 0.0), "a budget cannot be negative");
        ensure!(self.timeout != Some(0), "a time-out must be at least one second");
        for grant in &self.grants {
            if let Grant::Host(host) = grant {
                HostRule::try_from(host.clone()).map_err(anyhow::Error::msg)?;
            }
        }
        self.prompt = config.secrets.mask(&self.prompt).into_owned();
        if self.deliver.is_empty() {
            self.deliver.push(Target::Local);
        }
        let granted_folders = self.grants.iter_mut().filter_map(|grant| match grant {
            Grant::Folder(folder) => Some(folder),
            _ => None,
        });
        for folder in self.workdir.iter_mut().chain(granted_folders) {
            let real = habitus_config::expand_tilde(folder).canonicalize().ok().filter(|real| real.is_dir());
            *folder = real.with_context(|| format!("{} is not a folder; create it first", folder.display()))?;
        }
        Ok(())
    }
}

pub(super) fn check_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.' | ' ');
    let fits =
        name.starts_with(char::is_alphanumeric) && name.chars().count() <= LONGEST_NAME && name.chars().all(allowed);
    ensure!(
        fits,
        "a job's name starts with a letter or digit, and has at most {LONGEST_NAME} of those, spaces, `-`, `_` and `.`"
    );
    Ok(())
}
