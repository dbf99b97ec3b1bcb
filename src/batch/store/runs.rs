//! The table `batch_tasks`, which has a row for each run. One that is not in the tasks file has no position.

use anyhow::Result;
use rusqlite::{OptionalExtension, Row, Transaction, params};

use crate::batch::Batch;
use crate::batch::run::{Arm, Counts, Run};
use crate::batch::task::Task;
use crate::workers::{Outcome, TaskResult, Ticket};

/// A run as the tasks file now asks for it.
pub struct PlannedRun<'a> {
    pub position: i64,
    pub folder_name: &'a str,
    pub task_id: &'a str,
    pub line: u64,
    pub round: u32,
    pub arm: Option<Arm>,
    pub task: &'a Task,
    /// Of all that shapes the work.
    pub digest: &'a [u8],
}

/// Writes a batch's runs within one transaction.
pub struct RunWriter<'a> {
    transaction: &'a Transaction<'a>,
    batch: &'a str,
}

impl RunWriter<'_> {
    /// The line of the tasks file whose run has this folder.
    pub fn line_using(&self, folder_name: &str) -> Result<Option<i64>> {
        let sql = "SELECT line FROM batch_tasks WHERE batch = ? AND path = ? AND position IS NOT NULL";
        let mut query = self.transaction.prepare_cached(sql)?;
        Ok(query.query_row([self.batch, folder_name], |row| row.get(0)).optional()?)
    }

    /// A run that was there before keeps its result, unless its digest has changed.
    pub fn save(&self, run: &PlannedRun) -> Result<()> {
        let mut upsert = self.transaction.prepare_cached(
            "INSERT INTO batch_tasks (batch, path, id, round, arm, position, line, digest, task)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)
             ON CONFLICT DO UPDATE SET id = ?3, position = ?6, line = ?7, digest = ?8, task = ?9,
                 ticket = iif(digest = ?8, ticket, NULL), outcome = iif(digest = ?8, outcome, NULL),
                 result = iif(digest = ?8, result, NULL)",
        )?;
        let PlannedRun { position, folder_name, task_id, round, digest, .. } = run;
        let has_skill = run.arm.map(|arm| arm == Arm::WithSkill);
        let line = run.line.cast_signed();
        let task = serde_json::to_string(run.task)?;
        upsert.execute(params![self.batch, folder_name, task_id, round, has_skill, position, line, digest, task])?;
        Ok(())
    }
}

fn run_from(row: &Row) -> Result<Run> {
    let has_skill: Option<bool> = row.get("arm")?;
    let task: String = row.get("task")?;
    let ticket: Option<String> = row.get("ticket")?;
    Ok(Run {
        key: row.get("key")?,
        position: row.get("position")?,
        folder_name: row.get("path")?,
        task_id: row.get("id")?,
        line: row.get("line")?,
        round: row.get("round")?,
        arm: has_skill.map(|has_skill| if has_skill { Arm::WithSkill } else { Arm::WithoutSkill }),
        task: serde_json::from_str(&task)?,
        ticket: ticket.map(Ticket),
    })
}

fn finished_run_from(row: &Row) -> Result<(Run, TaskResult)> {
    let result: String = row.get("result")?;
    Ok((run_from(row)?, serde_json::from_str(&result)?))
}

impl Batch {
    /// Marks every run as not in the tasks file, before that is read again.
    pub(in crate::batch) fn clear_positions(&self) -> Result<()> {
        let sql = "UPDATE batch_tasks SET position = NULL WHERE batch = ?";
        self.db.write(|transaction| Ok(transaction.execute(sql, [&self.id])?))?;
        Ok(())
    }

    pub(in crate::batch) fn write_runs(&self, write: impl FnOnce(&RunWriter) -> Result<()>) -> Result<()> {
        self.db.write(|transaction| write(&RunWriter { transaction, batch: &self.id }))
    }

    pub fn counts(&self) -> Result<Counts> {
        let sql = "SELECT outcome, count(*) FROM batch_tasks WHERE batch = ? AND position IS NOT NULL GROUP BY 1";
        self.db.read(|connection| {
            let mut counts = Counts::default();
            for group in connection.prepare(sql)?.query_map([&self.id], |row| row.try_into())? {
                let (outcome, runs): (Option<Outcome>, u32) = group?;
                counts.add(outcome, runs);
            }
            Ok(counts)
        })
    }

    /// The first run past `position` that is still to do.
    pub(in crate::batch) fn next_pending(&self, position: i64) -> Result<Option<Run>> {
        self.first_after(position, "outcome IS NULL", run_from)
    }

    /// In the file's order. The results are without their trajectories.
    pub(in crate::batch) fn each_finished(&self, mut give: impl FnMut(&Run, &TaskResult) -> Result<()>) -> Result<()> {
        let mut position = 0;
        while let Some((run, result)) = self.first_after(position, "outcome IS NOT NULL", finished_run_from)? {
            give(&run, &result)?;
            position = run.position;
        }
        Ok(())
    }

    /// Rows are read singly, since one may be large.
    fn first_after<T>(&self, position: i64, condition: &str, from_row: fn(&Row) -> Result<T>) -> Result<Option<T>> {
        let sql = format!(
            "SELECT key, position, path, id, line, round, arm, task, ticket, result FROM batch_tasks
             WHERE batch = ? AND position > ? AND {condition} ORDER BY position LIMIT 1"
        );
        self.db.read(|connection| {
            let mut query = connection.prepare_cached(&sql)?;
            query.query_and_then(params![self.id, position], from_row)?.next().transpose()
        })
    }

    /// Has the runs with this outcome done again.
    pub fn reopen(&self, outcome: Outcome) -> Result<()> {
        let sql = "UPDATE batch_tasks SET outcome = NULL, result = NULL, ticket = NULL
                   WHERE batch = ? AND position IS NOT NULL AND outcome = ?";
        self.db.write(|transaction| Ok(transaction.execute(sql, params![self.id, outcome])?))?;
        Ok(())
    }

    pub(in crate::batch) fn set_ticket(&self, run: &Run, ticket: &Ticket) -> Result<()> {
        let sql = "UPDATE batch_tasks SET ticket = ? WHERE key = ?";
        self.db.write(|transaction| Ok(transaction.prepare_cached(sql)?.execute(params![ticket.0, run.key])?))?;
        Ok(())
    }
}
