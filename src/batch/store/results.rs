//! What comes of a run: its cost, its result and its trajectory.

use anyhow::Result;
use habitus_memory::journal::Usage;
use habitus_memory::transfer::trajectory::Trajectory;
use rusqlite::{OptionalExtension, Transaction, params};
use sha2::{Digest, Sha256};

use crate::batch::Batch;
use crate::batch::budget::Spent;
use crate::batch::run::{Run, RunKey};
use crate::workers::TaskResult;

impl Batch {
    pub(in crate::batch) fn spent(&self) -> Result<Spent> {
        let sql = "SELECT runs, tokens, usd FROM batches WHERE id = ?";
        let (runs, tokens, usd): (u32, i64, f64) =
            self.db.read(|connection| Ok(connection.query_row(sql, [&self.id], |row| row.try_into())?))?;
        Ok(Spent { runs, tokens: tokens.unsigned_abs(), usd })
    }

    pub(in crate::batch) fn record_finished(
        &self,
        run: &Run,
        result: &TaskResult,
        trajectory: Option<Trajectory>,
    ) -> Result<()> {
        self.db.write(|transaction| {
            add_spending(transaction, &self.id, &result.usage)?;
            replace_result(transaction, run.key, Some(result))?;
            match trajectory {
                Some(trajectory) => insert_trajectory(transaction, run.key, trajectory),
                None => Ok(()),
            }
        })
    }

    /// Its cost counts, and it is still to do.
    pub(in crate::batch) fn record_cut_short(&self, run: &Run, usage: &Usage) -> Result<()> {
        self.db.write(|transaction| {
            add_spending(transaction, &self.id, usage)?;
            replace_result(transaction, run.key, None)
        })
    }

    pub(in crate::batch) fn trajectory(&self, run: &Run) -> Result<Option<Trajectory>> {
        let sql = "SELECT trajectory, shared.tools FROM batch_trajectories own
                   JOIN batch_tools shared ON hash = own.tools WHERE task = ?";
        let found: Option<(String, Vec<u8>)> = self.db.read(|connection| {
            Ok(connection.prepare_cached(sql)?.query_row([run.key], |row| row.try_into()).optional()?)
        })?;
        let Some((json, tools)) = found else { return Ok(None) };
        let mut trajectory: Trajectory = serde_json::from_str(&json)?;
        trajectory.tools = serde_json::from_slice(&tools)?;
        Ok(Some(trajectory))
    }
}

fn add_spending(transaction: &Transaction, batch: &str, usage: &Usage) -> Result<()> {
    let sql = "UPDATE batches SET runs = runs + (?1 > 0), tokens = tokens + ?1, usd = usd + ?2 WHERE id = ?3";
    // Capped, so that a figure that a provider or a worker got wrong cannot overflow the total.
    let tokens = usage.tokens().min(u32::MAX.into()).cast_signed();
    transaction.prepare_cached(sql)?.execute(params![tokens, usage.usd.unwrap_or(0.0), batch])?;
    Ok(())
}

/// The run's ticket and its earlier trajectory go too.
fn replace_result(transaction: &Transaction, run: RunKey, result: Option<&TaskResult>) -> Result<()> {
    let outcome = result.map(|result| result.outcome);
    let json = result.map(serde_json::to_string).transpose()?;
    let sql = "UPDATE batch_tasks SET outcome = ?, result = ?, ticket = NULL WHERE key = ?";
    transaction.prepare_cached(sql)?.execute(params![outcome, json, run])?;
    transaction.prepare_cached("DELETE FROM batch_trajectories WHERE task = ?")?.execute([run])?;
    Ok(())
}

/// Most runs have the same tools, so each set of them is stored once.
fn insert_trajectory(transaction: &Transaction, run: RunKey, mut trajectory: Trajectory) -> Result<()> {
    let tools = serde_json::to_vec(&trajectory.tools)?;
    trajectory.tools.clear();
    let hash = Sha256::digest(&tools).to_vec();
    transaction.prepare_cached("INSERT OR IGNORE INTO batch_tools VALUES (?, ?)")?.execute([&hash, &tools])?;
    let values = params![run, hash, serde_json::to_string(&trajectory)?];
    transaction.prepare_cached("INSERT INTO batch_trajectories VALUES (?, ?, ?)")?.execute(values)?;
    Ok(())
}
