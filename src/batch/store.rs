//! A batch in the home's database: its tasks, their results and what it has spent.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use habitus_config::atomic::{self, Lock};
use habitus_config::{Config, clock, text};
use habitus_memory::journal::Usage;
use habitus_memory::transfer::trajectory::Trajectory;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, params};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::allowance::Spent;
use super::task::Task;
use crate::home::OpenHome;
use crate::workers::{Outcome, TaskResult};

/// The file in a batch's folder that holds its id. Deleting the folder thus starts the batch afresh.
pub const MARKER: &str = ".batch";

#[derive(Clone)]
pub struct Batch {
    pub(super) home: OpenHome,
    pub id: String,
    pub folder: PathBuf,
    pub created: Timestamp,
}

/// One run that the file asks for.
pub struct Row {
    pub key: i64,
    pub position: i64,
    /// Of its folder.
    pub name: String,
    pub id: String,
    pub line: u32,
    pub round: u32,
    /// In a trial, whether it has the skill.
    pub arm: Option<bool>,
    pub task: Task,
    pub ticket: Option<String>,
    /// Without its trajectory.
    pub done: Option<TaskResult>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub tasks: u32,
    pub success: u32,
    pub failure: u32,
    pub unknown: u32,
    pub error: u32,
    pub pending: u32,
}

impl Counts {
    pub fn of(&mut self, outcome: Option<Outcome>) -> &mut u32 {
        match outcome {
            Some(Outcome::Success) => &mut self.success,
            Some(Outcome::Failure) => &mut self.failure,
            Some(Outcome::Unknown) => &mut self.unknown,
            Some(Outcome::Error) => &mut self.error,
            None => &mut self.pending,
        }
    }
}

impl std::fmt::Display for Counts {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let parts = [
            (self.success, "succeeded"),
            (self.failure, "failed"),
            (self.unknown, "answered with no check"),
            (self.error, "set aside"),
            (self.pending, "to do"),
        ];
        let shown: Vec<_> =
            parts.iter().filter(|part| part.0 > 0).map(|(count, what)| format!("{count} {what}")).collect();
        out.write_str(&shown.join(", "))
    }
}

fn select(home: &OpenHome, condition: &str, values: impl Params) -> Result<Vec<Batch>> {
    let read = |row: &rusqlite::Row| {
        let (id, folder, created): (String, String, i64) = row.try_into()?;
        Ok(Batch { home: home.clone(), id, folder: folder.into(), created: clock::from_ms(created) })
    };
    let sql = format!("SELECT id, path, created FROM batches WHERE {condition} ORDER BY created DESC");
    home.db.read(|connection| Ok(connection.prepare(&sql)?.query_map(values, read)?.collect::<Result<_, _>>()?))
}

fn marked(folder: &Path) -> Result<Option<String>> {
    Ok(text::read_optional(&folder.join(MARKER), 100)?.map(|id| id.trim().to_owned()))
}

fn lock(config: &Config, folder: &Path) -> Result<Lock> {
    let name = habitus_config::hex(&Sha256::digest(folder.as_os_str().as_encoded_bytes())[..8]);
    Lock::try_acquire(&config.paths.locks().join(format!("batch-{name}")))?
        .with_context(|| format!("another process is running the batch in {}", folder.display()))
}

fn delete(connection: &Connection, condition: &str, values: impl Params) -> Result<()> {
    if connection.execute(&format!("DELETE FROM batches WHERE {condition}"), values)? > 0 {
        connection.execute("DELETE FROM batch_tools WHERE hash NOT IN (SELECT tools FROM batch_trajectories)", [])?;
    }
    Ok(())
}

