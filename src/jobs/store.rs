//! Adding, finding, changing and removing jobs. The CLI, the `cronjob` tool and HTTP all come through here.

use anyhow::{Result, bail, ensure};
use habitus_config::clock;
use habitus_memory::OWNER;
use habitus_store::Db;
use rusqlite::{Connection, Params, Row, params};

use super::job::{Job, Spec, check_name};
use super::runs;
use crate::habits::Habit;
use crate::home::OpenHome;
use crate::outbox;
use crate::protocol::Grant;
use crate::tools::{roles, skills};

const MOST_JOBS: u32 = 100_000;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoSuchJob(String);

pub(super) fn select(connection: &Connection, condition: &str, values: impl Params) -> Result<Vec<Job>> {
    let read = |row: &Row| {
        let time = |column| row.get::<_, Option<i64>>(column).map(|ms| ms.map(clock::from_ms));
        let carry_over: Option<String> = row.get("carry_over")?;
        anyhow::Ok(Job {
            id: row.get("id")?,
            name: row.get("name")?,
            person: row.get("person")?,
            spec: serde_json::from_str(row.get_ref("spec")?.as_str()?)?,
            paused: row.get("paused")?,
            next: time("next")?,
            retry: time("retry")?,
            failures: row.get("failures")?,
            strikes: row.get("strikes")?,
            carry_over: carry_over.map(|json| serde_json::from_str(&json)).transpose()?.unwrap_or_default(),
        })
    };
    connection.prepare_cached(&format!("SELECT * FROM jobs WHERE {condition}"))?.query_and_then(values, read)?.collect()
}

/// Soonest first, then those that are paused or done.
pub fn list(db: &Db, person: Option<&str>, limit: u32) -> Result<Vec<Job>> {
    let condition = "?1 IS NULL OR person = ?1 ORDER BY wake IS NULL, wake, name LIMIT ?2";
    db.read(|connection| select(connection, condition, params![person, limit]))
}

pub fn find(db: &Db, name: &str) -> Result<Job> {
    db.read(|connection| {
        if let Some(job) = select(connection, "name = ?", [name.trim()])?.pop() {
            return Ok(job);
        }
        let names: Vec<String> =
            connection.prepare("SELECT name FROM jobs")?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        bail!(NoSuchJob(match habitus_config::nearest(name, names.iter().map(String::as_str)) {
            Some(nearest) => format!("there is no job `{name}`; did you mean `{nearest}`?"),
            None => format!("there is no job `{name}`; `habitus job list` shows them"),
        }))
    })
}

pub(super) fn by_id(db: &Db, id: i64) -> Result<Option<Job>> {
    db.read(|connection| Ok(select(connection, "id = ?", [id])?.pop()))
}

pub fn add(home: &OpenHome, name: &str, person: &str, spec: Spec) -> Result<Job> {
    insert(home, name, person, spec, None)
}

/// A job that is paused from its first moment.
pub fn add_paused(home: &OpenHome, name: &str, person: &str, spec: Spec, why: &str) -> Result<Job> {
    insert(home, name, person, spec, Some(why))
}

fn insert(home: &OpenHome, name: &str, person: &str, mut spec: Spec, paused: Option<&str>) -> Result<Job> {
    let name = name.trim();
    check_name(name)?;
    spec.scheduled = clock::now();
    spec.settle(&home.config)?;
    check_references(home, name, person, &spec, &Spec::default())?;
    let next = spec.first_time(&home.config)?.as_millisecond();
    home.db.write_synced(|transaction| {
        let taken = !select(transaction, "name = ?", [name])?.is_empty();
        ensure!(!taken, "there is already a job `{name}`; edit it, or choose another name");
        let count: u32 = transaction.query_row("SELECT count(*) FROM jobs", [], |row| row.get(0))?;
        ensure!(count < MOST_JOBS, "a home holds at most {MOST_JOBS} jobs; remove some first");
        let sql =
            "INSERT INTO jobs (name, person, spec, created, planned, next, paused) VALUES (?1, ?2, ?3, ?4, ?4, ?5, ?6)";
        Ok(transaction
            .execute(sql, params![name, person, serde_json::to_string(&spec)?, clock::now_ms(), next, paused])?)
    })?;
    saved(home, name)
}

/// Gives the job a new spec. Its next time changes only if its schedule or zone does.
pub fn edit(home: &OpenHome, job: &Job, mut spec: Spec) -> Result<Job> {
    spec.settle(&home.config)?;
    check_references(home, &job.name, &job.person, &spec, &job.spec)?;
    // Giving `in 20m` again, once it has run, means another 20 minutes.
    let rescheduled =
        (&spec.schedule, &spec.tz, spec.scheduled) != (&job.spec.schedule, &job.spec.tz, job.spec.scheduled);
    let next = rescheduled.then(|| spec.first_time(&home.config)).transpose()?.map(|next| next.as_millisecond());
    home.db.write_synced(|transaction| {
        let sql = "UPDATE jobs SET spec = ?1, next = coalesce(?2, next), retry = iif(?2 IS NULL, retry, NULL), planned = ?3 WHERE id = ?4";
        Ok(transaction.execute(sql, params![serde_json::to_string(&spec)?, next, clock::now_ms(), job.id])?)
    })?;
    saved(home, &job.name)
}

