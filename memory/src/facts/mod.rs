//! MEMORY.md and USER.md, the archive behind them, and the history of both.

mod edit;
mod file;
mod history;
pub(crate) mod likeness;
mod mirror;
mod proposals;
mod recall;
pub(crate) mod store;
mod sync;

use std::path::PathBuf;

use anyhow::Result;
pub use edit::{Edit, Outcome, Trust, Written};
use habitus_config::Home;
use habitus_config::atomic::Lock;
use habitus_config::clock::TimestampSchema;
use habitus_config::settings::MemorySettings;
use habitus_store::{Db, stored_by_name};
pub use history::{Learned, Revision};
use jiff::Timestamp;
pub use mirror::Difference;
pub use proposals::Proposal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Scope;
use crate::journal::TurnId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "MemoryTarget")]
pub enum Target {
    /// Notes on the person's work and surroundings.
    #[default]
    Memory,
    /// Who the person is.
    User,
}

impl Target {
    pub const BOTH: [Self; 2] = [Self::Memory, Self::User];

    pub fn file_name(self) -> &'static str {
        ["MEMORY.md", "USER.md"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "FactState")]
pub enum State {
    /// In its file.
    Live,
    /// Moved out for room. Search and recall find it.
    Archived,
    /// Only in the history.
    Removed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "FactAuthor")]
pub enum Author {
    /// Typed into the file.
    Hand,
    /// The owner, through a command.
    Owner,
    Agent,
    Review,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "FactAction")]
pub enum Action {
    Added,
    Replaced,
    Removed,
    Archived,
    Restored,
    Pinned,
    Unpinned,
}

stored_by_name!(Target);
stored_by_name!(State);
stored_by_name!(Author);
stored_by_name!(Action);

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Fact {
    pub id: i64,
    #[serde(skip)]
    pub scope: Scope,
    pub target: Target,
    pub text: String,
    pub state: State,
    pub author: Author,
    pub pinned: bool,
    /// Where its present text came from.
    pub session: Option<String>,
    #[schemars(with = "TimestampSchema")]
    pub created: Timestamp,
    #[schemars(with = "TimestampSchema")]
    pub updated: Timestamp,
    #[serde(skip)]
    used: i64,
    /// How often it was restated or matched a message.
    pub uses: u32,
    #[serde(skip)]
    filed: Option<String>,
}

impl Fact {
    /// Whether it keeps its place in the file however full that is.
    pub fn stays(&self) -> bool {
        self.pinned || self.author == Author::Hand
    }
}

/// Who makes a change, and why.
#[derive(Clone, Debug)]
pub struct Source {
    pub author: Author,
    pub session: Option<String>,
    pub turn: Option<TurnId>,
    pub reason: String,
}

impl Source {
    pub fn by(author: Author, reason: &str) -> Self {
        Self { author, session: None, turn: None, reason: reason.to_owned() }
    }
}

/// Cheap to make and to clone.
#[derive(Clone)]
pub struct Facts {
    pub(crate) home: Home,
    pub(crate) db: Db,
    limits: [usize; 2],
}

impl Facts {
    pub fn new(home: &Home, db: &Db, settings: &MemorySettings) -> Self {
        let limits = [settings.memory_chars, settings.user_chars].map(|limit| limit as usize);
        Self { home: home.clone(), db: db.clone(), limits }
    }

    pub fn path(&self, scope: &Scope, target: Target) -> PathBuf {
        scope.folder(&self.home).join(target.file_name())
    }

    /// In characters, delimiters included.
    pub fn limit(&self, target: Target) -> usize {
        self.limits[target as usize]
    }

    /// A file's entries, with any hand edits taken in.
    pub fn live(&self, scope: &Scope, target: Target) -> Result<Vec<Fact>> {
        self.take_in_edits(scope, target)?;
        self.db.read(|connection| store::live(connection, scope, target))
    }

    /// Newest first.
    pub fn archived(&self, scope: &Scope) -> Result<Vec<Fact>> {
        let condition = "scope = ? AND state = 'archived' ORDER BY id DESC";
        self.db.read(|connection| store::select(connection, condition, [&scope.0]))
    }

    pub fn take_in_edits(&self, scope: &Scope, target: Target) -> Result<()> {
        if !self.is_in_step(scope, target)? {
            let _lock = self.lock()?;
            self.bring_in_step(scope, target)?;
        }
        Ok(())
    }

    pub(crate) fn lock(&self) -> Result<Lock> {
        Lock::acquire(&self.home.locks().join("memory.lock"))
    }

    /// Runs a change to a scope's rows between taking in hand edits and writing the files.
    fn change<T>(&self, scope: &Scope, change: impl FnOnce(&rusqlite::Connection) -> Result<T>) -> Result<T> {
        let _lock = self.lock()?;
        self.bring_both_in_step(scope)?;
        let value = self.db.write_synced(|transaction| change(transaction))?;
        self.bring_both_in_step(scope)?;
        Ok(value)
    }

    pub(crate) fn bring_both_in_step(&self, scope: &Scope) -> Result<()> {
        for target in Target::BOTH {
            if !self.is_in_step(scope, target)? {
                self.bring_in_step(scope, target)?;
            }
        }
        Ok(())
    }
}

/// The characters that these entries take up in a file.
pub fn size(facts: &[Fact]) -> usize {
    let delimiter = file::DELIMITER.chars().count();
    facts.iter().map(|fact| fact.text.chars().count() + delimiter).sum::<usize>().saturating_sub(delimiter)
}
