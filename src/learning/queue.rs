//! The durable queue of checks and reviews. A task leaves it only once it is done.

use anyhow::Result;
use habitus_config::atomic::Lock;
use habitus_config::{clip, clock};
use habitus_memory::journal::{LineageId, TurnId};
use habitus_store::Db;
use rusqlite::{Row, params};
use serde::{Deserialize, Serialize};

use super::triggers::Trigger;
use crate::home::OpenHome;

const MOST_ATTEMPTS: u32 = 3;
const FIRST_RETRY_MS: i64 = 5 * 60_000;
/// For this long a task is left to the process that queued it, whose user is waiting to hear of it.
const HEAD_START_MS: i64 = 10 * 60_000;
/// How long a task that was given up stays in view.
const GIVEN_UP_KEPT_MS: i64 = 30 * 24 * 3_600_000;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "task", rename_all = "snake_case")]
pub enum Task {
    /// Run the checks of the skills that the turn used.
    Check,
    /// `note` is what the review should look at: the user's words, or a check's output.
    Review { trigger: Trigger, note: String },
    /// Write, rehearse or promote a script for the turn's work.
    Habit,
}

#[derive(Debug, Serialize)]
pub struct Queued {
    #[serde(skip)]
    id: i64,
    #[serde(skip)]
    pub lineage: LineageId,
    pub session: String,
    pub turn: TurnId,
    #[serde(flatten)]
    pub task: Task,
    pub attempts: u32,
    pub given_up: bool,
    /// Why it is still here.
    pub error: Option<String>,
    #[serde(skip)]
    process: i32,
    #[serde(skip)]
    queued: i64,
}

/// A task that this process alone is working on. If the process dies, the task is free again.
pub struct Claim {
    pub queued: Queued,
    _lock: Lock,
}

/// Replaces a task of the same sort for the same turn.
pub fn push(db: &Db, turn: TurnId, task: &Task) -> Result<()> {
    let stage = match task {
        Task::Check => 0,
        Task::Review { .. } => 1,
        Task::Habit => 2,
    };
    let values = params![turn, stage, serde_json::to_value(task)?, std::process::id(), clock::now_ms()];
    let sql = "INSERT OR REPLACE INTO learning_queue (turn, stage, task, process, queued) VALUES (?, ?, ?, ?, ?)";
    db.write(|transaction| Ok(transaction.execute(sql, values).map(drop)?))
}

pub fn drop_turn(db: &Db, turn: TurnId) -> Result<()> {
    db.write(|transaction| Ok(transaction.execute("DELETE FROM learning_queue WHERE turn = ?", [turn]).map(drop)?))
}

fn select(db: &Db, condition: &str, value: i64) -> Result<Vec<Queued>> {
    let read = |row: &Row| {
        anyhow::Ok(Queued {
            id: row.get("id")?,
            lineage: row.get("root")?,
            session: row.get("session")?,
            turn: row.get("turn")?,
            task: serde_json::from_value(row.get("task")?)?,
            attempts: row.get("attempts")?,
            given_up: row.get("given_up")?,
            error: row.get("error")?,
            process: row.get("process")?,
            queued: row.get("queued")?,
        })
    };
    // Checks come first: they are quick, the folder may soon change, and a review should know how they went.
    let sql = format!(
        "SELECT q.*, turns.root, sessions.id AS session FROM learning_queue q
         JOIN turns ON turns.id = q.turn JOIN sessions ON sessions.key = turns.root
         WHERE {condition} ORDER BY stage, q.id"
    );
    db.read(|connection| connection.prepare_cached(&sql)?.query_and_then([value], read)?.collect())
}

/// What is waiting, and what was lately given up.
pub fn backlog(db: &Db) -> Result<Vec<Queued>> {
    select(db, "NOT given_up OR queued > ?", clock::now_ms() - GIVEN_UP_KEPT_MS)
}

/// The next task that is due and that nobody else is working on. The attempt is counted at once, so that a task
/// that kills its process is not tried for ever.
pub fn claim(home: &OpenHome, wanted: impl Fn(&Queued) -> bool) -> Result<Option<Claim>> {
    let now = clock::now_ms();
    let mut due = select(&home.db, "NOT given_up AND not_before <= ?", now)?;
    due.retain(|task| wanted(task) && (task.is_ours() || now - task.queued > HEAD_START_MS || !is_alive(task.process)));
    due.sort_by_key(|task| !task.is_ours());
    for task in due {
        let Some(lock) = Lock::try_acquire(&home.config.paths.locks().join(format!("learning-{}", task.lineage)))?
        else {
            continue;
        };
        // Another process may have dealt with it before the lock was free.
        let Some(mut queued) = select(&home.db, "q.id = ?", task.id)?.pop().filter(|now| now.attempts == task.attempts)
        else {
            continue;
        };
        queued.attempts += 1;
        let claim = Claim { queued, _lock: lock };
        if task.attempts >= MOST_ATTEMPTS {
            claim.fail(home, "the process was stopped each time")?;
            continue;
        }
        claim.update(home, claim.queued.attempts, 0, false, task.error.as_deref())?;
        return Ok(Some(claim));
    }
    Ok(None)
}

fn is_alive(process: i32) -> bool {
    // SAFETY: signal 0 sends nothing; it only asks whether the process exists.
    unsafe { libc::kill(process, 0) == 0 }
}

impl Queued {
    pub fn is_ours(&self) -> bool {
        self.process.unsigned_abs() == std::process::id()
    }
}

impl Claim {
    pub fn finish(self, db: &Db) -> Result<()> {
        let sql = "DELETE FROM learning_queue WHERE id = ? OR (given_up AND queued < ?)";
        let values = [self.queued.id, clock::now_ms() - GIVEN_UP_KEPT_MS];
        db.write(|transaction| Ok(transaction.execute(sql, values).map(drop)?))
    }

    /// Gives whether it will be tried again.
    pub fn fail(self, home: &OpenHome, error: &str) -> Result<bool> {
        let attempts = self.queued.attempts.min(MOST_ATTEMPTS);
        let not_before = clock::now_ms() + FIRST_RETRY_MS * 12_i64.pow(attempts - 1);
        self.update(home, attempts, not_before, attempts == MOST_ATTEMPTS, Some(error))?;
        Ok(attempts < MOST_ATTEMPTS)
    }

    /// Puts it back without counting the attempt.
    pub fn put_off(self, home: &OpenHome, until: i64, reason: &str) -> Result<()> {
        self.update(home, self.queued.attempts - 1, until, false, Some(reason))
    }

    fn update(&self, home: &OpenHome, attempts: u32, not_before: i64, given_up: bool, why: Option<&str>) -> Result<()> {
        let why = why.map(|why| clip::line(&home.config.secrets.mask(why), 400));
        let sql = "UPDATE learning_queue SET attempts = ?, not_before = ?, given_up = ?, error = ? WHERE id = ?";
        let values = params![attempts, not_before, given_up, why, self.queued.id];
        home.db.write(|transaction| Ok(transaction.execute(sql, values).map(drop)?))
    }
}
