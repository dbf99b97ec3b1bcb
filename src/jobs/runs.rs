//! A job's history. A run's row is made before it starts and closed with its deliveries, each in one transaction,
//! which is why a crash neither skips nor repeats one.

use anyhow::{Result, ensure};
use habitus_config::clock;
use habitus_memory::journal::Usage;
use habitus_store::{Db, stored_by_name};
use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::{Deserialize, Serialize};

use super::job::Job;
use crate::home::OpenHome;
use crate::outbox::{self, Delivery};
use crate::protocol::Grant;

/// A run that starts this long after its time is marked late.
const LATE_AFTER: SignedDuration = SignedDuration::from_secs(30);
const MOST_WAITING: u32 = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Schedule,
    /// After a passing failure.
    Retry,
    /// By someone who waits for the result.
    Manual,
    /// By the agent, or over HTTP.
    Request,
    Webhook,
}

stored_by_name!(Trigger);

/// Who did the work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum By {
    #[default]
    Agent,
    Habit,
    Script,
    Reminder,
}

impl By {
    pub fn name(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Habit => "habit",
            Self::Script => "script",
            Self::Reminder => "reminder",
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Run {
    pub id: i64,
    #[serde(skip)]
    pub job: i64,
    pub trigger: Trigger,
    pub due: Timestamp,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub late: bool,
    pub session: Option<String>,
    #[serde(skip)]
    pub payload: Option<String>,
    #[serde(skip)]
    pub script_output: Option<String>,
    #[serde(flatten)]
    pub result: RunResult,
    pub deliveries: Vec<Delivery>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct RunResult {
    pub ok: bool,
    pub by: By,
    pub answer: String,
    pub error: Option<String>,
    /// The failure lay with the network, the provider or a daily cap, and may go by itself.
    pub passing: bool,
    /// The agent said that the work could not be done.
    pub gave_up: bool,
    pub usage: Usage,
    /// For a run by a habit: the tokens that the agent would have used, less its own.
    pub saved_tokens: i64,
    /// Why the habit handed this run to the agent.
    pub habit_fault: Option<String>,
    /// What it was refused, and `job allow` would grant.
    pub denied: Vec<Grant>,
}

fn select(connection: &Connection, condition: &str, values: impl Params) -> Result<Vec<Run>> {
    let read = |row: &Row| {
        let time = |column| row.get::<_, Option<i64>>(column).map(|ms| ms.map(clock::from_ms));
        let id = row.get("id")?;
        let due = clock::from_ms(row.get("due")?);
        let started = time("started")?;
        let result = row.get_ref("result")?.as_str_or_null()?.map(serde_json::from_str).transpose()?;
        anyhow::Ok(Run {
            id,
            job: row.get("job")?,
            trigger: row.get("trigger")?,
            due,
            started,
            ended: time("ended")?,
            late: started.is_some_and(|started| started.duration_since(due) > LATE_AFTER),
            session: row.get("session")?,
            payload: row.get("payload")?,
            script_output: row.get("script_output")?,
            result: result.unwrap_or_default(),
            deliveries: outbox::deliveries_of_run(connection, id)?,
        })
    };
    connection
        .prepare_cached(&format!("SELECT * FROM job_runs WHERE {condition}"))?
        .query_and_then(values, read)?
        .collect()
}

/// Newest first.
pub fn history(db: &Db, job: &Job, limit: u32) -> Result<Vec<Run>> {
    db.read(|connection| select(connection, "job = ? ORDER BY id DESC LIMIT ?", params![job.id, limit]))
}

pub fn by_id(db: &Db, id: i64) -> Result<Option<Run>> {
    db.read(|connection| Ok(select(connection, "id = ?", [id])?.pop()))
}

pub(super) fn last_ended(connection: &Connection, job: i64) -> Result<Option<Run>> {
    Ok(select(connection, "job = ? AND ended IS NOT NULL ORDER BY id DESC LIMIT 1", [job])?.pop())
}

/// The newest successful run that had something to say.
pub(super) fn last_output(db: &Db, job: &Job) -> Result<Option<Run>> {
    let condition =
        "job = ? AND result ->> 'ok' AND result ->> 'answer' NOT IN ('', '[SILENT]') ORDER BY id DESC LIMIT 1";
    db.read(|connection| Ok(select(connection, condition, [job.id])?.pop()))
}

/// The oldest open run of each job, as `(job, run)`.
pub(super) fn open(db: &Db) -> Result<Vec<(i64, i64)>> {
    db.read(|connection| {
        let sql = "SELECT job, min(id) FROM job_runs INDEXED BY open_runs WHERE ended IS NULL GROUP BY job ORDER BY 2";
        Ok(connection.prepare_cached(sql)?.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    })
}

pub(super) fn insert(connection: &Connection, job: i64, trigger: Trigger, due: Timestamp) -> Result<i64> {
    let mut insert = connection.prepare_cached("INSERT INTO job_runs (job, trigger, due) VALUES (?, ?, ?)")?;
    Ok(insert.insert(params![job, trigger, due.as_millisecond()])?)
}

pub enum Request<'a> {
    /// Someone waits for the result, so it is not also left for them in the terminal.
    Manual,
    Background,
    /// `event` is the sender's id for this delivery. A repeat gives the run that the first one made.
    Webhook {
        payload: &'a str,
        event: Option<&'a str>,
    },
}

/// Asks for a run outside the schedule, and gives its id. It starts when the job's earlier runs have ended.
pub fn request(home: &OpenHome, job: &Job, request: Request) -> Result<i64> {
    let (trigger, payload, event) = match request {
        Request::Manual => (Trigger::Manual, None, None),
        Request::Background => (Trigger::Request, None, None),
        Request::Webhook { payload, event } => (Trigger::Webhook, Some(home.config.secrets.mask(payload)), event),
    };
    let id = home.db.write_synced(|transaction| {
        let sql = "SELECT id FROM job_runs WHERE job = ? AND event = ?";
        if let Some(earlier) = transaction.query_row(sql, params![job.id, event], |row| row.get(0)).optional()? {
            return Ok(earlier);
        }
        let sql = "SELECT count(*) FROM job_runs INDEXED BY open_runs WHERE ended IS NULL AND job = ?";
        let waiting: u32 = transaction.query_row(sql, [job.id], |row| row.get(0))?;
        ensure!(waiting < MOST_WAITING, "{MOST_WAITING} runs of `{}` are already waiting; try later", job.name);
        let id = insert(transaction, job.id, trigger, clock::now())?;
        transaction.execute(
            "UPDATE job_runs SET payload = ?, event = ? WHERE id = ?",
            params![payload.as_deref(), event, id],
        )?;
        Ok(id)
    })?;
    home.wake_daemon();
    Ok(id)
}

/// Records how far a run has got, so that after a crash it goes on from there.
pub(super) fn save_progress(db: &Db, run: &Run) -> Result<()> {
    let started = run.started.map(Timestamp::as_millisecond);
    db.write(|transaction| {
        let sql = "UPDATE job_runs SET started = ?, script_output = ?, session = ? WHERE id = ?";
        Ok(transaction
            .prepare_cached(sql)?
            .execute(params![started, run.script_output, run.session, run.id])
            .map(drop)?)
    })
}

pub(super) fn close(connection: &Connection, run: &Run) -> Result<()> {
    let sql = "UPDATE job_runs SET ended = ?, result = ? WHERE id = ?";
    let values = params![clock::now_ms(), serde_json::to_string(&run.result)?, run.id];
    Ok(connection.prepare_cached(sql)?.execute(values).map(drop)?)
}
