//! A job as every front end reports it.

use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use habitus_config::clock;
use habitus_store::Db;
use serde::Serialize;

use super::job::{CarryOver, Job, Spec};
use super::{runs, store, when};
use crate::faults::Fault;
use crate::habits::{Habit, Summary};
use crate::home::OpenHome;

#[derive(Serialize)]
pub struct JobView {
    pub name: String,
    pub person: String,
    /// `scheduled`, `retrying`, `paused` or `done`.
    pub state: &'static str,
    pub paused: Option<String>,
    pub next: Option<String>,
    /// Its next three times.
    pub upcoming: Vec<String>,
    pub failures: u32,
    pub folder: PathBuf,
    pub carry_over: CarryOver,
    pub habit: Option<Summary>,
    #[serde(flatten)]
    pub spec: Spec,
}

impl JobView {
    pub fn of(home: &OpenHome, job: Job) -> Self {
        let zone = job.spec.zone(&home.config).unwrap_or_else(|_| home.config.settings.time_zone());
        let next = job.retry.or(job.next).filter(|_| job.paused.is_none());
        let later = next.and_then(|next| job.spec.upcoming(&home.config, next.max(clock::now()), 2).ok());
        let upcoming: Vec<_> =
            next.into_iter().chain(later.into_iter().flatten()).map(|at| when::show(at, &zone)).collect();
        let state = match (&job.paused, job.retry, job.next) {
            (Some(_), ..) => "paused",
            (_, Some(_), _) => "retrying",
            (.., Some(_)) => "scheduled",
            _ => "done",
        };
        let folder = job.workdir(&home.config);
        let habit =
            Habit::of_subject(&home.db, &job.subject()).ok().flatten().and_then(|habit| habit.summary(home).ok());
        let Job { name, person, paused, failures, carry_over, spec, .. } = job;
        Self {
            name,
            person,
            state,
            paused,
            next: upcoming.first().cloned(),
            upcoming,
            failures,
            folder,
            carry_over,
            habit,
            spec,
        }
    }
}

/// One line.
impl fmt::Display for JobView {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ({}): ", self.name, self.spec.schedule)?;
        match (&self.paused, &self.next) {
            (Some(why), _) => write!(out, "paused {why}"),
            (None, Some(next)) if self.state == "retrying" => write!(out, "failed, trying again {next}"),
            (None, Some(next)) => write!(out, "next {next}"),
            (None, None) => out.write_str("done"),
        }
    }
}

/// Jobs whose last run failed or was refused something.
pub fn faults(db: &Db) -> Result<Vec<Fault>> {
    let was_denied =
        "(SELECT json_array_length(result, '$.denied') FROM job_runs WHERE job = jobs.id AND ended IS NOT NULL
        ORDER BY id DESC LIMIT 1) > 0";
    db.read(|connection| {
        let troubled = store::select(connection, &format!("failures > 0 OR {was_denied}"), [])?;
        let fault = |job: Job| {
            let last = runs::last_ended(connection, job.id)?;
            let paused = job.paused.iter().map(|why| format!("paused {why}"));
            let error = last.iter().filter_map(|run| run.result.error.clone());
            let offer = last.iter().filter_map(|run| super::conclusion::offer(&job, &run.result.denied));
            let message = paused.chain(error).chain(offer).collect::<Vec<_>>().join("; ");
            Ok(Fault { subject: format!("job {}", job.name), message, since: last.and_then(|run| run.ended) })
        };
        troubled.into_iter().map(fault).collect()
    })
}