impl Batch {
    /// The batch in this folder, or a new one. No other process can run it while the lock is held.
    pub fn open(home: &OpenHome, folder: &Path) -> Result<(Self, Lock)> {
        let real = fs::create_dir_all(folder).and_then(|()| folder.canonicalize());
        let folder =
            real.with_context(|| format!("cannot make {}; choose another folder with --out", folder.display()))?;
        let lock = lock(&home.config, &folder)?;
        let path = folder.to_string_lossy();
        ensure!(
            !folder.starts_with(home.config.paths.root()),
            "tasks cannot work inside the home; choose a folder with --out"
        );
        let id = match marked(&folder)? {
            Some(id) => id,
            None => {
                let is_empty = folder.read_dir()?.next().is_none();
                ensure!(is_empty, "{path} is not a batch's folder and has files; choose another with --out");
                let id = uuid::Uuid::new_v4().simple().to_string()[..12].to_owned();
                home.db.write_synced(|transaction| {
                    delete(transaction, "path = ?", [&path])?;
                    let sql = "INSERT INTO batches (id, path, created) VALUES (?, ?, ?)";
                    Ok(transaction.execute(sql, params![id, path, clock::now_ms()])?)
                })?;
                atomic::write(&folder.join(MARKER), format!("{id}\n"))?;
                id
            }
        };
        let unknown =
            || format!("{path} holds a batch that this home does not know; delete it, or choose another with --out");
        let batch = select(home, "id = ?", [&id])?.pop().with_context(unknown)?;
        if batch.folder != folder {
            let is_copy = marked(&batch.folder)? == Some(id.clone());
            ensure!(
                !is_copy,
                "{path} is a copy of {}; run that one, or choose another with --out",
                batch.folder.display()
            );
            home.db.write(|transaction| {
                delete(transaction, "path = ?", [&path])?;
                Ok(transaction.execute("UPDATE batches SET path = ? WHERE id = ?", params![path, id])?)
            })?;
        }
        Ok((Self { folder, ..batch }, lock))
    }

    /// Where a tasks file's batch goes unless it is told otherwise.
    pub fn usual_folder(file: &Path, compared: Option<&str>) -> PathBuf {
        file.with_extension(compared.map_or("batch".to_owned(), |skill| format!("{skill}.batch")))
    }

    /// By its folder, its tasks file or its id.
    pub fn find(home: &OpenHome, name: &Path) -> Result<Self> {
        let folder = if name.is_file() { Self::usual_folder(name, None) } else { name.to_owned() };
        let id = marked(&folder)?.unwrap_or_else(|| name.to_string_lossy().into_owned());
        let found =
            select(home, "id = ? OR path = ?", params![id, std::path::absolute(&folder)?.to_string_lossy()])?.pop();
        found.with_context(|| format!("there is no batch {}; `habitus batch list` shows them", name.display()))
    }

    /// Newest first.
    pub fn all(home: &OpenHome) -> Result<Vec<Self>> {
        select(home, "1", [])
    }

    /// Its files stay.
    pub fn remove(&self) -> Result<()> {
        let _lock = lock(&self.home.config, &self.folder)?;
        self.home.db.write_synced(|transaction| delete(transaction, "id = ?", [&self.id]))
    }

    /// Takes back a batch that never had a task, folder and all.
    pub fn discard_if_empty(&self) -> Result<()> {
        let is_empty = "id = ?1 AND NOT EXISTS (SELECT 1 FROM batch_tasks WHERE batch = ?1)";
        self.home.db.write(|transaction| delete(transaction, is_empty, [&self.id]))?;
        if select(&self.home, "id = ?", [&self.id])?.is_empty() {
            let _ = fs::remove_file(self.folder.join(MARKER)).and_then(|()| fs::remove_dir(&self.folder));
        }
        Ok(())
    }

    pub fn folder_of(&self, row: &Row) -> PathBuf {
        self.folder.join("work").join(&row.name)
    }

    pub fn counts(&self) -> Result<Counts> {
        let sql = "SELECT outcome, count(*) FROM batch_tasks WHERE batch = ? AND position IS NOT NULL GROUP BY 1";
        self.home.db.read(|connection| {
            let mut counts = Counts::default();
            for group in connection.prepare(sql)?.query_map([&self.id], |row| row.try_into())? {
                let (outcome, count): (Option<Outcome>, u32) = group?;
                *counts.of(outcome) = count;
                counts.tasks += count;
            }
            Ok(counts)
        })
    }

    /// The first row past `position` that is finished, or the first that is not. Rows are read singly, as one may be large.
    pub(super) fn next(&self, position: i64, finished: bool) -> Result<Option<Row>> {
        let sql = "SELECT key, position, path, id, line, round, arm, task, ticket, result FROM batch_tasks
                   WHERE batch = ? AND position > ? AND (outcome IS NOT NULL) = ? ORDER BY position LIMIT 1";
        let found = self.home.db.read(|connection| {
            let mut query = connection.prepare_cached(sql)?;
            Ok(query.query_row(params![self.id, position, finished], |row| row.try_into()).optional()?)
        })?;
        let Some((key, position, name, id, line, round, arm, task, ticket, result)) = found else { return Ok(None) };
        let task: String = task;
        let result: Option<String> = result;
        let task = serde_json::from_str(&task)?;
        let done = result.as_deref().map(serde_json::from_str).transpose()?;
        Ok(Some(Row { key, position, name, id, line, round, arm, task, ticket, done }))
    }

