//! The ledger: one row for each use of a skill, and one for each task done without any.

mod stats;
mod trials;

use anyhow::Result;
use habitus_config::clock;
use habitus_memory::journal::TurnId;
use habitus_store::Db;
use jiff::Timestamp;
use rusqlite::{Connection, Params, params};
use serde::Serialize;
pub use stats::{Runs, Stats};
pub use trials::{Pairs, Sample, Trial, Verdict};

use crate::graph::KindId;
use crate::word_enum::word_enum;
use crate::{RevisionId, SkillId};

word_enum! {
    Outcome {
        Success = "success",
        Failure = "failure",
        /// Not a success.
        Unknown = "unknown",
    }
}

word_enum! {
    /// What an outcome rests on, weakest first.
    Basis {
        Nothing = "nothing",
        /// An error or a limit.
        Exit = "exit",
        /// A correction or thanks in the next message.
        Reply = "reply",
        Check = "check",
        /// `/good` or `/bad`.
        Feedback = "feedback",
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub at: Timestamp,
    /// The skill and its revision; `None` for a turn that used no skill.
    #[serde(skip)]
    pub skill: Option<(SkillId, RevisionId)>,
    pub session: String,
    pub turn: TurnId,
    pub kind: Option<KindId>,
    pub outcome: Outcome,
    pub basis: Basis,
    pub steps: u32,
    pub tokens: u64,
    pub ms: u64,
}

#[derive(Clone)]
pub struct Ledger {
    db: Db,
}

impl Ledger {
    pub fn new(db: Db) -> Self {
        Self { db }
    }

    /// Adds a row, in place of any for the same turn and skill.
    pub fn record(&self, entry: &Entry) -> Result<()> {
        let (skill, revision) = entry.skill.unzip();
        self.db.write(|transaction| {
            let earlier = "DELETE FROM ledger WHERE turn = ?1 AND (+skill IS ?2 OR +skill IS NULL)";
            transaction.execute(earlier, params![entry.turn, skill])?;
            transaction.execute(
                "INSERT INTO ledger (at, skill, revision, session, turn, kind, outcome, basis, steps, tokens, ms)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)",
                params![
                    entry.at.as_millisecond(),
                    skill,
                    revision,
                    entry.session,
                    entry.turn,
                    entry.kind,
                    entry.outcome,
                    entry.basis,
                    entry.steps,
                    entry.tokens.cast_signed(),
                    entry.ms.cast_signed(),
                ],
            )?;
            skill.map_or(Ok(()), |skill| tally(transaction, skill))
        })
    }

    /// Sets the outcome of a turn's rows, except those that rest on something stronger. Gives the rows that it set.
    pub fn revise(&self, turn: TurnId, outcome: Outcome, basis: Basis) -> Result<Vec<Entry>> {
        self.db.write(|transaction| {
            let mut entries = select(transaction, "turn = ?1", [turn])?;
            entries.retain(|entry| entry.basis <= basis);
            for entry in &mut entries {
                entry.outcome = outcome;
                entry.basis = basis;
                let skill = entry.skill.map(|(skill, _)| skill);
                let update = "UPDATE ledger SET outcome = ?3, basis = ?4 WHERE turn = ?1 AND +skill IS ?2";
                transaction.execute(update, params![turn, skill, outcome, basis])?;
                skill.map_or(Ok(()), |skill| tally(transaction, skill))?;
            }
            Ok(entries)
        })
    }

    pub fn of_turn(&self, turn: TurnId) -> Result<Vec<Entry>> {
        self.db.read(|connection| select(connection, "turn = ?1", [turn]))
    }

    /// A skill's latest uses, newest first.
    pub fn uses(&self, skill: SkillId, limit: u32) -> Result<Vec<Entry>> {
        self.db.read(|connection| select(connection, "skill = ?1 ORDER BY turn DESC LIMIT ?2", params![skill, limit]))
    }

    /// Notes that the router suggested a skill, for the hit rate.
    pub fn record_hint(&self, skill: SkillId, turn: TurnId) -> Result<()> {
        let insert = "INSERT OR IGNORE INTO skill_hints VALUES (?1, ?2)";
        self.db.write(|transaction| Ok(transaction.execute(insert, params![skill, turn]).map(drop)?))
    }

    /// Keeps a skill that runs as a habit, in no turn, from looking unused.
    pub fn mark_used(&self, skill: SkillId) -> Result<()> {
        let update = "UPDATE skills SET last_used = ?1 WHERE id = ?2";
        self.db.write(|transaction| Ok(transaction.execute(update, params![clock::now_ms(), skill]).map(drop)?))
    }
}

fn tally(connection: &Connection, skill: SkillId) -> Result<()> {
    connection.execute(
        "UPDATE skills SET (merit, last_used) =
            (SELECT coalesce(sum((outcome = 'success') - (outcome = 'failure')), 0), max(at) FROM ledger WHERE skill = ?1)
         WHERE id = ?1",
        [skill],
    )?;
    Ok(())
}

fn select(connection: &Connection, filter: &str, values: impl Params) -> Result<Vec<Entry>> {
    let mut query = connection.prepare_cached(&format!(
        "SELECT at, skill, revision, session, turn, kind, outcome, basis, steps, tokens, ms FROM ledger WHERE {filter}"
    ))?;
    let rows = query.query_map(values, |row| {
        Ok(Entry {
            at: clock::from_ms(row.get(0)?),
            skill: row.get::<_, Option<SkillId>>(1)?.zip(row.get(2)?),
            session: row.get(3)?,
            turn: row.get(4)?,
            kind: row.get(5)?,
            outcome: row.get(6)?,
            basis: row.get(7)?,
            steps: row.get(8)?,
            tokens: row.get::<_, i64>(9)?.cast_unsigned(),
            ms: row.get::<_, i64>(10)?.cast_unsigned(),
        })
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}
