//! A skill's history.

use anyhow::{Context, Result};
use habitus_config::clock::TimestampSchema;
use habitus_memory::journal::TurnId;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::store::skills::Filter;
use super::store::{blobs, revisions};
use super::{Library, Skill};
use crate::files::Files;
use crate::ids::{RevisionId, SkillId};
use crate::word_enum::word_enum;

word_enum! {
    #[schemars(rename = "SkillAuthor")]
    Author {
        /// By hand, or with a command.
        Owner = "owner",
        /// The agent, during a turn.
        Agent = "agent",
        Review = "review",
        Curator = "curator",
        /// Whoever publishes an installed skill.
        Upstream = "upstream",
    }
}

/// The work that a revision was drawn from.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[schemars(rename = "RevisionSource")]
pub struct Source {
    pub session: Option<String>,
    /// The graph joins this turn's kind of task to the skill.
    pub turn: Option<TurnId>,
    /// One line for each. They go when the session is deleted.
    pub steps: Vec<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "SkillRevision")]
pub struct Revision {
    #[serde(skip)]
    pub id: RevisionId,
    #[serde(skip)]
    pub skill: SkillId,
    /// 1, 2, 3… within its skill.
    pub number: u32,
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    pub author: Author,
    pub reason: String,
    pub source: Source,
    /// It was proven, or the owner vouched for it.
    pub good: bool,
    /// It has no files: the skill was removed.
    pub removal: bool,
    /// For an undo, the revision that it went back to.
    #[serde(skip)]
    pub(super) undone_to: Option<RevisionId>,
}

impl Library {
    /// Oldest first.
    pub fn history(&self, skill: &Skill) -> Result<Vec<Revision>> {
        self.db.read(|connection| revisions::of_skill(connection, skill.id))
    }

    pub fn find_revision(&self, id: RevisionId) -> Result<Option<Revision>> {
        self.db.read(|connection| revisions::by_id(connection, id))
    }

    pub fn revision(&self, id: RevisionId) -> Result<Revision> {
        self.find_revision(id)?.context("the skill has no revision")
    }

    /// The newest good revision before the current one.
    pub fn last_good(&self, skill: &Skill) -> Result<Option<Revision>> {
        self.db.read(|connection| revisions::last_good(connection, skill.id, skill.revision))
    }

    /// The skills whose revision in use was drawn from this turn, by the agent or a review, and is not yet proven.
    pub fn unproven_from(&self, turn: TurnId) -> Result<Vec<Skill>> {
        self.db.read(|connection| self.select(connection, Filter::UnprovenFrom(turn)))
    }

    pub fn files_at(&self, revision: RevisionId) -> Result<Files> {
        self.db.read(|connection| blobs::load(connection, revisions::manifest(connection, revision)?))
    }

    /// A revision's SKILL.md without its other files, which may be large.
    pub fn main_file_at(&self, revision: RevisionId) -> Result<Files> {
        self.db.read(|connection| blobs::load(connection, revisions::manifest(connection, revision)?.only_main_file()))
    }
}
