//! The learning graph: kinds of task, joined to skills, tools and memories by what the ledger saw.

mod wordings;

use anyhow::Result;
use habitus_config::clip;
use habitus_memory::journal::TurnId;
use habitus_store::Db;
use rusqlite::{OptionalExtension, params};
use serde::Serialize;
use wordings::Wording;

use crate::SkillId;
use crate::word_enum::word_enum;

habitus_store::id_type!(KindId);

/// A task this much like an earlier one is of its kind.
const SAME_KIND: f32 = 0.5;
/// A task this much like an earlier one teaches no new wording.
const SAME_WORDING: f32 = 0.9;

word_enum! {
    Link {
        Tool = "tool",
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Kind {
    pub id: KindId,
    /// How it was first asked for.
    pub label: String,
    pub tasks: u32,
}

/// What joins a kind of task to a skill.
#[derive(Clone, Debug, Serialize)]
pub struct SkillEdge {
    #[serde(skip)]
    pub skill: SkillId,
    pub uses: u32,
    pub successes: u32,
    pub failures: u32,
    /// A revision of the skill was drawn from a task of this kind.
    pub learned: bool,
}

#[derive(Clone)]
pub struct Graph {
    db: Db,
}

impl Graph {
    pub fn new(db: Db) -> Self {
        Self { db }
    }

    /// Puts a turn with the earlier tasks most like it, or in a new kind. Text with no telling word has none.
    pub fn assign(&self, turn: TurnId, text: &str) -> Result<Option<KindId>> {
        let Some(wording) = Wording::of(text) else { return Ok(None) };
        self.db.write(|transaction| {
            let known = transaction.query_row("SELECT kind FROM tasks WHERE turn = ?1", [turn], |row| row.get(0));
            if let Some(kind) = known.optional()? {
                return Ok(Some(kind));
            }
            let kind = match wording.nearest(transaction)?.into_iter().find(|(_, alike)| *alike >= SAME_KIND) {
                Some((kind, alike)) if alike >= SAME_WORDING => kind,
                nearest => wording.store(transaction, nearest.map(|(kind, _)| kind), turn)?,
            };
            transaction.execute(
                "INSERT INTO tasks SELECT ?1, ?2, min(messages.id) FROM turns
                 JOIN sessions ON sessions.key = turns.root OR sessions.root = turns.root
                 JOIN messages ON messages.session = sessions.key AND messages.turn = turns.id WHERE turns.id = ?1",
                params![turn, kind],
            )?;
            Ok(Some(kind))
        })
    }

    /// Joins a turn's kind, if it has one, to `target`.
    pub fn link(&self, turn: TurnId, link: Link, target: &str) -> Result<()> {
        let insert = "INSERT OR IGNORE INTO task_links SELECT turn, ?2, ?3 FROM tasks WHERE turn = ?1";
        self.db.write(|transaction| Ok(transaction.execute(insert, params![turn, link, target]).map(drop)?))
    }

    /// Joins a turn's kind, if it has one, to a tool. Skills are joined by the ledger and by revisions.
    pub fn link_tool(&self, turn: TurnId, tool: &str) -> Result<()> {
        self.link(turn, Link::Tool, tool)
    }

    /// The kinds with the most tasks first.
    pub fn kinds(&self, limit: u32) -> Result<Vec<Kind>> {
        self.db.read(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT kind, number, coalesce((SELECT substr(text, 1, 400) FROM messages WHERE id = first), '')
                 FROM (SELECT kind, count(*) AS number, min(message) AS first FROM tasks
                       GROUP BY kind ORDER BY number DESC, kind DESC LIMIT ?)",
            )?;
            let rows = query.query_map([limit], |row| {
                Ok(Kind { id: row.get(0)?, tasks: row.get(1)?, label: clip::line(&row.get::<_, String>(2)?, 100) })
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    /// How often this turn's kind has come; 0 if it has a skill that is still offered or could be revived.
    pub fn times_without_skill(&self, turn: TurnId) -> Result<u32> {
        let sql = "WITH alike AS (SELECT turn FROM tasks WHERE kind = (SELECT kind FROM tasks WHERE turn = ?))
            SELECT count(*) FROM alike WHERE NOT EXISTS (
                SELECT 1 FROM skills WHERE NOT removed AND state != 'quarantined' AND id IN (
                    SELECT skill FROM ledger WHERE turn IN alike UNION SELECT skill FROM skill_revisions WHERE turn IN alike))";
        self.db.read(|connection| Ok(connection.query_row(sql, [turn], |row| row.get(0))?))
    }

    pub fn skills_of(&self, kind: KindId) -> Result<Vec<SkillEdge>> {
        self.db.read(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT skill, count(outcome), sum(outcome IS 'success'), sum(outcome IS 'failure'), max(outcome IS NULL)
                 FROM (SELECT skill, outcome FROM ledger WHERE kind = ?1 AND +skill IS NOT NULL
                       UNION ALL SELECT skill, NULL FROM tasks JOIN skill_revisions USING (turn) WHERE kind = ?1)
                 GROUP BY skill ORDER BY 3 DESC, 2 DESC",
            )?;
            let rows = query.query_map([kind], |row| {
                let (skill, uses, successes, failures, learned) = row.try_into()?;
                Ok(SkillEdge { skill, uses, successes, failures, learned })
            })?;
            Ok(rows.collect::<Result<_, _>>()?)
        })
    }

    /// The tools of a kind, each with its number of tasks, commonest first.
    pub fn links_of(&self, kind: KindId, link: Link) -> Result<Vec<(String, u32)>> {
        self.db.read(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT target, count(*) FROM tasks JOIN task_links USING (turn) WHERE kind = ?1 AND type = ?2
                 GROUP BY target ORDER BY 2 DESC, 1",
            )?;
            Ok(query.query_map(params![kind, link], |row| row.try_into())?.collect::<Result<_, _>>()?)
        })
    }

    /// The kinds that `text` could belong to, each with how alike it is, best first.
    pub fn kinds_like(&self, text: &str) -> Result<Vec<(KindId, f32)>> {
        let Some(wording) = Wording::of(text) else { return Ok(Vec::new()) };
        let nearest = self.db.read(|connection| wording.nearest(connection))?;
        Ok(nearest.into_iter().filter(|(_, alike)| *alike >= SAME_KIND).collect())
    }
}
