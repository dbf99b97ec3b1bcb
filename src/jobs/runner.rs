//! One run of a job: its script, then the agent, then its conclusion. A run that was cut off goes on where it was.

use std::time::Duration;

use anyhow::{Context, Result};
use habitus_config::atomic::Lock;
use habitus_config::settings::Dollars;
use habitus_config::{Config, clock};
use habitus_memory::OWNER;
use habitus_memory::journal::{Kind, Session};
use habitus_sandbox::Sandbox;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use super::conclusion::{self, Products};
use super::job::{CarryOver, Job};
use super::runs::{self, By, Run};
use super::{Sessions, habit_run, script, store, worker_run};
use crate::agent::Meter;
use crate::habits::Commission;
use crate::home::OpenHome;
use crate::link::{Attendance, Link};
use crate::outbox::{self, Attachment, Target};
use crate::protocol::{Event, Grant};

const MOST_DENIALS: usize = 20;

/// A run in progress.
pub(super) struct Attempt<'a> {
    /// With the job's budget and grants in its settings.
    pub home: OpenHome,
    /// Whose run it is and where, since a run that calls no model has no session.
    pub place: Session,
    pub meter: Meter,
    /// What its scripts asked to have sent.
    pub sends: Vec<(Target, String)>,
    pub job: &'a Job,
    pub run: &'a mut Run,
    /// What the next run will get, if this one succeeds.
    pub carry_over: CarryOver,
    /// Fires at the time-out, or when whoever started the run interrupts it.
    pub stop: CancellationToken,
}

/// Takes a run to its end, unless another process gets there first. A failed run is not an error here.
pub async fn perform(home: &OpenHome, sessions: &dyn Sessions, id: i64, interrupt: &CancellationToken) -> Result<Run> {
    let load = || runs::by_id(&home.db, id)?.context("the job was removed");
    let _lock = wait_for_lock(&home.config, load()?.job).await?;
    let mut run = load()?;
    let Some(job) = store::by_id(&home.db, run.job)?.filter(|_| run.ended.is_none()) else { return Ok(run) };
    run.started.get_or_insert_with(clock::now);
    runs::save_progress(&home.db, &run)?;

    let stop = interrupt.child_token();
    let carry_over = CarryOver { state: job.carry_over.state.clone(), focus: String::new() };
    let place = Session {
        model: job.spec.model.clone(),
        ..Session::stand_in(Kind::Job, &job.person, job.workdir(&home.config))
    };
    let mut attempt = Attempt {
        home: home_for(home, &job),
        place,
        meter: sessions.meter(),
        sends: Vec::new(),
        job: &job,
        run: &mut run,
        carry_over,
        stop: stop.clone(),
    };
    let time_limit = job.spec.time_limit();
    let time_out = async {
        tokio::time::sleep(time_limit).await;
        stop.cancel();
        std::future::pending().await
    };
    let outcome = tokio::select! { outcome = attempt.work(sessions) => outcome, never = time_out => never };
    let products = match outcome {
        Ok(products) => Some(products),
        Err(error) => {
            run.result.passing |= crate::faults::is_of_the_disk(&error);
            run.result.error = Some(match (interrupt.is_cancelled(), stop.is_cancelled()) {
                (true, _) => "it was interrupted".to_owned(),
                (_, true) => format!("it passed its time-out of {} seconds (--timeout)", time_limit.as_secs()),
                _ => home.config.secrets.mask(&format!("{error:#}")).into_owned(),
            });
            None
        }
    };
    run.result.ok = products.is_some();
    tracing::info!(job = job.name, ok = run.result.ok, by = ?run.result.by, error = run.result.error, "run ended");
    conclusion::conclude(home, &run, &products.unwrap_or_default())?;
    Ok(runs::by_id(&home.db, id)?.unwrap_or(run))
}

/// Keeps one job's runs apart even when a command line and the daemon both want to run it.
async fn wait_for_lock(config: &Config, job: i64) -> Result<Lock> {
    loop {
        if let Some(lock) = Lock::try_acquire(&config.paths.locks().join(format!("job-{job}")))? {
            return Ok(lock);
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn home_for(home: &OpenHome, job: &Job) -> OpenHome {
    let spec = &job.spec;
    let limited = home.adjusted(|settings| {
        settings.budget.steps = spec.max_steps.unwrap_or(settings.budget.steps);
        settings.budget.tokens = spec.max_tokens.or(settings.budget.tokens);
        settings.budget.usd = spec.max_usd.map(Dollars).or(settings.budget.usd);
    });
    Commission::granted(&limited, &spec.grants)
}

impl Attempt<'_> {
    async fn work(&mut self, sessions: &dyn Sessions) -> Result<Products> {
        let job = self.job;
        let workdir = self.place.workdir.clone();
        if job.spec.workdir.is_none() {
            std::fs::create_dir_all(&workdir)?;
        }
        anyhow::ensure!(
            workdir.is_dir(),
            "its working folder {} is gone; set another with --workdir",
            workdir.display()
        );
        self.run.result.by = if job.spec.script.is_some() { By::Script } else { By::Reminder };
        let output = match &job.spec.script {
            Some(command) => Some(script::run_first(self, command).await?),
            None => None,
        };
        let answer = match output {
            Some(output) if output.skips_agent => String::new(),
            Some(output) if job.spec.no_agent => output.text,
            None if job.spec.no_agent => job.spec.prompt.clone(),
            output if worker_run::applies(self) => worker_run::run(self, output.map(|output| output.text)).await?,
            output => habit_run::run(self, sessions, output.map(|output| output.text)).await?,
        };
        self.run.result.answer = answer.trim().to_owned();
        self.carry_over.check()?;
        let (text, files) = if outbox::is_silent(&answer) { Default::default() } else { self.with_files(&answer)? };
        let send = |(target, text): &(Target, String)| {
            self.with_files(text).map(|(text, files)| (target.clone(), text, files))
        };
        Ok(Products {
            text,
            files,
            carry_over: self.carry_over.clone(),
            sends: self.sends.iter().map(send).collect::<Result<_>>()?,
        })
    }

    fn with_files(&self, message: &str) -> Result<(String, Vec<Attachment>)> {
        let sandbox = Sandbox::for_session(&self.home.config, &self.home.db, &self.place);
        outbox::split_media(message, &self.place.workdir, |path| {
            self.job.person == OWNER && sandbox.readable(&path.to_string_lossy()).is_ok()
        })
    }

    /// An unattended line that has the job's approved actions, and the denials that come down it.
    pub fn link(&self) -> (Link, UnboundedReceiver<Event>) {
        let (link, events) = Link::new(Attendance::Unattended);
        (link.granting(&self.job.spec.granted_actions()), events)
    }

    pub fn note_denial(&mut self, grant: Grant) {
        let denied = &mut self.run.result.denied;
        if !denied.contains(&grant) && denied.len() < MOST_DENIALS {
            denied.push(grant);
        }
    }
}