    /// In the file's order.
    pub(super) fn each_finished(&self, mut give: impl FnMut(&Row, &TaskResult) -> Result<()>) -> Result<()> {
        let mut position = 0;
        while let Some(row) = self.next(position, true)? {
            row.done.as_ref().map_or(Ok(()), |done| give(&row, done))?;
            position = row.position;
        }
        Ok(())
    }

    /// Has the tasks with this outcome done again.
    pub fn reopen(&self, outcome: Outcome) -> Result<()> {
        let sql = "UPDATE batch_tasks SET outcome = NULL, result = NULL, ticket = NULL
                   WHERE batch = ? AND position IS NOT NULL AND outcome = ?";
        self.home.db.write(|transaction| Ok(transaction.execute(sql, params![self.id, outcome]).map(drop)?))
    }

    pub(super) fn set_ticket(&self, row: &Row, ticket: &str) -> Result<()> {
        let sql = "UPDATE batch_tasks SET ticket = ? WHERE key = ?";
        self.home
            .db
            .write(|transaction| Ok(transaction.prepare_cached(sql)?.execute(params![ticket, row.key]).map(drop)?))
    }

    pub(super) fn spent(&self) -> Result<Spent> {
        let sql = "SELECT runs, tokens, usd FROM batches WHERE id = ?";
        let (runs, tokens, usd): (u32, i64, f64) =
            self.home.db.read(|connection| Ok(connection.query_row(sql, [&self.id], |row| row.try_into())?))?;
        Ok(Spent { runs, tokens: tokens.unsigned_abs(), usd })
    }

    /// One transaction has a run's cost and, unless it was cut short, its result and its trajectory.
    pub(super) fn record(
        &self,
        row: &Row,
        usage: &Usage,
        result: Option<(&TaskResult, Option<Trajectory>)>,
    ) -> Result<()> {
        let (done, trajectory) = result.unzip();
        let json = done.map(serde_json::to_string).transpose()?;
        self.home.db.write(|transaction| {
            let tokens = usage.tokens().min(u32::MAX.into()).cast_signed();
            transaction
                .prepare_cached(
                    "UPDATE batches SET runs = runs + (?1 > 0), tokens = tokens + ?1, usd = usd + ?2 WHERE id = ?3",
                )?
                .execute(params![tokens, usage.usd.unwrap_or(0.0), self.id])?;
            transaction
                .prepare_cached("UPDATE batch_tasks SET outcome = ?, result = ?, ticket = NULL WHERE key = ?")?
                .execute(params![done.map(|done| done.outcome), json, row.key])?;
            transaction.prepare_cached("DELETE FROM batch_trajectories WHERE task = ?")?.execute([row.key])?;
            let Some(mut trajectory) = trajectory.flatten() else { return Ok(()) };
            let tools = serde_json::to_vec(&std::mem::take(&mut trajectory.tools))?;
            let hash = Sha256::digest(&tools).to_vec();
            transaction.prepare_cached("INSERT OR IGNORE INTO batch_tools VALUES (?, ?)")?.execute([&hash, &tools])?;
            let values = params![row.key, hash, serde_json::to_string(&trajectory)?];
            Ok(transaction
                .prepare_cached("INSERT INTO batch_trajectories VALUES (?, ?, ?)")?
                .execute(values)
                .map(drop)?)
        })
    }

    pub(super) fn trajectory(&self, row: &Row) -> Result<Option<Trajectory>> {
        let sql = "SELECT trajectory, shared.tools FROM batch_trajectories own
                   JOIN batch_tools shared ON hash = own.tools WHERE task = ?";
        let found: Option<(String, Vec<u8>)> = self.home.db.read(|connection| {
            Ok(connection.prepare_cached(sql)?.query_row([row.key], |row| row.try_into()).optional()?)
        })?;
        let Some((json, tools)) = found else { return Ok(None) };
        let mut trajectory: Trajectory = serde_json::from_str(&json)?;
        trajectory.tools = serde_json::from_slice(&tools)?;
        Ok(Some(trajectory))
    }
}
