//! A skill's history.

use anyhow::{Context, Result};
use habitus_config::{clip, clock};
use habitus_memory::journal::TurnId;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, params};
use serde::{Deserialize, Serialize};

use super::store::Manifest;
use super::{Library, Skill, SkillId};
use crate::Files;
use crate::format::MAIN_FILE;
use crate::word_enum::word_enum;

habitus_store::id_type!(RevisionId);

impl RevisionId {
    /// Stands for a skill with no files: one that was removed, or has never loaded.
    pub const NONE: Self = Self(0);
}

const LONGEST_REASON: usize = 500;

word_enum! {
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
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Source {
    pub session: Option<String>,
    /// The graph joins this turn's kind of task to the skill.
    pub turn: Option<TurnId>,
    /// One line for each. They go when the session is deleted.
    pub steps: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Revision {
    #[serde(skip)]
    pub id: RevisionId,
    /// 1, 2, 3… within its skill.
    pub number: u32,
    pub at: Timestamp,
    pub author: Author,
    pub reason: String,
    pub source: Source,
    /// It was proven, or the owner vouched for it.
    pub good: bool,
    /// It has no files: the skill was removed.
    pub removal: bool,
    #[serde(skip)]
    pub(super) undone_to: Option<RevisionId>,
}

/// What is said of a new revision.
pub(super) struct Entry<'a> {
    pub author: Author,
    pub reason: &'a str,
    pub source: &'a Source,
    pub good: bool,
}

impl Entry<'_> {
    pub fn append(&self, connection: &Connection, skill: SkillId, files: &Files) -> Result<RevisionId> {
        let manifest = Manifest::of(files);
        manifest.save(connection, files)?;
        let mut insert = connection.prepare_cached(
            "INSERT INTO skill_revisions (skill, number, at, author, reason, session, turn, steps, files, good)
             SELECT ?1, coalesce(max(number), 0) + 1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9
             FROM skill_revisions WHERE skill = ?1",
        )?;
        Ok(RevisionId(insert.insert(params![
            skill,
            clock::now_ms(),
            self.author,
            clip::line(self.reason, LONGEST_REASON),
            self.source.session,
            self.source.turn,
            serde_json::to_string(&self.source.steps)?,
            manifest.json(),
            self.good && !files.is_empty(),
        ])?))
    }
}

/// The revision that was last on disk, whether or not it loads, if there is one.
pub(super) fn newest(connection: &Connection, skill: SkillId) -> Result<RevisionId> {
    let sql = "SELECT id FROM skill_revisions WHERE skill = ?1 AND NOT pending ORDER BY number DESC LIMIT 1";
    Ok(connection.prepare_cached(sql)?.query_row([skill], |row| row.get(0)).optional()?.unwrap_or(RevisionId::NONE))
}

/// Revision 0 has no files.
pub(super) fn manifest(connection: &Connection, revision: RevisionId) -> Result<Manifest> {
    let mut query = connection.prepare_cached("SELECT files FROM skill_revisions WHERE id = ?1")?;
    let json: Option<String> = query.query_row([revision], |row| row.get(0)).optional()?;
    json.map_or(Ok(Manifest::default()), |json| Manifest::parse(&json))
}

impl Library {
    /// Oldest first.
    pub fn history(&self, skill: &Skill) -> Result<Vec<Revision>> {
        self.revisions("skill = ?1 ORDER BY number", [skill.id])
    }

    pub fn revision(&self, id: RevisionId) -> Result<Revision> {
        self.revisions("id = ?1", [id])?.pop().context("the skill has no revision")
    }

    /// The newest good revision before the current one.
    pub fn last_good(&self, skill: &Skill) -> Result<Option<Revision>> {
        let filter = "skill = ?1 AND id < ?2 AND good
                      AND files != (SELECT files FROM skill_revisions WHERE id = ?2) ORDER BY number DESC LIMIT 1";
        Ok(self.revisions(filter, params![skill.id, skill.revision])?.pop())
    }

    pub fn files_at(&self, revision: RevisionId) -> Result<Files> {
        self.db.read(|connection| manifest(connection, revision)?.load(connection))
    }

    /// A revision's SKILL.md without its other files, which may be large.
    pub fn main_file_at(&self, revision: RevisionId) -> Result<Files> {
        self.db.read(|connection| {
            let mut manifest = manifest(connection, revision)?;
            manifest.0.retain(|path, _| path.eq_ignore_ascii_case(MAIN_FILE));
            manifest.load(connection)
        })
    }

    /// An installed skill's files as they last came from its source.
    pub(crate) fn upstream(&self, skill: &Skill) -> Result<Files> {
        self.db.read(|connection| {
            let json: String =
                connection.query_row("SELECT upstream FROM skills WHERE id = ?1", [skill.id], |row| row.get(0))?;
            Manifest::parse(&json)?.load(connection)
        })
    }

    pub(crate) fn set_upstream(&self, skill: &Skill, source: &str, files: &Files) -> Result<()> {
        let manifest = Manifest::of(files);
        self.db.write(|transaction| {
            manifest.save(transaction, files)?;
            let update = "UPDATE skills SET source = ?2, upstream = ?3 WHERE id = ?1";
            Ok(transaction.execute(update, params![skill.id, source, manifest.json()]).map(drop)?)
        })
    }

    fn revisions(&self, filter: &str, values: impl Params) -> Result<Vec<Revision>> {
        self.db.read(|connection| {
            let mut query = connection.prepare_cached(&format!(
                "SELECT id, number, at, author, reason, session, turn, steps, good, files = '{{}}', undone_to
                 FROM skill_revisions WHERE {filter}"
            ))?;
            let rows = query.query_map(values, |row| {
                let steps = serde_json::from_value(row.get(7)?).unwrap_or_default();
                Ok(Revision {
                    id: row.get(0)?,
                    number: row.get(1)?,
                    at: clock::from_ms(row.get(2)?),
                    author: row.get(3)?,
                    reason: row.get(4)?,
                    source: Source { session: row.get(5)?, turn: row.get(6)?, steps },
                    good: row.get(8)?,
                    removal: row.get(9)?,
                    undone_to: row.get(10)?,
                })
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }
}
