//! A skill's benefit: its runs against runs of the same kinds of task without it.

use anyhow::Result;
use rusqlite::Connection;
use serde::Serialize;

use super::{Ledger, Trial, trials};
use crate::SkillId;

/// Means are `None` when there are no runs.
#[derive(Clone, Debug, Serialize)]
pub struct Runs {
    pub runs: u32,
    pub successes: u32,
    pub failures: u32,
    /// Successes over all runs, so an unknown outcome counts against it.
    pub success_rate: Option<f64>,
    pub mean_steps: Option<f64>,
    pub mean_tokens: Option<f64>,
    pub mean_ms: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Stats {
    pub uses: u32,
    /// Turns in which the router suggested it.
    pub hints: u32,
    /// The share of those in which it was then used.
    pub hit_rate: Option<f64>,
    pub with: Runs,
    /// Turns that used no skill, of the kinds that it was used for or learned from.
    pub without: Runs,
    /// The newest paired trial of the revision in use.
    pub trial: Option<Trial>,
}

impl Ledger {
    pub fn stats(&self, skill: SkillId) -> Result<Stats> {
        self.db.read(|connection| {
            let with = runs(connection, "skill = ?1", skill)?;
            let same_kinds = "skill IS NULL AND kind IN (
                SELECT kind FROM ledger WHERE skill = ?1
                UNION SELECT kind FROM skill_revisions JOIN tasks USING (turn) WHERE skill = ?1)";
            let mut query = connection.prepare_cached(
                "SELECT count(*), avg(EXISTS (SELECT 1 FROM ledger WHERE turn = hint.turn AND +skill = ?1))
                 FROM skill_hints AS hint WHERE skill = ?1",
            )?;
            let (hints, hit_rate) = query.query_row([skill], |row| Ok((row.get(0)?, row.get(1)?)))?;
            let without = runs(connection, same_kinds, skill)?;
            let trial = trials::latest(connection, skill)?;
            Ok(Stats { uses: with.runs, hints, hit_rate, with, without, trial })
        })
    }
}

fn runs(connection: &Connection, filter: &str, skill: SkillId) -> Result<Runs> {
    let mut query = connection.prepare_cached(&format!(
        "SELECT count(*), count(*) FILTER (WHERE outcome = 'success'), count(*) FILTER (WHERE outcome = 'failure'),
                avg(outcome = 'success'), avg(steps), avg(tokens), avg(ms) FROM ledger WHERE {filter}"
    ))?;
    Ok(query.query_row([skill], |row| {
        Ok(Runs {
            runs: row.get(0)?,
            successes: row.get(1)?,
            failures: row.get(2)?,
            success_rate: row.get(3)?,
            mean_steps: row.get(4)?,
            mean_tokens: row.get(5)?,
            mean_ms: row.get(6)?,
        })
    })?)
}