/// Grants the job what its last run was denied, and gives what that was.
pub fn allow_denied(home: &OpenHome, job: &Job) -> Result<(Job, Vec<Grant>)> {
    let last = home.db.read(|connection| runs::last_ended(connection, job.id))?;
    let denied = last.map(|run| run.result.denied).unwrap_or_default();
    ensure!(!denied.is_empty(), "the last run of `{}` was denied nothing", job.name);
    let mut spec = job.spec.clone();
    spec.grant(denied.iter().cloned());
    Ok((edit(home, job, spec)?, denied))
}

pub fn pause(home: &OpenHome, job: &Job) -> Result<Job> {
    home.db.write_synced(|transaction| {
        Ok(transaction.execute("UPDATE jobs SET paused = 'by request' WHERE id = ?", [job.id])?)
    })?;
    saved(home, &job.name)
}

/// Times that passed during the pause are not made up.
pub fn resume(home: &OpenHome, job: &Job) -> Result<Job> {
    if job.paused.is_none() {
        return Ok(job.clone());
    }
    let next = job.spec.first_time(&home.config)?.as_millisecond();
    home.db.write_synced(|transaction| {
        let sql = "UPDATE jobs SET paused = NULL, retry = NULL, failures = 0, strikes = 0, next = ?, planned = ? WHERE id = ?";
        Ok(transaction.execute(sql, [next, clock::now_ms(), job.id])?)
    })?;
    saved(home, &job.name)
}

/// Removes the job, its history and its undelivered messages. Its files stay.
pub fn remove(home: &OpenHome, job: &Job) -> Result<()> {
    home.db.write_synced(|transaction| {
        let reads_it =
            "EXISTS (SELECT 1 FROM json_each(spec, '$.context_from') WHERE value = ? COLLATE NOCASE) AND id != ?";
        if let Some(reader) = select(transaction, reads_it, params![job.name, job.id])?.first() {
            bail!("job `{}` reads this job's output; edit or remove it first", reader.name);
        }
        outbox::cancel_from(transaction, &job.name)?;
        Ok(transaction.execute("DELETE FROM jobs WHERE id = ?", [job.id])?)
    })?;
    hold_skills(home, job, &[])?;
    Habit::remove(home, &job.subject())?;
    home.wake_daemon();
    Ok(())
}

fn saved(home: &OpenHome, name: &str) -> Result<Job> {
    let job = find(&home.db, name)?;
    hold_skills(home, &job, &job.spec.skills)?;
    home.wake_daemon();
    Ok(job)
}

/// Keeps the sweep from archiving these skills, however seldom the job runs.
fn hold_skills(home: &OpenHome, job: &Job, names: &[String]) -> Result<()> {
    let library = skills::library(home, job.spec.workdir.as_deref());
    let holder = format!("job {}", job.name);
    library.release(&holder)?;
    names.iter().try_for_each(|name| library.get(name)?.map_or(Ok(()), |skill| library.hold(&skill, &holder)))
}

/// Only what is new is checked, so that one broken reference does not stop other edits.
fn check_references(home: &OpenHome, name: &str, person: &str, spec: &Spec, old: &Spec) -> Result<()> {
    for source in spec
        .context_from
        .iter()
        .filter(|source| !source.eq_ignore_ascii_case(name) && !old.context_from.contains(source))
    {
        ensure!(find(&home.db, source)?.person == person, "job `{source}` is someone else's");
    }
    let mut new_targets = spec.deliver.iter().filter(|target| !old.deliver.contains(target));
    new_targets.try_for_each(|target| target.check(&home.config.settings))?;
    ensure!(person == OWNER || spec.script.is_none(), "only the owner's jobs can run a script");
    ensure!(person == OWNER || !spec.worker, "only the owner can send a job to a worker");
    ensure!(
        !spec.worker || (spec.workdir.is_none() && spec.grants.is_empty()),
        "a job for a worker works in its own folder, under the sandbox settings of the worker; \
         leave out --workdir and grants, or set --worker=false"
    );
    let workdir = spec.workdir.as_deref();
    for skill in spec.skills.iter().filter(|skill| !old.skills.contains(skill)) {
        ensure!(
            roles::skill_folder(home, workdir, skill)?.is_some(),
            "there is no skill `{skill}`; `habitus skill list` shows them"
        );
    }
    if let Some(role) = spec.role.as_ref().filter(|_| spec.role != old.role) {
        roles::find(home, workdir, role, &spec.skills)?;
    }
    Ok(())
}
